//! Linking what nvcc built, with `-rdc=true` and without.

use cuda_core::{Arch, Fatbin, Linker};

use super::*;
use crate::support::*;

fn linker_of(bytes: &[u8]) -> Linker {
    // SAFETY: nvcc wrote them.
    unsafe { Linker::new().bytes("input", bytes) }.unwrap()
}

fn assert_is_refused<T: std::fmt::Debug>(linked: cuda_core::Result<T>, arch: Arch) {
    assert_eq!(
        refusal(linked),
        format!(
            "input has no relocatable code for {arch}, so the linker would skip it: compile it \
             with nvcc's `-rdc=true` or `Program::relocatable`, or load it by itself"
        )
    );
}

mod with_nvcc {
    use super::*;

    const SM_90: Arch = Arch::new(9, 0);

    #[test]
    #[ignore = "needs nvcc and nvJitLink"]
    fn the_kernels_are_linked_from_relocatable_code_or_else_from_ptx() {
        for options in [
            "-fatbin",
            "-fatbin -arch=sm_90",
            "-fatbin -arch=sm_90 -Xfatbin=-compress-all",
            "-c -arch=sm_90",
            "-fatbin -arch=compute_90 -code=sm_90 -rdc=true",
            "-dc -arch=compute_90a -code=sm_90a",
        ] {
            let linked = linker_of(&nvcc(options)).link(SM_90).unwrap();
            assert_eq!(linked.kernel_names(), ["probe::which"], "{options}");
        }
    }

    #[test]
    #[ignore = "needs nvcc and nvJitLink"]
    fn machine_code_that_is_not_relocatable_is_an_error_by_itself() {
        for options in [
            "-cubin -arch=sm_90",
            "-fatbin -arch=compute_90 -code=sm_90",
            "-fatbin -arch=compute_90 -code=sm_90 -Xfatbin=-compress-all",
            "-c -arch=compute_90 -code=sm_90",
            "-lib -arch=sm_90",
        ] {
            assert_is_refused(linker_of(&nvcc(options)).link(SM_90), SM_90);
        }
    }

    #[test]
    #[ignore = "needs nvcc and nvJitLink"]
    fn each_compressed_image_of_a_fatbin_links() {
        // SAFETY: nvcc wrote it.
        let fatbin = unsafe { Fatbin::from_bytes(&nvcc("-fatbin -arch=sm_90 -rdc=true")) }.unwrap();
        let link = |image: &cuda_core::Image| {
            (image.is_compressed(), Linker::new().image(image).link(SM_90).unwrap().kernel_names())
        };
        let expected = vec![(true, vec!["probe::which".to_owned()]); 2];
        assert_eq!(Vec::from_iter(fatbin.images().iter().map(link)), expected);
    }

    #[test]
    #[ignore = "needs nvcc and nvJitLink"]
    fn lto_ir_for_a_family_links_for_each_of_its_devices() {
        let source =
            r#"__global__ void k() { asm volatile("tcgen05.fence::before_thread_sync;"); }"#;
        for form in ["-ltoir", "-dc"] {
            let options = format!("{form} -gencode arch=compute_100f,code=lto_100f");
            let linker = linker_of(&nvcc_of("input.cu", source, &options)).option("-lto");
            for arch in [Arch::new(10, 0), Arch::new(10, 3)] {
                let linked = linker.link(arch).unwrap();
                // Under nvJitLink 13.0 the cubin has the suffix `a`.
                assert_eq!(linked.arch().compute_capability(), arch.compute_capability());
                assert_eq!(linked.kernel_names(), ["k"]);
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
#[cfg(target_os = "linux")]
fn both_linkers_run_or_refuse_code_that_is_not_relocatable_on_gpu() {
    // An installation with the driver alone, made of a link to the one that this process finds.
    let driver_alone = tempfile::tempdir().unwrap();
    cuda_core::Device::new(0).unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let driver = maps.lines().find(|line| line.contains("libcuda.so")).unwrap();
    let driver = &driver[driver.find('/').unwrap()..];
    std::os::unix::fs::symlink(driver, driver_alone.path().join("libcuda.so.1")).unwrap();
    let prepare = |has_nvjitlink: &bool, command: &mut Command| {
        if !has_nvjitlink {
            command.env(fake_driver::LOADER_PATH, driver_alone.path());
        }
    };
    fake_driver::isolate(&[true, false], prepare, |has_nvjitlink| {
        let device = cuda_core::Device::new(0).unwrap();
        let own = number_of(&device);
        let found = device.supports(cuda_core::Ability::LinkTimeOptimization).is_ok();
        assert_eq!(found, *has_nvjitlink);
        for form in ["-fatbin", "-c", "-fatbin -Xfatbin=-compress-all"] {
            let linker = linker_of(&nvcc(&format!("{form} -arch=sm_{own}")));
            assert_eq!(architecture_of(&linker.load(&device).unwrap()), 10 * own, "{form}");
        }
        let only_cubin =
            format!("-fatbin -arch=compute_{own} -code=sm_{own} -Xfatbin=-compress-all");
        assert_is_refused(linker_of(&nvcc(&only_cubin)).load(&device), device.arch());
    });
}
