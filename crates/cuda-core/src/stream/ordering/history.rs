//! The operations on a shared allocation that a later one may have to wait for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Access;
use super::mark::PooledEvent;
use super::tail::Tail;
use crate::base::error::{Result, log_failure};
use crate::stream::{Stream, StreamId};

static CLOCK: AtomicU64 = AtomicU64::new(1);

/// Taken before an operation waits: it has waited for all that was noted earlier than this.
///
/// No lock is held from an operation's waits until it is noted, so others (readers, or writers of
/// another part of a split) can be noted in between. The ticket tells those apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

impl Ticket {
    /// That of an operation that waited for nothing.
    pub(super) const NONE: Self = Self(0);

    pub(super) fn now() -> Self {
        Self(CLOCK.load(Ordering::Acquire))
    }
}

/// Usually the last write, and the latest read on each stream since.
#[derive(Debug, Default)]
pub(super) struct History {
    entries: Vec<Entry>,
    /// How many entries were left when finished ones were last looked for.
    swept_to: usize,
}

#[derive(Debug)]
struct Entry {
    stream: StreamId,
    access: Access,
    end: End,
    noted: Ticket,
    waited_until: Ticket,
}

#[derive(Debug)]
pub(super) enum End {
    Marked(PooledEvent),
    /// Somewhere in this stream: home's work before the promotion, or work whose mark failed.
    Unmarked(Stream),
    Replayed(Arc<Tail>),
}

impl History {
    /// Call this only under the lock, which orders the clock with the entry.
    pub(super) fn add(&mut self, stream: &Stream, access: Access, end: End, ticket: Ticket) {
        let stands_for = |earlier: &Entry| match access {
            Access::Write => true,
            Access::Read => match (&earlier.end, &end) {
                (End::Replayed(old), End::Replayed(new)) if Arc::ptr_eq(old, new) => true,
                // It may come to stand for a replay that is after this read.
                (End::Replayed(tail), _) if tail.is_open() => false,
                _ => earlier.access == Access::Read && earlier.stream == stream.id(),
            },
        };
        self.entries.retain(|earlier| !(earlier.noted < ticket && stands_for(earlier)));
        self.entries.push(Entry {
            stream: stream.id(),
            access,
            end,
            noted: Ticket(CLOCK.fetch_add(1, Ordering::AcqRel)),
            waited_until: ticket,
        });
    }

    /// Gives each mark that an access must wait for, on a stream or (with `None`) on the host.
    pub(super) fn for_each_conflict(
        &mut self,
        stream: Option<StreamId>,
        access: Access,
        mut wait: impl FnMut(&PooledEvent) -> Result<()>,
    ) -> Result<()> {
        let own = self.entries.iter().filter(|entry| Some(entry.stream) == stream);
        let seen_writes = own.map(|entry| entry.waited_until).max().unwrap_or(Ticket::NONE);
        for entry in self.entries.iter_mut().filter(|entry| Some(entry.stream) != stream) {
            let conflicts = match entry.access {
                Access::Write => entry.noted >= seen_writes,
                Access::Read => access == Access::Write,
            };
            if conflicts {
                wait(&entry.mark()?)?;
            }
        }
        Ok(())
    }

    /// Keeps a buffer that short-lived streams only read from growing without end.
    pub(super) fn forget_finished(&mut self) {
        const FEW: usize = 8;
        self.swept_to = self.swept_to.min(self.entries.len());
        if self.entries.len() > 2 * self.swept_to.max(FEW) {
            self.entries.retain(|entry| match &entry.end {
                End::Marked(mark) => !mark.has_passed(),
                End::Unmarked(_) => true,
                End::Replayed(tail) => {
                    let mut has_passed = false;
                    if !tail.is_open() {
                        log_failure(
                            "mark a replay",
                            tail.mark().map(|mark| has_passed = mark.has_passed()),
                        );
                    }
                    !has_passed
                }
            });
            self.swept_to = self.entries.len();
        }
    }
}

impl Entry {
    fn mark(&mut self) -> Result<PooledEvent> {
        let mark = match &self.end {
            End::Marked(mark) => return Ok(mark.clone()),
            End::Replayed(tail) => return tail.mark(),
            End::Unmarked(stream) => PooledEvent::record(stream)?,
        };
        self.end = End::Marked(mark.clone());
        Ok(mark)
    }
}
