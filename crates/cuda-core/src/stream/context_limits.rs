//! What a device's context sets aside for kernels: their stacks, their heap and their prints.
//!
//! See [`Device::raise_limit`]. The limits of the hardware itself are in [`Limits`](crate::Limits).

use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::ffi::Status;
use crate::ffi::sys::CUlimit;
use crate::memory::housekeeping;

/// A number of bytes that a device's context sets aside for all its kernels, other libraries' too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// Each thread's stack. The driver raises it for a kernel whose need is known, but not for one
    /// that recurses, which faults if it runs out.
    #[doc(alias = "CU_LIMIT_STACK_SIZE")]
    Stack,
    /// The heap of `malloc` and `new` in kernels, which give null once it is full. It is fixed once
    /// such a kernel has been launched.
    #[doc(alias = "CU_LIMIT_MALLOC_HEAP_SIZE")]
    Heap,
    /// The buffer of `printf` in kernels. Once it is full, new lines replace the oldest, and the
    /// driver reports nothing. It is fixed once such a kernel has been launched.
    #[doc(alias = "CU_LIMIT_PRINTF_FIFO_SIZE")]
    PrintBuffer,
}

impl Limit {
    fn raw(self) -> CUlimit {
        match self {
            Self::Stack => CUlimit::CU_LIMIT_STACK_SIZE,
            Self::Heap => CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
            Self::PrintBuffer => CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE,
        }
    }

    fn explain(self, error: Error, bytes: usize) -> Error {
        let cause = match (self, error.is(Status::CUDA_ERROR_INVALID_VALUE)) {
            (Self::Stack, true) => "that is more than a thread can have",
            (Self::Heap, true) => "raise it before the first kernel that calls `malloc`",
            (Self::PrintBuffer, true) => "raise it before the first kernel that calls `printf`",
            _ if !housekeeping::is_out_of_memory(&error) => return error,
            (Self::Stack, _) => "it is set aside for every thread that can run at once",
            _ => "there is not that much memory",
        };
        error.advise(format!("`Limit::{self:?}` cannot become {bytes} bytes; {cause}"))
    }
}

impl Device {
    /// The present value of one of the context's limits, in bytes.
    #[doc(alias = "cuCtxGetLimit")]
    pub fn limit(&self, limit: Limit) -> Result<usize> {
        let _current = self.enter()?;
        // SAFETY: the result is all that it writes.
        unsafe { get!(cuCtxGetLimit(limit.raw())) }
    }

    /// Makes one of the context's limits at least this many bytes. Do so before launching anything.
    ///
    /// Other code's kernels may count on the present value, so it is never lowered. To raise it, the
    /// driver waits for the whole device, and this first waits for other threads' captures to end.
    ///
    /// ```no_run
    /// # let device = cuda_core::Device::new(0)?;
    /// device.raise_limit(cuda_core::context::Limit::Stack, 16 << 10)?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidInput` if it is too late or too much, or within a capture or a host function, and
    /// `OutOfMemory`.
    #[doc(alias = "cuCtxSetLimit", alias = "set_limit")]
    pub fn raise_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        if bytes <= self.limit(limit)? {
            return Ok(());
        }
        let _current = self.enter()?;
        // One thread at a time does this, so a smaller value cannot replace a larger.
        let raise = || match bytes <= self.limit(limit)? {
            true => Ok(()),
            // SAFETY: it acts on the current context.
            false => unsafe { call!(cuCtxSetLimit(limit.raw(), bytes)) },
        };
        housekeeping::retry_with_room(self, || self.stall_between_captures("raise a limit", raise))
            .map_err(|error| limit.explain(error, bytes))
    }
}
