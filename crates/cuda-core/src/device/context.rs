//! Primary contexts, and making one current for the length of a call.

use std::marker::PhantomData;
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
        Ok(Current { pushed: true, _this_thread: PhantomData })
    }
}

/// Puts this thread's context back as it was.
pub(crate) struct Current {
    pushed: bool,
    _this_thread: PhantomData<*const ()>,
}

impl Current {
    pub(crate) const UNCHANGED: Self = Self { pushed: false, _this_thread: PhantomData };
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            pop();
        }
    }
}

fn pop() {
    // SAFETY: the guard pushed the context on top of this thread's stack.
    log_failure("restore the context", unsafe { call!(cuCtxPopCurrent(&mut ptr::null_mut())) });
}
