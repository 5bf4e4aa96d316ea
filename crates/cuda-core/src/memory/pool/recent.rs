//! The blocks that a pool's streams freed last, not yet merged with their neighbours.
//!
//! Programs ask for the same sizes again and again. Finding one here takes a short search under a
//! lock that other streams seldom want.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::base::sync::lock;
use crate::memory::heap::{Block, Usable};
use crate::stream::StreamId;

const LISTS: usize = 16;
const BLOCKS_PER_LIST: usize = 32;
const LONGEST_MERGED: usize = 64 << 10;

#[derive(Debug, Default)]
pub(super) struct RecentBlocks([List; LISTS]);

/// From the longest unused. It has cache lines of its own.
#[derive(Debug, Default)]
#[repr(align(128))]
struct List(Mutex<VecDeque<Block>>);

impl RecentBlocks {
    /// The latest usable block of exactly this size, among those of this stream's list.
    #[inline]
    pub(super) fn take(&self, stream: StreamId, bytes: usize, usable: Usable) -> Option<Block> {
        let mut list = lock(&self.0[stream as usize % LISTS].0);
        let at = list.iter().rposition(|block| {
            let is_complete = || block.uses.iter().all(|point| point.is_known_complete());
            block.range.len() == bytes && (usable.includes(block.owner()) || is_complete())
        })?;
        if at + 1 == list.len() { list.pop_back() } else { list.remove(at) }
    }

    /// Keeps a block in a stream's list, and gives the one that it has no more room for.
    #[inline]
    pub(super) fn put(&self, stream: StreamId, block: Block) -> Option<Block> {
        let mut list = lock(&self.0[stream as usize % LISTS].0);
        list.push_back(block);
        if list.len() > BLOCKS_PER_LIST { list.pop_front() } else { None }
    }

    /// Makes a block a part of its stream's latest, if it follows that in address, both are busy on
    /// that stream, and the two are short. Otherwise it gives the block back.
    pub(super) fn extend_latest(&self, stream: StreamId, block: Block) -> Option<Block> {
        let mut list = lock(&self.0[stream as usize % LISTS].0);
        let Some(latest) = list.back_mut() else { return Some(block) };
        let can_merge = latest.range.end == block.range.start
            && latest.range.len() + block.range.len() <= LONGEST_MERGED
            && [latest.owner(), block.owner()] == [stream; 2]
            && !latest.uses[0].is_known_complete();
        if !can_merge {
            return Some(block);
        }
        latest.range.end = block.range.end;
        latest.uses[0].number = latest.uses[0].number.max(block.uses[0].number);
        None
    }

    /// Hands every block to `keep`.
    pub(super) fn drain(&self, mut keep: impl FnMut(Block)) {
        for list in &self.0 {
            lock(&list.0).drain(..).for_each(&mut keep);
        }
    }
}
