//! What a pool does when it has no free block that will do.

use std::sync::atomic::Ordering;

use super::pages::SizeClass;
use super::{Occasion, RawPool};
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::memory::heap::{Block, Usable};
use crate::memory::{Placement, deferred, housekeeping};

/// How many streams are asked about their busy blocks before a pool grows.
const STREAMS_POLLED: usize = 8;
/// A pool with over half of its device has at most this fraction more than it ever used at once.
const SLACK_OF_A_LARGE_POOL: usize = 16;

impl RawPool {
    /// A block of `size`, for a buffer of `bytes`.
    #[inline(never)]
    pub(super) fn find_or_grow(&self, size: usize, usable: Usable, bytes: usize) -> Result<Block> {
        let class = self.class(size);
        if let Some(block) = self.take_after_polling(size, usable)? {
            return Ok(block);
        }
        let take_busy = || lock(&self.heaps)[class as usize].take(size, Usable::Any);
        // A host that runs ahead of the device would otherwise take ever more memory.
        if self.busy_bytes() > self.threshold()
            && let Some(block) = take_busy()
        {
            return Ok(block);
        }
        self.make_way_for(size)?;
        let mut attempts = 0;
        housekeeping::allocate_with_room(&self.device, self.placement, bytes, || {
            attempts += 1;
            match self.grow_within(class, size, usable, usize::MAX) {
                // Waiting on the device is better than the wait on the host that would come next.
                Err(error) if attempts > 1 && housekeeping::is_out_of_memory(&error) => {
                    take_busy().ok_or(error)
                }
                outcome => outcome,
            }
        })
    }

    /// Looks again, once recent blocks are merged and some streams have been asked for news.
    pub(super) fn take_after_polling(&self, size: usize, usable: Usable) -> Result<Option<Block>> {
        let take = || self.merged_heaps()[self.class(size) as usize].take(size, usable);
        match take() {
            None => self.poll_busy_blocks(STREAMS_POLLED).map(|()| take()),
            found => Ok(found),
        }
    }

    /// Gives back the idle memory that must not be kept beside new memory.
    fn make_way_for(&self, size: usize) -> Result<()> {
        let used = self.used.load(Ordering::Relaxed);
        if self.placement == Placement::Device {
            let total = self.device.total_memory()?;
            if used > total {
                // The allocation is about to be refused.
                return Ok(());
            }
            let peak = self.peak_used.fetch_max(used, Ordering::Relaxed).max(used);
            let wanted = self.reserved.load(Ordering::Relaxed) + size;
            let allowed = (peak + peak / SLACK_OF_A_LARGE_POOL).max(total / 2);
            if wanted > allowed && self.is_mapped {
                self.release_pages(wanted - allowed)?;
            }
        }
        Self::shrink_all_to_bound(&self.device, Occasion::BeforeGrowing)?;
        if self.is_mapped { Ok(()) } else { deferred::hold_to_bound(&self.device) }
    }

    /// Whether no amount of giving back could make room. Pages are mapped one at a time, so trying
    /// would first take all the memory that there is.
    fn is_beyond_all_memory(&self, size: usize) -> Result<bool> {
        Ok(match self.placement {
            Placement::Device => size > self.device.total_memory()?,
            Placement::Pinned => self.is_mapped && size > host_memory(),
            Placement::Managed => false,
        })
    }

    /// Takes more memory from the driver, up to `most_reserved` in all. A free block that ends where
    /// that is mapped becomes a part of the new one.
    pub(super) fn grow_within(
        &self,
        class: SizeClass,
        size: usize,
        usable: Usable,
        most_reserved: usize,
    ) -> Result<Block> {
        let _current = self.device.enter()?;
        let mut pages = lock(&self.pages);
        loop {
            // Another thread may have freed a block or grown it meanwhile.
            if let Some(block) = self.merged_heaps()[class as usize].take(size, usable) {
                return Ok(block);
            }
            if self.is_beyond_all_memory(size)? {
                return Err(housekeeping::out_of_memory());
            }
            let next = pages.next_address(class, size)?;
            let present = match next {
                Some((start, false)) => {
                    start - lock(&self.heaps)[class as usize].start_of_run(start, size, usable)
                }
                _ => 0,
            };
            let missing = size.saturating_sub(present as usize).max(1);
            let missing = missing.next_multiple_of(pages.page_size(class));
            if self.reserved.load(Ordering::Relaxed).saturating_add(missing) > most_reserved {
                return Err(housekeeping::out_of_memory());
            }
            if self.placement == Placement::Device {
                housekeeping::check_room(&self.device, missing)?;
            }
            let added = pages.add(class, next.map(|(start, _)| start), missing)?;
            self.count_as_reserved(missing);

            let heap = &mut lock(&self.heaps)[class as usize];
            if next.is_none_or(|(_, is_boundary)| is_boundary) {
                heap.add_boundary(added.start);
            }
            heap.insert(Block::idle(added));
            if let Some(block) = heap.take_around(added.start, size, usable) {
                return Ok(block);
            }
        }
    }
}

#[cfg(unix)]
fn host_memory() -> usize {
    // SAFETY: the call has no preconditions.
    let ask = |name| usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(usize::MAX);
    ask(libc::_SC_PHYS_PAGES).saturating_mul(ask(libc::_SC_PAGESIZE))
}

#[cfg(not(unix))]
fn host_memory() -> usize {
    usize::MAX
}
