//! Reserved addresses for one capture's temporaries, with pages mapped from the start on.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::part_pages::PartIndex;
use crate::base::error::Result;
use crate::base::range_map::ByteRange;
use crate::base::sync::{lock, unshared};
use crate::device::Device;
use crate::memory::deferred::Release;
use crate::memory::virtual_memory::{self, PageHandle, PageMapper, pages_of};
use crate::memory::{Placement, RawPool, housekeeping};
use crate::stream::KeepAlive;

const SMALLEST_PAGE: usize = 2 << 20;
/// An arena has at least this many addresses, so that large temporaries can reuse each other's bytes.
/// A capture that outgrows them starts another.
const AMPLE_ADDRESSES: usize = 64 << 30;
/// Once the live arenas have this many together, new ones are small. A server may have thousands of
/// graphs, and its process has 128 TiB of addresses.
const ADDRESS_BUDGET: usize = 8 << 40;
/// A small arena has at least this many addresses.
const FEWEST_ADDRESSES: usize = 1 << 30;
/// An arena has addresses for this many times its first temporary.
const ROOM_TO_GROW: usize = 4;

/// The addresses of all live arenas, on every device.
static RESERVED_ADDRESSES: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub(super) struct Arena {
    device: Device,
    /// The device's own pool, in whose statistics the pages count as used.
    pool: &'static Arc<RawPool>,
    reservation: ByteRange,
    pub(super) page: usize,
    pub(super) parts: PartIndex,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    mapper: PageMapper,
    pages: Vec<Page>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Page {
    Own,
    /// One of a [`GraphMemory`](super::GraphMemory)'s.
    Shared,
    Unmapped,
    /// `cuMemUnmap` failed, so there is no telling whether it is mapped.
    Unknown,
}

impl Page {
    fn is_mapped(self) -> bool {
        matches!(self, Self::Own | Self::Shared)
    }
}

impl Arena {
    /// One that has no pages yet, and room for at least `bytes`. It is at least twice the size of one
    /// that its capture has `outgrown`, so that a capture has few.
    pub(super) fn reserve(device: &Device, bytes: usize, outgrown: Option<&Self>) -> Result<Self> {
        let _current = device.enter()?;
        let pool = device.pool()?.raw();
        let mapper = PageMapper::new(device, &device.into())?;
        let page = SMALLEST_PAGE.next_multiple_of(mapper.granularity);
        let needed = bytes.next_multiple_of(page);
        let least = outgrown.map_or(0, |it| 2 * it.reservation.len()).max(FEWEST_ADDRESSES);
        let small =
            needed.checked_mul(ROOM_TO_GROW).unwrap_or(needed).max(least.next_multiple_of(page));
        let ample = match RESERVED_ADDRESSES.load(Ordering::Relaxed) < ADDRESS_BUDGET {
            true => small.max(AMPLE_ADDRESSES.next_multiple_of(page)),
            false => small,
        };
        let mut reservation = virtual_memory::reserve(ample);
        // The process may have a limit on its addresses.
        for fewer in [small, needed] {
            if fewer < ample && reservation.as_ref().is_err_and(housekeeping::is_out_of_memory) {
                reservation = virtual_memory::reserve(fewer);
            }
        }
        let reservation = reservation?;
        RESERVED_ADDRESSES.fetch_add(reservation.len(), Ordering::Relaxed);
        let state = Mutex::new(State { mapper, pages: Vec::new() });
        Ok(Self {
            device: device.clone(),
            pool,
            reservation,
            page,
            parts: PartIndex::default(),
            state,
        })
    }

    /// The address after its last page.
    pub(super) fn end(&self) -> u64 {
        self.reservation.start + (lock(&self.state).pages.len() * self.page) as u64
    }

    /// The whole pages inside a range.
    pub(super) fn pages_within(&self, range: ByteRange) -> ByteRange {
        let (origin, page) = (self.reservation.start, self.page as u64);
        let start = origin + (range.start - origin).next_multiple_of(page);
        (start..start.max(origin + (range.end - origin) / page * page)).into()
    }

    /// Maps pages for `bytes` more at its end, if it has the addresses. Only its capture calls this.
    pub(super) fn extend(&self, bytes: usize) -> Result<Option<ByteRange>> {
        let range = ByteRange::at(self.end(), bytes.max(1).next_multiple_of(self.page));
        if range.end < range.start || range.end > self.reservation.end {
            return Ok(None);
        }
        let _current = self.device.enter()?;
        housekeeping::allocate_with_room(&self.device, Placement::Device, range.len(), || {
            housekeeping::check_room(&self.device, range.len())?;
            let mut state = lock(&self.state);
            // SAFETY: the range is reserved, and past the last page.
            unsafe { state.mapper.map_new(range, self.page) }?;
            state.pages.extend(pages_of(range, self.page).map(|_| Page::Own));
            Ok(())
        })?;
        self.pool.add_outside_bytes(range.len());
        Ok(Some(range))
    }

    /// A page that could take the place of one of its own.
    pub(super) fn create_page(&self) -> Result<PageHandle> {
        lock(&self.state).mapper.create_page(self.page)
    }

    /// Unmaps whole pages.
    ///
    /// # Safety
    ///
    /// No work may be using them, and the device must be entered.
    pub(super) unsafe fn unmap(&self, range: ByteRange) -> Result<()> {
        let mut state = lock(&self.state);
        for page in pages_of(range, self.page) {
            let status = &mut state.pages[self.index_of(page)];
            if *status == Page::Own {
                self.pool.remove_outside_bytes(self.page);
            }
            if status.is_mapped() {
                *status = Page::Unknown;
                // SAFETY: it is one mapping, which the caller vouches is idle.
                unsafe { virtual_memory::unmap(page, self.page) }?;
                *status = Page::Unmapped;
            }
        }
        Ok(())
    }

    /// Maps shared pages where its own were.
    ///
    /// # Safety
    ///
    /// The range must be [unmapped](Self::unmap), and the device entered. There must be a handle for
    /// each page.
    pub(super) unsafe fn map_shared(&self, range: ByteRange, handles: &[PageHandle]) -> Result<()> {
        let handle = |page: ByteRange| &handles[(page.start - range.start) as usize / self.page];
        let mut state = lock(&self.state);
        // SAFETY: by the contract above.
        unsafe { state.mapper.map(range, self.page, |page| handle(page).map_at(page)) }?;
        state.pages[self.index_of(range)..][..handles.len()].fill(Page::Shared);
        Ok(())
    }

    fn index_of(&self, range: ByteRange) -> usize {
        (range.start - self.reservation.start) as usize / self.page
    }
}

impl Release for Arena {
    fn bytes(&self) -> usize {
        lock(&self.state).pages.iter().filter(|page| **page == Page::Own).count() * self.page
    }

    fn owners_of(&self, range: ByteRange) -> Vec<KeepAlive> {
        self.parts.overlapping(range)
    }

    /// A capture's buffers are like those of the device's pool.
    fn open_to(&self, peer: &Device) -> Result<bool> {
        if !self.pool.admits(peer)? {
            return Ok(false);
        }
        let _current = self.device.enter()?;
        let State { mapper, pages } = &mut *lock(&self.state);
        let all = pages.iter().zip(pages_of(self.reservation, self.page));
        let mapped = all.filter(|(page, _)| page.is_mapped()).map(|(_, range)| range);
        mapper.add_user(peer, mapped).map(|()| true)
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        let bytes = unshared(&mut self.state).pages.len() * self.page;
        // SAFETY: the caller vouches that all of it is idle.
        unsafe {
            self.unmap(ByteRange::at(self.reservation.start, bytes))?;
            if unshared(&mut self.state).pages.contains(&Page::Unknown) {
                return Ok(());
            }
            virtual_memory::unreserve(self.reservation)?;
        }
        RESERVED_ADDRESSES.fetch_sub(self.reservation.len(), Ordering::Relaxed);
        Ok(())
    }
}
