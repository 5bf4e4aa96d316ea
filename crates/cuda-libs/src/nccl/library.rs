//! Loading NCCL, and turning its statuses into errors.

use std::ffi::CStr;
use std::ptr;

use cuda_core::ext::{CallStatus, Major, library_call, library_of, with_bindings};
use cuda_core::{Error, ErrorKind, Result};

use crate::common::library::ChosenMajor;

/// The first release with `ncclCommSplit`, which every communicator is made with.
const OLDEST_VERSION: u32 = 21800;

// The values of `ncclResult_t`.
const UNHANDLED_CUDA_ERROR: u32 = 1;
pub(super) const INVALID_ARGUMENT: u32 = 4;
const INVALID_USAGE: u32 = 5;
pub(super) const IN_PROGRESS: u32 = 7;

pub(super) static MAJOR: ChosenMajor = ChosenMajor::new(|| {
    let major = Major::newest_with(|major| library_of!(major, nccl))?;
    let version = version_of(major)?;
    if version < OLDEST_VERSION {
        let message = format!("NCCL's version code is {version}, and 2.18 or later is needed");
        let advice = format!("run `pip install -U nvidia-nccl-cu{}`", major.number());
        return Err(Error::new(ErrorKind::Unsupported, message).with_advice(advice));
    }
    Ok(major)
});

/// The version of the NCCL that this process uses, such as 22809 for 2.28.9.
///
/// # Errors
///
/// [`Unavailable`](ErrorKind::Unavailable) with the command that installs NCCL, if there is none.
#[doc(alias = "ncclGetVersion")]
pub fn version() -> Result<u32> {
    version_of(MAJOR.get()?)
}

fn version_of(major: Major) -> Result<u32> {
    let mut version = 0;
    // SAFETY: the version is all that it writes.
    check(major, unsafe { library_call!(major, nccl::ncclGetVersion(&mut version)) })?;
    Ok(version.unsigned_abs())
}

#[inline]
pub(super) fn check(major: Major, status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| error_of(major, status))
}

#[cold]
pub(super) fn error_of(major: Major, status: CallStatus) -> Error {
    let (kind, advice) = match status.code() {
        UNHANDLED_CUDA_ERROR => (
            ErrorKind::Other,
            "NCCL needs free device memory and a build that the driver can run; NCCL_DEBUG=WARN \
             says more",
        ),
        INVALID_ARGUMENT | INVALID_USAGE => (
            ErrorKind::InvalidInput,
            "each rank needs a GPU of its own, and must make the same calls; NCCL_DEBUG=WARN says \
             more",
        ),
        _ => (
            ErrorKind::Communication,
            "check that every rank is running and can be reached; NCCL_DEBUG=WARN says more",
        ),
    };
    // SAFETY: it ignores the communicator, and gives a static buffer that always ends in a NUL, or
    // null if the library lacks the function.
    let reason = unsafe {
        let text = with_bindings!(major, nccl => nccl::ncclGetLastError(ptr::null_mut()));
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().trim().to_owned())
    };
    let error = status.to_error(kind).with_advice(advice);
    match reason.filter(|reason| !reason.is_empty()) {
        Some(reason) => error.with_source(format!("NCCL's last warning: {reason}")),
        None => error,
    }
}
