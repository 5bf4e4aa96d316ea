//! The borrow rules, checked at run time for the buffers that a graph holds.
//!
//! A replay uses its buffers without borrowing them, so nothing else keeps it from overlapping on
//! the host with a conflicting operation. All of a claim is taken at once under one lock, which is
//! never held across a driver call, so there is no order of locks to get wrong.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use super::{Access, Use};
use crate::base::error::{Error, Result};
use crate::base::sync::lock;

/// How many threads wait for `RELEASED`. Its lock guards every [`Claims`].
static WAITING: Mutex<usize> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// This crate's own work, under a borrow. It ends by itself, so a replay waits for it.
    Operation,
    /// The user's code has the buffer, perhaps on this very thread, so a replay is refused.
    Loan,
    Replay,
}

/// How many reads and writes of an allocation are under way on the host, in each role.
#[derive(Debug, Default)]
pub(super) struct Claims([[AtomicU64; 2]; 3]);

impl Use<'_> {
    #[inline]
    fn claims(&self, role: Role, access: Access) -> &AtomicU64 {
        &self.allocation.tracker.claims.0[role as usize][access as usize]
    }

    #[inline]
    fn meets(&self, role: Role) -> bool {
        let any = |access| self.claims(role, access).load(Ordering::Relaxed) != 0;
        any(Access::Write) || (self.access == Access::Write && any(Access::Read))
    }
}

/// Keeps conflicting replays away, or for a replay all that conflicts, until it is dropped.
pub(crate) struct Claim<'a, I: Iterator<Item = Use<'a>> + Clone> {
    role: Role,
    uses: I,
}

impl<'a, I: Iterator<Item = Use<'a>> + Clone> Claim<'a, I> {
    /// It is `None` if no graph holds any of them. One that comes to do so takes a borrow, so what
    /// it does with them cannot conflict with these uses.
    #[inline]
    pub(crate) fn take(role: Role, uses: I) -> Result<Option<Self>> {
        if !uses.clone().any(|used| used.allocation.tracker.is_held()) {
            return Ok(None);
        }
        crate::base::fork::check()?;
        let meets = |other| uses.clone().any(|used| used.meets(other));
        let mut waiting = lock(&WAITING);
        while meets(Role::Replay) || (role == Role::Replay && meets(Role::Operation)) {
            *waiting += 1;
            waiting = RELEASED.wait(waiting).unwrap_or_else(PoisonError::into_inner);
            *waiting -= 1;
        }
        if role == Role::Replay && meets(Role::Loan) {
            return Err(lent_out());
        }
        let claim = Self { role, uses };
        claim.count(1);
        Ok(Some(claim))
    }

    #[inline]
    fn count(&self, change: i64) {
        for used in self.uses.clone() {
            let claims = used.claims(self.role, used.access);
            claims.store(
                claims.load(Ordering::Relaxed).wrapping_add_signed(change),
                Ordering::Relaxed,
            );
        }
    }
}

impl<'a, I: Iterator<Item = Use<'a>> + Clone> Drop for Claim<'a, I> {
    #[inline]
    fn drop(&mut self) {
        if crate::base::fork::is_child() {
            return;
        }
        let waiting = lock(&WAITING);
        self.count(-1);
        if *waiting > 0 {
            RELEASED.notify_all();
        }
    }
}

#[cold]
fn lent_out() -> Error {
    Error::invalid("the graph cannot be replayed while one of its buffers is lent out")
        .advise("drop what `read` or `write` returned first, and let `lend` return")
}
