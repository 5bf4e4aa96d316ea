//! Named ranges and marks for Nsight Systems, Nsight Compute and other tools that read NVTX.
//!
//! ```
//! use cuda_libs::nvtx;
//!
//! let _step = nvtx::range("training step");
//! for layer in 0..4 {
//!     let _layer = nvtx::range(format_args!("layer {layer}"));
//! }
//! nvtx::mark("loss computed");
//! ```
//!
//! With no tool attached, a call tests one flag, and its name is never formatted. Nothing here needs
//! a driver or a library of NVIDIA's, and nothing fails.

mod injection;
mod label;

use std::fmt::Display;
use std::marker::PhantomData;

use injection::DomainHandle;
pub use label::{Domain, Label, Payload};

/// Whether a tool is attached, for skipping work that only its labels need.
#[inline]
pub fn is_attached() -> bool {
    injection::is_attached()
}

/// Marks this moment on this thread.
#[doc(alias = "nvtxMark")]
#[inline]
pub fn mark(name: impl Display) {
    Label::new(name).mark();
}

/// Begins a range on this thread, within those that are open there. Dropping the guard ends it.
#[doc(alias = "nvtxRangePush", alias = "nvtxRangePop")]
#[inline]
pub fn range(name: impl Display) -> Range {
    Label::new(name).range()
}

/// Begins a range that may overlap others and end on any thread, as one across an `await` must.
#[doc(alias = "nvtxRangeStart", alias = "nvtxRangeEnd")]
#[inline]
pub fn process_range(name: impl Display) -> ProcessRange {
    Label::new(name).process_range()
}

/// An open range of one thread. Its drop ends that thread's innermost range of the same domain.
///
/// ```compile_fail
/// let range = cuda_libs::nvtx::range("step");
/// std::thread::spawn(move || drop(range));
/// ```
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct Range {
    /// `None` if no tool is attached.
    domain: Option<DomainHandle>,
    on_one_thread: PhantomData<*const ()>,
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        if let Some(domain) = self.domain {
            injection::pop(domain);
        }
    }
}

/// An open range that belongs to no thread. Its drop ends it.
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
pub struct ProcessRange {
    /// The tool's number for the range, or `None` if no tool is attached.
    started: Option<(DomainHandle, u64)>,
}

impl Drop for ProcessRange {
    #[inline]
    fn drop(&mut self) {
        if let Some((domain, id)) = self.started {
            injection::end(domain, id);
        }
    }
}
