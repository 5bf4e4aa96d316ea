//! Starting NVML, and calling it.

use std::sync::atomic::{AtomicBool, Ordering};

use cuda_loader::Function;

use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::nvml::nvmlReturn_t as Status;

/// Calls a function of NVML, and gives `Result<(), NvmlFailure>`. As unsafe as the function.
macro_rules! nvml_call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        use $crate::ffi::nvml as bindings;
        let status = bindings::$function($($argument),*);
        $crate::system::calls::check(&bindings::functions::$function, status)
    }};
}

/// Like `nvml_call!`, for a function whose last parameter is where it writes its result.
macro_rules! nvml_get {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let mut result = Default::default();
        nvml_call!($function($($argument,)* &mut result)).map(|()| result)
    }};
}

/// A failed NVML call. It keeps NVML's status, which some callers take as an answer and which
/// [`Error::status`] cannot hold, as that is a `CUresult`.
#[derive(Debug)]
pub(super) struct NvmlFailure {
    function: &'static Function,
    pub(super) status: Status,
}

pub(super) fn check(function: &'static Function, status: Status) -> Result<(), NvmlFailure> {
    if status == Status::NVML_SUCCESS { Ok(()) } else { Err(NvmlFailure { function, status }) }
}

/// Turns a call's failure into `None` if it has one of these statuses.
pub(super) fn none_on_status<T>(
    statuses: &[Status],
    outcome: Result<T, NvmlFailure>,
) -> Result<Option<T>, NvmlFailure> {
    match outcome {
        Err(failure) if statuses.contains(&failure.status) => Ok(None),
        other => other.map(Some),
    }
}

impl From<NvmlFailure> for Error {
    fn from(NvmlFailure { function, status }: NvmlFailure) -> Self {
        if let Err(unavailable) = function.address() {
            return unavailable.into();
        }
        let (kind, advice) = match status {
            Status::NVML_ERROR_NOT_SUPPORTED => {
                (ErrorKind::Unsupported, "this GPU does not report it")
            }
            Status::NVML_ERROR_FUNCTION_NOT_FOUND
            | Status::NVML_ERROR_ARGUMENT_VERSION_MISMATCH => {
                (ErrorKind::Unsupported, "update the NVIDIA driver")
            }
            Status::NVML_ERROR_DRIVER_NOT_LOADED => (
                ErrorKind::Unavailable,
                "load the NVIDIA kernel module; in a container, give it the GPU",
            ),
            Status::NVML_ERROR_LIB_RM_VERSION_MISMATCH => (
                ErrorKind::Unavailable,
                "NVML and the kernel module differ; reboot after a driver update",
            ),
            Status::NVML_ERROR_NO_PERMISSION => {
                (ErrorKind::Unavailable, "this user or container may not read it")
            }
            Status::NVML_ERROR_GPU_IS_LOST | Status::NVML_ERROR_RESET_REQUIRED => {
                (ErrorKind::Unavailable, "the GPU needs a reset; see the kernel's log")
            }
            Status::NVML_ERROR_MEMORY => (ErrorKind::OutOfMemory, "free some host memory"),
            _ => (ErrorKind::Other, "look this status up in the NVML reference"),
        };
        Self::of_call(kind, function.name(), status.name(), status.0).with_advice(advice)
    }
}

/// Calls `nvmlInit_v2`, once. NVML counts those calls, and this crate never calls `nvmlShutdown`,
/// so other code's balanced shutdowns leave NVML running.
pub(super) fn init() -> Result<()> {
    static IS_STARTED: AtomicBool = AtomicBool::new(false);
    if !IS_STARTED.load(Ordering::Acquire) {
        // SAFETY: `nvmlInit_v2` may be called on any thread, any number of times.
        unsafe { nvml_call!(nvmlInit_v2()) }?;
        IS_STARTED.store(true, Ordering::Release);
    }
    Ok(())
}
