//! Reads of a buffer that many operations read and none writes, such as a model's weights.
//!
//! Once a range has been read several times running, each stream that reads it gets a slot. A slot
//! says that the stream has waited for the last write, and holds the number of its latest read. So
//! a further read takes no lock, and writes only a cache line of its stream's own. A write to the
//! range moves the slots' numbers back into the history.

use super::timeline::StreamId;
use crate::base::range_map::ByteRange;
use crate::base::sync::atomic::{AtomicU64, Ordering};

/// Streams past this many read through the history, under its lock.
pub(super) const SLOTS: usize = 32;

#[derive(Debug)]
pub(super) struct ReadSlots {
    /// Only reads of exactly this range use the slots.
    pub(super) range: ByteRange,
    /// Each slot's stream, or 0. They change only under the history's lock.
    streams: [AtomicU64; SLOTS],
    numbers: [OwnCacheLine; SLOTS],
}

#[derive(Debug)]
#[repr(align(128))]
struct OwnCacheLine(AtomicU64);

impl ReadSlots {
    pub(super) fn new(range: ByteRange) -> Box<Self> {
        Box::new(Self {
            range,
            streams: std::array::from_fn(|_| AtomicU64::new(0)),
            numbers: std::array::from_fn(|_| OwnCacheLine(AtomicU64::new(0))),
        })
    }

    /// The slot that a stream has. It stays so during a read, since only a write to the range or
    /// the end of the stream takes it away.
    #[inline]
    pub(super) fn slot_of(&self, stream: StreamId) -> Option<usize> {
        self.search_from(stream, stream)
    }

    #[inline]
    fn search_from(&self, stream: StreamId, wanted: StreamId) -> Option<usize> {
        let mut slots = (0..SLOTS).map(|step| (stream as usize + step) % SLOTS);
        slots.find(|slot| self.streams[*slot].load(Ordering::Acquire) == wanted)
    }

    #[inline]
    // remove-waits: note
    pub(super) fn note_read(&self, slot: usize, number: u64) {
        self.numbers[slot].0.fetch_max(number, Ordering::Relaxed);
    }

    /// Gives a stream a free slot, if there is one.
    pub(super) fn occupy(&self, stream: StreamId) -> Option<usize> {
        let slot = self.search_from(stream, 0)?;
        self.numbers[slot].0.store(0, Ordering::Relaxed);
        self.streams[slot].store(stream, Ordering::Release);
        Some(slot)
    }

    /// Frees a slot, and gives the number of its latest read.
    pub(super) fn vacate(&self, slot: usize) -> u64 {
        self.streams[slot].store(0, Ordering::Relaxed);
        self.numbers[slot].0.load(Ordering::Relaxed)
    }
}
