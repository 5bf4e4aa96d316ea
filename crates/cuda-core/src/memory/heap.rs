//! Free ranges of addresses, which are split to fit and merged when they come back.
//!
//! A free block is *idle*, or *busy* until the work that last used it is complete. A block that is
//! busy on one stream only can be used again on that stream at once.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::range_map::ByteRange;
use crate::stream::StreamId;
use crate::stream::ordering::{Point, Points};

/// The owners of blocks that no stream, or more than one, is busy with.
const IDLE: StreamId = 0;
const SEVERAL_STREAMS: StreamId = u64::MAX;
/// How many of a stream's busy blocks are tried as the middle of a run.
const RUNS_TRIED: usize = 32;

/// Which free blocks an allocation may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usable {
    Idle,
    IdleOrBusyOn(StreamId),
    Any,
}

impl Usable {
    #[inline]
    pub(super) fn includes(self, owner: StreamId) -> bool {
        owner == IDLE || self == Self::IdleOrBusyOn(owner) || self == Self::Any
    }
}

/// Memory, and the earlier work that its next user must follow.
#[derive(Debug)]
pub(crate) struct Block {
    pub(crate) range: ByteRange,
    pub(crate) uses: Points,
}

impl Block {
    pub(crate) fn idle(range: ByteRange) -> Self {
        Self { range, uses: Points::new() }
    }

    /// The stream that it is busy on.
    #[inline]
    pub(super) fn owner(&self) -> StreamId {
        match &self.uses[..] {
            [] => IDLE,
            [only] => only.timeline.id(),
            _ => SEVERAL_STREAMS,
        }
    }

    #[inline]
    pub(super) fn forget_complete_uses(&mut self) {
        self.uses.retain(|point| !point.is_known_complete());
    }

