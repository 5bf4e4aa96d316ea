//! Waiting for a whole device, which has to be kept apart from graph captures: it would void them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};

use super::registry::ends_of_all_streams;
use super::stall::{StallPermit, is_in_host_function};
use crate::base::error::{Error, Result};
use crate::base::fork;
use crate::base::sync::{Guard, lock};
use crate::device::{Device, PerDevice, RawEvent};
use crate::ffi::sys;
use crate::memory::{Buffer, housekeeping};

static CAPTURES: PerDevice<Captures> = PerDevice::new();
/// Buffers that another library's work may still use, where no event could be put after that work.
static AWAITING_SYNCHRONIZE: PerDevice<Mutex<Vec<Buffer<u8>>>> = PerDevice::new();

thread_local!(static CAPTURES_OF_THIS_THREAD: Cell<usize> = const { Cell::new(0) });
thread_local!(static IS_HOLDING_OFF_CAPTURES: Cell<bool> = const { Cell::new(false) });

/// This crate's captures that are under way on a device.
#[derive(Default)]
struct Captures {
    /// It changes only under `gate`.
    under_way: AtomicUsize,
    /// Whoever holds it keeps captures from beginning.
    gate: Mutex<()>,
    all_ended: Condvar,
}

/// Counts as a capture on this thread until it is dropped.
pub(crate) struct CountedCapture(Device, PhantomData<*const ()>);

impl CountedCapture {
    pub(crate) fn begin(device: &Device) -> Result<Self> {
        fork::check()?;
        let captures = CAPTURES.get(device);
        let _gate = lock(&captures.gate);
        captures.under_way.fetch_add(1, Ordering::SeqCst);
        CAPTURES_OF_THIS_THREAD.set(CAPTURES_OF_THIS_THREAD.get() + 1);
        Ok(Self(device.clone(), PhantomData))
    }
}

impl Drop for CountedCapture {
    fn drop(&mut self) {
        CAPTURES_OF_THIS_THREAD.set(CAPTURES_OF_THIS_THREAD.get() - 1);
        if !fork::is_child() {
            let captures = CAPTURES.get(&self.0);
            let _gate = lock(&captures.gate);
            captures.under_way.fetch_sub(1, Ordering::SeqCst);
            captures.all_ended.notify_all();
        }
    }
}

/// Whether this thread is outside captures and host functions, where the device cannot be waited for.
pub(crate) fn can_wait_for_device() -> bool {
    CAPTURES_OF_THIS_THREAD.get() == 0 && !is_in_host_function()
}

/// Runs `call` with a device's gate held, and marks this thread so that it does not take one again.
fn holding_off_captures<R>(_gate: Guard<'_, ()>, call: impl FnOnce() -> R) -> R {
    struct RestoreMark(bool);
    impl Drop for RestoreMark {
        fn drop(&mut self) {
            IS_HOLDING_OFF_CAPTURES.set(self.0);
        }
    }
    let _mark = RestoreMark(IS_HOLDING_OFF_CAPTURES.replace(true));
    call()
}

impl Device {
    /// Waits for all work on this device, including that of other libraries in this process.
    ///
    /// It first waits for other threads' captures to end, and is refused inside one. The driver
    /// voids any capture that another library has under way.
    #[doc(alias = "cuCtxSynchronize")]
    // remove-waits: wait
    pub fn synchronize(&self) -> Result<()> {
        fork::check()?;
        // Taken first, since the wait does not cover the work of any that come during it.
        let awaiting = std::mem::take(&mut *lock(AWAITING_SYNCHRONIZE.get(self)));
        if let Err(error) = self.wait_for_all_work() {
            lock(AWAITING_SYNCHRONIZE.get(self)).extend(awaiting);
            return Err(error);
        }
        drop(awaiting);
        housekeeping::after_waiting_for_device(self);
        self.check_no_failure()
    }

    /// Keeps a buffer until [`synchronize`](Self::synchronize) has waited for all work so far.
    pub(crate) fn drop_after_next_synchronize(&self, buffer: Buffer<u8>) {
        lock(AWAITING_SYNCHRONIZE.get(self)).push(buffer);
    }

    /// As [`synchronize`](Self::synchronize), but it releases nothing and runs no user's code.
    // remove-waits: wait
    pub(crate) fn wait_for_all_work(&self) -> Result<()> {
        let _current = self.enter()?;
        let ends = ends_of_all_streams(self)?;
        let captures = CAPTURES.get(self);
        let mut gate = lock(&captures.gate);
        while self.has_captures() {
            if CAPTURES_OF_THIS_THREAD.get() > 0 {
                return Err(Error::invalid("a device cannot be waited for during a capture")
                    .with_advice("do this before the capture or after it"));
            }
            gate = gate.wait(&captures.all_ended);
        }
        self.wait_for_context(gate)?;
        ends.iter().for_each(|end| end.timeline.mark_complete(end.number));
        Ok(())
    }

    /// Runs a driver call that waits for the whole device, while no capture or host function is
    /// under way. `what` is for the error within one of those.
    pub(crate) fn stall_between_captures<R>(
        &self,
        what: &str,
        call: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if CAPTURES_OF_THIS_THREAD.get() > 0 {
            let message = format!("a capture cannot {what}, which waits for the device");
            return Err(Error::invalid(message).with_advice("do this before the capture"));
        }
        let captures = CAPTURES.get(self);
        loop {
            let permit = StallPermit::take(what)?;
            let mut gate = lock(&captures.gate);
            if !self.has_captures() {
                return holding_off_captures(gate, call);
            }
            // A capturing thread may need to queue a host function before it can finish.
            drop(permit);
            while self.has_captures() {
                gate = gate.wait(&captures.all_ended);
            }
        }
    }

    /// Whether one of this crate's captures is under way.
    pub(crate) fn has_captures(&self) -> bool {
        CAPTURES.get(self).under_way.load(Ordering::SeqCst) > 0
    }

    /// Runs `call` if no capture is under way, and keeps any from beginning meanwhile. It waits for
    /// no capture, and does nothing inside another such call.
    pub(crate) fn if_between_captures<R>(&self, call: impl FnOnce() -> R) -> Option<R> {
        if IS_HOLDING_OFF_CAPTURES.get() {
            return None;
        }
        let gate = lock(&CAPTURES.get(self).gate);
        (!self.has_captures()).then(|| holding_off_captures(gate, call))
    }

    /// The lock keeps a capture from beginning during the call that would void it.
    // remove-waits: wait
    fn wait_for_context(&self, no_captures: Guard<'_, ()>) -> Result<()> {
        if sys::functions::cuCtxRecordEvent.address().is_err() {
            // SAFETY: it acts on the current context.
            return unsafe { call!(cuCtxSynchronize()) };
        }
        // In the 13.0 driver, cuCtxSynchronize can deadlock with another library's pool that gives
        // memory back during a wait on another thread. An event for the context does the same job.
        let event = RawEvent::create(self, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING.0)?;
        // SAFETY: the context is retained, and the event is one of its own.
        unsafe { call!(cuCtxRecordEvent(self.context()?, event.handle())) }?;
        drop(no_captures);
        event.synchronize()
    }
}
