//! Copies between buffers.

use bytemuck::Pod;

use super::check_lengths;
use crate::base::error::Result;
use crate::memory::{View, ViewMut};
use crate::stream::Stream;
use crate::stream::Work;

impl Stream {
    /// Queues a copy between buffers of the same length, in any kinds of memory.
    ///
    /// Between two devices' own memory, the stream may be either device's. Otherwise its device must
    /// be able to use both buffers.
    #[doc(alias = "cuMemcpyDtoDAsync", alias = "cuMemcpyPeerAsync")]
    pub fn copy<'s, 'd, T: Pod>(
        &self,
        source: impl Into<View<'s, T>>,
        destination: impl Into<ViewMut<'d, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        check_lengths(source.len(), destination.len())?;
        self.copy_bytes(source.cast()?, destination.cast()?)
    }

    pub(super) fn copy_bytes(
        &self,
        source: View<'_, u8>,
        destination: ViewMut<'_, u8>,
    ) -> Result<()> {
        if source.is_empty() {
            return Ok(());
        }
        let (from, to, bytes) = (source.address(), destination.address(), source.len());
        let uses = [source.used(), destination.used()];
        let devices = uses.map(|used| used.allocation.device());
        if !uses.iter().all(|used| used.allocation.is_device_memory()) {
            // SAFETY: both ranges are `bytes` long, and the borrows keep them from overlapping.
            return self.ordered_copy(&uses, || unsafe {
                call!(cuMemcpyAsync(to, from, bytes, self.raw()))
            });
        }
        if devices[0] == devices[1] || !devices.contains(&self.device()) {
            // SAFETY: as above.
            return self.ordered_copy(&uses, || unsafe {
                call!(cuMemcpyDtoDAsync(to, from, bytes, self.raw()))
            });
        }
        let (from_context, to_context) = (devices[0].context()?, devices[1].context()?);
        let _current = self.device().enter()?;
        // SAFETY: as above, and each range is given with its own context.
        self.ordered_as(Work::Transfer, &uses, &|_| Ok(()), &mut || unsafe {
            call!(cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, self.raw()))
        })
    }
}
