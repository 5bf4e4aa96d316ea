//! Which calls a stream capture forbids, and captures that stand for another library's.

use std::cell::Cell;
use std::thread;

use crate::Fake;
use crate::driver::{self, Driver, Kind};
use crate::graphs::{CAPTURE_UNSUPPORTED, Capture};
use crate::status::Outcome;
use crate::timeline::{Clock, Handle};

/// A `CUstreamCaptureMode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum CaptureMode {
    /// The capture forbids potentially unsafe calls on every thread that is in this mode too.
    Global,
    /// The capture forbids them on its own thread.
    ThreadLocal,
    /// The capture forbids none, and no capture forbids those of a thread in this mode.
    Relaxed,
}

thread_local! {
    /// This thread's mode, as `cuThreadExchangeStreamCaptureMode` sets it.
    pub static THREAD_MODE: Cell<CaptureMode> = const { Cell::new(CaptureMode::Global) };
}

/// Parts of the names of the calls that are "potentially unsafe". The header does not list them, so
/// the fake takes every call that allocates, frees, loads, waits or queries to be one.
const POTENTIALLY_UNSAFE: [&str; 17] = [
    "cuMemAlloc",
    "cuMemFree",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuMemHostUnregister",
    "cuMemCreate",
    "cuMemRelease",
    "cuMemMap",
    "cuMemUnmap",
    "cuArray3DCreate",
    "cuArrayDestroy",
    "cuModuleLoad",
    "cuModuleUnload",
    "cuIpcOpen",
    "cuIpcClose",
    "Synchronize",
    "Query",
];

impl Driver {
    /// Refuses a call that is not allowed during some capture, and invalidates each such capture.
    pub fn check_allowed_during_capture(&mut self, name: &str) -> Outcome {
        let waits_for_all = ["cuCtxSynchronize", "cuCtxRecordEvent"].contains(&name);
        let device = if waits_for_all { Some(self.current_device()?) } else { None };
        let thread_mode = THREAD_MODE.get();
        let is_unsafe = thread_mode != CaptureMode::Relaxed
            && POTENTIALLY_UNSAFE.iter().any(|part| name.contains(part));
        let mut outcome = Ok(());
        for (stream, capture) in &mut self.graphs.captures {
            let binds_this_thread = match capture.mode {
                CaptureMode::Relaxed => false,
                CaptureMode::Global if thread_mode == CaptureMode::Global => true,
                _ => capture.thread == thread::current().id(),
            };
            if device == Some(self.objects[stream].device) || (is_unsafe && binds_this_thread) {
                capture.is_invalidated = true;
                outcome = Err(CAPTURE_UNSUPPORTED);
            }
        }
        outcome
    }
}

/// Another library's capture, on a stream of its own; see [`Fake::begin_foreign_capture`].
#[derive(Debug)]
pub struct ForeignCapture(Handle);

impl Fake {
    /// Begins a capture on this thread, as another library would.
    pub fn begin_foreign_capture(&self, device: usize, mode: CaptureMode) -> ForeignCapture {
        driver::with(|driver| {
            let stream = driver.create(device, Kind::Stream(Clock::default()));
            driver.graphs.captures.insert(stream, Capture::new(0, mode));
            ForeignCapture(stream)
        })
    }
}

impl ForeignCapture {
    /// Ends the capture, and says whether it was still valid.
    #[must_use]
    pub fn end(self) -> bool {
        driver::with(|driver| {
            driver.objects.remove(&self.0);
            !driver.graphs.captures.remove(&self.0).unwrap().is_invalidated
        })
    }
}
