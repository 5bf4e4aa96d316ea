//! Waiting for a whole device, which has to be kept apart from graph captures: it would void them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::Device;
use crate::base::error::{Error, Result, log_failure};
use crate::base::sync::lock;
use crate::device::RawEvent;
use crate::ffi::sys;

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
    deferred: Vec<Release>,
}

/// What it does, for the log, and the call, which has the context current.
type Release = (&'static str, Box<dyn FnOnce() -> Result<()> + Send>);

/// Counts as a capture on this thread until it is dropped.
pub(crate) struct Capturing(Device, PhantomData<*const ()>);

impl Capturing {
    pub(crate) fn begin(device: &Device) -> Result<Self> {
        crate::base::fork::check()?;
        lock(&device.0.captures.state).count += 1;
        ON_THIS_THREAD.set(ON_THIS_THREAD.get() + 1);
        Ok(Self(device.clone(), PhantomData))
    }
}

impl Drop for Capturing {
    fn drop(&mut self) {
        ON_THIS_THREAD.set(ON_THIS_THREAD.get() - 1);
        if crate::base::fork::is_child() {
            return;
        }
        let captures = &self.0.0.captures;
        let mut state = lock(&captures.state);
        state.count -= 1;
        if state.count == 0 {
            let deferred = std::mem::take(&mut state.deferred);
            drop(state);
            captures.ended.notify_all();
            deferred.into_iter().for_each(|work| self.0.release_when_idle(work));
        }
    }
}

impl Device {
    /// Waits for all work on this device, including that of other libraries in this process.
    ///
    /// It first waits for other threads' captures to end, and is refused inside one.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        let (_current, captures) = (self.enter()?, &self.0.captures);
        let mut state = lock(&captures.state);
        while state.count > 0 {
            if ON_THIS_THREAD.get() > 0 {
                return Err(Error::invalid("a device cannot be waited for during a capture")
                    .advise("do this before the capture or after it"));
            }
            state = captures.ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        self.wait_for_all(state)
    }

    /// For a caller that can do without, and that a capture may be waiting for.
    pub(crate) fn synchronize_unless_capturing(&self) -> Result<()> {
        let (_current, state) = (self.enter()?, lock(&self.0.captures.state));
        if state.count > 0 { Ok(()) } else { self.wait_for_all(state) }
    }

    /// Waits for the device and releases something: now, or when the last capture ends.
    pub(crate) fn release_when_idle(&self, release: Release) {
        let what = release.0;
        let attempt = |_current| {
            let mut state = lock(&self.0.captures.state);
            if state.count > 0 {
                state.deferred.push(release);
                return Ok(());
            }
            self.wait_for_all(state).and_then(|()| release.1())
        };
        log_failure(what, self.enter().and_then(attempt));
    }

    /// The lock keeps a capture from beginning during the call that would void it.
    fn wait_for_all(&self, state: MutexGuard<'_, State>) -> Result<()> {
        if sys::functions::cuCtxRecordEvent.address().is_err() {
            // SAFETY: it acts on the current context.
            return unsafe { call!(cuCtxSynchronize()) };
        }
        // In the 13.0 driver, cuCtxSynchronize can deadlock with a pool that gives memory back
        // during a wait on another thread. An event for the whole context does the same job.
        let event = RawEvent::create(self, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?;
        // SAFETY: the context is retained, and the event is one of its own.
        unsafe { call!(cuCtxRecordEvent(self.context()?, event.handle())) }?;
        drop(state);
        event.synchronize()
    }
}
