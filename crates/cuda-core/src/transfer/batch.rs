//! Copies with options, one or many at a time.

use bytemuck::Pod;

use super::{CopyOptions, Source, SourceOrder, check_lengths, staging};
use crate::base::error::Result;
use crate::device::Ability;
use crate::ffi::calls::Batch;
use crate::ffi::newest::CUmemcpyAttributes;
use crate::memory::ViewMut;
use crate::stream::Stream;
use crate::stream::Work;
use crate::stream::ordering::Use;

type Copies<'s, 'd> = Vec<(Source<'s, u8>, ViewMut<'d, u8>)>;

impl Stream {
    /// Queues a copy from a buffer or a slice, with options.
    ///
    /// ```no_run
    /// use cuda_core::{CopyOptions, SourceOrder};
    ///
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let mut tokens = stream.alloc::<u32>(3)?;
    /// let options = CopyOptions::new().source_order(SourceOrder::DuringCall);
    /// stream.copy_with(&[7, 8, 9], &mut tokens, &options)?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    #[doc(alias = "cuMemcpyWithAttributesAsync")]
    pub fn copy_with<'s, 'd, T: Pod>(
        &self,
        source: impl Into<Source<'s, T>>,
        destination: impl Into<ViewMut<'d, T>>,
        options: &CopyOptions,
    ) -> Result<()> {
        self.copy_batch([(source, destination)], options)
    }

    /// Queues pairs of source and destination, which the device may copy in any order.
    ///
    /// If the lengths of any pair differ, nothing is copied.
    #[doc(alias = "cuMemcpyBatchAsync")]
    pub fn copy_batch<'s, 'd, T: Pod>(
        &self,
        copies: impl IntoIterator<Item = (impl Into<Source<'s, T>>, impl Into<ViewMut<'d, T>>)>,
        options: &CopyOptions,
    ) -> Result<()> {
        let mut checked = Vec::new();
        for (source, destination) in copies {
            let (source, destination) = (source.into(), destination.into());
            check_lengths(source.len(), destination.len())?;
            if destination.span.bytes() > 0 {
                checked.push((source.bytes()?, destination.cast()?));
            }
        }
        self.copy_checked(checked, options)
    }

    fn copy_checked(&self, mut copies: Copies<'_, '_>, options: &CopyOptions) -> Result<()> {
        let attributes = options.to_raw(self.device())?;
        let in_reach = |used: Use<'_>| used.allocation.check_reach(self.device()).is_ok();
        let (mut is_native, mut has_buffers) =
            (!copies.is_empty() && self.recorder().is_none(), false);
        for (source, destination) in &copies {
            if let Source::View(view) = source {
                (is_native, has_buffers) = (is_native && in_reach(view.used()), true);
            }
            is_native &= in_reach(destination.used());
        }
        let waits = has_buffers && options.order == SourceOrder::DuringCall;
        if waits {
            self.check_not_captured()?;
        }
        // The driver's batch reads a slice late, so the call would have to wait for the stream.
        let is_slice = |(source, _): &(Source<'_, u8>, _)| matches!(source, Source::Slice(_));
        let slices = copies.iter().filter(|copy| is_slice(copy));
        if is_native && slices.map(|(source, _)| source.len()).sum::<usize>() <= staging::SMALL {
            self.copy_each(copies.extract_if(.., |copy| is_slice(copy)).collect())?;
            is_native = !copies.is_empty();
        }
        if is_native && self.takes_batches() && self.device().has(Ability::NativeBatchCopies)? {
            return self.copy_natively(copies, attributes, waits);
        }
        self.copy_each(copies)?;
        if waits { self.timeline().now().sleep_until_complete() } else { Ok(()) }
    }

    fn copy_natively(
        &self,
        mut copies: Copies<'_, '_>,
        attributes: [CUmemcpyAttributes; 2],
        waits: bool,
    ) -> Result<()> {
        // Buffers first, so that two sets of attributes cover the batch.
        let slices: Vec<_> =
            copies.extract_if(.., |(source, _)| matches!(source, Source::Slice(_))).collect();
        copies.extend(slices);
        let (mut batch, mut uses, mut last_kind) = (Batch::default(), Vec::new(), None);
        for (index, (source, destination)) in copies.iter().enumerate() {
            let (is_slice, address) = match source {
                Source::View(view) => {
                    uses.push(view.used());
                    (false, view.address())
                }
                Source::Slice(slice) => (true, slice.as_ptr().expose_provenance() as u64),
            };
            if last_kind.replace(is_slice) != Some(is_slice) {
                batch.attributes.push(attributes[usize::from(is_slice)]);
                batch.starts.push(index);
            }
            uses.push(destination.used());
            batch.sources.push(address);
            batch.destinations.push(destination.address());
            batch.sizes.push(destination.len());
        }
        let has_slices = last_kind == Some(true);
        let is_awaited = has_slices || waits;
        if is_awaited {
            self.sleep_until_turn_of(&uses)?;
        }
        self.submit_copy(Work::Transfer, &uses, |stream| {
            // SAFETY: the borrows keep the ranges apart, and `finish` waits until slices are read.
            let queued = unsafe { batch.enqueue(stream.raw(), stream.device().0.driver.major()) };
            if is_awaited { stream.finish(queued) } else { queued }
        })
    }

    fn copy_each(&self, copies: Copies<'_, '_>) -> Result<()> {
        copies.into_iter().try_for_each(|(source, destination)| match source {
            Source::View(view) => self.copy_bytes(view, destination),
            Source::Slice(slice) => self.upload_bytes(slice, destination),
        })
    }
}
