//! Locks and threads that cannot panic, and under which no logger runs.
//!
//! `stream::ordering` takes every primitive from here, so that its tests can swap in loom's.

use std::ops::{Deref, DerefMut};
pub(crate) use std::sync::{Condvar, Mutex, OnceLock, atomic};
use std::sync::{MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use super::log::HoldLogs;

/// Declares a `static` that holds a lock. Under loom, each execution gets a new one.
macro_rules! shared_static {
    ($(#[$doc:meta])* static $name:ident: $type:ty = $value:expr;) => {
        $(#[$doc])* static $name: $type = $value;
    };
}
pub(crate) use shared_static;

/// A held lock. What this thread logs meanwhile reaches the logger after its last one is released.
pub(crate) struct Guard<'a, T> {
    guard: MutexGuard<'a, T>,
    held_logs: HoldLogs,
}

/// No user code runs under a lock, so a poisoned one still guards whole data.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    Guard::new(mutex.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Takes a lock unless another thread has it.
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Option<Guard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(Guard::new(guard)),
        Err(TryLockError::Poisoned(poisoned)) => Some(Guard::new(poisoned.into_inner())),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// For a lock that busy threads hold briefly. Being put to sleep and woken takes longer than that.
#[inline]
pub(crate) fn lock_eagerly<T>(mutex: &Mutex<T>) -> Guard<'_, T> {
    spin(|| try_lock(mutex)).unwrap_or_else(|| lock(mutex))
}

/// The data of a lock that nothing else can reach.
#[inline]
pub(crate) fn unshared<T>(mutex: &mut Mutex<T>) -> &mut T {
    mutex.get_mut().unwrap_or_else(PoisonError::into_inner)
}

impl<'a, T> Guard<'a, T> {
    #[inline]
    fn new(guard: MutexGuard<'a, T>) -> Self {
        Self { guard, held_logs: HoldLogs::new() }
    }

    /// Releases the lock until `condition` is notified, or spuriously.
    pub(crate) fn wait(self, condition: &Condvar) -> Self {
        let guard = condition.wait(self.guard).unwrap_or_else(PoisonError::into_inner);
        Self { guard, held_logs: self.held_logs }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// Tries for about as long as a sleeping thread takes to wake, letting other threads run.
#[inline]
pub(crate) fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    const TIME_TO_WAKE: Duration = Duration::from_micros(300);
    attempt().or_else(|| {
        let start = Instant::now();
        loop {
            std::thread::yield_now();
            let found = attempt();
            if found.is_some() || start.elapsed() >= TIME_TO_WAKE {
                return found;
            }
        }
    })
}

/// Starts a named thread that nothing joins.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}
