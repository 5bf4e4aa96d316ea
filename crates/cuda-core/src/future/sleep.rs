//! Events that a thread can sleep on, which are scarce.
//!
//! A hardware queue holds 56 of them that have not happened, and recording another blocks the
//! caller. So a device has fewer than that: some in the streams that are awaited, and one on each
//! relay.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};

use crate::base::error::Result;
use crate::base::sync::lock;
use crate::device::Device;
use crate::device::PerDevice;
use crate::ffi::sys::CUevent_flags;
use crate::stream::{Event, Stream};

const PERMITS: usize = 32;
const RELAYS: usize = 16;

pub(super) const PLAIN: u32 = CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
pub(super) const SLEEPING: u32 = PLAIN | CUevent_flags::CU_EVENT_BLOCKING_SYNC.0;

static SLEEPERS: PerDevice<Sleepers> = PerDevice::new();

/// A device's count of blocking-sync events, and its relay streams.
#[derive(Default)]
struct Sleepers {
    permits_taken: AtomicUsize,
    /// How many relays were made, and the idle ones.
    relays: Mutex<(usize, Vec<Stream>)>,
    relay_returned: Condvar,
}

/// Allows one such event in a stream that is awaited.
pub(super) struct Permit(&'static Sleepers);

impl Permit {
    pub(super) fn take(device: &Device) -> Option<Self> {
        let sleepers = SLEEPERS.get(device);
        let one_more = |taken| (taken < PERMITS).then_some(taken + 1);
        let taken =
            sleepers.permits_taken.fetch_update(Ordering::AcqRel, Ordering::Acquire, one_more);
        taken.ok().map(|_| Self(sleepers))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.permits_taken.fetch_sub(1, Ordering::AcqRel);
    }
}

/// Makes the relays, ahead of need: once every hardware queue is held up, making a stream blocks,
/// and other threads' calls with it.
pub(super) fn prepare(device: &Device) -> Result<()> {
    crate::base::fork::check()?;
    let (made, idle) = &mut *lock(&SLEEPERS.get(device).relays);
    while *made < RELAYS {
        idle.push(device.stream_without_retry()?);
        *made += 1;
    }
    Ok(())
}

/// Sleeps until any event of a prepared device happens, by a relay: a stream that waits for it, and
/// then has an event that can be slept on.
pub(super) fn by_relay(event: &Event) -> Result<()> {
    let sleepers = SLEEPERS.get(&event.raw().device);
    if event.is_complete()? {
        return Ok(());
    }
    let mut relays = lock(&sleepers.relays);
    let relay = loop {
        match relays.1.pop() {
            Some(relay) => break relay,
            None => relays = relays.wait(&sleepers.relay_returned),
        }
    };
    drop(relays);
    let outcome =
        relay.wait(event).and_then(|()| Event::record_with(&relay, SLEEPING)?.raw().synchronize());
    lock(&sleepers.relays).1.push(relay);
    sleepers.relay_returned.notify_one();
    outcome
}