    // remove-waits: note
    fn add_uses(&mut self, uses: &[Point]) {
        for point in uses {
            match self.uses.iter_mut().find(|own| own.timeline.id() == point.timeline.id()) {
                Some(own) => own.number = own.number.max(point.number),
                None => self.uses.push(point.clone()),
            }
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Heap {
    /// By their starts.
    blocks: BTreeMap<u64, Block>,
    /// The owner, length and start of each block.
    by_size: BTreeSet<(StreamId, usize, u64)>,
    /// For each busy block, the stream and number of one of its uses, and its start.
    busy: BTreeSet<(StreamId, u64, u64)>,
    /// Where separate allocations of the driver's meet, which no block may span.
    boundaries: BTreeSet<u64>,
    bytes: usize,
    busy_bytes: usize,
}

impl Heap {
    /// The bytes in all its blocks.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn busy_bytes(&self) -> usize {
        self.busy_bytes
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values()
    }

    /// The idle blocks of at least this size, largest first.
    pub(super) fn idle_blocks(&self, at_least: usize) -> impl Iterator<Item = ByteRange> {
        let idle = self.by_size.range((IDLE, at_least, 0)..(IDLE + 1, 0, 0));
        idle.rev().map(|(_, len, start)| ByteRange::at(*start, *len))
    }

    pub(crate) fn add_boundary(&mut self, address: u64) {
        self.boundaries.insert(address);
    }

    pub(super) fn remove_boundary(&mut self, address: u64) {
        self.boundaries.remove(&address);
    }

    pub(super) fn is_boundary(&self, address: u64) -> bool {
        self.boundaries.contains(&address)
    }

    /// Adds a block, merged with neighbours that have the same owner.
    pub(crate) fn insert(&mut self, mut block: Block) {
        block.forget_complete_uses();
        let owner = block.owner();
        let neighbours = [self.ending_at(block.range.start), self.starting_at(block.range.end)];
        let merges = |other: &&Block| owner != SEVERAL_STREAMS && other.owner() == owner;
        let starts = neighbours.map(|other| other.filter(merges).map(|other| other.range.start));
        for other in starts.into_iter().flatten() {
            let Some(other) = self.unlink(other) else { continue };
            block.range.start = block.range.start.min(other.range.start);
            block.range.end = block.range.end.max(other.range.end);
            block.add_uses(&other.uses);
        }
        self.link(block);
    }

    /// The start of the smallest idle block that holds this many bytes.
    pub(super) fn smallest_idle(&self, bytes: usize) -> Option<u64> {
        self.best_fit(IDLE, bytes).map(|(_, start)| start)
    }

    /// Takes `bytes` from the smallest block that will do, or else from several in a row.
    pub(crate) fn take(&mut self, bytes: usize, usable: Usable) -> Option<Block> {
        let own = match usable {
            Usable::IdleOrBusyOn(stream) => self.best_fit(stream, bytes),
            _ => None,
        };
        let best = own.into_iter().chain(self.best_fit(IDLE, bytes)).min_by_key(|(len, _)| *len);
        let start = best.map(|(_, start)| start).or_else(|| self.find_run(bytes, usable))?;
        Some(self.take_range(ByteRange::at(start, bytes)))
    }

    /// Takes `bytes` from the usable blocks in a row that include an address, if they have as many.
    pub(crate) fn take_around(
        &mut self,
        address: u64,
        bytes: usize,
        usable: Usable,
    ) -> Option<Block> {
        let (middle, _) = self.blocks.range(..=address).next_back()?;
        let start = self.run_around(*middle, bytes, usable)?;
        Some(self.take_range(ByteRange::at(start, bytes)))
    }

    /// Where the usable blocks in a row that end at `end` start. It stops after `enough` bytes.
    pub(crate) fn start_of_run(&self, end: u64, enough: usize, usable: Usable) -> u64 {
        let mut start = end;
        while end - start < enough as u64
            && let Some(block) = self.ending_at(start).filter(|it| usable.includes(it.owner()))
        {
            start = block.range.start;
        }
        start
    }

    /// Takes a range, all of which is in the heap.
    pub(super) fn take_range(&mut self, range: ByteRange) -> Block {
        let mut taken = Block::idle(range);
        while let Some((&start, block)) = self.blocks.range(..range.end).next_back()
            && block.range.overlaps(range)
            && let Some(block) = self.unlink(start)
        {
            taken.add_uses(&block.uses);
            for rest in [block.range.start..range.start, range.end..block.range.end] {
                if !rest.is_empty() {
                    self.link(Block { range: rest.into(), uses: block.uses.clone() });
                }
            }
        }
        taken
    }

    /// The earliest and the latest use that keeps a block busy, on the first stream from this id on.
    pub(super) fn busy_stream_from(&self, from: StreamId) -> Option<[Point; 2]> {
        let earliest = self.busy.range((from, 0, 0)..).next()?;
        let latest = self.busy.range(..(earliest.0 + 1, 0, 0)).next_back()?;
        let point = |(_, _, start): &(_, _, u64)| self.blocks.get(start)?.uses.first().cloned();
        Some([point(earliest)?, point(latest)?])
    }

    /// Brings the blocks up to date whose use on a stream is complete by now.
    pub(super) fn settle(&mut self, stream: StreamId, completed: u64) {
        while let Some(&(_, _, start)) =
            self.busy.range((stream, 0, 0)..=(stream, completed, u64::MAX)).next()
            && let Some(block) = self.unlink(start)
        {
            self.insert(block);
        }
    }

    fn best_fit(&self, owner: StreamId, bytes: usize) -> Option<(usize, u64)> {
        let found = self.by_size.range((owner, bytes, 0)..(owner + 1, 0, 0)).next();
        found.map(|(_, len, start)| (*len, *start))
    }

    /// The start of usable blocks in a row that together hold this many bytes.
    fn find_run(&self, bytes: usize, usable: Usable) -> Option<u64> {
        let around = |middle: u64| self.run_around(middle, bytes, usable);
        match usable {
            // Idle neighbours have been merged.
            Usable::Idle => None,
            Usable::IdleOrBusyOn(stream) => {
                let own = self.by_size.range((stream, 0, 0)..(stream + 1, 0, 0));
                own.rev().take(RUNS_TRIED).find_map(|(_, _, start)| around(*start))
            }
            Usable::Any => {
                let starts_a_run = |start: &&u64| self.ending_at(**start).is_none();
                self.blocks.keys().filter(starts_a_run).find_map(|start| around(*start))
            }
        }
    }

    /// As [`find_run`](Self::find_run), for the blocks around the usable one that starts at `middle`.
    fn run_around(&self, middle: u64, bytes: usize, usable: Usable) -> Option<u64> {
        let start = self.start_of_run(middle, bytes, usable);
        let mut end = self.blocks.get(&middle)?.range.end;
        while end - start < bytes as u64 {
            end = self.starting_at(end).filter(|it| usable.includes(it.owner()))?.range.end;
        }
        Some(start)
    }

    fn ending_at(&self, address: u64) -> Option<&Block> {
        let (_, block) = self.blocks.range(..address).next_back()?;
        (block.range.end == address && !self.boundaries.contains(&address)).then_some(block)
    }

    fn starting_at(&self, address: u64) -> Option<&Block> {
        self.blocks.get(&address).filter(|_| !self.boundaries.contains(&address))
    }

    fn link(&mut self, block: Block) {
        let (start, len) = (block.range.start, block.range.len());
        self.by_size.insert((block.owner(), len, start));
        self.bytes += len;
        if let Some(first) = block.uses.first() {
            self.busy.insert((first.timeline.id(), first.number, start));
            self.busy_bytes += len;
        }
        self.blocks.insert(start, block);
    }

    fn unlink(&mut self, start: u64) -> Option<Block> {
        let block = self.blocks.remove(&start)?;
        let len = block.range.len();
        self.by_size.remove(&(block.owner(), len, start));
        self.bytes -= len;
        if let Some(first) = block.uses.first() {
            self.busy.remove(&(first.timeline.id(), first.number, start));
            self.busy_bytes -= len;
        }
        Some(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranges(heap: &Heap) -> Vec<(u64, u64)> {
        heap.blocks().map(|block| (block.range.start, block.range.end)).collect()
    }

    #[test]
    fn the_smallest_block_is_split_and_merged_again_but_never_across_a_boundary() {
        let mut heap = Heap::default();
        heap.add_boundary(100);
        heap.insert(Block::idle((0..100).into()));
        heap.insert(Block::idle((100..140).into()));
        assert_eq!(heap.take(101, Usable::Any).map(|block| block.range), None);
        let taken = [30, 30, 10].map(|bytes| heap.take(bytes, Usable::Idle).unwrap());
        assert_eq!(taken.each_ref().map(|block| block.range.start), [100, 0, 130]);
        assert_eq!((ranges(&heap), heap.bytes()), (vec![(30, 100)], 70));
        taken.into_iter().for_each(|block| heap.insert(block));
        assert_eq!((ranges(&heap), heap.bytes()), (vec![(0, 100), (100, 140)], 140));
    }
}
