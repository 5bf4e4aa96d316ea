//! The calls in which a real driver waits for work that they have nothing to do with.
//!
//! No header promises these waits, so the fake runs the work but does not order the host after it.

use crate::Fake;
use crate::driver::{self, Driver};
use crate::timeline::Clock;

/// As measured on an H200 with driver 13.0.
const WAIT_FOR_THE_DEVICE: [&str; 14] = [
    "cuGraphicsGLRegisterBuffer",
    "cuGraphicsGLRegisterImage",
    "cuGraphicsUnregisterResource",
    "cuDestroyExternalSemaphore",
    "cuCtxSetLimit",
    "cuMemFree",
    "cuMemFreeHost",
    "cuMemHostUnregister",
    "cuArrayDestroy",
    "cuMipmappedArrayDestroy",
    "cuModuleLoadDataEx",
    "cuModuleUnload",
    "cuGreenCtxCreate",
    "cuIpcCloseMemHandle",
];

impl Driver {
    /// Stalls the current call, if it is one that waits for the current device.
    pub fn stall_if_call_waits_for_device(&mut self) {
        if WAIT_FOR_THE_DEVICE.contains(&self.current_call)
            && let Some(queued) = driver::device_of_thread().and_then(|it| self.queued.get(&it))
        {
            self.stall_until(&queued.clone());
        }
    }

    /// Runs the work that `until` covers, and logs the current call as a stall if there is any.
    pub fn stall_until(&mut self, until: &Clock) {
        if !self.timeline.is_done(until) {
            self.check_with_ledger(|ledger, _| ledger.check_stall());
            self.stalls.push(self.current_call);
            self.timeline.advance(until, &mut self.memory);
        }
    }
}

impl Fake {
    /// Takes the names of the calls that have waited for pending work without being asked to.
    pub fn take_stalls(&self) -> Vec<&'static str> {
        driver::with(|driver| std::mem::take(&mut driver.stalls))
    }
}
