//! Which images a driver and a device can run.

use cuda_core::{Arch, Device, ErrorKind, Image, ImageKind, Program, Version};

use crate::support::*;

fn ptx(version: &str, target: &str) -> Image {
    Image::from_ptx(&format!(".version {version}\n.target {target}\n.address_size 64\n")).unwrap()
}

on_fake_and_gpu!(ptx_newer_than_the_driver_gives_both_versions_and_the_remedy);
fn ptx_newer_than_the_driver_gives_both_versions_and_the_remedy(Rig { device, .. }: &Rig) {
    let (image, driver) = (ptx("11.3", "sm_75"), cuda_core::driver_version().unwrap());
    let advice = format!(
        "PTX 11.3 for sm_75 needs a driver for CUDA 15.3, found {driver}; \
         compile it with CUDA {driver} or earlier, or update the NVIDIA driver"
    );
    assert_eq!(
        error_of(image.load(device), ErrorKind::Unsupported).to_string().lines().next().unwrap(),
        format!(
            "cuModuleLoadDataEx failed with CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222): {advice}"
        )
    );
    assert_eq!(
        error_of(image.check(device), ErrorKind::Unsupported).to_string(),
        format!("the driver is too old: {advice}")
    );
}

on_fake_and_gpu!(the_rule_and_the_driver_agree_on_every_version);
fn the_rule_and_the_driver_agree_on_every_version(Rig { device, .. }: &Rig) {
    let versions =
        (0..=8).map(|minor| format!("8.{minor}")).chain((0..=6).map(|minor| format!("9.{minor}")));
    for image in versions.map(|version| ptx(&version, "sm_75")) {
        let forecast = image.min_driver() <= cuda_core::driver_version().unwrap();
        assert_eq!(
            [image.load(device).is_ok(), image.check(device).is_ok()],
            [forecast; 2],
            "{image}"
        );
    }
}

#[test]
fn the_best_image_is_the_most_specific_that_loads() {
    run(Config { arch: (10, 3), ..Config::cuda(13, 0) }, |_| {
        let device = Device::new(0).unwrap();
        let mut images = vec![ptx("9.5", "sm_103a"), ptx("8.8", "sm_100a"), ptx("8.8", "sm_120")];
        assert_eq!(
            error_of(Image::best_for(&device, &images), ErrorKind::Unsupported).to_string(),
            "none of the 3 images runs on this sm_103 device\n  \
             PTX 8.8 for sm_120 does not run on sm_103: compile it for sm_103\n  \
             the driver is too old: PTX 9.5 for sm_103a needs a driver for CUDA 13.5, found 13.0; \
             compile it to a cubin, or update the NVIDIA driver\n  \
             PTX 8.8 for sm_100a does not run on sm_103: compile it for sm_103"
        );
        for better in ["sm_80", "sm_100", "sm_100f", "sm_103", "sm_103a"] {
            images.insert(1, ptx("8.8", better));
            assert_eq!(Image::best_for(&device, &images).unwrap().arch().to_string(), better);
        }
    });
}

mod real_libraries {
    use super::*;

    const SOURCE: &str = "__global__ void k() {}";

    #[test]
    #[ignore = "needs NVRTC"]
    fn a_cubin_is_preferred_to_any_ptx() {
        run(Config { arch: (8, 9), ..Config::cuda(13, 0) }, |_| {
            let cubin = |major, minor| {
                Program::new(SOURCE).compile(ImageKind::Cubin, Arch::new(major, minor)).unwrap()
            };
            let images = [ptx("8.0", "sm_89"), cubin(8, 0), cubin(8, 6), cubin(9, 0)];
            let best = Image::best_for(&Device::new(0).unwrap(), &images).unwrap();
            assert_eq!((best.kind(), best.arch()), (ImageKind::Cubin, Arch::new(8, 6)));
        });
    }

    /// `TEST_NVRTCS` has other releases than the pinned ones.
    #[test]
    #[ignore = "needs NVRTC"]
    fn the_rule_gives_the_release_of_each_real_compiler() {
        let mut folders: Vec<_> =
            std::env::split_paths(&std::env::var_os("TEST_NVRTCS").unwrap()).collect();
        folders.extend(std::env::split_paths(&std::env::var_os(fake_driver::LOADER_PATH).unwrap()));
        fake_driver::isolate(
            &folders,
            |_, _| (),
            |folder| {
                cuda_core::set_search_path([folder]).unwrap();
                let loaded = [
                    #[cfg(feature = "cuda-12")]
                    cuda_core::sys_12::nvrtc::LIBRARY.load(),
                    #[cfg(feature = "cuda-13")]
                    cuda_core::sys_13::nvrtc::LIBRARY.load(),
                ];
                let release = loaded.into_iter().find_map(|loaded| loaded.ok()?.version());
                // PTX 8.5 served two releases.
                let release = release
                    .map(|own| if own == Version::new(12, 6) { Version::new(12, 5) } else { own });
                let image = Program::new(SOURCE).compile(ImageKind::Ptx, Arch::new(8, 0));
                assert_eq!(image.ok().map(|image| image.min_driver()), release);
            },
        );
    }
}
