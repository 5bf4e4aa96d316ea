//! Orders a graph's replay like one operation on all that it holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use super::history::{End, Ticket};
use super::tail::Tail;
use super::{Access, Claim, Role, Use};
use crate::base::error::Result;
use crate::memory::Allocation;
use crate::stream::Stream;

const NEVER: u64 = u64::MAX;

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
pub(crate) struct GraphBuffers {
    /// Each with the count of notes that conflict with it, as of this graph's own.
    held: Vec<(Held, AtomicU64)>,
    /// What its own notes end with.
    tail: Option<Arc<Tail>>,
    /// Whether the host may wait for a replay, which must not become a wait for later work too.
    has_host_memory: bool,
}

impl GraphBuffers {
    pub(crate) fn new(held: Vec<Held>) -> Self {
        Self {
            has_host_memory: held.iter().any(|held| !held.allocation.is_device_memory()),
            held: held.into_iter().map(|held| (held, AtomicU64::new(NEVER))).collect(),
            tail: None,
        }
    }

    /// As [`Stream::ordered`]. A shared buffer that has had no conflicting use since the last replay
    /// on this stream needs no wait and no new note.
    #[inline]
    pub(crate) fn ordered(
        &mut self,
        stream: &Stream,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let _current = stream.enter()?;
        let _claim = Claim::take(Role::Replay, self.held.iter().map(|(held, _)| held.used()))?;
        if let Some(tail) = self.tail.take_if(|tail| tail.stream != *stream) {
            tail.close();
            self.held.iter().for_each(|(_, notes)| notes.store(NEVER, Ordering::Relaxed));
        }
        let touched = self.held.iter().filter(|(held, notes)| {
            let tracker = &held.allocation.tracker;
            !tracker.is_only_on(stream)
                && notes.load(Ordering::Relaxed) != tracker.notes(held.access)
        });
        let ticket = Ticket::now();
        for (held, _) in touched.clone() {
            held.allocation.tracker.make_stream_wait(stream, held.access)?;
        }
        let queued = enqueue();
        // The second look, as for any operation.
        fence(Ordering::Acquire);
        let has_company = touched.clone().next().is_some();
        if self.tail.is_none() && !has_company {
            return queued;
        }
        let tail = self.tail.get_or_insert_with(|| Arc::new(Tail::new(stream)));
        let advanced = tail.advance(has_company || self.has_host_memory);
        if !has_company {
            return queued.and(advanced);
        }
        for (held, notes) in touched {
            let end = End::Replayed(Arc::clone(tail));
            notes.store(
                held.allocation.tracker.publish(stream, held.access, end, ticket),
                Ordering::Relaxed,
            );
        }
        queued.and(advanced)
    }
}

impl Drop for GraphBuffers {
    fn drop(&mut self) {
        self.tail.iter().for_each(|tail| tail.close());
    }
}
