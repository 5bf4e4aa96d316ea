//! Drivers of every version, and none.

use cuda_core::{Device, ErrorKind};

use crate::support::*;

#[test]
fn a_12_driver_works_or_names_the_feature_to_add() {
    run(Config::cuda(12, 0), |fake| {
        assert_eq!(cuda_core::driver_version().unwrap().to_string(), "12.0");
        if cfg!(feature = "cuda-12") {
            let Rig { a, b, add, .. } = &Rig::new();
            let (x, mut sum) = (a.upload(&[1]).unwrap(), a.zeros::<u32>(1).unwrap());
            // SAFETY: it reads one element of each input and writes one.
            unsafe { b.launch(add, one_thread(), (&x, &x, &mut sum, 1)) }.unwrap();
            assert_eq!((b.download(&x).unwrap(), fake.launches().len()), (vec![1], 1));
        } else {
            assert_eq!(
                error_of(Device::new(0), ErrorKind::Unsupported).to_string(),
                "the driver is for CUDA 12.0, but this program was built only for CUDA 13; \
                 add cuda-core's feature `cuda-12`, or update the NVIDIA driver"
            );
        }
    });
}

#[test]
fn a_driver_before_12_is_turned_down_with_its_version() {
    run(Config::cuda(11, 8), |_| {
        let error = error_of(Device::new(0), ErrorKind::Unavailable).to_string();
        assert!(
            error.contains("(CUDA_LOADER_PATH): is from CUDA 11.8, which is too old"),
            "{error}"
        );
    });
}

#[test]
fn a_machine_with_no_device_says_what_to_check() {
    run_each(with_devices(0), |_| {
        assert_eq!(
            error_of(Device::new(0), ErrorKind::Unavailable).to_string(),
            "cuInit failed with CUDA_ERROR_NO_DEVICE (100): the driver sees no GPU; \
             check `nvidia-smi`, and that a container was given the GPU"
        );
    });
}

#[test]
fn a_status_from_the_future_is_reported_by_number() {
    run(Config::cuda(14, 0), |fake| {
        let rig = Rig::new();
        fake.fail_next("cuStreamSynchronize", 4242);
        assert_eq!(
            error_of(rig.a.synchronize(), ErrorKind::Other).to_string(),
            "cuStreamSynchronize failed with a status newer than this program (4242): \
             look this status up in the CUDA driver API reference"
        );
    });
}

/// `cuCtxGetDevice` takes one argument, and from CUDA 13 on also has a form that takes two.
fn ask_both_ways(ordinal: i32) {
    let _started = Device::new(0).unwrap();
    let (context, mut found) = (make_current(ordinal), -1);
    // SAFETY: the result is writable.
    assert_eq!((unsafe { raw::cuCtxGetDevice(&mut found) }.0, found), (0, ordinal));
    #[cfg(feature = "cuda-13")]
    if cuda_core::driver_version().unwrap().major() >= 13 {
        // SAFETY: both results are writable, and the context is alive.
        unsafe {
            found = -1;
            assert_eq!(raw::cuCtxPopCurrent(&mut std::ptr::null_mut()).0, 0);
            assert_eq!((raw::cuCtxGetDevice_v2(&mut found, context).0, found), (0, ordinal));
        }
    }
    assert!(!context.is_null());
}

#[test]
fn each_signature_of_a_name_gets_its_own_arguments() {
    run_each(with_devices(4), |_| ask_both_ways(3));
}

#[test]
#[ignore = "needs a GPU"]
fn each_signature_of_a_name_gets_its_own_arguments_on_gpu() {
    ask_both_ways(0);
}
