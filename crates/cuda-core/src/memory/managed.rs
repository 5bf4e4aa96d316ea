//! Memory that the driver moves to whoever uses it.

use std::ops::RangeBounds;

use bytemuck::Pod;

use super::{Attachment, Buffer, ManagedMemory, Placement, Span};
use crate::base::error::Result;
use crate::base::range_map::ByteRange;
use crate::device::Ability;
use crate::device::Device;
use crate::ffi::calls;
use crate::ffi::newest::{CUmem_advise, CUmemLocation};
use crate::memory::Location;
use crate::memory::pool::PoolHandle;
use crate::stream::Stream;
use crate::stream::Work;

/// Memory that the host and every device can use, and that moves to whichever does.
///
/// ```no_run
/// # let device = cuda_core::Device::new(0)?;
/// # let stream = device.stream()?;
/// let mut table = stream.alloc_managed::<u32>(1 << 20)?;
/// table.write()?.fill(7);
/// table.advise(.., cuda_core::Advice::ReadMostly(true))?;
/// stream.prefetch(&table, .., &device)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub type ManagedBuffer<T> = Buffer<T, ManagedMemory>;

/// A hint about how managed memory will be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Whether it is seldom written, so that each reader should get a copy.
    ReadMostly(bool),
    /// Where it should stay, if anywhere.
    PreferredLocation(Option<Location>),
    /// Whether a device or the host uses it, and should keep it mapped wherever it is.
    AccessedBy(Location, bool),
}

impl Stream {
    /// A managed buffer of `len` elements with arbitrary values.
    #[doc(alias = "cuMemAllocManaged")]
    pub fn alloc_managed<T: Pod>(&self, len: usize) -> Result<ManagedBuffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        self.device().require(Ability::ManagedMemory)?;
        if bytes == 0 {
            return Ok(Buffer::empty(self, Placement::Managed, len));
        }
        let pool = PoolHandle::Own(self.device().host_pool(Placement::Managed)?);
        Buffer::over(pool.allocate(self, bytes)?, len)
    }

    /// Queues a move of a range of elements to where they will be used next. This is a hint.
    #[doc(alias = "cuMemPrefetchAsync")]
    pub fn prefetch<T: Pod>(
        &self,
        buffer: &ManagedBuffer<T>,
        range: impl RangeBounds<usize>,
        location: impl Into<Location>,
    ) -> Result<()> {
        let (view, location) =
            (buffer.slice(range)?.cast::<u8>()?, location.into().to_hint(self.device())?);
        let Some(location) = location.filter(|_| !view.is_empty()) else {
            return Ok(());
        };
        let _current = self.device().enter()?;
        // SAFETY: the range is managed memory, and its values do not change.
        self.submit(Work::Hint, &[view.used()], |stream| unsafe {
            calls::prefetch(stream.raw(), view.address(), view.len(), location)
        })
    }

    /// As [`prefetch`](Self::prefetch), for elements whose values no longer matter.
    ///
    /// They become arbitrary, which from CUDA 13 on saves moving them.
    #[doc(alias = "cuMemDiscardAndPrefetchBatchAsync", alias = "cuMemDiscardBatchAsync")]
    pub fn discard<T: Pod>(
        &self,
        buffer: &mut ManagedBuffer<T>,
        range: impl RangeBounds<usize>,
        location: impl Into<Location>,
    ) -> Result<()> {
        let (view, location) =
            (buffer.slice_mut(range)?.cast::<u8>()?, location.into().to_hint(self.device())?);
        let Some(location) = location.filter(|_| !view.is_empty()) else {
            return Ok(());
        };
        let mut discarded = calls::PrefetchBatch::default();
        if let Some(pages) = whole_pages(view.used().range)
            && self.takes_batches()
            && self.device().has(Ability::Discarding)?
        {
            discarded.push(pages, location);
        }
        let _current = self.device().enter()?;
        // SAFETY: the range is managed memory, and borrowed mutably.
        self.submit(Work::Hint, &[view.used()], |stream| unsafe {
            discarded.discard(stream.raw())?;
            calls::prefetch(stream.raw(), view.address(), view.len(), location)
        })
    }
}

