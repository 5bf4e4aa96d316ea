//! Telling on the host which of a stream's events comes first.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{Stream, StreamId};
use crate::base::error::Result;

static CLOCK: AtomicU64 = AtomicU64::new(0);

/// A number that is higher than any that an earlier call gave.
pub(crate) fn tick() -> u64 {
    CLOCK.fetch_add(1, Ordering::AcqRel)
}

/// Where an event is in its stream: the clock before and after it was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EventPosition {
    pub(crate) stream: StreamId,
    pub(crate) before: u64,
    pub(crate) after: u64,
}

impl EventPosition {
    pub(crate) fn of(stream: &Stream, record: impl FnOnce() -> Result<()>) -> Result<Self> {
        let before = tick();
        record().map(|()| Self { stream: stream.id(), before, after: tick() })
    }

    /// For an event that others record, which is in order only with itself.
    pub(crate) fn unknown() -> Self {
        Self { stream: 0, before: tick(), after: u64::MAX }
    }

    /// Of two events that threads recorded at once, this holds for neither.
    pub(crate) fn is_no_later_than(self, other: Self) -> bool {
        self == other || self.after < other.before
    }
}
