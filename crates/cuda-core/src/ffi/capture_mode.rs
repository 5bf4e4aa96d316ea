//! What a thread may do while a capture is under way.

use crate::base::error::{Result, log_failure};
use crate::ffi::sys::CUstreamCaptureMode as Mode;
use std::cell::Cell;
use std::marker::PhantomData;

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

    fn set(mut mode: Mode) -> Result<Self> {
        // SAFETY: it swaps this thread's mode with the one given.
        unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut mode)) }?;
        Ok(Self(mode))
    }
}

impl Drop for CaptureModeGuard {
    fn drop(&mut self) {
        // SAFETY: it swaps this thread's mode with the one given.
        let restored = unsafe { call!(cuThreadExchangeStreamCaptureMode(&mut self.0)) };
        log_failure("restore the capture mode", restored);
    }
}

thread_local! {
    /// How many [`RelaxedThread`]s this thread has.
    static RELAXED_COUNT: Cell<usize> = const { Cell::new(0) };
    /// The mode from before the first of those.
    static MODE_BEFORE: Cell<Mode> = const { Cell::new(Mode::CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

/// As a relaxed [`CaptureModeGuard`], but several may be dropped in any order.
pub(crate) struct RelaxedThread(PhantomData<*const ()>);

impl RelaxedThread {
    pub(crate) fn enter() -> Result<Self> {
        if RELAXED_COUNT.get() == 0 {
            MODE_BEFORE.set(std::mem::ManuallyDrop::new(CaptureModeGuard::relaxed()?).0);
        }
        RELAXED_COUNT.set(RELAXED_COUNT.get() + 1);
        Ok(Self(PhantomData))
    }
}

impl Drop for RelaxedThread {
    fn drop(&mut self) {
        RELAXED_COUNT.set(RELAXED_COUNT.get() - 1);
        if RELAXED_COUNT.get() == 0 {
            drop(CaptureModeGuard(MODE_BEFORE.get()));
        }
    }
}
