//! Memory that the driver moves to whoever uses it.

use std::ops::RangeBounds;

use bytemuck::Pod;

use super::{Allocation, Backing, Buffer, ManagedMemory, Span};
use crate::base::error::Result;
use crate::device::Ability;
use crate::ffi::calls;
use crate::ffi::newest::{CUmem_advise, CUmemAttach_flags};
use crate::memory::Location;
use crate::stream::Stream;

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
    ///
    /// Dropping it waits for its uses. One from a [`Pool`](crate::Pool::managed) seldom does.
    #[doc(alias = "cuMemAllocManaged")]
    pub fn alloc_managed<T: Pod>(&self, len: usize) -> Result<ManagedBuffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        self.device().require(Ability::ManagedMemory)?;
        if bytes == 0 {
            return Ok(Buffer::empty(self, len));
        }
        let _current = self.device().enter()?;
        // SAFETY: the result is all that it writes.
        let allocate =
            || unsafe { get!(cuMemAllocManaged(bytes, CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL.0)) };
        let address = super::with_room(self.device(), bytes, allocate)?;
        Buffer::over(Allocation::for_host(self, address, Backing::Managed), len)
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
        let Some(location) = location.filter(|_| self.takes_hint(view.len())) else {
            return Ok(());
        };
        let _current = self.device().enter()?;
        // SAFETY: the range is managed memory, and its values do not change.
        self.ordered(&[view.used()], || unsafe {
            calls::prefetch(self.raw(), view.address(), view.len(), location)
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
        // The header does not say which way a part of a page is rounded, so only whole ones go.
        const LARGEST_PAGE: u64 = 64 << 10;
        let (view, location) =
            (buffer.slice_mut(range)?.cast::<u8>()?, location.into().to_hint(self.device())?);
        let Some(location) = location.filter(|_| self.takes_hint(view.len())) else {
            return Ok(());
        };
        let (start, end) = (view.address(), view.address() + view.len() as u64);
        let inside = start.next_multiple_of(LARGEST_PAGE)..end / LARGEST_PAGE * LARGEST_PAGE;
        let discards = !inside.is_empty() && self.device().has(Ability::Discarding)?;
        let _current = self.device().enter()?;
        // SAFETY: the range is managed memory, and borrowed mutably. A discard alone would leave
        // values that can differ from one read to the next, so that call prefetches too.
        self.ordered(&[view.used()], || unsafe {
            if discards {
                calls::discard(
                    self.raw(),
                    inside.start,
                    (inside.end - inside.start) as usize,
                    location,
                )?;
            }
            calls::prefetch(self.raw(), start, view.len(), location)
        })
    }

    /// A graph has no node for one.
    fn takes_hint(&self, bytes: usize) -> bool {
        bytes > 0 && self.capture_hook().is_none()
    }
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
        // SAFETY: the range is managed memory, and its values do not change.
        unsafe { calls::advise(view.address(), view.len(), advice, location) }
    }
}
