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
        list.remove(at)
    }

    /// Keeps a block in a stream's list, and gives the one that it has no more room for.
    #[inline]
    pub(super) fn put(&self, stream: StreamId, block: Block) -> Option<Block> {
        let mut list = lock(&self.0[stream as usize % LISTS].0);
        list.push_back(block);
        if list.len() > BLOCKS_PER_LIST { list.pop_front() } else { None }
    }

    /// Hands every block to `keep`.
    pub(super) fn drain(&self, mut keep: impl FnMut(Block)) {
        for list in &self.0 {
            lock(&list.0).drain(..).for_each(&mut keep);
        }
    }
}
