//! Turns a collective that would never end into an error.
//!
//! Each communicator has two threads. The *follower*, in `closing`, asks the driver how its work is
//! getting on. A stuck collective can block that thread, by way of another that loads a module. So the
//! *watchdog*, here, keeps the time and makes no driver call until it aborts.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use cuda_core::ext::FailureReporter;
use cuda_core::{Error, ErrorKind, Result};

use super::alarm::Alarm;
use super::closing;
use super::handles::RawCommunicator;
use super::library::{IN_PROGRESS, error_of};
use crate::common::lock;

/// The pause between looks is this fraction of the timeout, up to the bound.
const LOOKS_PER_LIMIT: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// An exit waits for the kernels that are running, so it cannot wait for a rank as a program can.
const TIMEOUT_AT_EXIT: Duration = Duration::from_secs(1);
/// How long the ranks on this machine have to hear the alarm, before the abort can reach them.
const TIME_TO_HEAR_ALARM: Duration = Duration::from_millis(100);

/// What a communicator shares with its two threads.
#[derive(Debug)]
pub(super) struct Health {
    timeout: Mutex<Duration>,
    failure: OnceLock<Error>,
    reporter: FailureReporter,
    /// It goes up as a call enters NCCL and as it leaves, so it is odd during one.
    calls: AtomicU64,
    /// How many of the follower's looks found no work, and how many found that work had advanced.
    pub(super) idle_looks: AtomicU64,
    pub(super) advances: AtomicU64,
    /// Whoever takes it ends it. The watchdog holds the lock until its abort is over.
    pub(super) control: Mutex<Option<RawCommunicator>>,
}

impl Health {
    pub(super) fn new(
        control: RawCommunicator,
        reporter: FailureReporter,
        limit: Duration,
    ) -> Self {
        Self {
            timeout: Mutex::new(limit),
            failure: OnceLock::new(),
            reporter,
            calls: AtomicU64::new(0),
            idle_looks: AtomicU64::new(0),
            advances: AtomicU64::new(0),
            control: Mutex::new(Some(control)),
        }
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Marks the start or the end of a call into NCCL. The caller has the communicator's lock.
    #[inline]
    pub(super) fn count_call_boundary(&self) {
        self.calls.store(self.calls.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// Fails the communicator and its device's waits, and gives its first failure. The watchdog
    /// aborts it at its next look.
    #[cold]
    pub(super) fn fail(&self, error: Error) -> Error {
        let first = self.failure.get_or_init(|| {
            let error = match error.kind() {
                ErrorKind::Communication => error.with_advice(
                    "results on this device are not to be trusted; drop the communicator and its \
                     graphs, call `Device::clear_failure`, and make a new one",
                ),
                _ => error,
            };
            self.reporter.report(error.clone());
            error
        });
        first.clone()
    }

    pub(super) fn timeout(&self) -> Duration {
        *lock(&self.timeout)
    }

    pub(super) fn set_timeout(&self, limit: Duration) {
        *lock(&self.timeout) = limit;
    }

    pub(super) fn pause(&self) -> Duration {
        (self.timeout() / LOOKS_PER_LIMIT).min(LONGEST_PAUSE)
    }
}

/// For how long a value has been the same.
#[derive(Default)]
struct Stillness<T> {
    value: T,
    time: Duration,
}

impl<T: PartialEq> Stillness<T> {
    fn update(&mut self, value: T, elapsed: Duration) -> Duration {
        self.time = if value == self.value { self.time + elapsed } else { Duration::ZERO };
        self.value = value;
        self.time
    }
}

/// The watchdog's thread. It ends when the communicator is closed or aborted.
pub(super) fn run(health: &Health, alarm: &Alarm) -> Result<()> {
    let (mut device, mut call) = (Stillness::default(), Stillness::default());
    let mut last_look = Instant::now();
    let mut alarmed_by = None;
    while health.check().is_ok() {
        alarmed_by = alarm.listen(health.pause());
        let control = lock(&health.control);
        let Some(raw) = *control else { return Ok(()) };
        // SAFETY: it is alive while it is under the lock.
        let status = unsafe { raw.background_status() };
        // Time in which the whole process was stopped, as in a debugger, is nobody's fault.
        let elapsed = std::mem::replace(&mut last_look, Instant::now()).elapsed();
        let elapsed = elapsed.min(LONGEST_PAUSE * 4);
        let [calls, idle_looks, advances] = [&health.calls, &health.idle_looks, &health.advances]
            .map(|count| count.load(Ordering::Relaxed));
        let longest = if closing::is_exiting() { TIMEOUT_AT_EXIT } else { Duration::MAX };
        let limit = health.timeout().min(longest);
        let is_device_stuck = device.update((idle_looks, advances), elapsed) > limit;
        let is_call_stuck = call.update((calls, advances), elapsed) > limit && calls % 2 == 1;

        let lost = |message| Error::new(ErrorKind::Communication, message);
        if let Some(rank) = alarmed_by {
            health.fail(lost(format!("rank {rank} gave up on the communicator")));
        } else if ![0, IN_PROGRESS].contains(&status.code()) {
            let cause = error_of(raw.major, status);
            health.fail(lost("the connection to another rank broke".to_owned()).with_source(cause));
        } else if is_device_stuck || is_call_stuck {
            health.fail(lost(format!(
                "a collective made no progress within the timeout of {limit:?}, so another rank \
                 has died, hangs or is late"
            )));
        }
    }
    if alarmed_by.is_none() {
        alarm.raise();
    }
    std::thread::sleep(TIME_TO_HEAR_ALARM);
    let mut control = lock(&health.control);
    // SAFETY: it was taken, and no call but this module's ever uses it.
    control.take().map_or(Ok(()), |control| unsafe { control.abort() })
}
