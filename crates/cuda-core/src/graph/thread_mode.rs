//! What a thread may do while a capture is under way.

use crate::Result;
use crate::backend::sys::CUstreamCaptureMode as Mode;
use crate::error::log_failure;

/// Puts this thread's mode back when it is dropped.
pub(crate) struct ThreadMode(Mode);

impl ThreadMode {
    /// No capture forbids its calls, be it this crate's or another library's on any thread.
    pub(crate) fn relaxed() -> Result<Self> {
        Self::set(Mode::CU_STREAM_CAPTURE_MODE_RELAXED)
    }

    /// This thread's own captures forbid what a replay would miss.
    pub(super) fn strict() -> Result<Self> {
        Self::set(Mode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
    }

    /// Runs work that has no caller to tell, relaxed if that can be.
    pub(crate) fn exempt(work: &mut dyn FnMut()) {
        let relaxed = Self::relaxed();
        log_failure(
            "exempt a thread from captures",
            relaxed.as_ref().map(drop).map_err(Clone::clone),
        );
        work();
    }

    fn set(mut mode: Mode) -> Result<Self> {
        // SAFETY: it swaps this thread's mode with the one given.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
        Ok(Self(mode))
    }
}

impl Drop for ThreadMode {
    fn drop(&mut self) {
        // SAFETY: as above.
        let restored = unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut self.0)) };
        log_failure("restore the capture mode", restored);
    }
}
