//! Sources that are deep, large or need more than a plain compile, and options that end a process.

use cuda_core::{Arch, Cache, ErrorKind, Image, ImageKind, Linker, Program};

use crate::support::sources::*;
use crate::support::*;

const WGMMA: &str = r#"extern "C" __global__ void k(int* out) {
    asm volatile("wgmma.fence.sync.aligned;");
    *out = 42;
}"#;

const NESTED_LAUNCH: &str = r#"__global__ void child(int* out) { *out = 42; }
extern "C" __global__ void k(int* out) { child<<<1, 1>>>(out); }"#;

/// What the kernel `k` of a module writes, when one warp group runs it.
fn result_of(rig: &Rig, module: &cuda_core::Module) -> i32 {
    let kernel = module.kernel("k").unwrap().typed::<fn(*mut i32)>().unwrap();
    let mut out = rig.a.zeros::<i32>(1).unwrap();
    // SAFETY: it writes one element.
    unsafe { rig.a.launch(&kernel, cuda_core::LaunchConfig::new(1, 128), (&mut out,)) }.unwrap();
    rig.a.download(&out).unwrap()[0]
}

#[test]
fn an_option_that_makes_ptxas_stop_is_refused() {
    let spellings: [(&[&str], _); 4] = [
        (&["--ptxas-options=--version"], "--version"),
        (&["-Xptxas=-v,-h"], "-h"),
        (&["-Xptxas", "-V"], "-V"),
        (&["--ptxas-options=-O2 --options-file=more"], "--options-file=more"),
    ];
    for (options, word) in spellings {
        let program =
            options.iter().fold(Program::new(""), |program, option| program.option(*option));
        assert_eq!(
            refusal(program.compile(ImageKind::Cubin, Arch::new(8, 0))),
            format!(
                "ptxas's option `{word}` can end the process instead of compiling: remove it, and \
                 give each of ptxas's other options directly"
            )
        );
    }
}

/// PTX with this many kernels that take an `int`, and their C++ names.
fn many_kernels(count: usize) -> (Image, Vec<String>) {
    let names: Vec<_> = (0..count).map(|n| format!("k{n:05}")).collect();
    let entry = |name| format!(".visible .entry _Z6{name}i(.param .u32 a) {{ ret; }}\n");
    let entries: String = names.iter().map(entry).collect();
    let text = format!(".version 7.0\n.target sm_52\n.address_size 64\n{entries}");
    (Image::from_ptx(&text).unwrap(), names)
}

#[test]
fn each_of_20_000_kernels_is_listed() {
    let (image, names) = many_kernels(20_000);
    assert_eq!(image.kernel_names(), names);
}

