//! cuDNN's backend API: from a graph of operations, by way of an engine, to a plan that is run.
//!
//! A *descriptor* is any of the API's objects. A *graph* has tensors and the operations between them.
//! An *engine* is one way to compute a graph, and a *plan* is an engine made ready to run.

mod descriptor;
mod engines;
mod graph;
mod handles;
mod operations;
mod plan;
mod variant_pack;

use cuda_core::ext::{CallStatus, Major, library_of, with_bindings};
use cuda_core::{Error, ErrorKind, Result};

pub(super) use engines::Numerics;
pub(super) use graph::{GraphBuilder, GraphTensor, Slot};
pub(super) use operations::{ConvolutionPass, Pointwise, Reduction, Window};
pub(super) use plan::{Operands, PlanCache, Prepared, Problem};

use crate::common::library::ChosenMajor;

static MAJOR: ChosenMajor =
    ChosenMajor::new(|| Major::newest_with(|major| library_of!(major, cudnn)));

/// The version of the cuDNN that this process uses, such as 91900 for 9.19.0. This loads it.
///
/// # Errors
///
/// `Unavailable` if there is none, with the command that installs it.
#[doc(alias = "cudnnGetVersion")]
pub fn version() -> Result<u32> {
    let major = MAJOR.get()?;
    // SAFETY: it takes nothing.
    Ok(unsafe { with_bindings!(major, cudnn => cudnn::cudnnGetVersion()) } as u32)
}

/// A failure of cuDNN's as an error, whose source is what cuDNN says of it.
#[inline]
fn check(major: Major, status: CallStatus) -> Result<()> {
    status.ok().map_err(|status| with_last_words(major, error_of(major, status)))
}

/// The general status of which this one is a case. A status's thousands tell it.
fn category(status: CallStatus) -> u32 {
    status.code() / 1000 * 1000
}

/// Whether an error says only that one engine cannot compute a graph. cuDNN also says that with a bad
/// parameter, or with an internal error such as a kernel that does not compile.
fn is_refusal(major: Major, error: &Error) -> bool {
    let refusals = with_bindings!(major, cudnn => {
        use cudnn::cudnnStatus_t as Status;
        [Status::CUDNN_STATUS_BAD_PARAM.0, Status::CUDNN_STATUS_INTERNAL_ERROR.0]
    });
    match (error.kind(), error.library_status()) {
        (ErrorKind::Other, Some(status)) => refusals.contains(&category(status)),
        (kind, _) => kind == ErrorKind::Unsupported,
    }
}

#[cold]
fn error_of(major: Major, status: CallStatus) -> Error {
    let (kind, advice) = with_bindings!(major, cudnn => {
        use cudnn::cudnnStatus_t as Status;
        match Status(status.code() as _) {
            Status::CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
            | Status::CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED => {
                (ErrorKind::OutOfMemory, "drop buffers that are not needed")
            }
            Status::CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED
            | Status::CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE
            | Status::CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH => (
                ErrorKind::Unavailable,
                "install all of cuDNN's files from one release, and cuBLAS for the same CUDA major",
            ),
            Status::CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING => {
                (ErrorKind::Unsupported, "cuDNN compiles this at run time, so install NVRTC")
            }
            _ if category(status) == Status::CUDNN_STATUS_NOT_SUPPORTED.0 => {
                (ErrorKind::Unsupported, "a newer cuDNN may support it")
            }
            _ => (ErrorKind::Other, "run with CUDNN_LOGLEVEL_DBG=2 to see cuDNN's reasons"),
        }
    });
    status.to_error(kind).with_advice(advice)
}

/// Makes this thread's last message from cuDNN the error's source.
#[cold]
fn with_last_words(major: Major, error: Error) -> Error {
    let mut message = vec![0_u8; 4096];
    let (start, room) = (message.as_mut_ptr(), message.len() - 1);
    // SAFETY: it writes at most `room` bytes there.
    unsafe { with_bindings!(major, cudnn => cudnn::cudnnGetLastErrorString(start.cast(), room)) };
    let words =
        std::ffi::CStr::from_bytes_until_nul(&message).unwrap_or_default().to_string_lossy();
    match words.trim() {
        "" => error,
        words => error.with_source(format!("cuDNN says: {words}")),
    }
}
