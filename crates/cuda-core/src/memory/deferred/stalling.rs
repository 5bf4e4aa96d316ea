//! The releases that stall the driver, and the occasions on which they are made.
//!
//! The order of locks is the [`StallPermit`], the gate that holds off captures, then `releasing`.

use std::time::{Duration, Instant};

use super::{Entry, LISTS, State, owners, release_in_driver};
use crate::base::error::Result;
use crate::base::fork;
use crate::base::sync::lock;
use crate::device::Device;
use crate::stream::ordering::Point;
use crate::stream::stall::{StallPermit, is_in_host_function};
use crate::stream::{can_wait_for_device, registry};

/// How long a capture that finds too much deferred waits for the others to end. The wait is bounded,
/// since one of those may be waiting for this thread.
const PATIENCE_FOR_CAPTURES: Duration = Duration::from_secs(1);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(1);

/// Waits for the device's streams if there are objects whose release stalls, and releases those.
pub(crate) fn release_stalling(device: &Device) -> Result<()> {
    fork::check()?;
    if is_in_host_function() || !has_releasable(device) {
        return Ok(());
    }
    release_with_permit(device, StallPermit::take("release memory")?)
}

/// Releases the objects that stall, if none of this crate's streams on the device has work.
pub(in crate::memory) fn release_stalling_if_idle(device: &Device) -> Result<()> {
    if !has_releasable(device) || !registry::are_all_streams_idle(device)? {
        return Ok(());
    }
    StallPermit::take_without_waiting().map_or(Ok(()), |it| release_with_permit(device, it))
}

/// Holds what is deferred to its bound. Call it before making an object whose release stalls.
pub(crate) fn hold_to_bound(device: &Device) -> Result<()> {
    fork::check()?;
    let is_past = lock(&LISTS.get(device).state).has_stalling_past(1);
    if is_past { release_stalling(device) } else { Ok(()) }
}

/// Holds to the bound what cannot be released during a capture, such as the handles that a program
/// makes only inside captures. Call it before one begins.
pub(crate) fn hold_to_bound_before_capture(device: &Device) -> Result<()> {
    fork::check()?;
    let is_due = || {
        let state = lock(&LISTS.get(device).state);
        state.has_stalling_past(1) && has_any_that_may_void_captures(&state)
    };
    if !can_wait_for_device() || !is_due() {
        return Ok(());
    }
    // Every thread that would begin one waits here, so captures that overlap leave a gap.
    let start = Instant::now();
    while device.has_captures() && is_due() && start.elapsed() < PATIENCE_FOR_CAPTURES {
        std::thread::sleep(PAUSE_BETWEEN_LOOKS);
    }
    if is_due() && !device.has_captures() { release_stalling(device) } else { Ok(()) }
}

fn has_any_that_may_void_captures(state: &State) -> bool {
    state.stalling.iter().any(|entry| entry.object.may_void_captures())
}

/// Whether there is an object whose release stalls, and that no capture holds back.
fn has_releasable(device: &Device) -> bool {
    let is_between_captures = !device.has_captures();
    let state = lock(&LISTS.get(device).state);
    state.stalling.iter().any(|entry| is_between_captures || !entry.object.may_void_captures())
}

fn release_with_permit(device: &Device, permit: StallPermit) -> Result<()> {
    let list = LISTS.get(device);
    let releasing = lock(&list.releasing);
    let entries = lock(&list.state).take_stalling(|entry| !entry.object.may_void_captures());
    let uses_of = |entries: &[Entry]| Vec::from_iter(entries.iter().flat_map(|it| it.uses.clone()));
    let mut uses = uses_of(&entries);
    uses.extend(uses_of(&lock(&list.state).stalling));
    // Launches are not counted against their module, so any work so far may be using one.
    let waited = registry::ends_of_all_streams(device)
        .and_then(|ends| uses.iter().chain(&ends).try_for_each(Point::sleep_until_complete));
    if let Err(error) = waited {
        let mut state = lock(&list.state);
        entries.into_iter().for_each(|entry| state.push(entry));
        return Err(error);
    }
    let mut released = owners::queue(device, release_in_driver(device, entries));
    drop(releasing);

    let release_the_rest = || {
        let _releasing = lock(&list.releasing);
        let entries = lock(&list.state).take_stalling(|entry| {
            entry.object.may_void_captures() && entry.uses.iter().all(Point::is_known_complete)
        });
        owners::queue(device, release_in_driver(device, entries))
    };
    if has_any_that_may_void_captures(&lock(&list.state)) {
        released.extend(device.if_between_captures(release_the_rest).into_iter().flatten());
    }
    drop(permit);
    drop(released);
    Ok(())
}
