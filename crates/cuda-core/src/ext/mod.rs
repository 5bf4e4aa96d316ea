//! What it takes to wrap a library such as cuBLAS soundly. `cuda-libs` uses nothing else.
//!
//! | Need | Use |
//! |---|---|
//! | Queue the library's work, in order with all other uses of its buffers | [`submit`] |
//! | Keep a handle or plan alive for queued work and for graphs | [`Object`], [`Destroy`] |
//! | Cut short work that may never end, such as a collective | [`Object::watched`], [`Watch`], [`FailureReporter`] |
//! | Keep a graph's owner from changing your own launches | [`as_library_work`] |
//! | Scratch memory for one call | [`Workspace`] |
//! | Create a handle or plan, or make a call that queues nothing | [`set_up`], [`set_up_between_captures`], [`with_context`] |
//! | Choose the library's CUDA major at run time, and call it | [`Major`], [`library_call!`], [`with_bindings!`] |
//! | Report a failure | [`CallStatus`], [`Error::new`](crate::Error::new), [`Error::with_source`](crate::Error::with_source) |
//!
//! ```no_run
//! use cuda_core::{Buffer, Result, Stream, ext};
//! # unsafe fn vendor_scale(_: *mut std::ffi::c_void, _: *const f32, _: *mut f32, _: usize) -> u32 { 0 }
//!
//! fn scale(stream: &Stream, x: &Buffer<f32>, y: &mut Buffer<f32>) -> Result<()> {
//!     let len = x.len().min(y.len());
//!     ext::submit(stream, (x, y), |raw_stream, (x, y)| {
//!         // SAFETY: it reads `len` elements of x and writes as many of y, on that stream.
//!         let code = unsafe { vendor_scale(raw_stream, x, y, len) };
//!         let status = ext::CallStatus::new("vendor_scale", code, None);
//!         status.ok().map_err(|status| status.to_error(cuda_core::ErrorKind::Other))
//!     })
//! }
//! ```

mod object;
mod operands;
mod set_up;
mod watch;
mod workspace;

use std::ffi::c_void;

pub use object::{Destroy, DestroyCost, Object};
pub use operands::{Operand, OperandList, Operands};
pub use set_up::{set_up, set_up_between_captures, with_context};
pub use watch::{FailureReporter, Progress, Watch};
pub use workspace::Workspace;

pub use crate::base::call_status::CallStatus;
use crate::base::error::{Error, ErrorKind, Result};
#[doc(inline)]
pub use crate::ffi::major::{Major, library_call, library_of, with_bindings};
use crate::stream::{OpaqueWork, Stream, Work};

/// Queues another library's work as one operation, which is ordered exactly like a launch.
///
/// `operands` is a tuple of [`Operand`]s, or an [`OperandList`]. `enqueue` gets the `CUstream` and
/// a pointer for each operand, and runs with the device's context current. In a capture, what it
/// queues becomes a part of the graph, which keeps the operands alive. The call itself allocates
/// nothing.
///
/// `enqueue` must leave all its work on that stream, or joined to it. It should call only the
/// library: a replay of a graph that uses the same buffers waits for it to return. To run code that
/// may do anything, use [`Stream::lend`].
///
/// # Errors
///
/// Those of `enqueue`, and [`InvalidInput`](ErrorKind::InvalidInput) for an operand that the stream's
/// device cannot use. If `enqueue` fails because a kernel has faulted, the error is
/// [`Fatal`](ErrorKind::Fatal) and says so, and the library's is its source.
#[inline]
pub fn submit<'a, O: Operands<'a>, R>(
    stream: &Stream,
    operands: O,
    enqueue: impl FnOnce(*mut c_void, O::Pointers) -> Result<R>,
) -> Result<R> {
    let outcome = operands.lower(|pointers, uses| {
        stream.submit_foreign(Work::Library, uses, |raw_stream| enqueue(raw_stream, pointers))
    });
    outcome?.map_err(|error| blame_lost_context(stream, error))
}

/// Runs a wrapper's own launches, copies and fills, so that a capture records them as it does the
/// library's work: as nodes that no safe call can turn off or redirect.
///
/// Use it for whatever writes addresses or indices that the library then trusts.
#[inline]
pub fn as_library_work<R>(queue: impl FnOnce() -> R) -> R {
    let _opaque = OpaqueWork::begin();
    queue()
}

/// A number that no other stream of this process has had, and that its clones share.
///
/// Unlike a clone, it does not keep the stream alive, so a cache can hold it.
pub fn stream_id(stream: &Stream) -> u64 {
    stream.id()
}

/// Libraries report a lost context as some failure of their own, which would mislead.
#[cold]
fn blame_lost_context(stream: &Stream, error: Error) -> Error {
    if error.kind() != ErrorKind::Other {
        return error;
    }
    match stream.outside().is_complete() {
        Err(fault) if fault.kind() == ErrorKind::Fatal => fault.with_source(error),
        _ => error,
    }
}
