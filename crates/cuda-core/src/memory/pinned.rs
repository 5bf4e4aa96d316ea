//! Host memory that devices can use directly.

use bytemuck::Pod;

use super::{Buffer, PinnedMemory, Placement, Span};
use crate::base::error::Result;
use crate::memory::pool::PoolHandle;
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
    /// The CPU caches it, so it is as quick to read as any memory. It comes from a pool on the NUMA
    /// node nearest the device; a pinned [`Pool`](crate::Pool) of your own can choose another.
    #[doc(alias = "cuMemHostAlloc")]
    pub fn alloc_pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        if bytes == 0 {
            return Ok(Buffer::empty(self, Placement::Pinned, len));
        }
        let pool = PoolHandle::Own(self.device().host_pool(Placement::Pinned)?);
        Buffer::over(pool.allocate(self, bytes)?, len)
    }
}
