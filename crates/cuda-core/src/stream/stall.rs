//! Keeps the driver calls that stall apart from host functions, with which they would deadlock.
//!
//! `cuModuleLoadData`, `cuMemFreeHost` and a few others wait for all of the device's work, and block
//! every other thread's driver calls meanwhile. A host function is a part of that work, and may call
//! the driver. So such a call first waits until no host function is queued, and keeps new ones out.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};

use super::ordering::{Point, StreamId, Timeline};
use crate::base::error::{Error, Result};
use crate::base::fork;
use crate::base::log::HoldLogs;
use crate::base::sync::lock;

/// Complete host functions are looked for only among more than twice this many streams.
const FEW: usize = 8;

static GATE: Mutex<Gate> = Mutex::new(Gate {
    queued: BTreeMap::new(),
    len_after_pruning: 0,
    queueing_threads: 0,
    stalling_threads: 0,
});
static CHANGED: Condvar = Condvar::new();

thread_local!(static IS_IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) });

struct Gate {
    /// On each stream, a point after its last host function.
    queued: BTreeMap<StreamId, Point>,
    len_after_pruning: usize,
    queueing_threads: usize,
    stalling_threads: usize,
}

/// Runs the body of a host function, which must not unwind.
pub(crate) fn as_host_function<T>(body: impl FnOnce() -> T) -> T {
    IS_IN_HOST_FUNCTION.set(true);
    let result = body();
    IS_IN_HOST_FUNCTION.set(false);
    result
}

/// Whether a stream is waiting for this thread, which therefore must not wait for the device.
pub(crate) fn is_in_host_function() -> bool {
    IS_IN_HOST_FUNCTION.get()
}

/// Runs `queue`, which puts host functions in a stream, while no call stalls.
pub(crate) fn queue_host_functions(
    timeline: &Arc<Timeline>,
    queue: impl FnOnce() -> Result<()>,
) -> Result<()> {
    fork::check()?;
    let mut gate = lock(&GATE);
    // A call that is about to stall is still waiting for the host function that this thread runs.
    while gate.stalling_threads > 0 && !is_in_host_function() {
        gate = gate.wait(&CHANGED);
    }
    gate.queueing_threads += 1;
    drop(gate);
    // A logger that loaded a module would wait for this very thread.
    let _held_logs = HoldLogs::new();
    let _queueing = Queueing(timeline);
    queue()
}

/// Ends a [`queue_host_functions`], also if a logger panics.
struct Queueing<'a>(&'a Arc<Timeline>);

impl Drop for Queueing<'_> {
    fn drop(&mut self) {
        let mut gate = lock(&GATE);
        gate.queued.insert(self.0.id(), self.0.end());
        if gate.queued.len() > 2 * gate.len_after_pruning.max(FEW) {
            gate.queued.retain(|_, point| !point.is_known_complete());
            gate.len_after_pruning = gate.queued.len();
        }
        gate.queueing_threads -= 1;
        if gate.stalling_threads > 0 {
            CHANGED.notify_all();
        }
    }
}

/// While it lives, no host function is queued, so this thread may make calls that stall.
pub(crate) struct StallPermit(());

impl StallPermit {
    /// Waits for the host functions that are queued. `what` is for the error inside one of those.
    pub(crate) fn take(what: &str) -> Result<Self> {
        fork::check()?;
        if is_in_host_function() {
            let message = format!("a host function cannot {what}, which waits for the device");
            return Err(Error::invalid(message).with_advice("do it before the function is queued"));
        }
        lock(&GATE).stalling_threads += 1;
        let permit = Self(());
        loop {
            let mut gate = lock(&GATE);
            while gate.queueing_threads > 0 {
                gate = gate.wait(&CHANGED);
            }
            gate.queued.retain(|_, point| !point.is_known_complete());
            let Some(point) = gate.queued.values().next().cloned() else { return Ok(permit) };
            drop(gate);
            point.sleep_until_complete()?;
        }
    }

    /// A permit, if no host function is queued.
    pub(crate) fn take_without_waiting() -> Option<Self> {
        let queued: Vec<Point> = lock(&GATE).queued.values().cloned().collect();
        // Nothing else may ever ask: they can be on another device, which nobody waits for.
        if !queued.iter().all(|point| point.poll().unwrap_or(false)) {
            return None;
        }
        let mut gate = lock(&GATE);
        gate.queued.retain(|_, point| !point.is_known_complete());
        if gate.queueing_threads > 0 || !gate.queued.is_empty() {
            return None;
        }
        gate.stalling_threads += 1;
        Some(Self(()))
    }
}

impl Drop for StallPermit {
    fn drop(&mut self) {
        lock(&GATE).stalling_threads -= 1;
        CHANGED.notify_all();
    }
}
