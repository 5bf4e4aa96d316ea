//! Makes work wait for the earlier work that it conflicts with, and for nothing else.
//!
//! # Terms
//!
//! - An *operation* is one call that queues work on a stream: a launch, a copy, a replay.
//! - A *use* is a range of one allocation that an operation reads or writes.
//! - Two uses *conflict* if their ranges overlap and at least one of them writes.
//! - Each stream numbers its operations on a [`Timeline`]. A [`Point`] is a timeline and a number,
//!   and stands for "that operation, and all before it on its stream".
//! - Each allocation has a [`Tracker`], whose *history* holds the point of the last write to each
//!   range, and of each stream's latest read since.
//!
//! # An operation
//!
//! Say stream A fills `x` as its operation 7, and then stream B reads `x`.
//!
//! 1. B looks in the history of `x` for conflicting uses on other streams, and finds (A, 7).
//! 2. It asks A's timeline for the event after operation 7, and waits for it on the device. Work
//!    that A queued later is not waited for. If 7 is known to be complete, or B has waited for it
//!    before, there is no driver call.
//! 3. B queues its work, takes its next number, and notes that as a read in the history.
//!
//! No lock is held from step 1 to step 3, and none is needed: by Rust's borrow rules, two
//! operations that conflict never overlap on the host. This module only carries their order over
//! to the device. The history is in the allocation and never in a guard, so `mem::forget` cannot
//! break it.
//!
//! # What keeps it cheap
//!
//! - **One stream needs nothing.** Until a device's second stream gets work, its first is not
//!   *tracking*: device memory is *plain* there, with no history, and no event is recorded. When
//!   tracking starts, one event stands for all that came before. An operation on another thread
//!   may pass the check just before that, and enter the stream after the event. So each one looks
//!   again after it has queued its work, and notes itself if things have changed.
//! - **An event is recorded late**: just before the stream's next work, or when someone needs it.
//!   That is the same place in the stream, and it is often never needed.
//! - **Weights are read with no lock**, through [`read_slots`].
//! - **A replay touches no buffer** that nothing else has used meanwhile; see [`replay`].
//!
//! A replay takes no borrows, so the borrow rules do not keep it apart from other operations on the
//! host. [`claim`] does.
//!
//! # Locks
//!
//! The order is: the claims, a history, a graph's `ReplayState`. A timeline's lock is taken with
//! none of those. None is held across a driver call.

mod claim;
mod history;
mod range_index;
mod read_slots;
mod replay;
mod timeline;
mod tracker;

use std::sync::Arc;

pub(crate) use claim::{Claim, Role};
pub(crate) use range_index::{OwnerId, RangeIndex};
pub(crate) use replay::{GraphBuffers, Held};
pub(crate) use timeline::{Point, Points, StreamId, Timeline};
pub(crate) use tracker::Tracker;

use crate::base::error::Result;
use crate::base::range_map::ByteRange;
use crate::base::sync::atomic::{Ordering, fence};
use crate::memory::Allocation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Access {
    /// Whether uses of the same bytes in these two ways must be ordered.
    #[inline]
    pub(crate) fn conflicts_with(self, other: Self) -> bool {
        self == Self::Write || other == Self::Write
    }

    /// The accesses that this one conflicts with.
    #[inline]
    pub(crate) fn conflicting(self) -> &'static [Self] {
        match self {
            Self::Read => &[Self::Write],
            Self::Write => &[Self::Write, Self::Read],
        }
    }
}

/// What an operation does with one allocation. It is `pub` only for the sealed traits.
#[derive(Clone, Copy, Debug)]
pub struct Use<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) range: ByteRange,
    pub(crate) access: Access,
}

impl<'a> Use<'a> {
    /// A use of every byte of an allocation.
    #[inline(always)]
    pub(crate) fn whole(allocation: &'a Arc<Allocation>, access: Access) -> Self {
        Self { allocation, range: ByteRange::ALL, access }
    }

