//! The whole pages of a temporary that outlives its capture, which are freed without the rest of
//! their arena.
//!
//! Three kinds of owner keep them: the buffer, each graph's [`Held`](crate::stream::ordering::Held)
//! of them, and the capture's own graph, whose earlier temporaries may have had the same bytes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::DeadPages;
use super::arena::Arena;
use crate::base::range_map::ByteRange;
use crate::base::sync::lock;
use crate::memory::Allocation;
use crate::stream::KeepAlive;

/// The pages that one temporary has to itself.
#[derive(Debug)]
pub(super) struct PartPages {
    allocation: Arc<Allocation>,
    range: ByteRange,
    /// What frees them. It is never set if their bytes went back to the capture.
    freed_on_drop: OnceLock<Option<DeadPages>>,
}

impl PartPages {
    /// The whole pages of a new temporary, if it is in an arena and has any.
    pub(super) fn of(allocation: &Arc<Allocation>, part: ByteRange) -> Option<Arc<Self>> {
        let arena = allocation.object::<Arena>()?;
        let range = Some(arena.pages_within(part)).filter(|range| !range.is_empty())?;
        let allocation = Arc::clone(allocation);
        let pages = Arc::new(Self { allocation, range, freed_on_drop: OnceLock::new() });
        lock(&arena.parts.0).insert(range.start, (range.end, Arc::downgrade(&pages)));
        Some(pages)
    }

    /// Leaves the pages to the capture's later temporaries.
    pub(super) fn give_back(&self) {
        if let Some(arena) = self.allocation.object::<Arena>() {
            lock(&arena.parts.0).remove(&self.range.start);
        }
    }

    /// Has their last owner free them, once the capture has ended without taking them back.
    pub(super) fn free_on_drop(&self) {
        self.freed_on_drop.get_or_init(|| DeadPages::among(&self.allocation, &[self.range]));
    }
}

/// An arena's [`PartPages`], each with its end, by their starts. No two overlap.
#[derive(Debug, Default)]
pub(super) struct PartIndex(Mutex<BTreeMap<u64, (u64, Weak<PartPages>)>>);

impl PartIndex {
    pub(super) fn overlapping(&self, range: ByteRange) -> Vec<KeepAlive> {
        let parts = lock(&self.0);
        let before_end = parts.range(..range.end).rev().map(|(_, part)| part);
        let overlapping = before_end.take_while(|(end, _)| *end > range.start);
        overlapping.filter_map(|(_, pages)| Some(pages.upgrade()? as KeepAlive)).collect()
    }
}
