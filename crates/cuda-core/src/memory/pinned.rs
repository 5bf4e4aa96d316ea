//! Host memory that devices can use directly, and the host's access to it.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;

use bytemuck::Pod;

use super::{Allocation, Backing, Buffer, HostAccessible, PinnedMemory, Span};
use crate::backend::sys;
use crate::error::Status;
use crate::ordering::Access;
use crate::{Result, Stream};

/// Host memory that copies overlap with, and that kernels can use over the bus.
///
/// It is ordered like any buffer, and the host's accessors wait first.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut input = stream.alloc_pinned::<f32>(1024)?;
/// let mut on_device = stream.alloc(1024)?;
/// input.as_mut_slice()?.fill(1.0);
/// stream.copy(&input, &mut on_device)?; // returns at once
/// input.as_mut_slice()?.fill(2.0); // waits for the copy
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub type PinnedBuffer<T> = Buffer<T, PinnedMemory>;

impl Stream {
    /// A pinned buffer of `len` elements with arbitrary values, which every device can use.
    ///
    /// The CPU caches it, so it is as quick to read as any memory. Making it is slow, and dropping
    /// it waits for its uses; a pinned [`Pool`](crate::Pool) has neither cost, and can choose the
    /// NUMA node.
    #[doc(alias = "cuMemHostAlloc")]
    pub fn alloc_pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        if bytes == 0 {
            return Ok(Buffer::empty(self, len));
        }
        let pointer = super::after_trimming(self.device(), || self.device().alloc_host(bytes))?;
        let address = pointer.expose_provenance() as u64;
        Buffer::over(Allocation::for_host(self, address, Backing::Pinned), len)
    }
}

impl crate::Device {
    /// Pinned memory that every device can use, at the same address as the host.
    pub(crate) fn alloc_host(&self, bytes: usize) -> Result<*mut c_void> {
        let _current = self.enter()?;
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the result is all that it writes.
        unsafe { get!(cuMemHostAlloc(bytes, flags)) }.map_err(|error| {
            match error.is(Status::CUDA_ERROR_OUT_OF_MEMORY) {
                true => {
                    error.advise(format!("the host cannot pin {bytes} more bytes; ask for less"))
                }
                false => error,
            }
        })
    }
}

impl<T: Pod, M: HostAccessible> Buffer<T, M> {
    /// Waits for the work that writes it, and lends its elements to the host.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: the elements are aligned, any bytes are a `T`, the device has finished writing,
        // and more writes take a mutable borrow.
        Ok(unsafe { slice::from_raw_parts(self.wait_for_host(Access::Read)?, self.len()) })
    }

    /// Waits for all work on it, and lends its elements to the host.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: as above, and any more work takes a borrow.
        Ok(unsafe { slice::from_raw_parts_mut(self.wait_for_host(Access::Write)?, self.len()) })
    }

    fn wait_for_host(&self, access: Access) -> Result<*mut T> {
        if self.span.bytes() == 0 {
            return Ok(NonNull::dangling().as_ptr());
        }
        self.allocation.tracker.wait(access)?;
        Ok(self.allocation.host_pointer().cast())
    }
}
