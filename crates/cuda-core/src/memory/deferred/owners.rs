//! Drops what a user handed over, once the object that it belonged to is released.
//!
//! An *owner* is such a value: the `Vec` behind registered memory, the wrapper of an adopted module,
//! a graph's host function. Its `Drop` may take any of the program's locks, and the program may hold
//! those around any call of ours. So a release that was deferred leaves the owner here, and only the
//! release thread and `trim` drop it.

use std::any::Any;
use std::cell::Cell;
use std::time::{Duration, Instant};

use super::{LISTS, Release, release_thread};
use crate::base::error::Result;
use crate::base::sync::lock;
use crate::device::Device;

/// How long a thread that has run out of memory waits for owners, which may hold buffers, to go.
const PATIENCE_FOR_MEMORY: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(1);

thread_local!(static IS_DROPPING_OWNERS: Cell<bool> = const { Cell::new(false) });

/// A user's value that only has to be dropped.
#[derive(Debug)]
pub(crate) struct Owner(
    #[allow(dead_code, reason = "it is there to be dropped")] pub(crate) Box<dyn Any + Send + Sync>,
);

impl Release for Owner {
    fn has_owner(&self) -> bool {
        true
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        Ok(())
    }
}

/// A device's objects that are released, and whose owners are not dropped yet.
#[derive(Default)]
pub(super) struct Released {
    queued: Vec<Box<dyn Release>>,
    dropping_threads: usize,
}

impl Released {
    pub(super) fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub(super) fn are_gone(&self) -> bool {
        self.queued.is_empty() && self.dropping_threads == 0
    }
}

/// Queues the released objects that have an owner, and gives back the others.
///
/// Call it with the `releasing` lock still held, so that a `trim` which has waited for that finds them.
pub(super) fn queue(device: &Device, mut released: Vec<Box<dyn Release>>) -> Vec<Box<dyn Release>> {
    let mut owned = Vec::from_iter(released.extract_if(.., |object| object.has_owner()));
    if !owned.is_empty() {
        let mut state = lock(&LISTS.get(device).state);
        state.owners.queued.append(&mut owned);
        release_thread::start_if_needed(device, state);
    }
    released
}

/// Drops the queued owners on this thread.
pub(super) fn drop_queued(device: &Device) {
    /// Counts this thread as dropping owners, until they are gone or one has panicked.
    struct Dropping<'a> {
        device: &'a Device,
        was_dropping: bool,
    }
    impl Drop for Dropping<'_> {
        fn drop(&mut self) {
            IS_DROPPING_OWNERS.set(self.was_dropping);
            lock(&LISTS.get(self.device).state).owners.dropping_threads -= 1;
        }
    }
    let mut state = lock(&LISTS.get(device).state);
    // A thread that counts as dropping makes others wait, so one with nothing to drop must not.
    if !state.owners.has_queued() {
        return;
    }
    let queued = std::mem::take(&mut state.owners.queued);
    state.owners.dropping_threads += 1;
    drop(state);
    let _dropping = Dropping { device, was_dropping: IS_DROPPING_OWNERS.replace(true) };
    drop(queued);
}

/// For `trim`: drops the queued owners, and waits for those that other threads are dropping.
pub(crate) fn drop_now(device: &Device) {
    drop_queued(device);
    wait_until(device, |owners| owners.dropping_threads == 0);
}

/// For a thread that has run out of memory: gives the release thread time to drop the owners. The
/// wait is bounded, since one of them may be waiting for a lock that this thread holds.
pub(crate) fn await_briefly(device: &Device) {
    let start = Instant::now();
    wait_until(device, |owners| owners.are_gone() || start.elapsed() >= PATIENCE_FOR_MEMORY);
}

/// Inside an owner's `Drop` it returns at once, since it would be waiting for itself.
fn wait_until(device: &Device, is_over: impl Fn(&Released) -> bool) {
    while !IS_DROPPING_OWNERS.get() && !is_over(&lock(&LISTS.get(device).state).owners) {
        std::thread::sleep(PAUSE_BETWEEN_LOOKS);
    }
}
