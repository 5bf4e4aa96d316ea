//! Primary contexts, and making one current for the length of a call.

use std::ptr;

use super::Device;
use crate::base::error::{Result, log_failure};
use crate::ffi::capture_mode::CaptureModeGuard;
use crate::ffi::driver::Handle;
use crate::ffi::sys::CUcontext;

impl Device {
    pub(crate) fn context(&self) -> Result<CUcontext> {
        crate::base::fork::check()?;
        // SAFETY: the result is all that it writes.
        let retain = || unsafe { get!(cuDevicePrimaryCtxRetain(self.0.raw)) }.map(Handle);
        Ok(self.0.context.get_or_try_init(retain)?.0)
    }

    /// Prepares for any driver call until the guard is dropped. The context is current, and no
    /// capture forbids this thread's calls, whichever library's it is and whatever its mode.
    pub(crate) fn enter(&self) -> Result<ContextGuard> {
        let mut guard = self.make_current()?;
        guard.relaxed = Some(CaptureModeGuard::relaxed()?);
        Ok(guard)
    }

    /// Makes the primary context current until the guard is dropped. That is enough to queue work.
    ///
    /// The current context is asked for each time, because other libraries change it.
    pub(crate) fn make_current(&self) -> Result<ContextGuard> {
        let context = self.context()?;
        // SAFETY: the result is all that it writes.
        let current: CUcontext = unsafe { get!(cuCtxGetCurrent()) }?;
        if current == context {
            return Ok(ContextGuard::UNCHANGED);
        }
        // SAFETY: the context is retained, and the guard pops it on this thread.
        unsafe { call!(cuCtxPushCurrent(context)) }?;
        Ok(ContextGuard { pushed: context, relaxed: None })
    }
}

/// Puts this thread's context and capture mode back as they were.
pub(crate) struct ContextGuard {
    /// Null if none was. Being a pointer, it keeps the guard on this thread.
    pushed: CUcontext,
    relaxed: Option<CaptureModeGuard>,
}

impl ContextGuard {
    pub(crate) const UNCHANGED: Self = Self { pushed: ptr::null_mut(), relaxed: None };
}

impl Drop for ContextGuard {
    #[inline]
    fn drop(&mut self) {
        if !self.pushed.is_null() {
            pop(self.pushed);
        }
    }
}

fn pop(pushed: CUcontext) {
    // SAFETY: the guard pushed the context on top of this thread's stack.
    let pop = || unsafe { call!(cuCtxPopCurrent(&mut ptr::null_mut())) };
    // Left there, it would pass for the context of an outer guard, or of the caller.
    let try_again = |_: &_| {
        // SAFETY: the result is all that it writes.
        if unsafe { get!(cuCtxGetCurrent()) }.is_ok_and(|now: CUcontext| now == pushed) {
            _ = pop();
        }
    };
    log_failure("restore the context", pop().inspect_err(try_again));
}
