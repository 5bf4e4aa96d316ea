//! Giving back what this crate keeps: the surplus after a wait, and everything when memory runs out.

use std::sync::atomic::{AtomicBool, Ordering};

use super::Placement;
use super::deferred::{self, ReleaseCost, owners};
use super::pool::{Occasion, RawPool};
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::device::{Device, PerDevice};
use crate::ffi::Status;
use crate::stream::registry;
use crate::stream::stall::is_in_host_function;

/// Whether a device may have something to give back.
static IS_DUE: PerDevice<AtomicBool> = PerDevice::new();

/// Has the next wait on a device look for what can be given back.
#[inline]
pub(super) fn request(device: &Device) {
    let is_due = IS_DUE.get(device);
    if !is_due.load(Ordering::Relaxed) {
        is_due.store(true, Ordering::Relaxed);
    }
}

/// Gives back what is past its bound, after the host has waited for some work. It waits for none.
#[inline]
pub(crate) fn after_waiting(device: &Device) {
    let is_due = IS_DUE.get(device);
    if is_due.load(Ordering::Relaxed) && is_due.swap(false, Ordering::Relaxed) {
        log_failure("give back idle memory", give_back_surplus(device));
    }
}

/// As [`after_waiting`], when the whole device has been waited for. If it is still idle, this is the
/// time for the releases that stall.
pub(crate) fn after_waiting_for_device(device: &Device) {
    after_waiting(device);
    log_failure("release what was dropped", deferred::release_stalling_if_idle(device));
}

fn give_back_surplus(device: &Device) -> Result<()> {
    let has_more = deferred::release_ready(device, ReleaseCost::Quick)?;
    if RawPool::shrink_all_to_bound(device, Occasion::AfterWait)? || has_more {
        request(device);
    }
    Ok(())
}

/// Gives back all that needs no wait.
fn give_back_idle(device: &Device) -> Result<()> {
    deferred::release_ready(device, ReleaseCost::Quick)?;
    RawPool::all_of(device).iter().try_for_each(|pool| pool.release_idle(0))
}

/// Waits for the work that uses what was dropped, and gives back all that these pools keep and all
/// that was deferred. `see_to_owners` has the [`owners`] dropped, which may hold more.
pub(super) fn give_back_all(
    device: &Device,
    pools: &[std::sync::Arc<RawPool>],
    see_to_owners: fn(&Device),
) -> Result<()> {
    if is_in_host_function() {
        return give_back_idle(device);
    }
    let release_waiting = || {
        deferred::release_waiting(device)?;
        see_to_owners(device);
        deferred::release_waiting(device)
    };
    release_waiting()?;
    pools.iter().try_for_each(|pool| pool.wait_and_release_all())?;
    deferred::release_stalling(device)?;
    release_waiting()?;
    registry::forget_finished_streams(device)
}

/// Runs a call that takes memory. If that has run out, it gives back what is kept and tries again:
/// first what is idle, and then what it has to wait for.
pub(crate) fn retry_with_room<T>(device: &Device, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    retry_with_room_if(device, is_out_of_memory, attempt)
}

/// As [`retry_with_room`], for a call that has its own way to say that memory has run out.
pub(crate) fn retry_with_room_if<T>(
    device: &Device,
    has_run_out: fn(&Error) -> bool,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    match attempt() {
        Err(error) if has_run_out(&error) => try_again_if(device, has_run_out, attempt),
        outcome => outcome,
    }
}

/// The rest of [`retry_with_room`], after a first attempt ran out of memory.
pub(crate) fn try_again<T>(device: &Device, attempt: impl FnMut() -> Result<T>) -> Result<T> {
    try_again_if(device, is_out_of_memory, attempt)
}

#[cold]
fn try_again_if<T>(
    device: &Device,
    has_run_out: fn(&Error) -> bool,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    give_back_idle(device)?;
    match attempt() {
        Err(error) if has_run_out(&error) => {
            give_back_all(device, &RawPool::all_of(device), owners::await_briefly)?;
            attempt()
        }
        outcome => outcome,
    }
}

/// As [`retry_with_room`], for `bytes` of memory, and with the figures in the error. Device memory that
/// could not be had even with all that is kept is refused at once.
pub(crate) fn allocate_with_room<T>(
    device: &Device,
    placement: Placement,
    bytes: usize,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let available = || Result::<_>::Ok(kept_bytes(device) + device.free_memory()?);
    let is_hopeless = || -> Result<bool> {
        if bytes > device.total_memory()? {
            return Ok(true);
        }
        // The first count misses a release that is under way, which may be over before the look for it.
        Ok(bytes > available()? && !deferred::may_free_uncounted(device) && bytes > available()?)
    };
    let outcome = match attempt() {
        Err(error) if !is_out_of_memory(&error) => Err(error),
        Err(error) if placement == Placement::Device && is_hopeless()? => Err(error),
        Err(_) => try_again(device, attempt),
        made => made,
    };
    match outcome {
        Err(error) if is_out_of_memory(&error) => Err(error.with_advice(match placement {
            Placement::Pinned => format!("the host cannot pin {bytes} more bytes; ask for less"),
            _ => format!(
                "{bytes} bytes were asked for, and {} are free on device {}; drop other buffers, or ask for less",
                available()?,
                device.ordinal()
            ),
        })),
        outcome => outcome,
    }
}

/// No less than the device memory that [`give_back_all`] would free. Ask this before the driver, so
/// that memory which another thread gives back in between is not missed by both.
fn kept_bytes(device: &Device) -> usize {
    let pools = RawPool::all_of(device);
    let on_device = pools.iter().filter(|pool| pool.placement() != Placement::Pinned);
    on_device.map(|pool| pool.free_bytes()).sum::<usize>() + deferred::totals(device).0
}

/// Refuses a large mapping that the device has no room for, which would otherwise fail only after
/// taking all the room that there is.
pub(crate) fn check_room(device: &Device, bytes: usize) -> Result<()> {
    /// For less, `cuMemGetInfo` costs about as much as trying.
    const WORTH_ASKING: usize = 64 << 20;
    if bytes < WORTH_ASKING || bytes <= device.free_memory()? {
        return Ok(());
    }
    Err(out_of_memory())
}

/// The error of an allocation that the driver would refuse.
pub(super) fn out_of_memory() -> Error {
    let error = Error::new(ErrorKind::OutOfMemory, "the device is out of memory");
    error.with_status(Status::CUDA_ERROR_OUT_OF_MEMORY.0)
}

pub(crate) fn is_out_of_memory(error: &Error) -> bool {
    error.is(Status::CUDA_ERROR_OUT_OF_MEMORY)
}
