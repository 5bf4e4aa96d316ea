//! Work that was cut short, which the driver reports as complete.
//!
//! An aborted collective is such work. What it should have written is arbitrary, and so is all that
//! later work computed from that, on any stream. So no wait on the device may succeed until the
//! program has said that it knows.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Device, PerDevice};
use crate::base::error::{Error, Result};
use crate::base::sync::lock;

/// It spares the waits of a process that never had a failure the lock.
static HAS_EVER_FAILED: AtomicBool = AtomicBool::new(false);
static FAILURES: PerDevice<Mutex<Option<Error>>> = PerDevice::new();

impl Device {
    /// Lets waits on this device succeed again after a library's work was aborted, and gives the
    /// error that they had been failing with.
    ///
    /// When a collective is aborted because another rank failed, every wait, download and host access
    /// on the device gives that error, so that no wrong result is taken as right. Call this once all
    /// threads have given up the results of the work that was queued by then.
    pub fn clear_failure(&self) -> Option<Error> {
        lock(FAILURES.get(self)).take()
    }

    /// Has waits fail with this error, unless they do with an earlier one.
    pub(crate) fn note_failure(&self, error: Error) {
        lock(FAILURES.get(self)).get_or_insert(error);
        HAS_EVER_FAILED.store(true, Ordering::SeqCst);
    }

    /// Fails if work was cut short. Call it after a wait whose end tells the user that results are ready.
    #[inline]
    pub(crate) fn check_no_failure(&self) -> Result<()> {
        match HAS_EVER_FAILED.load(Ordering::SeqCst) {
            true => lock(FAILURES.get(self)).clone().map_or(Ok(()), Err),
            false => Ok(()),
        }
    }
}
