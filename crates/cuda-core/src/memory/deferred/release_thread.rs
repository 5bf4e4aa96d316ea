//! The thread that releases deferred objects when the program makes no call that would.
//!
//! It lives only while some object waits for its uses or for an idle device, or an owner for its drop.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::{LISTS, ReleaseCost, State, owners, release_ready, release_stalling_if_idle};
use crate::base::error::{Result, log_failure};
use crate::base::log::report;
use crate::base::sync::{Guard, lock, spawn};
use crate::device::Device;
use crate::stream::registry::are_all_streams_idle;

/// The pause between looks starts at the first, and doubles up to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(80);
/// A server is idle for moments between kernels, so the device must be idle at this many looks running.
const IDLE_LOOKS: u32 = 3;

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// How many release threads are in the driver.
static LOOKING: AtomicUsize = AtomicUsize::new(0);

pub(super) fn start_if_needed(device: &Device, mut state: Guard<'_, State>) {
    if state.has_thread || !has_work(&state) {
        return;
    }
    state.has_thread = true;
    drop(state);
    stop_at_exit();
    let own = device.clone();
    if let Err(error) = spawn("cuda release", move || run(&own)) {
        lock(&LISTS.get(device).state).has_thread = false;
        report(log::Level::Warn, format!("no thread could start to release memory: {error}"));
    }
}

fn has_work(state: &State) -> bool {
    !state.waiting.is_empty() || state.wants_idle_device() || state.owners.has_queued()
}

fn run(device: &Device) {
    let mut pause = SHORTEST_PAUSE;
    let mut idle_looks = 0;
    loop {
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
        let look_and_drop_owners = || {
            let outcome = look(device, idle_looks);
            owners::drop_queued(device);
            outcome
        };
        LOOKING.fetch_add(1, Ordering::SeqCst);
        let outcome = match IS_EXITING.load(Ordering::SeqCst) {
            true => None,
            // An owner's `Drop` can panic, which must not end the releases of all later ones.
            false => Some(catch_unwind(look_and_drop_owners).unwrap_or(Ok(0))),
        };
        LOOKING.fetch_sub(1, Ordering::SeqCst);
        let mut state = lock(&LISTS.get(device).state);
        match outcome {
            Some(Ok(looks)) if has_work(&state) => idle_looks = looks,
            Some(Err(_)) if state.owners.has_queued() => idle_looks = 0,
            _ => {
                state.has_thread = false;
                return log_failure("release what was dropped", outcome.transpose().map(drop));
            }
        }
    }
}

/// Releases what can be, and gives at how many looks running the device has now been idle.
fn look(device: &Device, idle_looks: u32) -> Result<u32> {
    release_ready(device, ReleaseCost::MayWait)?;
    let is_wanted = lock(&LISTS.get(device).state).wants_idle_device();
    if !is_wanted || !are_all_streams_idle(device)? {
        return Ok(0);
    }
    if idle_looks + 1 >= IDLE_LOOKS {
        release_stalling_if_idle(device)?;
    }
    Ok(idle_looks + 1)
}

/// Keeps the threads out of the driver while it shuts down. Handlers run in reverse, so this one
/// runs before the driver's own.
fn stop_at_exit() {
    #[cfg(unix)]
    {
        extern "C" fn stop() {
            const MOST_MILLISECONDS: u32 = 1000;
            IS_EXITING.store(true, Ordering::SeqCst);
            for _ in 0..MOST_MILLISECONDS {
                if crate::base::fork::is_child() || LOOKING.load(Ordering::SeqCst) == 0 {
                    return;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        static REGISTERED: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only uses atomics and sleeps.
        REGISTERED.call_once(|| _ = unsafe { libc::atexit(stop) });
    }
}
