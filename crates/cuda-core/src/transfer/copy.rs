//! Copies between buffers.

use bytemuck::Pod;

use super::check_lengths;
use super::pinned_to_pinned::are_all_pinned;
use crate::base::error::Result;
use crate::memory::{Buffer, View, ViewMut};
use crate::stream::Stream;
use crate::stream::Work;
use crate::stream::ordering::Use;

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

    /// Queues a copy of a buffer or view, in any kind of memory, into a new buffer on this device.
    #[doc(alias = "clone", alias = "clone_dtod")]
    pub fn duplicate<'s, T: Pod>(&self, source: impl Into<View<'s, T>>) -> Result<Buffer<T>> {
        let source = source.into();
        let mut duplicate = self.alloc(source.len())?;
        self.copy(source, &mut duplicate)?;
        Ok(duplicate)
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
        if are_all_pinned(&uses) && self.copy_through_device(source, &destination)? {
            return Ok(());
        }
        if !uses.iter().all(|used| used.allocation.is_device_memory()) {
            // SAFETY: both ranges are `bytes` long, and the borrows keep them from overlapping.
            return self.submit_copy(Work::Copy, &uses, |stream| unsafe {
                call!(cuMemcpyAsync(to, from, bytes, stream.raw()))
            });
        }
        let devices = uses.map(|used| used.allocation.device());
        let is_in_reach = |used: &Use<'_>| used.allocation.check_reach(self.device()).is_ok();
        if !devices.contains(&self.device()) || uses.iter().all(is_in_reach) {
            // SAFETY: as above.
            return self.submit_copy(Work::Copy, &uses, |stream| unsafe {
                call!(cuMemcpyDtoDAsync(to, from, bytes, stream.raw()))
            });
        }
        let (from_context, to_context) = (devices[0].context()?, devices[1].context()?);
        let _current = self.device().enter()?;
        // SAFETY: as above, and each range is given with its own context.
        self.submit_by_slow_path(Work::PeerCopy, &uses, &mut |stream| unsafe {
            call!(cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream.raw()))
        })
    }
}
