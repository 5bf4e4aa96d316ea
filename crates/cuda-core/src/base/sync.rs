//! Locks and threads that cannot panic.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A poisoned lock still guards whole data: the only user code that runs under one is a logger,
/// which must not panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a lock that busy threads hold briefly. Being put to sleep and woken takes longer than that.
pub(crate) fn lock_eagerly<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    spin(|| mutex.try_lock().ok()).unwrap_or_else(|| lock(mutex))
}

/// Tries for about as long as a sleeping thread takes to wake, letting other threads run.
pub(crate) fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    attempt().or_else(|| {
        let start = Instant::now();
        let attempts = std::iter::repeat_with(|| {
            std::thread::yield_now();
            attempt()
        });
        attempts
            .take_while(|found| found.is_some() || start.elapsed() < Duration::from_micros(300))
            .flatten()
            .next()
    })
}

/// Starts a named thread that nothing joins.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}
