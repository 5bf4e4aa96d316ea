//! The memory that a capture allocates.
//!
//! A graph needs each temporary only from its allocation to its drop, so a dropped one's bytes go to
//! later ones, whatever their sizes. The graph's edges follow the bytes, which keeps their uses in
//! order. The first few small temporaries come from the device's pool. The rest are packed into
//! an [`Arena`], which grows at its end.

mod arena;
mod part_pages;
mod sharing;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use sharing::GraphMemory;
pub(super) use sharing::{DeadPages, nested_in_a_sharer};

use self::arena::Arena;
use self::part_pages::PartPages;
use super::steps::Steps;
use crate::base::error::{Error, Result};
use crate::base::range_map::ByteRange;
use crate::base::sync::lock;
use crate::device::Ability;
use crate::memory::PoolHandle;
use crate::memory::heap::{Block, Heap, Usable};
use crate::memory::{ALIGNMENT, Allocation, Buffer, DroppedParts, PartGuard};
use crate::stream::ordering::Tracker;
use crate::stream::{KeepAlive, Stream};

/// A capture takes up to this much from the pool, so that a small graph does not take a whole page.
const MOST_FROM_POOL: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Temporaries {
    /// The allocations that they are parts of, by their addresses.
    allocations: BTreeMap<u64, Arc<Allocation>>,
    /// The one of those that can grow.
    arena: Option<Arc<Allocation>>,
    bytes_from_pool: usize,
    free: Heap,
    dropped: Arc<DroppedParts>,
    /// The whole pages of those whose bytes are not free, by each temporary's address.
    taken: BTreeMap<u64, Arc<PartPages>>,
}

/// The pages of a capture that has ended, which its graph must keep.
#[derive(Default)]
pub(super) struct CapturedPages {
    /// Those that only dropped temporaries are in.
    pub(super) dead: Vec<Arc<DeadPages>>,
    /// Those of each buffer that outlives the capture.
    pub(super) outliving: Vec<KeepAlive>,
}

impl Temporaries {
    pub(super) fn allocate(
        &mut self,
        home: &Stream,
        steps: &Steps,
        bytes: usize,
    ) -> Result<Buffer<u8>> {
        let size = bytes.next_multiple_of(ALIGNMENT);
        self.collect_dropped(steps);
        let block = match self.free.take(size, Usable::Idle) {
            Some(block) => Some(block),
            None => self.grow(home, size).map(|()| self.free.take(size, Usable::Idle))?,
        };
        let found =
            block.and_then(|it| Some((it.range, Arc::clone(self.allocation_at(it.range)?))));
        let (range, allocation) =
            found.ok_or_else(|| Error::invalid("the capture has no room for the buffer"))?;
        let pages = PartPages::of(&allocation, range);
        self.taken.extend(pages.clone().map(|pages| (range.start, pages)));
        let (dropped, _pages) = (Arc::downgrade(&self.dropped), pages.map(|it| it as KeepAlive));
        Ok(Buffer::of_part(allocation, PartGuard { range, dropped, _pages }))
    }

    /// Hands the pages over to their owners, for a capture that has ended.
    pub(super) fn into_pages(mut self, steps: &Steps) -> CapturedPages {
        self.collect_dropped(steps);
        let mut free: BTreeMap<u64, Vec<ByteRange>> = BTreeMap::new();
        for block in self.free.blocks() {
            let allocation = self.allocation_at(block.range);
            free.entry(allocation.map_or(0, |it| it.address)).or_default().push(block.range);
        }
        let in_arena = |(address, free): (u64, Vec<_>)| {
            DeadPages::among(self.allocations.get(&address)?, &free).map(Arc::new)
        };
        let dead = free.into_iter().filter_map(in_arena).collect();
        self.taken.values().for_each(|pages| pages.free_on_drop());
        CapturedPages { dead, outliving: self.taken.into_values().map(|it| it as _).collect() }
    }

    fn allocation_at(&self, range: ByteRange) -> Option<&Arc<Allocation>> {
        self.allocations.range(..=range.start).next_back().map(|(_, allocation)| allocation)
    }

    fn collect_dropped(&mut self, steps: &Steps) {
        let dropped = std::mem::take(&mut *lock(&self.dropped));
        for range in dropped {
            // Another graph that holds the allocation may go on using these very bytes.
            let is_ours_alone =
                |it: &Arc<Allocation>| it.tracker.graph_use_count() == steps.uses_of(it);
            if self.allocation_at(range).is_some_and(is_ours_alone) {
                if let Some(pages) = self.taken.remove(&range.start) {
                    pages.give_back();
                }
                self.free.insert(Block::idle(range));
            }
        }
    }

    /// Makes a free block of at least this size.
    fn grow(&mut self, home: &Stream, size: usize) -> Result<()> {
        let device = home.device();
        let is_small = self.arena.is_none() && self.bytes_from_pool + size <= MOST_FROM_POOL;
        if is_small || !device.has(Ability::GrowableBuffers)? {
            let allocation = PoolHandle::Own(device.pool()?.raw()).allocate(home, size)?;
            self.bytes_from_pool += size;
            self.add(&allocation);
            self.free.insert(Block::idle(ByteRange::at(allocation.address, size)));
            return Ok(());
        }
        loop {
            let latest = self.arena.as_ref().and_then(|it| it.object::<Arena>());
            if let Some(arena) = latest {
                let end = arena.end();
                let free_at_end = end - self.free.start_of_run(end, size, Usable::Idle);
                if let Some(added) = arena.extend(size.saturating_sub(free_at_end as usize))? {
                    self.free.insert(Block::idle(added));
                    return Ok(());
                }
            }
            let arena = Arena::reserve(device, size, latest)?;
            let mut allocation = Allocation::of_object(home, arena.end(), arena);
            // If it were plain, `share_temporaries` would wait for all of the home stream's work.
            allocation.tracker = Tracker::never_plain();
            let allocation = Arc::new(allocation);
            self.add(&allocation);
            self.arena = Some(allocation);
        }
    }

    fn add(&mut self, allocation: &Arc<Allocation>) {
        self.free.add_boundary(allocation.address);
        self.allocations.insert(allocation.address, Arc::clone(allocation));
    }
}
