//! The borrow rules, checked at run time for the buffers that a graph holds.
//!
//! A replay uses its buffers without borrowing them, so nothing else keeps it from overlapping on
//! the host with a conflicting operation. An operation that could conflict with a graph therefore
//! *claims* its ranges for the length of the call, and so does a replay that has lost its
//! [lease](super::replay) of some. Claims are served in the order of their arrival, so neither side
//! can starve the other. All of one claim is entered at once, under one lock, so none can deadlock.

use super::{Access, Use};
use crate::base::error::{Error, Result};
use crate::base::sync::atomic::Ordering;
use crate::base::sync::{Condvar, Mutex, lock, shared_static};

shared_static! {
    /// Its lock is held while any allocation's claims are read or changed.
    static QUEUE: Mutex<Queue> = Mutex::new(Queue { last_ticket: 0, waiting_threads: 0 });
}

shared_static! {
    static RELEASED: Condvar = Condvar::new();
}

struct Queue {
    last_ticket: u64,
    waiting_threads: usize,
}

/// Who has a buffer on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// This crate's own work, under a borrow. It ends by itself, so a replay waits for it.
    Operation,
    /// The user's code has the buffer, perhaps on this very thread, so a replay is refused.
    Loan,
    Replay,
}

/// Keeps conflicting replays away, or for a replay all that conflicts, until it is dropped.
pub(crate) struct Claim<'a, I: Iterator<Item = Use<'a>> + Clone> {
    ticket: u64,
    uses: I,
}

impl Use<'_> {
    /// Whether some graph's use of the allocation, in any range, could conflict with this one.
    ///
    /// A graph that comes to hold it during our call takes a borrow to do so, so that graph's use
    /// cannot conflict with ours.
    #[inline]
    fn may_meet_a_replay(&self) -> bool {
        let uses = &self.allocation.tracker.graph_uses;
        let has = |access: Access| uses[access as usize].load(Ordering::Acquire) != 0;
        has(Access::Write) || (self.access == Access::Write && has(Access::Read))
    }
}

impl<'a, I: Iterator<Item = Use<'a>> + Clone> Claim<'a, I> {
    /// Waits for earlier claims that conflict. It is `None` if no graph could conflict.
    #[inline]
    pub(crate) fn take(role: Role, uses: I) -> Result<Option<Self>> {
        let is_needed = role == Role::Replay || uses.clone().any(|used| used.may_meet_a_replay());
        if is_needed { Self::wait_in_turn(role, uses).map(Some) } else { Ok(None) }
    }

    fn wait_in_turn(role: Role, uses: I) -> Result<Self> {
        crate::base::fork::check()?;
        let mut queue = lock(&QUEUE);
        queue.last_ticket += 1;
        let claim = Self { ticket: queue.last_ticket, uses };
        // Asked before its own entries are in, which a search would have to step over.
        let has_rivals = claim.follows(|_| true);
        for used in claim.uses.clone() {
            let mut state = used.lock_state();
            state.rare().claims[used.access as usize].insert(used.range, claim.ticket, role);
        }
        let is_replay = role == Role::Replay;
        let is_awaited = |other| other == Role::Replay || (is_replay && other != Role::Loan);
        while has_rivals && claim.follows(is_awaited) {
            queue.waiting_threads += 1;
            queue = queue.wait(&RELEASED);
            queue.waiting_threads -= 1;
        }
        let is_refused = has_rivals && is_replay && claim.follows(|other| other == Role::Loan);
        drop(queue);
        if is_refused { Err(lent_out()) } else { Ok(claim) }
    }

    /// Whether an earlier claim in one of these roles conflicts with this one.
    fn follows(&self, has_role: impl Fn(Role) -> bool) -> bool {
        let is_rival = |ticket, role: &Role| ticket < self.ticket && has_role(*role);
        self.uses.clone().any(|used| {
            let mut state = used.lock_state();
            let claims = &state.rare().claims;
            let has_rival =
                |access: &Access| claims[*access as usize].find(used.range, is_rival).is_some();
            used.access.conflicting().iter().any(has_rival)
        })
    }
}

impl<'a, I: Iterator<Item = Use<'a>> + Clone> Drop for Claim<'a, I> {
    fn drop(&mut self) {
        if crate::base::fork::is_child() {
            return;
        }
        let queue = lock(&QUEUE);
        for used in self.uses.clone() {
            used.lock_state().rare().claims[used.access as usize].remove(used.range, self.ticket);
        }
        if queue.waiting_threads > 0 {
            RELEASED.notify_all();
        }
    }
}

#[cold]
fn lent_out() -> Error {
    Error::invalid("the graph cannot be replayed while one of its buffers is lent out")
        .with_advice("drop what `read` or `write` returned first, and let `lend` return")
}
