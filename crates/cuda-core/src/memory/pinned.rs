//! Host memory that devices can use directly.

use std::ffi::c_void;

use bytemuck::Pod;

use super::{Allocation, Backing, Buffer, PinnedMemory, Span};
use crate::base::error::Result;
use crate::ffi::{Status, sys};
use crate::stream::Stream;

/// Host memory that copies overlap with, and that kernels can use over the bus.
///
/// It is ordered like any buffer, and the host's accessors wait first.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut input = stream.alloc_pinned::<f32>(1024)?;
/// let mut on_device = stream.alloc(1024)?;
/// input.write()?.fill(1.0);
/// stream.copy(&input, &mut on_device)?; // returns at once
/// input.write()?.fill(2.0); // waits for the copy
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

impl crate::device::Device {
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
