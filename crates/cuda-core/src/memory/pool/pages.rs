//! The memory that a pool has from the driver.
//!
//! Where it can, a pool maps pages into reserved addresses. A block can then span pages, any idle
//! page can be given back, and giving it back stalls nothing. Elsewhere each page is one plain
//! allocation, of the size that was needed.

use std::collections::BTreeMap;

use crate::base::error::{Result, log_failure};
use crate::base::range_map::ByteRange;
use crate::device::Device;
use crate::ffi::calls;
use crate::ffi::newest::{CUmem_advise, CUmemLocation};
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::heap::{Block, Heap};
use crate::memory::plain::PlainMemory;
use crate::memory::virtual_memory::{self, PageMapper, pages_of};
use crate::memory::{Placement, housekeeping};
use crate::stream::ordering::Points;

const MIB: usize = 1 << 20;
pub(super) const SMALLEST_PAGE: usize = 2 * MIB;

/// Blocks of very different sizes have pages apart, so that a small one that lives long cannot keep
/// much idle memory from being given back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SizeClass {
    Small,
    Medium,
    Large,
}

impl SizeClass {
    pub(super) const ALL: [Self; 3] = [Self::Large, Self::Medium, Self::Small];

    #[inline]
    pub(super) fn of(bytes: usize) -> Self {
        match bytes / MIB {
            0 => Self::Small,
            1..16 => Self::Medium,
            _ => Self::Large,
        }
    }

    /// Mapping a page takes about 45 µs, whatever its size.
    fn page(self) -> usize {
        if self == Self::Large { 16 * MIB } else { SMALLEST_PAGE }
    }

    /// The addresses that a pool starts with. Each later reservation doubles them.
    fn first_reservation(self) -> usize {
        match self {
            Self::Small => 64 * MIB,
            Self::Medium => 1024 * MIB,
            Self::Large => 16 * 1024 * MIB,
        }
    }
}

#[derive(Debug)]
pub(super) enum Source {
    Mapped(PageMapper),
    /// With the place that managed memory prefers, if it has one.
    Plain(Option<CUmemLocation>),
}

#[derive(Debug)]
pub(super) struct Pages {
    device: Device,
    placement: Placement,
    source: Source,
    classes: [ClassPages; 3],
}

#[derive(Debug, Default)]
struct ClassPages {
    /// The size of each page, by its start.
    pages: BTreeMap<u64, usize>,
    reservations: Vec<ByteRange>,
    /// The reserved addresses that have no page.
    holes: Heap,
}

impl Pages {
    pub(super) fn new(device: &Device, placement: Placement, source: Source) -> Self {
        Self { device: device.clone(), placement, source, classes: Default::default() }
    }

    /// The size that new memory is rounded up to.
    pub(super) fn page_size(&self, class: SizeClass) -> usize {
        match &self.source {
            Source::Mapped(mapper) => class.page().next_multiple_of(mapper.granularity),
            Source::Plain(_) => SMALLEST_PAGE,
        }
    }

    /// Where pages for `bytes` would be mapped, if that can be told in advance. If a block must not
    /// reach there from below, it says so too.
    pub(super) fn next_address(
        &mut self,
        class: SizeClass,
        bytes: usize,
    ) -> Result<Option<(u64, bool)>> {
        let page = self.page_size(class);
        let bytes = bytes.next_multiple_of(page);
        let own = &mut self.classes[class as usize];
        if !matches!(self.source, Source::Mapped(_)) {
            return Ok(None);
        }
        if let Some(start) = own.holes.smallest_idle(bytes) {
            return Ok(Some((start, own.reservations.iter().any(|all| all.start == start))));
        }
        let so_far = own.reservations.iter().map(|range| range.len()).sum();
        let ample = class.first_reservation().max(so_far).max(bytes).next_multiple_of(page);
        let reservation = match virtual_memory::reserve(ample) {
            // The process may have a limit on its addresses.
            Err(error) if housekeeping::is_out_of_memory(&error) => virtual_memory::reserve(bytes),
            outcome => outcome,
        }?;
        own.reservations.push(reservation);
        own.holes.add_boundary(reservation.start);
        own.holes.insert(Block::idle(reservation));
        Ok(Some((reservation.start, true)))
    }

