//! Primary contexts, and making one current for the length of a call.

use std::ptr;

use super::Device;
use crate::Result;
use crate::backend::sys::CUcontext;
use crate::driver::Handle;
use crate::error::log_failure;

impl Device {
    pub(crate) fn context(&self) -> Result<CUcontext> {
        crate::fork::check()?;
        if let Some(context) = self.0.context.get() {
            return Ok(context.0);
        }
        // SAFETY: the result is all that it writes. Threads that race here get the same context,
        // and the extra count does not matter since it is never released.
        let context = unsafe { get!(cuDevicePrimaryCtxRetain(self.0.raw)) }?;
        Ok(self.0.context.get_or_init(|| Handle(context)).0)
    }

    /// Makes the primary context current until the guard is dropped.
    ///
    /// The current context is asked for each time, because other libraries change it.
    pub(crate) fn enter(&self) -> Result<Current> {
        let context = self.context()?;
        // SAFETY: the result is all that it writes.
        let current: CUcontext = unsafe { get!(cuCtxGetCurrent()) }?;
        if current == context {
            return Ok(Current::UNCHANGED);
        }
        // SAFETY: the context is retained, and the guard pops it on this thread.
        unsafe { call!(cuCtxPushCurrent(context)) }?;
        Ok(Current { pushed: context })
    }
}

/// Puts this thread's context back as it was.
pub(crate) struct Current {
    /// Null if none was. Being a pointer, it keeps the guard on this thread.
    pushed: CUcontext,
}

impl Current {
    pub(crate) const UNCHANGED: Self = Self { pushed: ptr::null_mut() };
}

impl Drop for Current {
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
