//! What a device's context sets aside for kernels: their stacks, their heap and their prints.
//!
//! See [`Device::raise_context_limit`]. The limits of the hardware itself are in [`Limits`](crate::Limits).

use std::sync::Mutex;

use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::device::Device;
use crate::ffi::Status;
use crate::ffi::sys::CUlimit;
use crate::memory::housekeeping;

/// Held while a limit is read or changed, so that nobody sees a value that is about to be undone.
static CHANGING: Mutex<()> = Mutex::new(());

/// A number of bytes that a device's context sets aside for all its kernels, other libraries' too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Each thread's stack. The driver raises it for a kernel whose need is known, but not for one
    /// that recurses, which faults if it runs out. A graph that is instantiated already keeps the old value.
    #[doc(alias = "CU_LIMIT_STACK_SIZE")]
    Stack,
    /// The heap of `malloc` and `new` in kernels, which give null once it is full. It is fixed once
    /// such a kernel has been launched.
    #[doc(alias = "CU_LIMIT_MALLOC_HEAP_SIZE")]
    Heap,
    /// The buffer of `printf` in kernels. Once it is full, new lines replace the oldest, and the
    /// driver reports nothing. It is fixed once such a kernel has been launched.
    #[doc(alias = "CU_LIMIT_PRINTF_FIFO_SIZE")]
    PrintfBuffer,
}

impl Limit {
    fn raw(self) -> CUlimit {
        match self {
            Self::Stack => CUlimit::CU_LIMIT_STACK_SIZE,
            Self::Heap => CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
            Self::PrintfBuffer => CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE,
        }
    }

    /// Its value in the current context.
    fn get(self) -> Result<usize> {
        // SAFETY: the result is all that it writes.
        unsafe { get!(cuCtxGetLimit(self.raw())) }
    }

    /// Raises it in the current context, or leaves it as it is.
    fn raise(self, bytes: usize) -> Result<()> {
        let _changing = lock(&CHANGING);
        let before = self.get()?;
        if bytes <= before {
            return Ok(());
        }
        // SAFETY: it acts on the current context.
        let set = |bytes| unsafe { call!(cuCtxSetLimit(self.raw(), bytes)) };
        set(bytes).map_err(|error| self.explain(error, bytes))?;
        // `cuCtxSetLimit` reports success for too large a heap or buffer, and sets its largest.
        let largest = self.get()?;
        if largest >= bytes {
            return Ok(());
        }
        set(before)?;
        Err(Error::invalid(format!(
            "`Limit::{self:?}` can be at most {largest} bytes, not {bytes}"
        )))
    }

    fn explain(self, error: Error, bytes: usize) -> Error {
        let cause = match (self, error.is(Status::CUDA_ERROR_INVALID_VALUE)) {
            (Self::Stack, true) => "that is more than a thread can have",
            (Self::Heap, true) => "raise it before the first kernel that calls `malloc`",
            (Self::PrintfBuffer, true) => "raise it before the first kernel that calls `printf`",
            _ if !housekeeping::is_out_of_memory(&error) => return error,
            (Self::Stack, _) => "it is set aside for every thread that can run at once",
            _ => "there is not that much memory",
        };
        error.with_advice(format!("`Limit::{self:?}` cannot become {bytes} bytes; {cause}"))
    }
}

impl Device {
    /// The present value of one of the context's limits, in bytes.
    #[doc(alias = "cuCtxGetLimit")]
    pub fn context_limit(&self, limit: Limit) -> Result<usize> {
        let _current = self.enter()?;
        let _changing = lock(&CHANGING);
        limit.get()
    }

    /// Makes one of the context's limits at least this many bytes. Do so before launching anything.
    ///
    /// Other code's kernels may count on the present value, so it is never lowered. To raise it, the
    /// driver waits for the whole device, and this first waits for other threads' captures to end.
    ///
    /// ```no_run
    /// # let device = cuda_core::Device::new(0)?;
    /// device.raise_context_limit(cuda_core::context::Limit::Stack, 16 << 10)?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidInput` if it is too late or too much, or within a capture or a host function, and
    /// `OutOfMemory`.
    #[doc(alias = "cuCtxSetLimit", alias = "set_limit")]
    pub fn raise_context_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        if bytes <= self.context_limit(limit)? {
            return Ok(());
        }
        let _current = self.enter()?;
        let raise = || self.stall_between_captures("raise a limit", || limit.raise(bytes));
        housekeeping::retry_with_room(self, raise)
    }
}
