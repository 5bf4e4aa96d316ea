//! Linking.

use cuda_core::{Arch, Device, ErrorKind, Image, ImageKind, Linker, Program};

use crate::support::*;

const CALLER: &str = r#"extern "C" __device__ int f(int);
    extern "C" __global__ void k(int* out) { *out = f(20); }"#;
const CALLEE: &str = r#"extern "C" __device__ int f(int x) { return 2 * x + 2; }"#;

fn build(source: &str, kind: ImageKind, arch: Arch) -> Image {
    Program::new(source).relocatable(true).compile(kind, arch).unwrap()
}

/// The caller, as a compiler that does not exist yet would stamp it.
fn from_the_future(target: &str) -> Image {
    let body = ".address_size 64\n.extern .func (.param .b32 y) f(.param .b32 x);\n\
        .visible .entry k(.param .u64 out) { .reg .b32 %v; .reg .b64 %p; .param .b32 x; .param .b32 y;\n\
        st.param.b32 [x], 20; call (y), f, (x); ld.param.b32 %v, [y]; ld.param.u64 %p, [out]; st.u32 [%p], %v; ret; }";
    Image::from_ptx(&format!(".version 19.0\n.target {target}\n{body}")).unwrap()
}

fn answer(linker: Linker, device: &Device) -> i32 {
    let (kernel, stream) =
        (linker.load(device).unwrap().kernel("k").unwrap(), device.stream().unwrap());
    let mut out = stream.zeros::<i32>(1).unwrap();
    // SAFETY: it writes one element.
    unsafe { stream.launch(&kernel, one_thread(), (&mut out,)) }.unwrap();
    stream.download(&out).unwrap()[0]
}

fn links_what_every_linker_takes(device: &Device) {
    let callee = || Linker::new().program(Program::new(CALLEE));
    assert_eq!(answer(callee().image(&from_the_future("sm_75")), device), 42);
    assert_eq!(
        answer(callee().image(&build(CALLER, ImageKind::Ptx, device.arch().specific())), device),
        42
    );
    let both = callee().program(Program::new(CALLER));
    both.load(device).unwrap().kernel("k").unwrap().typed::<fn(*mut i32)>().unwrap();
    assert_eq!(answer(both, device), 42);
    let error = error_of(
        Linker::new().image(&from_the_future("sm_75")).load(device),
        ErrorKind::Compilation,
    );
    // nvJitLink 12.4 prints the cause to stderr, and logs only the step that failed.
    let log = error.log().unwrap();
    assert!(log.contains("Undefined reference to 'f'") || log == "ERROR 9: finish", "{error}");
}