#[test]
#[ignore = "needs a GPU"]
fn each_of_1000_kernels_is_found_and_typed_on_gpu() {
    let (image, names) = many_kernels(1000);
    let module = image.load(&Rig::new().device).unwrap();
    for name in names {
        assert_eq!(module.kernel(&name).unwrap().typed::<fn(i32)>().unwrap().name(), name);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn source_for_one_architecture_only_runs_there_on_gpu() {
    let rig = Rig::new();
    let loaded = Program::new(WGMMA).load(&rig.device);
    match rig.device.arch() == Arch::new(9, 0) {
        true => assert_eq!(result_of(&rig, &loaded.unwrap()), 42),
        false => assert!(error_of(loaded, ErrorKind::Compilation).to_string().contains("wgmma")),
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_launches_a_kernel_on_gpu() {
    // Once such a module is loaded, all partitions share two more multiprocessors.
    fake_driver::isolate(&[()], |(), _| (), |()| launch_a_kernel_from_a_kernel());
}

fn launch_a_kernel_from_a_kernel() {
    let rig = Rig::new();
    let program = Program::new(NESTED_LAUNCH);
    let loaded = program.load(&rig.device);
    if lacks_part_of_12("libcudadevrt.a", &loaded) {
        return;
    }
    let relocatable = program.clone().relocatable(true);
    for module in
        [loaded, relocatable.load(&rig.device), Linker::new().program(program).load(&rig.device)]
    {
        assert_eq!(result_of(&rig, &module.unwrap()), 42);
    }
    let unlinked = relocatable.compile(ImageKind::Cubin, rig.device.arch()).unwrap();
    let error = refusal(unlinked.load(&rig.device).unwrap().kernel("k"));
    assert!(
        error.ends_with("which adds libcudadevrt.a for a kernel that launches kernels"),
        "{error}"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn compiling_and_linking_do_not_start_the_driver_on_gpu() {
    fake_driver::isolate(
        &[()],
        |(), _| (),
        |()| {
            let program = Program::new("__global__ void k() {}").cache(Cache::off());
            program.compile(ImageKind::Cubin, Arch::new(8, 0)).unwrap();
            let image = program.relocatable(true).compile(ImageKind::Ptx, Arch::new(8, 0)).unwrap();
            let linked = Linker::new().image(&image).link(Arch::new(8, 0));
            assert!(linked.is_ok() || lacks_part_of_12("nvJitLink", &linked), "{linked:?}");
            let mut count = 0;
            // SAFETY: the count is all that it writes.
            let status = unsafe { raw::cuDeviceGetCount(&mut count) };
            assert_eq!(status, raw::CUresult::CUDA_ERROR_NOT_INITIALIZED);
        },
    );
}

mod real_libraries {
    use cuda_core::Device;

    use super::*;

    fn driver_for_any_ptx() -> Config {
        Config::cuda(13, 99)
    }

    #[test]
    #[ignore = "needs NVRTC"]
    #[cfg(feature = "cuda-12")]
    fn a_device_that_is_newer_than_nvrtc_is_reached_by_way_of_ptx() {
        run(Config { arch: (12, 0), ..Config::cuda(12, 9) }, |_| {
            let first_in = |variable| {
                std::env::split_paths(&std::env::var_os(variable).unwrap()).next().unwrap()
            };
            // The fake driver, and NVRTC 12.4.
            cuda_core::set_search_path(["CUDA_LOADER_PATH", "TEST_NVRTCS"].map(first_in)).unwrap();
            let program = Program::new(r#"extern "C" __global__ void k(int* out) { *out = 42; }"#);
            error_of(program.compile(ImageKind::Cubin, Arch::new(12, 0)), ErrorKind::Unsupported);
            let module = program.load(&Device::new(0).unwrap()).unwrap();
            assert_eq!(module.kernel("k").unwrap().typed::<fn(*mut i32)>().unwrap().name(), "k");
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_deep_expression_compiles_on_a_small_stack() {
        let horner = (0..3000).fold("1".to_owned(), |inner, _| format!("({inner} * x + 1)"));
        let source = format!("__global__ void k(float* out, float x) {{ *out = {horner}; }}");
        let compile = || ptx(&Program::new(source).cache(Cache::off())).unwrap();
        let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(compile).unwrap();
        let image = thread.join().unwrap();
        assert_eq!(str::from_utf8(image.as_bytes()).unwrap().matches("fma.rn.f32").count(), 2999);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn source_that_needs_a_suffix_or_a_linker_says_so_from_the_cache_too() {
        for (source, start) in [
            (
                WGMMA,
                "program.cu has an instruction that sm_90 lacks: if sm_90a has it, compile for `Arch::specific`",
            ),
            (
                NESTED_LAUNCH,
                "program.cu launches a kernel: make it `relocatable` and give it to a `Linker`",
            ),
        ] {
            let program = Program::new(source).cache(Cache::in_memory());
            let compile = |()| {
                error_of(program.compile(ImageKind::Cubin, Arch::new(9, 0)), ErrorKind::Compilation)
                    .to_string()
            };
            let [first, again] = [(); 2].map(compile);
            assert!(first.starts_with(start), "{first}");
            assert_eq!(again, first);
        }
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn the_device_runtime_is_linked_where_it_is_called() {
        let image =
            Linker::new().program(Program::new(NESTED_LAUNCH)).link(Arch::new(9, 0)).unwrap();
        assert_eq!(image.kernel_names(), ["child", "k"]);
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn hundreds_of_c_kernels_are_typed_by_one_more_compile() {
        run(driver_for_any_ptx(), |_| {
            let root = tempfile::tempdir().unwrap();
            let kernels: String =
                (0..300).map(|n| format!("__global__ void k{n}(int*) {{}}\n")).collect();
            let source = format!(
                "extern \"C\" {{ {kernels} namespace n {{ __global__ void hidden() {{}} }} }}"
            );
            let image = ptx(&Program::new(source).cache(Cache::in_folder(root.path()))).unwrap();
            let module = image.load(&Device::new(0).unwrap()).unwrap();
            for n in 0..300 {
                module.kernel(&format!("k{n}")).unwrap().typed::<fn(*mut i32)>().unwrap();
            }
            assert_eq!(cached_results(root.path()), 2);
            let error =
                error_of(module.kernel("hidden").unwrap().typed::<fn()>(), ErrorKind::Unsupported);
            assert!(
                error.to_string().ends_with("name it in `Program::export`, with any namespace")
            );
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_kernel_is_typed_after_the_working_directory_changes() {
        run(driver_for_any_ptx(), |_| {
            let [root, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            write(
                root.path(),
                "src/k.cu",
                "#include \"a.h\"\n#include <b.h>\n#include <c.h>\nextern \"C\" __global__ void k(A, B, C) {}",
            );
            write(root.path(), "src/a.h", "typedef int A;");
            write(root.path(), "one/b.h", "typedef float B;");
            write(root.path(), "two/c.h", "typedef short C;");
            std::env::set_current_dir(&root).unwrap();
            let program =
                Program::from_file("src/k.cu").unwrap().include_folder("one").option("-Itwo");
            let image = ptx(&program.cache(Cache::in_folder("cache"))).unwrap();
            let kernel = image.load(&Device::new(0).unwrap()).unwrap().kernel("k").unwrap();
            std::env::set_current_dir(&elsewhere).unwrap();
            kernel.typed::<fn(i32, f32, i16)>().unwrap();
            assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
        });
    }
}
