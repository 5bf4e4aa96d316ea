//! The last accesses to each range of physical memory, from which races are detected.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Touch;
use crate::timeline::{Clock, OperationId};

/// An operation, and the driver function that queued it.
pub type Access = (OperationId, &'static str);

/// A range whose bytes all have the same history.
#[derive(Clone, Default)]
struct Segment {
    end: u64,
    write: Option<Access>,
    /// The reads since the write, but for those that another of them is ordered after.
    reads: Vec<Access>,
}

/// Segments that do not overlap, by their first address.
#[derive(Default)]
pub struct AccessHistory(BTreeMap<u64, Segment>);

impl AccessHistory {
    /// The function of an access that conflicts with this one, and that `clock` is not after.
    pub fn race(&self, range: &Range<u64>, touch: Touch, clock: &Clock) -> Option<&'static str> {
        let before_end = self.0.range(..range.end).rev().map(|(_, segment)| segment);
        let mut conflicts = before_end.take_while(|it| it.end > range.start).flat_map(|segment| {
            segment.write.iter().chain(segment.reads.iter().filter(|_| touch == Touch::Write))
        });
        conflicts.find(|(operation, _)| !clock.has_seen(*operation)).map(|(_, call)| *call)
    }

    /// Records an access that does not race.
    pub fn record(&mut self, range: Range<u64>, touch: Touch, access: Access, clock: &Clock) {
        self.split_at(range.start);
        self.split_at(range.end);
        if touch == Touch::Write {
            while let Some((&start, _)) = self.0.range(range.clone()).next() {
                self.0.remove(&start);
            }
            let segment = Segment { end: range.end, write: Some(access), reads: Vec::new() };
            self.0.insert(range.start, segment);
            return;
        }
        let mut at = range.start;
        while at < range.end {
            let next = self.0.range(at..range.end).next().map_or(range.end, |(start, _)| *start);
            let segment = self.0.entry(at).or_insert(Segment { end: next, ..Segment::default() });
            segment.reads.retain(|(operation, _)| !clock.has_seen(*operation));
            segment.reads.push(access);
            at = segment.end;
        }
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, segment)) = self.0.range_mut(..address).next_back()
            && segment.end > address
        {
            let back = segment.clone();
            segment.end = address;
            self.0.insert(address, back);
        }
    }
}
