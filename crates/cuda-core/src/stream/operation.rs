//! The one way in which work reaches a stream: ordered by its buffers, or recorded by a capture.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::ordering::{Role, Timeline, Use};
use super::{Stream, Work, registry};
use crate::base::error::{Error, Result};
use crate::device::ContextGuard;

/// Queues work on the stream that it is given. In a capture, that is not the one that was called.
pub(crate) type Enqueue<'a> = &'a mut dyn FnMut(&Stream) -> Result<()>;

impl Stream {
    /// Runs `enqueue`, which queues work that has these uses, in order with all other work.
    #[inline(always)]
    pub(crate) fn submit(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        mut enqueue: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        match self.timeline().can_use_fast_path(uses) {
            true => self.timeline().look_again(uses, enqueue(self)),
            false => self.submit_by_slow_path(work, uses, &mut enqueue),
        }
    }

    /// Does the job of [`submit`](Self::submit) in every case.
    #[inline(never)]
    pub(crate) fn submit_by_slow_path(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        enqueue: Enqueue<'_>,
    ) -> Result<()> {
        if !matches!(work, Work::PeerCopy) {
            uses.iter().try_for_each(|used| used.allocation.check_reach(self.device()))?;
        }
        if let Some(recorder) = self.recorder() {
            return recorder.queue(work, uses, &mut || enqueue(recorder.stream()));
        }
        let _current = self.enter_to_submit()?;
        let role = if matches!(work, Work::Foreign) { Role::Loan } else { Role::Operation };
        Timeline::ordered(self.timeline(), role, uses, &mut || enqueue(self))
    }

    /// Runs other code, which queues work with these uses on the `CUstream` that it is given.
    #[inline]
    pub(crate) fn submit_foreign<R>(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        enqueue: impl FnOnce(*mut c_void) -> R,
    ) -> Result<R> {
        let _current = self.device().make_current()?;
        let mut enqueue = Some(enqueue);
        let mut caught = None;
        let ordered = self.submit(work, uses, |stream| {
            // What was queued before a panic must be noted all the same.
            caught = enqueue
                .take()
                .map(|enqueue| catch_unwind(AssertUnwindSafe(|| enqueue(stream.raw().cast()))));
            Ok(())
        });
        let result = caught.map(|caught| caught.unwrap_or_else(|payload| resume_unwind(payload)));
        ordered?;
        result.ok_or_else(|| Error::invalid("the work did not run"))
    }

    /// Prepares a stream that is not being captured for an operation.
    #[inline]
    pub(crate) fn enter_to_submit(&self) -> Result<ContextGuard> {
        let current = self.shared.raw.enter()?;
        self.mark_used()?;
        Ok(current)
    }

    /// Counts it among its device's streams that have had work.
    #[inline]
    // remove-waits: note
    pub(crate) fn mark_used(&self) -> Result<()> {
        if self.timeline().is_unused() { registry::add(self) } else { Ok(()) }
    }
}
