//! Programs, images and modules.

use cuda_core::{Arch, ErrorKind, Image, ImageKind, Program};

use crate::support::*;

const ANSWER: &str = r#"extern "C" __global__ void answer(int* out) { *out = 42; }"#;
const SM_80: Arch = Arch::new(8, 0);

on_fake_and_gpu!(a_missing_kernel_is_named);
fn a_missing_kernel_is_named(rig: &Rig) {
    let error = refusal(rig.module.kernel("ad"));
    assert_eq!(
        error,
        "cuModuleGetFunction failed with CUDA_ERROR_NOT_FOUND (500): there is no kernel `ad`, only \
         [\"add\", \"crash\", \"scatter\", \"spin\"]"
    );
}

#[test]
fn a_nul_byte_is_refused_with_its_line() {
    assert_eq!(
        refusal(Program::new("int a;\nint\0 b;").name("two.cu").compile(ImageKind::Cubin, SM_80)),
        "two.cu has a NUL byte on line 2: remove it; if the text was saved as UTF-16, save it as UTF-8"
    );
}

on_fake_and_gpu!(ptx_as_windows_saves_it_loads);
fn ptx_as_windows_saves_it_loads(rig: &Rig) {
    let image = Image::from_ptx(&format!("\u{feff}{}\0", PTX.replace('\n', "\r\n"))).unwrap();
    assert_eq!(image.load(&rig.device).unwrap().kernel("add").unwrap().name(), "add");
}

#[test]
#[ignore = "needs a GPU"]
fn a_saved_cubin_runs_on_gpu() {
    let Rig { a, device, .. } = &Rig::new();
    let saved =
        Program::new(ANSWER).compile(ImageKind::Cubin, device.arch()).unwrap().as_bytes().to_vec();
    // SAFETY: NVRTC wrote it.
    let answer = unsafe { Image::from_cubin(&saved) }
        .unwrap()
        .load(device)
        .unwrap()
        .kernel("answer")
        .unwrap();
    let mut out = a.zeros::<i32>(1).unwrap();
    // SAFETY: it writes one element.
    unsafe { a.launch(&answer, one_thread(), (&mut out,)) }.unwrap();
    assert_eq!(a.download(&out).unwrap(), [42]);
}

/// The pinned NVRTC is newer than most drivers, and its PTX then shows that it is.
#[test]
#[ignore = "needs a GPU"]
fn source_runs_even_if_nvrtc_is_newer_than_the_driver_on_gpu() {
    let Rig { a, device, .. } = &Rig::new();
    let ptx = Program::new(ANSWER).compile(ImageKind::Ptx, device.arch()).unwrap();
    let driver = cuda_core::driver_version().unwrap();
    println!("NVRTC {}, driver {driver}", ptx.min_driver());
    assert_eq!(ptx.load(device).is_ok(), ptx.min_driver() <= driver);
    let answer = Program::new(ANSWER).load(device).unwrap().kernel("answer").unwrap();
    let mut out = a.zeros::<i32>(1).unwrap();
    // SAFETY: it writes one element.
    unsafe { a.launch(&answer, one_thread(), (&mut out,)) }.unwrap();
    assert_eq!(a.download(&out).unwrap(), [42]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_bad_instruction_gives_the_jit_log_with_its_line_on_gpu() {
    let ptx =
        ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry k() {\n  frobnicate;\n}\n";
    let error =
        error_of(Image::from_ptx(ptx).unwrap().load(&Rig::new().device), ErrorKind::Compilation);
    assert!(error.log().unwrap().contains("line 5"), "{error}");
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC"]
    fn an_image_tells_what_it_was_compiled_for() {
        for arch in ["sm_80", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_120a"] {
            for kind in [ImageKind::Cubin, ImageKind::Ptx] {
                let image = Program::new(ANSWER).compile(kind, arch.parse().unwrap()).unwrap();
                assert_eq!((image.kind(), image.arch().to_string()), (kind, arch.to_owned()));
                assert!(image.as_bytes().windows(6).any(|window| window == b"answer"));
            }
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn the_compiler_is_the_newest_that_the_driver_and_the_device_can_use() {
        run_each(drivers(), |fake| {
            let major = |arch| {
                Program::new(ANSWER)
                    .compile(ImageKind::Cubin, arch)
                    .map(|image| image.min_driver().major())
            };
            let newest = if cfg!(feature = "cuda-13") { fake.config().version.0 } else { 12 };
            assert_eq!([major(SM_80).unwrap(), major(Arch::new(10, 0)).unwrap()], [newest; 2]);
            // CUDA 13's compilers dropped Volta, though its first drivers still run it.
            assert_eq!(major(Arch::new(7, 0)).ok(), cfg!(feature = "cuda-12").then_some(12));
        });
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn an_unknown_architecture_lists_the_known_ones() {
        let error = error_of(
            Program::new(ANSWER).compile(ImageKind::Cubin, Arch::new(99, 0)),
            ErrorKind::Unsupported,
        );
        let error = error.to_string();
        assert!(
            error.contains("cannot compile for sm_990, only for [")
                && error.contains("sm_80, sm_86"),
            "{error}"
        );
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn an_error_and_a_warning_give_the_file_and_line() {
        let compile =
            |source| Program::new(source).name("mine.cu").compile(ImageKind::Cubin, SM_80);
        let error = error_of(compile("\n__global__ void k() { oops; }"), ErrorKind::Compilation);
        assert!(
            error.log().unwrap().starts_with("mine.cu(2): error: identifier \"oops\" is undefined"),
            "{error}"
        );
        let image = compile("\n\n__global__ void k() { int idle; }").unwrap();
        assert!(image.log().starts_with("mine.cu(3): warning"), "{}", image.log());
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_cut_off_cubin_is_refused() {
        let image = Program::new(ANSWER).compile(ImageKind::Cubin, SM_80).unwrap();
        for len in 0..image.as_bytes().len() {
            // SAFETY: none of these passes for a cubin, and none is loaded.
            let error = refusal(unsafe { Image::from_cubin(&image.as_bytes()[..len]) });
            assert!(error.starts_with("this is not a whole cubin: "), "{error}");
        }
    }
}