    /// Makes the host wait for the earlier work that conflicts with this use.
    // remove-waits: wait
    pub(crate) fn wait_on_host(&self) -> Result<()> {
        self.earlier_conflicts()?.iter().try_for_each(Point::wait_on_host)
    }

    /// The points of the earlier work, on any stream, that conflicts with this use.
    pub(crate) fn earlier_conflicts(&self) -> Result<Points> {
        crate::base::fork::check()?;
        let mut conflicts = Points::new();
        self.find_conflicts(None, &mut conflicts);
        Ok(conflicts)
    }
}

impl Timeline {
    /// Whether work that has these uses can simply be queued, and then passed to `look_again`.
    #[inline(always)]
    pub(crate) fn can_use_fast_path(&self, uses: &[Use<'_>]) -> bool {
        !self.needs_slow_path() && self.are_plain_here(uses)
    }

    #[inline(always)]
    fn are_plain_here(&self, uses: &[Use<'_>]) -> bool {
        uses.iter().all(|used| used.allocation.tracker.is_plain_on(self))
    }

    /// Ends an operation that was queued with no waits, because all its uses were plain.
    ///
    /// Another thread may have started tracking meanwhile, or given a buffer a history. If the event
    /// for that went into the stream ahead of our work, then this second look sees the change: the
    /// driver put the two calls in order, and each side has a fence.
    #[inline(always)]
    pub(crate) fn look_again(self: &Arc<Self>, uses: &[Use<'_>], queued: Result<()>) -> Result<()> {
        fence(Ordering::Acquire);
        if !self.is_tracking() && self.are_plain_here(uses) {
            return queued;
        }
        queued.and(self.note_operation(uses))
    }

    /// Runs `enqueue`, which queues work on this stream, in order with all other uses.
    pub(crate) fn ordered(
        self: &Arc<Self>,
        role: Role,
        uses: &[Use<'_>],
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let is_tracking = self.is_tracking();
        if !is_tracking && self.are_plain_here(uses) {
            return self.look_again(uses, enqueue());
        }
        crate::base::fork::check()?;
        let claim = Claim::take(role, uses.iter().copied())?;
        // A logger that replayed a graph would wait for this thread's own claim, unless that is a
        // loan. A tuple drops its fields in order, so the claim ends first.
        let holds_logs = claim.is_some() && role != Role::Loan;
        let _claim = (claim, holds_logs.then(crate::base::log::HoldLogs::new));
        self.before_new_work()?;
        let mut conflicts = Points::new();
        for used in uses {
            used.find_conflicts(Some(self), &mut conflicts);
        }
        self.wait_for_conflicts(&conflicts)?;
        let queued = enqueue();
        // Even after a failure, part of the work may be in the stream.
        queued.and(self.note_operation(uses))
    }

    /// Makes this stream's later work wait for these points.
    // remove-waits: wait
    fn wait_for_conflicts(&self, conflicts: &[Point]) -> Result<()> {
        conflicts.iter().try_for_each(|point| {
            // This is how a stream learns that another device's streams use its buffers.
            point.timeline.start_tracking()?;
            self.make_stream_wait(point)
        })
    }

    /// Numbers the work that was just queued, and notes it in the history of each allocation.
    #[inline(never)]
    // remove-waits: note
    fn note_operation(self: &Arc<Self>, uses: &[Use<'_>]) -> Result<()> {
        crate::base::fork::check()?;
        fence(Ordering::Acquire);
        let is_tracking = self.is_tracking();
        let number = self.next_number();
        for used in uses {
            if is_tracking || !used.allocation.tracker.is_plain_on(self) {
                used.note(self, number);
            }
        }
        let unrecorded = number.saturating_sub(self.recorded());
        self.after_new_work(uses.iter().any(|used| used.allocation.tracker.needs_event(unrecorded)))
    }
}
