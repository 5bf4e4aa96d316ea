//! Orders a graph's replay like one operation on all that it holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::history::Ticket;
use super::{Access, Claim, Mark, Role, Use};
use crate::memory::Allocation;
use crate::stream::StreamId;
use crate::{Result, Stream};

/// A [`Use`] that outlasts its borrow.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) access: Access,
}

impl Held {
    pub(crate) fn new(used: &Use<'_>) -> Self {
        used.allocation.tracker.hold();
        Self { allocation: Arc::clone(used.allocation), access: used.access }
    }

    pub(crate) fn all(uses: &[Use<'_>]) -> Vec<Self> {
        uses.iter().map(Self::new).collect()
    }

    #[inline]
    pub(crate) fn used(&self) -> Use<'_> {
        Use { allocation: &self.allocation, access: self.access }
    }
}

/// What a graph holds, each allocation once, and where its last replay went.
#[derive(Debug)]
pub(crate) struct Holdings {
    /// Each with how many notes its history had when this graph's was the latest.
    held: Vec<(Held, AtomicU64)>,
    /// What those notes end with.
    end: Option<(StreamId, Mark)>,
}

impl Holdings {
    pub(crate) fn new(held: Vec<Held>) -> Self {
        Self { held: held.into_iter().map(|held| (held, AtomicU64::new(0))).collect(), end: None }
    }

    /// As [`Stream::ordered`].
    ///
    /// A shared buffer that nothing has used since the last replay on this stream needs no wait and
    /// no new note: recording the old note's event again moves its end.
    #[inline]
    pub(crate) fn ordered(
        &mut self,
        stream: &Stream,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _current = stream.enter()?;
        let _claim = Claim::take(Role::Replay, self.held.iter().map(|(held, _)| held.used()))?;
        let away = self.held.iter().filter(|(held, _)| !held.used().is_at_home(stream));
        let is_untouched = |(held, notes): &&(Held, AtomicU64)| {
            notes.load(Ordering::Relaxed) == held.allocation.tracker.notes()
        };
        let repeats = self.end.as_ref().is_some_and(|(last, _)| *last == stream.id());
        let ticket = Ticket::now();
        for (held, _) in away.clone().filter(|held| !(repeats && is_untouched(held))) {
            held.allocation.tracker.hold_back(stream, held.access)?;
        }
        let queued = enqueue();
        fence(Ordering::Acquire);
        if away.clone().next().is_none() {
            return queued;
        }
        let mark = match self.end.take() {
            Some((_, mark)) if repeats => mark.event().record(stream).map(|()| mark),
            _ => Mark::record(stream),
        };
        for (held, notes) in away.filter(|held| !(repeats && mark.is_ok() && is_untouched(held))) {
            let tracker = &held.allocation.tracker;
            notes.store(
                tracker.publish(stream, held.access, mark.as_ref().ok(), ticket),
                Ordering::Relaxed,
            );
        }
        queued.and(mark.map(|mark| self.end = Some((stream.id(), mark))))
    }
}
