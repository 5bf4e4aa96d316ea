//! Follows a communicator's work to its end, and then frees it, on a thread of its own.
//!
//! NCCL waits in `ncclCommDestroy` for the graphs that hold the communicator, for the device, and for
//! the other ranks on the machine. So no drop makes that call. The follower does, once the
//! communicator and its graphs are gone, its work is complete, and the device is idle.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use cuda_core::ext::{self, Destroy, DestroyCost, Object, Progress, Watch};
use cuda_core::{Device, Error, ErrorKind, Result};

use super::alarm::Alarm;
use super::handles::{Handles, RawCommunicator};
use super::scratch::Scratch;
use super::watchdog::{self, Health};
use crate::common::lock;

/// How long the thread that found the device idle stays with the freeing, to keep host functions out.
const LONGEST_RELEASE: Duration = Duration::from_secs(1);
/// How long an exit waits for communicators that were dropped to send what they have left, and
/// for the watchdogs to end work that is stuck, which the driver would wait for.
const LONGEST_WAIT_AT_EXIT: Duration = Duration::from_secs(3);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The communicators that an exit may have to wait for, and the process that made each.
static OPEN: Mutex<Vec<(u32, Weak<Closing>)>> = Mutex::new(Vec::new());

/// The data communicator, as the object that work and graphs keep alive.
#[derive(Debug)]
pub(super) struct DataCommunicator {
    pub(super) raw: RawCommunicator,
    closing: Arc<Closing>,
}

#[derive(Debug, Default)]
pub(super) struct Closing {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// Whether its work is complete, and no more can come.
    is_unused: bool,
    /// Whether the follower may stall the device as soon as the communicator is unused.
    may_free: bool,
    outcome: Option<Result<()>>,
}

impl Destroy for DataCommunicator {
    const COST: DestroyCost = DestroyCost::StallsButIsAwaited;

    unsafe fn destroy(&self) -> Result<()> {
        self.closing.free_within(LONGEST_RELEASE).unwrap_or(Ok(()))
    }
}

impl Closing {
    /// Waits until only the freeing is left, and says whether that came in time.
    pub(super) fn is_unused_within(&self, limit: Duration) -> bool {
        let is_in_use = |state: &mut State| !state.is_unused && state.outcome.is_none();
        let waited = self.changed.wait_timeout_while(lock(&self.state), limit, is_in_use);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// How the freeing went, if it is over.
    pub(super) fn outcome(&self) -> Option<Result<()>> {
        lock(&self.state).outcome.clone()
    }

    /// Lets the follower free the communicator, and gives the outcome if that comes in time.
    pub(super) fn free_within(&self, limit: Duration) -> Option<Result<()>> {
        let mut state = lock(&self.state);
        state.may_free = true;
        self.changed.notify_all();
        let waited = self.changed.wait_timeout_while(state, limit, |it| it.outcome.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.outcome.clone()
    }
}

/// Puts new handles in the care of a watchdog and a follower.
pub(super) fn supervise(
    device: &Device,
    Handles { control, data }: Handles,
    alarm: Alarm,
    scratch: Option<Arc<Scratch>>,
    timeout: Duration,
) -> Result<(Object<DataCommunicator>, Arc<Health>, Arc<Closing>)> {
    let closing = Arc::new(Closing::default());
    let value = DataCommunicator { raw: data, closing: Arc::clone(&closing) };
    let (object, watch) = Object::watched(device, value)?;
    let health = Arc::new(Health::new(control, watch.failure_reporter(), timeout));
    wait_at_exit_for(&closing);

    let (own_health, own_closing) = (Arc::clone(&health), Arc::clone(&closing));
    spawn("nccl follower", device, move || {
        let outcome = follow(watch, data, &own_health, &own_closing);
        // Other ranks could write it for as long as NCCL had the communicator.
        drop(scratch);
        lock(&own_closing.state).outcome = Some(outcome);
        own_closing.changed.notify_all();
        Ok(())
    })?;
    let own_health = Arc::clone(&health);
    spawn("nccl watchdog", device, move || watchdog::run(&own_health, &alarm))?;
    Ok((object, health, closing))
}

fn spawn(
    name: &str,
    device: &Device,
    body: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<()> {
    let device = device.clone();
    let builder = thread::Builder::new().name(name.to_owned());
    builder.spawn(move || ext::with_context(&device, body)).map(drop).map_err(no_thread)
}

pub(super) fn no_thread(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Other, "a communicator's thread could not start")
        .with_advice("allow the process more threads")
        .with_source(error)
}

/// The follower's thread.
fn follow(
    mut watch: Watch,
    data: RawCommunicator,
    health: &Health,
    closing: &Closing,
) -> Result<()> {
    let is_last_owner = loop {
        // Asked first, so that no work can come after the look.
        let is_last_owner = watch.is_last_owner();
        // A look fails when the context is lost, which ends all work.
        match watch.look().unwrap_or(Progress::Idle) {
            Progress::Idle if is_last_owner || is_exiting() => break is_last_owner,
            Progress::Idle => _ = health.idle_looks.fetch_add(1, Ordering::Relaxed),
            Progress::Advancing => _ = health.advances.fetch_add(1, Ordering::Relaxed),
            _ => {}
        }
        thread::sleep(health.pause());
    };
    // Taking it ends the watchdog, or waits for its abort.
    let control = lock(&health.control).take();
    if !is_last_owner {
        // The process is exiting, and what still holds the communicator would keep NCCL waiting.
        return Ok(());
    }
    lock(&closing.state).is_unused = true;
    closing.changed.notify_all();
    // This leads to `DataCommunicator::destroy`, when the device is idle.
    drop(watch);
    drop(closing.changed.wait_while(lock(&closing.state), |state| !state.may_free));
    // SAFETY: no work, graph or other thread has either communicator any more.
    unsafe {
        match health.check() {
            Ok(()) => data.destroy().and(control.map_or(Ok(()), |control| control.destroy())),
            Err(_) => control.map_or(Ok(()), |control| control.abort()).and(data.abort()),
        }
    }
}

pub(super) fn is_exiting() -> bool {
    IS_EXITING.load(Ordering::SeqCst)
}

/// Has an exit wait until the follower is out of the driver. Handlers run in reverse, so this one runs
/// before the driver's and NCCL's own.
fn wait_at_exit_for(closing: &Arc<Closing>) {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn handler() {
        IS_EXITING.store(true, Ordering::SeqCst);
        let start = Instant::now();
        // A forked child has none of the threads, one of which may have held this lock.
        let Ok(open) = OPEN.try_lock() else { return };
        let own = open.iter().filter(|(process, _)| *process == std::process::id());
        let own: Vec<_> = own.filter_map(|(_, closing)| closing.upgrade()).collect();
        // Ranks wait for each other, so all must be under way before any is waited for.
        own.iter().for_each(|closing| _ = closing.free_within(Duration::ZERO));
        for closing in own {
            closing.free_within(LONGEST_WAIT_AT_EXIT.saturating_sub(start.elapsed()));
        }
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = atexit(handler));
    let mut open = lock(&OPEN);
    open.retain(|(_, closing)| closing.strong_count() > 0);
    open.push((std::process::id(), Arc::downgrade(closing)));
}
