//! What a thread may do while a capture is under way.

use crate::base::error::{Result, log_failure};
use crate::ffi::sys::CUstreamCaptureMode as Mode;

/// Puts this thread's mode back when it is dropped.
pub(crate) struct CaptureModeGuard(Mode);

impl CaptureModeGuard {
    /// No capture forbids its calls, be it this crate's or another library's on any thread.
    pub(crate) fn relaxed() -> Result<Self> {
        Self::set(Mode::CU_STREAM_CAPTURE_MODE_RELAXED)
    }

    /// This thread's own captures forbid what a replay would miss.
    pub(crate) fn strict() -> Result<Self> {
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

impl Drop for CaptureModeGuard {
    fn drop(&mut self) {
        // SAFETY: as above.
        let restored = unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut self.0)) };
        log_failure("restore the capture mode", restored);
    }
}
