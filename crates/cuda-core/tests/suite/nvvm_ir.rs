//! Programs in NVVM IR.

use cuda_core::{Arch, Cache, Device, ErrorKind, ImageKind, Linker, Module, Program};

use crate::support::*;

/// `x[0] = f(x[0])`, where `f` is another module's or libdevice's.
fn calling(function: &str) -> String {
    format!(
        r#"target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
declare float @{function}(float)
define void @apply(float* %x) {{
  %before = load float, float* %x, align 4
  %after = call float @{function}(float %before)
  store float %after, float* %x, align 4
  ret void
}}
@llvm.used = appending global [1 x i8*] [i8* bitcast (void (float*)* @apply to i8*)], section "llvm.metadata"
!nvvm.annotations = !{{!0}}
!0 = !{{void (float*)* @apply, !"kernel", i32 1}}
!nvvmir.version = !{{!1}}
!1 = !{{i32 2, i32 0}}
"#
    )
}

fn root() -> Program {
    from_ir(&calling("__nv_sqrtf"))
}

fn triple() -> Program {
    Program::new(r#"extern "C" __device__ float triple(float x) { return 3 * x; }"#)
}

const SM_90: Arch = Arch::new(9, 0);

#[test]
fn options_for_cpp_are_refused_by_name() {
    assert_eq!(
        refusal(root().define("N", 1).compile(ImageKind::Ptx, SM_90)),
        "`define` is for C++, and program.ll is NVVM IR: remove it"
    );
    let error = refusal(root().relocatable(true).compile(ImageKind::Cubin, SM_90));
    assert!(error.starts_with("NVVM IR does not compile to a relocatable cubin"), "{error}");
}

#[test]
fn a_missing_nvvm_is_an_error_that_names_it() {
    run(Config::cuda(13, 0), |_| {
        let error = error_of(root().load(&Device::new(0).unwrap()), ErrorKind::Unavailable);
        assert!(error.to_string().starts_with("could not load NVVM for CUDA 1"), "{error}");
    });
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVVM and nvJitLink"]
    fn it_compiles_to_each_form_with_libdevice() {
        for arch in [Arch::new(8, 0), SM_90.specific(), Arch::new(12, 0)] {
            for kind in [ImageKind::Ptx, ImageKind::Cubin] {
                let image = root().compile(kind, arch).unwrap();
                assert_eq!((image.kind(), image.arch()), (kind, arch));
                assert_eq!(image.kernel_names(), ["apply"]);
            }
        }
        let roots = |program: Program| {
            let ptx = program.compile(ImageKind::Ptx, SM_90).unwrap();
            let words = str::from_utf8(ptx.as_bytes()).unwrap().split_whitespace();
            words.filter(|word| word.starts_with("sqrt.")).collect::<String>()
        };
        assert_eq!(roots(root()), "sqrt.rn.f32");
        assert_eq!(roots(root().fast_math(true)), "sqrt.approx.ftz.f32");
        assert_eq!(roots(root().option("-ftz=1")), "sqrt.rn.ftz.f32");
        for program in [root().line_info(true), root().debug(true), root().max_registers(32)] {
            assert_eq!(program.compile(ImageKind::Cubin, SM_90).unwrap().kernel_names(), ["apply"]);
        }
    }

    #[test]
    #[ignore = "needs NVVM, NVRTC and nvJitLink"]
    fn it_links_with_cpp_as_a_program_and_as_lto_ir() {
        let caller = from_ir(&calling("triple"));
        let lto_ir = caller.compile(ImageKind::LtoIr, SM_90).unwrap();
        for linker in [Linker::new().program(caller.clone()), Linker::new().image(&lto_ir)] {
            assert_eq!(linker.program(triple()).link(SM_90).unwrap().kernel_names(), ["apply"]);
        }
        let alone = error_of(caller.compile(ImageKind::Cubin, SM_90), ErrorKind::Compilation);
        assert!(alone.log().unwrap().contains("'triple'"), "{alone}");
    }

    #[test]
    #[ignore = "needs NVVM"]
    fn each_mistake_is_an_error_of_its_own_kind() {
        let compile = |text: &str| from_ir(text).name("mine.ll").compile(ImageKind::Ptx, SM_90);
        let good = calling("__nv_sqrtf");
        let typo = error_of(compile(&good.replace("ret void", "rat void")), ErrorKind::Compilation);
        assert!(typo.log().unwrap().starts_with("mine.ll (8, 2): parse"), "{typo}");
        let old = error_of(
            compile(&good.replace("i32 2, i32 0", "i32 1, i32 0")),
            ErrorKind::Compilation,
        );
        assert!(old.to_string().contains("write NVVM IR 2.0"), "{old}");
        for text in ["", "\0", "BC"] {
            error_of(compile(text), ErrorKind::Compilation);
        }
        let option = refusal(root().option("-nonsense").compile(ImageKind::Ptx, SM_90));
        assert!(option.contains("-nonsense"), "{option}");
        let arch =
            error_of(root().compile(ImageKind::Ptx, Arch::new(99, 0)), ErrorKind::Unsupported);
        assert!(arch.to_string().ends_with("does not know -arch=compute_990."), "{arch}");
    }

    #[test]
    #[ignore = "needs NVVM"]
    fn bitcode_reaches_the_verifier() {
        // libdevice is the one piece of bitcode at hand. NVVM reads it, and finds it no program.
        let folders = std::env::var_os(fake_driver::LOADER_PATH).unwrap();
        let oldest = std::env::split_paths(&folders).last().unwrap();
        let file = oldest.join("nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc");
        // SAFETY: it is NVIDIA's own.
        let program = unsafe { Program::from_nvvm_bitcode(&std::fs::read(file).unwrap()) };
        let error = error_of(program.compile(ImageKind::Ptx, SM_90), ErrorKind::Compilation);
        assert!(error.log().unwrap().contains("DataLayoutError"), "{error}");
    }

    #[test]
    #[ignore = "needs NVVM"]
    fn the_cache_keeps_one_entry_for_each_source_and_set_of_options() {
        let folder = tempfile::tempdir().unwrap();
        let ptx = |program: Program| {
            let program = program.cache(Cache::in_folder(folder.path()));
            program.compile(ImageKind::Ptx, SM_90).unwrap().as_bytes().to_vec()
        };
        let other = from_ir(&calling("__nv_fabsf"));
        let [first, again, fast, other] = [root(), root(), root().fast_math(true), other].map(ptx);
        assert_eq!([first == again, first == fast, first == other], [true, false, false]);
        let mut files = vec![folder.path().to_owned()];
        while let Some(at) = files.iter().position(|path| path.is_dir()) {
            let entries = files.swap_remove(at).read_dir().unwrap();
            files.extend(entries.map(|entry| entry.unwrap().path()));
        }
        files.retain(|file| std::fs::read(file).unwrap().windows(6).any(|word| word == b".entry"));
        assert_eq!(files.len(), 3);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn it_runs_alone_and_linked_with_cpp_on_gpu() {
    let device = Device::new(0).unwrap();
    let stream = device.stream().unwrap();
    let applied = |module: Module| {
        let mut x = stream.upload(&[49.0_f32]).unwrap();
        // SAFETY: the one thread updates one element.
        unsafe { stream.launch(&module.kernel("apply").unwrap(), one_thread(), (&mut x,)) }
            .unwrap();
        stream.download(&x).unwrap()[0]
    };
    let caller = from_ir(&calling("triple"));
    let lto_ir = caller.compile(ImageKind::LtoIr, device.arch());
    if lacks_part_of_12("NVVM", &lto_ir) {
        return;
    }
    let lto_ir = lto_ir.unwrap();
    let modules = [
        root().load(&device),
        Linker::new().program(caller).program(triple()).load(&device),
        Linker::new().image(&lto_ir).program(triple()).load(&device),
    ];
    assert_eq!(modules.map(|module| applied(module.unwrap())), [7.0, 147.0, 147.0]);
}

fn from_ir(text: &str) -> Program {
    // SAFETY: these tests wrote it.
    unsafe { Program::from_nvvm_ir(text) }
}
