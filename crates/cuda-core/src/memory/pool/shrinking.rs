//! How a pool learns that busy blocks have become idle, and gives idle pages back.

use std::sync::atomic::Ordering;

use super::pages::{SMALLEST_PAGE, SizeClass};
use super::{Purpose, RawPool};
use crate::base::error::Result;
use crate::base::sync::{Guard, lock, lock_eagerly};
use crate::device::Device;
use crate::memory::heap::Heap;
use crate::memory::{Placement, deferred};
use crate::stream::ordering::{Point, Points};
use crate::stream::registry::are_all_streams_idle;

/// When pools are held to their bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    AfterWait,
    BeforeGrowing,
}

impl RawPool {
    /// The heaps, with every recent block in them.
    pub(super) fn merged_heaps(&self) -> Guard<'_, [Heap; 3]> {
        let mut heaps = lock_eagerly(&self.heaps);
        self.recent.drain(|block| heaps[self.class(block.range.len()) as usize].insert(block));
        heaps
    }

    /// The bytes of its free blocks, idle or busy. Unlike [`unused_bytes`](Self::unused_bytes), it is
    /// not lowered by allocations that are still looking for a block.
    pub(crate) fn free_bytes(&self) -> usize {
        // Pages that are on their way back to the driver are in no heap.
        let _pages = lock(&self.pages);
        self.merged_heaps().iter().map(Heap::bytes).sum()
    }

    pub(super) fn busy_bytes(&self) -> usize {
        lock(&self.heaps).iter().map(Heap::busy_bytes).sum()
    }

    /// Asks up to this many streams which of their busy blocks are complete. It goes on from where
    /// it stopped the last time.
    pub(super) fn poll_busy_blocks(&self, most_streams: usize) -> Result<()> {
        let first = self.next_polled.load(Ordering::Relaxed) as u64;
        let mut from = first;
        let mut has_wrapped = false;
        let mut polled = 0;
        while polled < most_streams {
            let found = self.busy_stream_from(from);
            let Some([earliest, latest]) =
                found.filter(|[it, _]| !has_wrapped || it.timeline.id() < first)
            else {
                if std::mem::replace(&mut has_wrapped, true) {
                    break;
                }
                from = 0;
                continue;
            };
            poll_between(&earliest, latest)?;
            let (stream, completed) = (earliest.timeline.id(), earliest.timeline.completed());
            lock(&self.heaps).iter_mut().for_each(|heap| heap.settle(stream, completed));
            from = stream + 1;
            polled += 1;
        }
        self.next_polled.store(from as usize, Ordering::Relaxed);
        Ok(())
    }

    /// The earliest and latest use of busy blocks, on the first stream from this id on.
    fn busy_stream_from(&self, from: u64) -> Option<[Point; 2]> {
        let heaps = lock(&self.heaps);
        let found = heaps.iter().filter_map(|heap| heap.busy_stream_from(from));
        let points: Vec<Point> = found.flatten().collect();
        let earliest = points.iter().min_by_key(|point| (point.timeline.id(), point.number))?;
        let same_stream =
            points.iter().filter(|point| point.timeline.id() == earliest.timeline.id());
        Some([earliest.clone(), same_stream.max_by_key(|point| point.number)?.clone()])
    }

    /// Gives back idle pages until it has at most `keep` free bytes, or no idle page.
    pub(crate) fn release_idle(&self, keep: usize) -> Result<()> {
        let free: usize = self.merged_heaps().iter().map(Heap::bytes).sum();
        if free <= keep {
            return Ok(());
        }
        // A block that several streams used is settled for one of them at a time.
        loop {
            let busy = self.busy_bytes();
            self.poll_busy_blocks(usize::MAX)?;
            if self.busy_bytes() >= busy {
                return self.release_pages(free - keep);
            }
        }
    }

    /// Waits for the work that uses its free blocks, and gives back every page that has no buffer.
    pub(crate) fn wait_and_release_all(&self) -> Result<()> {
        let mut heaps = self.merged_heaps();
        let blocks = heaps.iter().flat_map(Heap::blocks);
        let uses: Vec<Point> = blocks.flat_map(|block| block.uses.iter().cloned()).collect();
        drop(heaps);
        uses.iter().try_for_each(Point::sleep_until_complete)?;
        heaps = lock(&self.heaps);
        for Point { timeline, .. } in &uses {
            heaps.iter_mut().for_each(|heap| heap.settle(timeline.id(), timeline.completed()));
        }
        drop(heaps);
        self.release_pages(usize::MAX)?;
        let _current = self.device.enter()?;
        lock(&self.pages).unreserve_empty()
    }

    /// Gives back idle pages of at least this many bytes in all, as far as it has them.
    pub(super) fn release_pages(&self, bytes: usize) -> Result<()> {
        let mut pages = lock(&self.pages);
        let mut heaps = lock(&self.heaps);
        let mut chosen = Vec::new();
        let mut left = bytes;
        for class in SizeClass::ALL {
            let heap = &mut heaps[class as usize];
            let idle = heap.idle_blocks(SMALLEST_PAGE).flat_map(|block| pages.within(class, block));
            let first_of_class = chosen.len();
            for page in idle {
                if left == 0 {
                    break;
                }
                left = left.saturating_sub(page.len());
                chosen.push((class, page));
            }
            for (_, page) in &chosen[first_of_class..] {
                heap.take_range(*page);
                heap.remove_boundary(page.start);
            }
        }
        drop(heaps);
        if chosen.is_empty() {
            return Ok(());
        }
        let mut plain = Vec::new();
        let mut outcome = Ok(());
        let current = self.device.enter();
        for (class, page) in chosen {
            self.reserved.fetch_sub(page.len(), Ordering::Relaxed);
            // SAFETY: the page was idle, and is out of the heap.
            let remove = |_| unsafe { pages.remove(class, page) };
            let removed = current.as_ref().map_err(Clone::clone).and_then(remove);
            outcome = outcome.and(removed.map(|memory| plain.extend(memory)));
        }
        drop(pages);
        for memory in plain {
            deferred::release_after(&self.device, Points::new(), Box::new(memory));
        }
        outcome
    }

    /// Holds a device's pools to their thresholds, and to the bound that they share: together, those
    /// of one kind of memory keep no more than the highest of their thresholds. It tells whether any
    /// has busy blocks past that, which can be given back later.
    pub(crate) fn shrink_all_to_bound(device: &Device, occasion: Occasion) -> Result<bool> {
        let mut pools = Self::all_of(device);
        pools.retain(|pool| pool.purpose != Purpose::Staging);
        let mut has_more = false;
        for placement in [Placement::Device, Placement::Pinned, Placement::Managed] {
            let alike = || pools.iter().filter(|pool| pool.placement == placement);
            let mut room = alike().map(|pool| pool.threshold()).max().unwrap_or(0);
            for pool in alike() {
                let keep = room.min(pool.threshold());
                // A plain page that is given back cannot be used again, and waits for an idle device.
                let can_release = || match pool.is_mapped || occasion == Occasion::BeforeGrowing {
                    true => Ok(true),
                    false => are_all_streams_idle(device),
                };
                if pool.unused_bytes() > keep {
                    let is_released = can_release()?;
                    if is_released {
                        pool.release_idle(keep)?;
                    }
                    has_more |= !is_released || pool.busy_bytes() > keep;
                }
                room = room.saturating_sub(pool.unused_bytes());
            }
        }
        Ok(has_more)
    }
}

/// Finds out roughly how far a stream has got between two points, in a few queries.
fn poll_between(earliest: &Point, mut point: Point) -> Result<()> {
    while !point.poll()? && point.number > earliest.number {
        point.number = earliest.number + (point.number - earliest.number) / 4;
    }
    Ok(())
}
