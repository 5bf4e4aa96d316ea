//! Starting the driver, and calling it.

use std::path::PathBuf;
use std::sync::OnceLock;

use cuda_loader::{DRIVER, Function, Version};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork;
use crate::ffi::{OLDEST_MAJOR, Status, error_log};

/// Calls a driver function, and turns its status into a `Result`. As unsafe as the function.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        call!(in $crate::ffi::sys, $function($($argument),*))
    };
    (in $bindings:path, $function:ident($($argument:expr),* $(,)?)) => {
        call!(unless $crate::base::fork::is_child(), in $bindings, $function($($argument),*))
    };
    // For a function that the driver is known to refuse in a child, and where every load counts.
    (unchecked $function:ident($($argument:expr),* $(,)?)) => {
        call!(unless false, in $crate::ffi::sys, $function($($argument),*))
    };
    (unless $is_child:expr, in $bindings:path, $function:ident($($argument:expr),* $(,)?)) => {{
        use $bindings as bindings;
        match if $is_child { u32::MAX } else { bindings::$function($($argument),*).0 } {
            0 => Ok(()),
            status => Err($crate::ffi::driver::failure(
                stringify!($function),
                &bindings::functions::$function,
                status,
            )),
        }
    }};
}

/// Like `call!`, for a function whose first parameter is where it writes its result.
macro_rules! get {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        call!($function(&mut result, $($argument),*)).map(|()| result)
    }};
}

#[cold]
pub(crate) fn failure(name: &'static str, function: &Function, status: u32) -> Error {
    if fork::is_child() {
        return fork::refusal();
    }
    match function.address() {
        Ok(_) => {
            Error::from_status(name, status).with_driver_log(error_log::reasons_for(name, status))
        }
        Err(unavailable) => unavailable.into(),
    }
}

/// Turns "not ready" into `false`.
pub(crate) fn is_ready(query: Result<()>) -> Result<bool> {
    match query {
        Err(error) if error.is(Status::CUDA_ERROR_NOT_READY) => Ok(false),
        other => other.map(|()| true),
    }
}

/// A handle of the driver's, which may be used from any thread.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Handle<T>(pub(crate) *mut T);

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self(self.0)
    }
}

// SAFETY: the driver's objects belong to a context, not a thread, and its calls are thread safe.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// The newest CUDA version that the installed driver supports. It needs no GPU.
pub fn driver_version() -> Result<Version> {
    let version = DRIVER.load()?.version();
    version.ok_or_else(|| Error::new(ErrorKind::Unavailable, "the driver gives no version"))
}

/// Names the folders to take NVIDIA's libraries from, in place of the `CUDA_LOADER_PATH` variable.
///
/// Call it once, before anything else here. See [`cuda_loader::set_search_path`].
pub fn set_search_path<P: Into<PathBuf>>(folders: impl IntoIterator<Item = P>) -> Result<()> {
    Ok(cuda_loader::set_search_path(folders)?)
}

/// Starts the driver, if this build can use it.
pub(crate) fn init() -> Result<Version> {
    static STARTED: OnceLock<Version> = OnceLock::new();
    if let Some(version) = STARTED.get() {
        return fork::check().map(|()| *version);
    }
    let version = driver_version()?;
    if version.major() < OLDEST_MAJOR {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "the driver is for CUDA {version}, but this program was built only for CUDA \
                 {OLDEST_MAJOR}; add cuda-core's feature `cuda-{}`, or update the NVIDIA driver",
                version.major()
            ),
        ));
    }
    // SAFETY: the flags must be 0, and calling it again does no harm.
    unsafe { call!(cuInit(0)) }.map_err(explain)?;
    fork::watch();
    Ok(*STARTED.get_or_init(|| version))
}

/// Adds what this process can see of why the driver did not start.
fn explain(error: Error) -> Error {
    let is_about_devices =
        error.is(Status::CUDA_ERROR_NO_DEVICE) || error.is(Status::CUDA_ERROR_INVALID_DEVICE);
    match (std::env::var_os("CUDA_VISIBLE_DEVICES"), DRIVER.load()) {
        (Some(value), _) if is_about_devices => error.with_kind(ErrorKind::Unavailable).with_advice(format!(
            "CUDA_VISIBLE_DEVICES is {value:?}, which leaves no GPU; unset it, or name GPUs that \
             `nvidia-smi -L` lists"
        )),
        (_, Ok(driver)) if error.is(Status::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => error.with_advice(format!(
            "the driver library (CUDA {driver}) and the kernel module are of different versions; \
             reboot after a driver update, and take any older compatibility package off the \
             library path"
        )),
        _ => error,
    }
}