/// The part of a range that may be discarded. The header does not say which way a part of a page is
/// rounded, so only whole ones go.
pub(super) fn whole_pages(range: ByteRange) -> Option<ByteRange> {
    const LARGEST_PAGE: u64 = 64 << 10;
    let start = range.start.next_multiple_of(LARGEST_PAGE);
    let end = range.end / LARGEST_PAGE * LARGEST_PAGE;
    (start < end).then_some(ByteRange { start, end })
}

impl<T: Pod> ManagedBuffer<T> {
    /// Tells the driver how a range of elements will be used. It applies to whole pages.
    #[doc(alias = "cuMemAdvise")]
    pub fn advise(&self, range: impl RangeBounds<usize>, advice: Advice) -> Result<()> {
        use CUmem_advise as A;
        let (advice, location) = match advice {
            Advice::ReadMostly(true) => (A::CU_MEM_ADVISE_SET_READ_MOSTLY, Location::Host),
            Advice::ReadMostly(false) => (A::CU_MEM_ADVISE_UNSET_READ_MOSTLY, Location::Host),
            Advice::PreferredLocation(Some(location)) => {
                (A::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, location)
            }
            Advice::PreferredLocation(None) => {
                (A::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Location::Host)
            }
            Advice::AccessedBy(location, true) => {
                (A::CU_MEM_ADVISE_SET_ACCESSED_BY, location.whole())
            }
            Advice::AccessedBy(location, false) => {
                (A::CU_MEM_ADVISE_UNSET_ACCESSED_BY, location.whole())
            }
        };
        let (view, location) = (self.slice(range)?.cast::<u8>()?, location.to_hint(self.device())?);
        let Some(location) = location.filter(|_| !view.is_empty()) else { return Ok(()) };
        let _current = self.device().enter()?;
        self.allocation.with_attachment(|given: &mut GivenAdvice| {
            given.pool_location = self.allocation.pool().and_then(|pool| pool.preferred_location);
            given.note(self.view().used().range, advice, location);
            // SAFETY: the range is managed memory, and its values do not change.
            unsafe { calls::advise(view.address(), view.len(), advice, location) }
        })
    }
}

/// The advice that a buffer was given, which must not stay with its memory for the next buffer.
#[derive(Debug, Default)]
struct GivenAdvice {
    /// It covers all that was advised.
    range: Option<ByteRange>,
    /// Where its pool's memory prefers to be, which the next buffer must find again.
    pool_location: Option<CUmemLocation>,
    /// The advice that undoes it.
    undoing: Vec<(CUmem_advise, CUmemLocation)>,
}

impl GivenAdvice {
    fn note(&mut self, range: ByteRange, advice: CUmem_advise, location: CUmemLocation) {
        use CUmem_advise as A;
        let (undoing, location) = match (advice, self.pool_location) {
            (
                A::CU_MEM_ADVISE_SET_PREFERRED_LOCATION | A::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
                Some(of_pool),
            ) => (A::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, of_pool),
            (A::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, None) => {
                (A::CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, location)
            }
            (A::CU_MEM_ADVISE_SET_READ_MOSTLY, _) => (A::CU_MEM_ADVISE_UNSET_READ_MOSTLY, location),
            (A::CU_MEM_ADVISE_SET_ACCESSED_BY, _) => (A::CU_MEM_ADVISE_UNSET_ACCESSED_BY, location),
            _ => return,
        };
        // Each part of a split buffer adds its own range.
        let first = self.range.unwrap_or(range);
        self.range = Some((first.start.min(range.start)..first.end.max(range.end)).into());
        let is_same = |(own, at): &(A, CUmemLocation)| {
            (*own, at.type_, at.id) == (undoing, location.type_, location.id)
        };
        if !self.undoing.iter().any(is_same) {
            self.undoing.push((undoing, location));
        }
    }
}

impl Attachment for GivenAdvice {
    unsafe fn destroy(&mut self, _: &Device) -> Result<()> {
        let Some(range) = self.range else { return Ok(()) };
        // SAFETY: the range is managed memory, and its values do not change.
        let undo = |&(advice, at)| unsafe { calls::advise(range.start, range.len(), advice, at) };
        self.undoing.iter().try_for_each(undo)
    }
}
