//! Keeping waits for a whole device apart from graph captures, which such a wait would break.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Condvar, Mutex, PoisonError};

use super::Device;
use crate::sync::lock;
use crate::{Error, Result};

thread_local!(static ON_THIS_THREAD: Cell<usize> = const { Cell::new(0) });

/// The captures under way on a device.
#[derive(Default)]
pub(super) struct Captures {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    count: usize,
    deferred: Vec<Box<dyn FnOnce() + Send>>,
}

/// Counts as a capture on this thread until it is dropped.
pub(crate) struct Capturing(Device, PhantomData<*const ()>);

impl Capturing {
    pub(crate) fn begin(device: &Device) -> Result<Self> {
        crate::fork::check()?;
        lock(&device.0.captures.state).count += 1;
        ON_THIS_THREAD.set(ON_THIS_THREAD.get() + 1);
        Ok(Self(device.clone(), PhantomData))
    }

    pub(crate) fn is_on_this_thread() -> bool {
        ON_THIS_THREAD.get() > 0
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        ON_THIS_THREAD.set(ON_THIS_THREAD.get() - 1);
        if crate::fork::is_child() {
            return;
        }
        let captures = &self.0.0.captures;
        let mut state = lock(&captures.state);
        state.count -= 1;
        if state.count == 0 {
            let deferred = std::mem::take(&mut state.deferred);
            drop(state);
            captures.ended.notify_all();
            deferred.into_iter().for_each(|work| self.0.after_captures(work));
        }
    }
}

impl Device {
    /// Waits for other threads' captures to end, and lets none begin during `work`.
    pub(super) fn between_captures(&self, work: &dyn Fn() -> Result<()>) -> Result<()> {
        let captures = &self.0.captures;
        let mut state = lock(&captures.state);
        while state.count > 0 {
            if Capturing::is_on_this_thread() {
                return Err(Error::invalid("a device cannot be waited for during a capture")
                    .advise("do this before the capture or after it"));
            }
            state = captures.ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        work()
    }

    /// Runs a drop that waits for the device: now, or when the last capture ends.
    pub(crate) fn after_captures(&self, work: Box<dyn FnOnce() + Send>) {
        if crate::fork::is_child() {
            return;
        }
        let mut state = lock(&self.0.captures.state);
        if state.count > 0 {
            return state.deferred.push(work);
        }
        drop(state);
        work();
    }
}
