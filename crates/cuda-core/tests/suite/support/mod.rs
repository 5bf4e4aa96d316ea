//! What the tests share.

pub mod heap;
pub mod sources;

use std::fmt::Debug;
use std::time::Duration;

// The raw calls that tests make are the same in both majors.
#[cfg(all(feature = "cuda-12", not(feature = "cuda-13")))]
pub use cuda_core::sys_12::driver as raw;
#[cfg(feature = "cuda-13")]
pub use cuda_core::sys_13::driver as raw;
use cuda_core::{Device, Error, ErrorKind, Image, Kernel, LaunchConfig, Module, Result, Stream};
pub use fake_driver::{Config, run, run_each};

/// Defines a test that runs against the fake as every driver, and on a GPU.
///
/// `alone` gives it a process of its own on the GPU too. It needs one to change a setting, or to run
/// out of memory, which trims the pools of other tests.
macro_rules! on_fake_and_gpu {
    ($name:ident) => {
        on_fake_and_gpu!($name, |body| body());
    };
    (alone $name:ident) => {
        on_fake_and_gpu!($name, |body| fake_driver::isolate(&[()], |(), _| (), |()| body()));
    };
    ($name:ident, $start:expr) => {
        mod $name {
            use crate::support::{Rig, every_driver, run_each};

            #[test]
            fn on_fake() {
                run_each(every_driver(), |_| super::$name(&Rig::new()));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn on_gpu() {
                let start: fn(fn()) = $start;
                start(|| super::$name(&Rig::new()));
            }
        }
    };
}

/// Those of these drivers that this build can use.
pub fn usable(versions: impl IntoIterator<Item = (u32, u32)>) -> Vec<Config> {
    let versions =
        versions.into_iter().filter(|version| cfg!(feature = "cuda-12") || version.0 >= 13);
    versions.map(|(major, minor)| Config::cuda(major, minor)).collect()
}

/// A recent driver of each major.
pub fn drivers() -> Vec<Config> {
    usable([(12, 9), (13, 2)])
}

/// Every minor so far, and two drivers that do not exist yet.
///
/// Each costs a process, which an emulator is slow to start, so there it is only the two ends.
pub fn every_driver() -> Vec<Config> {
    if std::env::var_os("TEST_FEW_DRIVERS").is_some() {
        return usable([(12, 0), (13, 5)]);
    }
    let released = (0..=9).map(|minor| (12, minor)).chain((0..=5).map(|minor| (13, minor)));
    usable(released.chain([(13, 99), (14, 0)]))
}

pub fn with_devices(devices: usize) -> impl Iterator<Item = Config> {
    drivers().into_iter().map(move |config| Config { devices, ..config })
}

pub const PTX: &str = include_str!("kernels.ptx");

/// A device with three streams, and the kernels of `kernels.ptx`.
pub struct Rig {
    pub device: Device,
    pub a: Stream,
    pub b: Stream,
    pub c: Stream,
    pub module: Module,
    pub add: Kernel,
    spin: Kernel,
}

impl Rig {
    /// How long [`stall`](Self::stall) lasts on a GPU.
    pub const STALL: Duration = Duration::from_millis(50);

    pub fn new() -> Self {
        Self::on(0)
    }

    pub fn on(ordinal: usize) -> Self {
        let device = Device::new(ordinal).unwrap();
        let module = Image::from_ptx(PTX).unwrap().load(&device).unwrap();
        let [a, b, c] = [(); 3].map(|()| device.stream().unwrap());
        let [add, spin] = ["add", "spin"].map(|name| module.kernel(name).unwrap());
        Self { device, a, b, c, module, add, spin }
    }

    /// Delays what is queued next on a stream.
    pub fn stall(&self, stream: &Stream) {
        // SAFETY: the kernel touches no memory.
        unsafe { stream.launch(&self.spin, one_thread(), (Self::STALL.as_nanos() as u64,)) }
            .unwrap();
    }
}

pub fn one_thread() -> LaunchConfig {
    LaunchConfig::new(1, 1)
}

#[track_caller]
pub fn error_of<T: Debug>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Whether the driver is older than a test needs. If it is, `attempt` must be `Unsupported`.
#[track_caller]
pub fn is_too_old<T: Debug>(needs: (u32, u32), attempt: impl FnOnce() -> Result<T>) -> bool {
    let found = cuda_core::driver_version().unwrap();
    let is_too_old = (found.major(), found.minor()) < needs;
    if is_too_old {
        let error = error_of(attempt(), ErrorKind::Unsupported).to_string();
        assert!(error.contains("needs a driver for CUDA"), "{error}");
    }
    is_too_old
}

/// Whether a call failed for want of this part of CUDA 12, of which the GPU bundle has only NVRTC.
///
/// Where CUDA 13 can be used, no part may be missing.
pub fn lacks_part_of_12<T>(part: &str, outcome: &Result<T>) -> bool {
    let uses_12 = !cfg!(feature = "cuda-13") || cuda_core::driver_version().unwrap().major() == 12;
    let is_about_part =
        |error: &Error| error.kind() == ErrorKind::Unavailable && error.to_string().contains(part);
    uses_12 && outcome.as_ref().is_err_and(is_about_part)
}

/// The text of an error about a wrong argument.
#[track_caller]
pub fn refusal<T: Debug>(result: Result<T>) -> String {
    error_of(result, ErrorKind::InvalidInput).to_string()
}

/// Checks what follows a deferred release. The test's own wait usually makes that release, but the
/// release thread can come first, and then still be at it when the wait returns.
#[track_caller]
pub fn assert_once_released<T: Debug + PartialEq>(observe: impl Fn() -> T, expected: T) {
    for _ in (0..10_000).take_while(|_| observe() != expected) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!(observe(), expected);
}

/// Driver calls, without those that only prepare the thread or make an event.
pub fn work_among(mut calls: Vec<&'static str>) -> Vec<&'static str> {
    let preparing = ["cuThreadExchangeStreamCaptureMode", "cuEventCreate"];
    calls.retain(|call| !call.ends_with("Current") && !preparing.contains(call));
    calls
}

pub fn current_context() -> usize {
    let mut context = std::ptr::null_mut();
    // SAFETY: the result is writable.
    assert_eq!(unsafe { raw::cuCtxGetCurrent(&mut context) }.0, 0);
    context.addr()
}

/// Makes a device's primary context current, as PyTorch or the CUDA runtime would.
pub fn make_current(ordinal: i32) -> raw::CUcontext {
    let mut context = std::ptr::null_mut();
    // SAFETY: the result is writable, and is then a live context.
    unsafe {
        assert_eq!(raw::cuDevicePrimaryCtxRetain(&mut context, ordinal).0, 0);
        assert_eq!(raw::cuCtxPushCurrent(context).0, 0);
    }
    context
}
