//! Asking what is available.

use cuda_core::{Ability, Device, Obstacle};

use crate::support::*;

#[test]
fn each_driver_has_the_abilities_of_its_version_and_names_what_the_others_need() {
    run_each(every_driver(), |fake| {
        let (device, version) = (Device::new(0).unwrap(), fake.config().version);
        for (ability, since, takes_13) in [
            (Ability::DevicePools, (12, 0), false),
            (Ability::NumaLocations, (12, 2), false),
            (Ability::ArgumentChecks, (12, 4), false),
            (Ability::NativeBatchCopies, (12, 8), false),
            (Ability::NativeCopyOptions, (13, 2), true),
            (Ability::LocalityDomains, (13, 4), true),
        ] {
            let expected = if takes_13 && !cfg!(feature = "cuda-13") {
                Err("it needs cuda-core's feature `cuda-13`".to_owned())
            } else if version < since {
                Err(format!(
                    "it needs a driver for CUDA {}.{}, found {}.{}",
                    since.0, since.1, version.0, version.1
                ))
            } else {
                Ok(())
            };
            assert_eq!(
                device.supports(ability).map_err(|obstacle| obstacle.to_string()),
                expected,
                "{ability:?}"
            );
        }
    });
}

#[test]
fn only_the_first_question_reaches_the_driver() {
    run(Config { pools: false, ..Config::cuda(13, 0) }, |fake| {
        let ask = || {
            let answer = Device::new(0).unwrap().supports(Ability::DevicePools);
            assert!(matches!(answer, Err(Obstacle::Device { .. })), "{answer:?}");
        };
        assert_eq!(fake.calls_of(ask).last(), Some(&"cuDeviceGetAttribute"));
        assert_eq!(fake.calls_of(ask), [""; 0]);
    });
}

#[test]
fn a_missing_compiler_is_blamed_on_the_library() {
    run(Config::cuda(13, 0), |_| {
        let answer = Device::new(0).unwrap().supports(Ability::Compiling);
        assert!(matches!(answer, Err(Obstacle::Library { name: "NVRTC", .. })), "{answer:?}");
    });
}
