//! Makes operations on a buffer take effect in program order, on any streams and threads.
//!
//! Every operation goes through [`Stream::ordered`]. The borrow rules keep conflicting operations
//! from overlapping on the host, so this only has to carry their order over to the device.
//! docs/architecture.md has the argument.

mod claim;
mod history;
mod mark;
mod replay;
mod tail;
mod tracker;

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

pub(crate) use claim::{Claim, Role};
pub(crate) use mark::PooledEvent;
pub(crate) use replay::{GraphBuffers, Held};
pub(crate) use tracker::Tracker;

use self::history::{End, Ticket};
use super::Work;
use crate::base::error::{Error, Result};
use crate::memory::Allocation;
use crate::stream::Stream;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// What an operation does with one allocation. It is `pub` only for the sealed traits.
#[derive(Clone, Copy, Debug)]
pub struct Use<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) access: Access,
}

impl Use<'_> {
    #[inline(always)]
    fn is_at_home(&self, stream: &Stream) -> bool {
        self.allocation.tracker.is_only_on(stream)
    }
}

impl Stream {
    /// Runs `enqueue`, which queues work on this stream that touches `uses`.
    #[inline(always)]
    pub(crate) fn ordered(
        &self,
        uses: &[Use<'_>],
        mut enqueue: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if !self.can_use_fast_path(uses) {
            let check = |used: &Use<'_>| used.allocation.check_reach(self.device());
            return self.ordered_as(Work::Transfer, uses, &check, &mut enqueue);
        }
        self.after_plain(uses, enqueue())
    }

    /// Whether work that touches `uses` can simply be queued, and then passed to `after_plain`.
    #[inline(always)]
    pub(crate) fn can_use_fast_path(&self, uses: &[Use<'_>]) -> bool {
        !self.needs_slow_path()
            && uses.iter().all(|used| used.allocation.tracker.is_plainly_on(self))
    }

    #[inline(always)]
    pub(crate) fn after_plain(&self, uses: &[Use<'_>], queued: Result<()>) -> Result<()> {
        self.look_again(uses, Ticket::NONE, queued)
    }

    /// As [`ordered`](Self::ordered), with `check` deciding which foreign memory is in reach.
    #[inline(never)]
    pub(crate) fn ordered_as(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        check: &dyn Fn(&Use<'_>) -> Result<()>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        if let Some(capture) = self.capture_hook() {
            uses.iter().try_for_each(check)?;
            return capture.queue(work, uses, enqueue);
        }
        let role = if matches!(work, Work::Foreign) { Role::Loan } else { Role::Operation };
        let _current = self.enter()?;
        // Before the claim: an operation that needs none must not pass for one after a replay.
        let ticket = Ticket::now();
        let _claim = Claim::take(role, uses.iter().copied())?;
        let ticket = match uses.iter().all(|used| used.is_at_home(self)) {
            true => Ticket::NONE,
            false => self.wait_for_conflicts(uses, check).map(|()| ticket)?,
        };
        let queued = enqueue();
        self.look_again(uses, ticket, queued)
    }

    /// Another thread may have promoted a buffer meanwhile. If its event went into this stream ahead
    /// of our work, and so missed it, then this second look sees the promotion.
    #[inline(always)]
    fn look_again(&self, uses: &[Use<'_>], ticket: Ticket, queued: Result<()>) -> Result<()> {
        fence(Ordering::Acquire);
        if uses.iter().all(|used| used.is_at_home(self)) {
            return queued;
        }
        // Even after a failure, part of the work may be in the stream.
        queued.and(self.publish(uses, ticket))
    }

    fn wait_for_conflicts(
        &self,
        uses: &[Use<'_>],
        check: &dyn Fn(&Use<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut away = uses.iter().filter(|used| !used.is_at_home(self));
        away.clone().try_for_each(check)?;
        away.try_for_each(|used| used.allocation.tracker.make_stream_wait(self, used.access))
    }

    #[inline(never)]
    fn publish(&self, uses: &[Use<'_>], ticket: Ticket) -> Result<()> {
        let mark = PooledEvent::record(self);
        for used in uses.iter().filter(|used| !used.is_at_home(self)) {
            let end = mark.clone().map_or_else(|_| End::Unmarked(self.clone()), End::Marked);
            used.allocation.tracker.publish(self, used.access, end, ticket);
        }
        mark.map(drop)
    }
}

#[cold]
pub(crate) fn out_of_reach(memory: usize, stream: usize) -> Error {
    Error::invalid(format!(
        "the buffer is on device {memory}, but the stream is on device {stream}"
    ))
    .advise("use a stream of the buffer's device, or `copy` the buffer over")
}
