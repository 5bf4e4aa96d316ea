//! Which functions resolve, and what a call does when its function does not.

use std::env;

use cuda_loader::{Error, Version};
use cuda_sys_12 as v12;
use cuda_sys_13 as v13;
use fake_driver::{Config, LOADER_PATH, isolate};

#[test]
fn a_function_that_the_driver_predates_is_a_status_and_both_versions() {
    fake_driver::run(Config::cuda(12, 0), |_| {
        // SAFETY: the first call takes no pointers, and the second is never made.
        unsafe {
            assert_eq!(v13::driver::cuInit(0), v13::driver::CUresult::CUDA_SUCCESS);
            let status = v12::driver::cuFuncGetParamInfo(std::ptr::null_mut(), 0, &mut 0, &mut 0);
            assert_eq!(status, v12::driver::CUresult::CUDA_ERROR_NOT_SUPPORTED);
        }
        assert_eq!(
            v12::driver::functions::cuFuncGetParamInfo.address().unwrap_err().to_string(),
            "cuFuncGetParamInfo needs a driver for CUDA 12.4, found 12.0; update the NVIDIA driver"
        );
    });
}

#[test]
fn a_call_with_no_library_is_a_status() {
    isolate(
        &[()],
        |(), command| _ = command.env(LOADER_PATH, "/no/such/folder"),
        |()| {
            // SAFETY: none of these calls is made.
            unsafe {
                assert_eq!(
                    v13::driver::cuInit(0),
                    v13::driver::CUresult::CUDA_ERROR_SHARED_OBJECT_INIT_FAILED
                );
                assert_eq!(
                    v12::nvrtc::nvrtcVersion(&mut 0, &mut 0),
                    v12::nvrtc::nvrtcResult::NVRTC_ERROR_INTERNAL_ERROR
                );
                let text =
                    std::ffi::CStr::from_ptr(v12::nvrtc::nvrtcGetErrorString(Default::default()));
                assert_eq!(text, c"the library that has this text is not available");
            }
            let why = v13::nvjitlink::functions::nvJitLinkCreate.address().unwrap_err();
            assert!(matches!(why, Error::NotFound { attempts: [_], .. }), "{why}");
        },
    );
}

mod real_libraries {
    use super::*;

    #[test]
    #[ignore = "needs NVRTC and nvJitLink"]
    fn the_pinned_releases_have_every_function() {
        let all = [
            v12::nvrtc::functions::ALL,
            v12::nvjitlink::functions::ALL,
            v13::nvrtc::functions::ALL,
            v13::nvjitlink::functions::ALL,
        ];
        let missing: Vec<_> = all
            .concat()
            .iter()
            .filter_map(|function| Some(function.address().err()?.to_string()))
            .collect();
        assert_eq!(missing, [""; 0]);
        for (library, version) in [
            (&v12::nvrtc::LIBRARY, v12::CUDA_VERSION),
            (&v13::nvjitlink::LIBRARY, v13::CUDA_VERSION),
        ] {
            assert_eq!(library.load().unwrap().version(), Some(Version::from_encoded(version)));
        }
    }
}

mod real_drivers {
    use super::*;

    /// In the headers for all platforms, but only in the drivers for Tegra.
    const TEGRA_ONLY: &str = "cuEventCreateFromEGLSync";

    #[test]
    #[ignore = "needs real drivers"]
    fn each_resolves_what_its_version_has_and_calls_the_rest_newer() {
        let folders: Vec<_> =
            env::split_paths(&env::var_os("TEST_REAL_DRIVERS").unwrap()).collect();
        assert_eq!(folders.len(), 2);
        isolate(
            &folders,
            |folder, command| _ = command.env(LOADER_PATH, folder),
            |folder| {
                let driver = cuda_loader::DRIVER.load().unwrap();
                assert!(driver.path().starts_with(folder), "{driver}");
                // SAFETY: it is already open.
                let exports = unsafe { libloading::Library::new(driver.path()) }.unwrap();
                let (mut resolved, mut newer) = (0, 0);
                for function in [v12::driver::functions::ALL, v13::driver::functions::ALL].concat()
                {
                    // SAFETY: the symbol is only compared.
                    let exported = unsafe { exports.get::<*mut std::ffi::c_void>(function.name()) }
                        .ok()
                        .map(|symbol| *symbol);
                    // The export table knows nothing of versions, so it is an independent witness.
                    match (function.address(), exported) {
                        (Ok(address), Some(exported)) if address.as_ptr() == exported => {
                            resolved += 1
                        }
                        (Err(Error::DriverTooOld { needs, found, .. }), None) if needs > found => {
                            newer += 1
                        }
                        (Err(Error::MissingFunction { function: TEGRA_ONLY, .. }), None) => {}
                        other => panic!("{} in {driver}: {other:?}", function.name()),
                    }
                }
                println!("{driver}: {resolved} resolved, {newer} need a newer driver");
                assert!(resolved > 900 && newer > 0);
            },
        );
    }
}
