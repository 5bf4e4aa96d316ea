//! A library's calls that are not ordinary queued work.

use crate::base::error::{ErrorKind, Result};
use crate::device::Device;
use crate::memory::{deferred, housekeeping};
use crate::stream::stall::StallPermit;

/// Runs calls that may allocate, load code or wait for the device, such as making a handle or a plan.
///
/// Libraries load a kernel when it is first used, so put a plan's first [`submit`](super::submit)
/// in here too. Never call this inside `submit`.
///
/// Beyond [`with_context`], it waits until no host function is queued, since one that calls the
/// driver would deadlock with such a call. If `calls` fails with
/// [`OutOfMemory`](ErrorKind::OutOfMemory), the pools give back what they keep, and it is run again.
///
/// # Errors
///
/// Those of `calls`, and [`InvalidInput`](ErrorKind::InvalidInput) inside a host function.
pub fn set_up<R>(device: &Device, mut calls: impl FnMut() -> Result<R>) -> Result<R> {
    deferred::hold_to_bound(device)?;
    let attempt = || {
        let _permit = StallPermit::take("set up a library")?;
        with_context(device, &mut calls)
    };
    housekeeping::retry_with_room_if(
        device,
        |error| error.kind() == ErrorKind::OutOfMemory,
        attempt,
    )
}

/// As [`set_up`], for calls that wait for the whole context, which voids every capture in it.
///
/// It first waits for other threads' captures to end, and keeps new ones from beginning. `what` says
/// what the calls do, as in "plan this transform". Never call this inside `set_up`.
///
/// # Errors
///
/// Those of `set_up`, and [`InvalidInput`](ErrorKind::InvalidInput) in a capture, which goes on.
pub fn set_up_between_captures<R>(
    device: &Device,
    what: &str,
    mut calls: impl FnMut() -> Result<R>,
) -> Result<R> {
    deferred::hold_to_bound(device)?;
    housekeeping::retry_with_room_if(
        device,
        |error| error.kind() == ErrorKind::OutOfMemory,
        || device.stall_between_captures(what, || with_context(device, &mut calls)),
    )
}

/// Runs calls with the device's context current, and in a mode that voids no capture, whichever
/// library or thread has one under way. Both are then as they were.
pub fn with_context<R>(device: &Device, calls: impl FnOnce() -> Result<R>) -> Result<R> {
    let _current = device.enter()?;
    calls()
}