#[test]
fn what_is_no_input_is_refused_with_its_name() {
    assert_eq!(
        // SAFETY: it does not pass for a binary.
        refusal(unsafe { Linker::new().bytes("f.cu", CALLEE.as_bytes()) }),
        "f.cu is no cubin, fatbin, LTO-IR, object or library, and this is not PTX: it does not \
         start with `.version`: compile CUDA C++ with `Program`"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn linked_code_runs_on_gpu() {
    links_what_every_linker_takes(&Rig::new().device);
}

#[test]
#[ignore = "needs a GPU"]
#[cfg(unix)]
fn without_nvjitlink_the_driver_links_on_gpu() {
    // An installation with NVRTC alone, made of links to the one that this process finds.
    let uncached = Program::new(CALLEE).relocatable(true).cache(cuda_core::Cache::off());
    uncached.compile(ImageKind::Ptx, Arch::new(8, 0)).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let nvrtc = maps.lines().find(|line| line.contains("libnvrtc.so")).unwrap();
    let installed = std::path::Path::new(&nvrtc[nvrtc.find('/').unwrap()..]).parent().unwrap();
    for file in std::fs::read_dir(installed).unwrap().map(Result::unwrap) {
        if file.file_name().to_string_lossy().starts_with("libnvrtc") {
            std::os::unix::fs::symlink(file.path(), folder.path().join(file.file_name())).unwrap();
        }
    }
    // The driver stays the same, though the search path may be what names it.
    let driver = cuda_loader::DRIVER.load().unwrap().path();
    std::os::unix::fs::symlink(driver, folder.path().join("libcuda.so.1")).unwrap();
    let prepare = |(): &(), command: &mut std::process::Command| {
        _ = command.env(fake_driver::LOADER_PATH, folder.path())
    };
    fake_driver::isolate(&[()], prepare, |()| {
        let device = Rig::new().device;
        assert!(device.supports(cuda_core::Ability::LinkTimeOptimization).is_err());
        links_what_every_linker_takes(&device);
        let optimized = Linker::new().image(&build(CALLEE, ImageKind::LtoIr, device.arch()));
        let error = error_of(optimized.load(&device), ErrorKind::Unavailable).to_string();
        assert!(error.starts_with("LTO-IR and options need nvJitLink: "), "{error}");
    });
}

mod real_libraries {
    use super::*;

    const SM_90: Arch = Arch::new(9, 0);

    fn mentions(image: &Image, text: &str) -> bool {
        image.as_bytes().windows(text.len()).any(|window| window == text.as_bytes())
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn every_pair_of_forms_links_and_lto_ir_is_inlined() {
        let kinds = [ImageKind::Ptx, ImageKind::Cubin, ImageKind::LtoIr];
        for (first, second) in
            kinds.into_iter().flat_map(|first| kinds.map(|second| (first, second)))
        {
            let linker = Linker::new().image(&build(CALLER, first, SM_90));
            // SAFETY: NVRTC wrote it.
            let linker = unsafe { linker.bytes("callee", build(CALLEE, second, SM_90).as_bytes()) };
            let image = linker.unwrap().link(SM_90).unwrap();
            assert_eq!((image.arch(), image.kernel_names()), (SM_90, vec!["k".to_owned()]));
            let is_whole = first == ImageKind::LtoIr && second == ImageKind::LtoIr;
            assert_eq!(mentions(&image, ".text.f\0"), !is_whole, "{first:?} {second:?}");
        }
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn the_build_that_suits_the_target_is_picked_from_any_release() {
        let builds = ["sm_75", "sm_90a", "sm_120"].map(from_the_future);
        let linker = Linker::new().program(Program::new(CALLEE));
        let link = |builds: &[Image], arch| linker.clone().best_of(builds.to_vec()).link(arch);
        assert_eq!(link(&builds, SM_90).unwrap().arch(), SM_90.specific());
        for arch in [Arch::new(10, 0), Arch::new(10, 3)] {
            assert_eq!(link(&[from_the_future("sm_100f")], arch).unwrap().arch(), arch);
        }
        // CUDA 13's compilers dropped Volta.
        let volta = link(&[from_the_future("sm_70")], Arch::new(7, 0));
        assert_eq!(
            volta.ok().map(|image| image.min_driver().major()),
            cfg!(feature = "cuda-12").then_some(12)
        );
        assert_eq!(link(&builds, Arch::new(8, 6)).unwrap().arch(), Arch::new(8, 6));
        assert_eq!(
            error_of(link(&builds[1..], Arch::new(8, 6)), ErrorKind::Unsupported).to_string(),
            "none of [\"PTX 19.0 for sm_90a\", \"PTX 19.0 for sm_120\"] can be linked for sm_86: add a build for sm_86"
        );
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn errors_carry_the_log() {
        let caller = Linker::new().image(&from_the_future("sm_75"));
        let bad = Image::from_ptx(
            ".version 7.0\n.target sm_75\n.address_size 64\n.entry b() {\n frobnicate;\n}",
        )
        .unwrap();
        for (linker, kind, text) in [
            (caller.clone(), ErrorKind::Compilation, "Undefined reference to 'f'"),
            (caller.clone().image(&bad), ErrorKind::Compilation, "line 5"),
            (
                caller.clone().program(Program::new("\noops").name("mine.cu")),
                ErrorKind::Compilation,
                "mine.cu(2): error",
            ),
            (caller.clone().option("-frobnicate"), ErrorKind::InvalidInput, "-frobnicate"),
        ] {
            let error = error_of(linker.link(SM_90), kind);
            assert!(error.log().is_some_and(|log| log.contains(text)), "{error}");
        }
        assert_eq!(
            refusal(Linker::new().link(SM_90)),
            "there is nothing to link: add an image or a program"
        );
        let error = error_of(caller.link(Arch::new(99, 0)), ErrorKind::Unsupported);
        assert!(error.to_string().contains("cannot link for sm_990"), "{error}");
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn lto_ir_that_uses_its_family_s_features_links_for_each_device_of_the_family() {
        let source = r#"extern "C" __global__ void k() {
            asm volatile("tcgen05.fence::before_thread_sync;");
        }"#;
        let image = build(source, ImageKind::LtoIr, Arch::new(10, 0).family());
        // SAFETY: NVRTC wrote it.
        let from_bytes = unsafe { Linker::new().bytes("k", image.as_bytes()) }.unwrap();
        for linker in [Linker::new().image(&image), from_bytes] {
            for arch in [Arch::new(10, 0), Arch::new(10, 3)] {
                let linked = linker.link(arch).unwrap();
                // Under nvJitLink 13.0 the cubin has the suffix `a`.
                assert_eq!(linked.arch().compute_capability(), arch.compute_capability());
                assert_eq!(linked.kernel_names(), ["k"]);
            }
        }
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn a_cubin_that_is_not_relocatable_is_an_error() {
        let cubin =
            Program::new("__global__ void k() {}").compile(ImageKind::Cubin, SM_90).unwrap();
        assert_eq!(
            refusal(Linker::new().program(Program::new(CALLEE)).image(&cubin).link(SM_90)),
            format!(
                "{cubin} has no relocatable code for sm_90, so the linker would skip it: compile it \
                 with nvcc's `-rdc=true` or `Program::relocatable`, or load it by itself"
            )
        );
    }

    /// It has a process of its own, since an exit with status 0 would pass for success here.
    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn an_option_that_would_end_the_process_is_an_error() {
        fake_driver::isolate(&[()], |(), _| (), |()| refuses_options_that_exit());
    }

    fn refuses_options_that_exit() {
        let both = Linker::new().program(Program::new(CALLER)).program(Program::new(CALLEE));
        let link = |options: &[&str]| {
            options.iter().copied().fold(both.clone(), Linker::option).link(SM_90)
        };
        for options in [
            &["-Xptxas=--version"][..],
            &[" -Xptxas=-V\r\n"],
            &["-Xptxas=-h"],
            &["-Xptxas=--options-file=more.txt"],
            &["-Xnvvm=-Xopt", "-Xnvvm=-help"],
            &["-Xnvvm=-Xllc", "-Xnvvm=--version"],
        ] {
            let option = options.last().unwrap().trim();
            assert_eq!(
                refusal(link(options)),
                format!(
                    "the option `{option}` can end the process instead of linking: remove it, \
                     and give any other options directly"
                )
            );
        }
        assert_eq!(link(&["-Xptxas=-v", "-lineinfo"]).unwrap().kernel_names(), ["k"]);
    }

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn lto_ir_cannot_be_loaded_unlinked() {
        run(Config::cuda(13, 0), |_| {
            let image = build(CALLEE, ImageKind::LtoIr, SM_90);
            let error =
                error_of(image.load(&Rig::new().device), ErrorKind::Unsupported).to_string();
            assert!(
                error
                    .ends_with("LTO-IR for sm_90 cannot be loaded as it is: pass it to a `Linker`"),
                "{error}"
            );
        });
    }

    /// The toolkit's own device runtime is a library of an object that holds a fatbin.
    #[test]
    #[ignore = "needs NVRTC, nvJitLink and binutils"]
    #[cfg(target_os = "linux")]
    fn a_library_an_object_and_a_fatbin_each_supply_a_function() {
        use std::fs;
        use std::process::Command;

        let source = r#"extern "C" __global__ void k(int* out) { *out = cudaGetLastError(); }"#;
        let caller = Linker::new().image(&build(source, ImageKind::Cubin, SM_90));
        // The linker adds the runtime itself for a caller, so only a bystander shows what a file adds.
        let bystander =
            Linker::new().image(&build("__global__ void k() {}", ImageKind::Cubin, SM_90));
        let has_runtime = |linker: &Linker| {
            String::from_utf8_lossy(linker.link(SM_90).unwrap().as_bytes())
                .contains("cuda_device_runtime")
        };
        assert_eq!([&caller, &bystander].map(has_runtime), [true, false]);

        let major = build("", ImageKind::Cubin, SM_90).min_driver().major();
        let wheel = if major == 12 {
            "nvidia/cuda_runtime".to_owned()
        } else {
            format!("nvidia/cu{major}")
        };
        let roots = std::env::var_os(fake_driver::LOADER_PATH).unwrap();
        let mut libraries =
            std::env::split_paths(&roots).map(|root| root.join(&wheel).join("lib/libcudadevrt.a"));
        let library = libraries.find(|library| library.is_file()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [object, fatbin] = ["runtime.o", "runtime.fatbin"].map(|name| folder.path().join(name));
        fs::write(&object, Command::new("ar").arg("p").arg(&library).output().unwrap().stdout)
            .unwrap();
        let mut extract =
            Command::new(std::env::var_os("TEST_OBJCOPY").unwrap_or("objcopy".into()));
        assert!(
            extract
                .args(["-O", "binary", "-j", "__nv_relfatbin"])
                .args([&object, &fatbin])
                .status()
                .unwrap()
                .success()
        );
        for file in [library, object, fatbin] {
            // SAFETY: NVIDIA's compiler wrote it.
            let image = unsafe { caller.clone().file(&file) }.unwrap().link(SM_90).unwrap();
            assert_eq!(image.kernel_names(), ["k"], "{file:?}");
            // SAFETY: as above.
            assert!(has_runtime(&unsafe { bystander.clone().file(&file) }.unwrap()), "{file:?}");
        }
    }
}
