//! Prefetching and discarding many ranges of managed memory in one operation.

use bytemuck::Pod;

use super::managed::whole_pages;
use super::{Location, Placement, View, ViewMut};
use crate::base::error::{Error, Result};
use crate::base::range_map::ByteRange;
use crate::device::Ability;
use crate::ffi::calls::PrefetchBatch;
use crate::stream::ordering::Use;
use crate::stream::{Stream, Work};

impl Stream {
    /// As [`prefetch`](Self::prefetch), for pairs of managed memory and where it will be used next.
    /// The device may move them in any order.
    ///
    /// ```no_run
    /// # use cuda_core::Location;
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let experts = stream.alloc_managed::<f32>(8 << 20)?;
    /// let (next, last) = (experts.slice(..1 << 20)?, experts.slice(7 << 20..)?);
    /// stream.prefetch_batch([(next, stream.device().into()), (last, Location::Host)])?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If any of them is not managed memory, nothing is queued.
    #[doc(alias = "cuMemPrefetchBatchAsync")]
    pub fn prefetch_batch<'a, T: Pod>(
        &self,
        ranges: impl IntoIterator<Item = (impl Into<View<'a, T>>, impl Into<Location>)>,
    ) -> Result<()> {
        let ranges = ranges.into_iter().map(|(view, to)| (view.into().used(), to.into()));
        self.move_batch(ranges.collect(), false)
    }

    /// As [`prefetch_batch`](Self::prefetch_batch), for elements whose values no longer matter; see
    /// [`discard`](Self::discard).
    #[doc(alias = "cuMemDiscardAndPrefetchBatchAsync", alias = "cuMemDiscardBatchAsync")]
    pub fn discard_batch<'a, T: Pod>(
        &self,
        ranges: impl IntoIterator<Item = (impl Into<ViewMut<'a, T>>, impl Into<Location>)>,
    ) -> Result<()> {
        let ranges = ranges.into_iter().map(|(view, to)| (view.into().used(), to.into()));
        let discards = self.takes_batches() && self.device().has(Ability::Discarding)?;
        self.move_batch(ranges.collect(), discards)
    }

    /// With `discards`, each use must be a write.
    fn move_batch(&self, ranges: Vec<(Use<'_>, Location)>, discards: bool) -> Result<()> {
        let (mut discarded, mut kept) = (PrefetchBatch::default(), PrefetchBatch::default());
        let mut uses = Vec::new();
        for (index, (used, location)) in ranges.into_iter().enumerate() {
            if used.range.is_empty() {
                continue;
            }
            if used.allocation.placement != Placement::Managed {
                return Err(Error::invalid(format!(
                    "range {index} of the batch is not managed memory"
                ))
                .with_advice("only memory from `alloc_managed` or `Pool::managed` can move"));
            }
            let Some(location) = location.to_hint(self.device())? else { continue };
            match whole_pages(used.range).filter(|_| discards) {
                Some(pages) => {
                    discarded.push(pages, location);
                    kept.push(ByteRange { end: pages.start, ..used.range }, location);
                    kept.push(ByteRange { start: pages.end, ..used.range }, location);
                }
                None => kept.push(used.range, location),
            }
            uses.push(used);
        }
        if uses.is_empty() {
            return Ok(());
        }
        let is_native =
            self.takes_batches() && self.device().has(Ability::NativeBatchPrefetches)?;
        let _current = self.device().enter()?;
        // SAFETY: the ranges are managed memory, and those that are discarded are borrowed mutably.
        self.submit(Work::Hint, &uses, |stream| unsafe {
            discarded.discard(stream.raw())?;
            kept.prefetch(stream.raw(), is_native)
        })
    }
}
