//! The earlier uses of one allocation that a later use may have to wait for.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Access;
use super::timeline::{Point, Points, StreamId, Timeline};
use crate::base::range_map::{ByteRange, RangeMap};

/// Complete uses are looked for only among more than twice this many.
const FEW: usize = 4;

/// The last write to each range, and each stream's latest read of it since.
#[derive(Debug, Default)]
pub(super) struct History {
    writes: SmallVec<[StreamUses; 1]>,
    reads: SmallVec<[StreamUses; 1]>,
    /// How many streams were left when complete ones were last removed.
    streams_after_pruning: usize,
}

/// One stream's reads or writes: for each range, the number of the latest.
#[derive(Debug)]
struct StreamUses {
    timeline: Arc<Timeline>,
    numbers: RangeMap<u64>,
    /// No number is higher.
    latest: u64,
    /// How many ranges were left when complete ones were last removed.
    ranges_after_pruning: usize,
}

impl History {
    /// Adds the points that a use must wait for, bar those of its own stream.
    #[inline]
    pub(super) fn find_conflicts(
        &self,
        own: Option<StreamId>,
        range: ByteRange,
        access: Access,
        conflicts: &mut Points,
    ) {
        let reads = if access == Access::Write { &self.reads[..] } else { &[] };
        for uses in self.writes.iter().chain(reads) {
            let completed = uses.timeline.completed();
            if Some(uses.timeline.id()) == own || uses.latest <= completed {
                continue;
            }
            let latest = uses.numbers.overlapping(range).map(|(_, number)| number).max();
            if let Some(number) = latest.filter(|number| *number > completed) {
                add_point(conflicts, &uses.timeline, number);
            }
        }
    }

    /// Notes a use that is in its stream, behind all that it conflicts with.
    #[inline]
    // remove-waits: note
    pub(super) fn note(
        &mut self,
        timeline: &Arc<Timeline>,
        number: u64,
        range: ByteRange,
        access: Access,
    ) {
        let is_own = |uses: &StreamUses| uses.timeline.id() == timeline.id();
        if access == Access::Write {
            // Whatever conflicts with an earlier use of these bytes conflicts with this write too.
            for others in [&mut self.writes, &mut self.reads] {
                if !others.iter().all(is_own) {
                    others.retain(|uses| is_own(uses) || uses.is_left_after_removing(range));
                }
            }
        }
        let list = if access == Access::Write { &mut self.writes } else { &mut self.reads };
        if let Some(uses) = list.iter_mut().find(|uses| is_own(uses)) {
            return uses.note(range, number);
        }
        list.push(StreamUses::new(timeline, range, number));
        if list.len() > 2 * self.streams_after_pruning.max(FEW) {
            list.retain(|uses| uses.latest > uses.timeline.completed());
            self.streams_after_pruning = list.len();
        }
    }

    /// Starts a history with work that every use must follow, as if it were a write of all.
    #[inline]
    // remove-waits: note
    pub(super) fn start_after(&mut self, Point { timeline, number }: &Point) {
        self.writes.push(StreamUses::new(timeline, ByteRange::ALL, *number));
    }

    /// Whether no other stream has a use in it.
    #[inline]
    pub(super) fn is_only_of(&self, stream: StreamId) -> bool {
        self.writes.iter().chain(&self.reads).all(|uses| uses.timeline.id() == stream)
    }
}

impl StreamUses {
    #[inline]
    fn new(timeline: &Arc<Timeline>, range: ByteRange, number: u64) -> Self {
        let mut numbers = RangeMap::default();
        numbers.insert(range, number);
        Self { timeline: Arc::clone(timeline), numbers, latest: number, ranges_after_pruning: 0 }
    }

    #[inline]
    // remove-waits: note
    fn note(&mut self, range: ByteRange, number: u64) {
        if number >= self.latest {
            self.latest = number;
            self.numbers.insert(range, number);
        } else {
            // Threads that share a stream can note their reads out of order.
            self.numbers.update(range, |noted| noted.unwrap_or(0).max(number));
        }
        if self.numbers.len() > 2 * self.ranges_after_pruning.max(FEW) {
            let completed = self.timeline.completed();
            self.numbers.retain(|number| number > completed);
            self.ranges_after_pruning = self.numbers.len();
        }
    }

    fn is_left_after_removing(&mut self, range: ByteRange) -> bool {
        self.numbers.remove(range);
        !self.numbers.is_empty()
    }
}

/// Adds a point to a list. Of two of the same stream, only the later need stay.
#[inline]
fn add_point(points: &mut Points, timeline: &Arc<Timeline>, number: u64) {
    /// Looking further back would make a write after many streams' reads quadratic.
    const RECENT: usize = 8;
    let mut recent = points.iter_mut().rev().take(RECENT);
    match recent.find(|point| point.timeline.id() == timeline.id()) {
        Some(point) => point.number = point.number.max(number),
        None => points.push(Point { timeline: Arc::clone(timeline), number }),
    }
}