    /// Adds `bytes`, a multiple of the page size, at the [`next_address`](Self::next_address).
    pub(super) fn add(
        &mut self,
        class: SizeClass,
        at: Option<u64>,
        bytes: usize,
    ) -> Result<ByteRange> {
        let page = self.page_size(class);
        let own = &mut self.classes[class as usize];
        if let (Source::Mapped(mapper), Some(start)) = (&self.source, at) {
            let range = ByteRange::at(start, bytes);
            // SAFETY: the range is in a hole, and starts and ends with a page.
            unsafe { mapper.map_new(range, page) }?;
            own.holes.take_range(range);
            own.pages.extend(pages_of(range, page).map(|range| (range.start, page)));
            return Ok(range);
        }
        let memory = PlainMemory::allocate(&self.device, self.placement, bytes)?;
        let range = ByteRange::at(memory.address, bytes);
        if let Source::Plain(Some(location)) = self.source {
            let advice = CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION;
            // SAFETY: only a pool of managed memory has a preferred location.
            let advised = unsafe { calls::advise(range.start, bytes, advice, location) };
            log_failure("advise managed memory", advised);
        }
        own.pages.insert(range.start, bytes);
        Ok(range)
    }

    /// The pages that lie wholly in a range, from the highest down.
    pub(super) fn within(
        &self,
        class: SizeClass,
        range: ByteRange,
    ) -> impl Iterator<Item = ByteRange> {
        let starting_there = self.classes[class as usize].pages.range(range.start..range.end);
        let pages = starting_there.rev().map(|(start, len)| ByteRange::at(*start, *len));
        pages.filter(move |page| range.covers(*page))
    }

    /// Gives back a page. A plain one comes out for the caller to release, under no lock.
    ///
    /// # Safety
    ///
    /// It must be one of its pages, which nothing uses. The device must be entered.
    pub(super) unsafe fn remove(
        &mut self,
        class: SizeClass,
        page: ByteRange,
    ) -> Result<Option<PlainMemory>> {
        let own = &mut self.classes[class as usize];
        // If the call fails, there is no telling what is there, so the addresses are never used again.
        own.pages.remove(&page.start);
        if let Source::Plain(_) = self.source {
            return PlainMemory::allocated(&self.device, self.placement, page.start, page.len())
                .map(Some);
        }
        // SAFETY: by the contract above.
        unsafe { virtual_memory::unmap(page, page.len()) }?;
        own.holes.insert(Block::idle(page));
        Ok(None)
    }

    /// Gives back the reservations that have no page.
    pub(super) fn unreserve_empty(&mut self) -> Result<()> {
        for own in &mut self.classes {
            let is_empty = |all: &mut ByteRange| own.holes.blocks().any(|hole| hole.range == *all);
            let empty: Vec<_> = own.reservations.extract_if(.., is_empty).collect();
            for reservation in empty {
                own.holes.take_range(reservation);
                own.holes.remove_boundary(reservation.start);
                // SAFETY: all of it is a hole.
                unsafe { virtual_memory::unreserve(reservation) }?;
            }
        }
        Ok(())
    }

    /// Lets another device use all mapped pages, present and future.
    pub(super) fn open_to(&mut self, peer: &Device) -> Result<()> {
        let Source::Mapped(mapper) = &mut self.source else { return Ok(()) };
        let pages = self.classes.iter().flat_map(|own| &own.pages);
        mapper.add_user(peer, pages.map(|(start, len)| ByteRange::at(*start, *len)))
    }

    /// Takes all that it has, and leaves it with nothing.
    pub(super) fn take_all(&mut self) -> Self {
        let source = std::mem::replace(&mut self.source, Source::Plain(None));
        let classes = std::mem::take(&mut self.classes);
        Self { device: self.device.clone(), placement: self.placement, source, classes }
    }
}

/// The pages of a pool that was dropped.
impl Release for Pages {
    fn bytes(&self) -> usize {
        self.classes.iter().flat_map(|own| own.pages.values()).sum()
    }

    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Quick
    }

    unsafe fn release(&mut self, device: &Device) -> Result<()> {
        for class in SizeClass::ALL {
            for page in self.within(class, ByteRange::ALL).collect::<Vec<_>>() {
                // SAFETY: the caller vouches that no work uses any of them.
                if let Some(plain) = unsafe { self.remove(class, page) }? {
                    deferred::release_after(device, Points::new(), Box::new(plain));
                }
            }
        }
        self.unreserve_empty()
    }
}
