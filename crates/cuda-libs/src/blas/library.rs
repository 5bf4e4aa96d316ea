//! Loading cuBLASLt and cuBLAS, and what their statuses mean.

use cuda_core::ext::{CallStatus, Major, library_of};
use cuda_core::{Error, ErrorKind, Result};

use crate::common::library::ChosenMajor;

pub(super) static CUBLASLT: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cublaslt)));

pub(super) static CUBLAS: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cublas)));

/// `Ok`, or the error that a `cublasStatus_t` stands for.
#[inline]
pub(super) fn check(status: CallStatus) -> Result<()> {
    status.ok().map_err(to_error)
}

#[cold]
fn to_error(status: CallStatus) -> Error {
    match status.name().and_then(|name| name.strip_prefix("CUBLAS_STATUS_")) {
        Some("ALLOC_FAILED") => (status.to_error(ErrorKind::OutOfMemory))
            .with_advice("free some device memory, which cuBLAS needs for its handles and kernels"),
        // Creating a handle reports any failure of the runtime so, and that is nearly always memory.
        Some("NOT_INITIALIZED") => (status.to_error(ErrorKind::OutOfMemory))
            .with_advice("free some device memory; if there is plenty, run cuda-doctor"),
        Some("NOT_SUPPORTED" | "ARCH_MISMATCH") => (status.to_error(ErrorKind::Unsupported))
            .with_advice("use other element types, or a newer cuBLAS or device"),
        _ => (status.to_error(ErrorKind::Other)).with_advice(
            "set CUBLASLT_LOG_LEVEL=1 and CUBLAS_LOGINFO_DBG=1 for the library's reason",
        ),
    }
}
