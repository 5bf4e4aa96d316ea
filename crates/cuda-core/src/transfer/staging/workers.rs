//! Threads that help with large copies. They start on first need, and sleep between copies.

use std::cell::Cell;
use std::sync::{Condvar, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::settings::Setting;
use crate::base::sync::{Guard, lock, lock_eagerly, spawn, spin};

/// With two slots each, this many use all of the default staging memory.
const MOST_THREADS: usize = 16;

static THREADS: Setting = Setting::new("CUDA_CORE_COPY_THREADS");

/// Sets the most threads that one upload or download uses, counting its caller. 1 is no helpers.
///
/// It starts as `CUDA_CORE_COPY_THREADS`, or else 16. The CPUs that the caller may use bound it.
pub fn set_copy_threads(threads: usize) {
    THREADS.set(threads);
}

pub(super) fn copy_threads() -> Result<usize> {
    // Affinity and quotas can change, but asking reads files, so the answer serves for a second.
    // It is this thread's own, as helpers that it starts inherit its affinity.
    thread_local!(static CPUS: Cell<Option<(Instant, usize)>> = const { Cell::new(None) });
    let recent = CPUS.get().filter(|(asked, _)| asked.elapsed() < Duration::from_secs(1));
    let answer = recent.unwrap_or_else(|| {
        (Instant::now(), thread::available_parallelism().map_or(1, usize::from))
    });
    CPUS.set(Some(answer));
    Ok(THREADS.get()?.unwrap_or(MOST_THREADS).clamp(1, answer.1))
}

type Task = &'static (dyn Fn() + Sync);

struct Job {
    id: u64,
    task: Task,
    vacancies: usize,
    running: usize,
}

struct WorkerPool {
    jobs: Vec<Job>,
    next_id: u64,
    helpers: usize,
    asleep: Vec<Thread>,
}

static WORKER_POOL: Mutex<WorkerPool> =
    Mutex::new(WorkerPool { jobs: Vec::new(), next_id: 0, helpers: 0, asleep: Vec::new() });
static LEFT: Condvar = Condvar::new();

/// Runs `own` here, while up to `count` helpers run `task`. Those that are busy are not waited for.
pub(super) fn alongside<R>(count: usize, task: &(dyn Fn() + Sync), own: impl FnOnce() -> R) -> R {
    // SAFETY: dropping the guard waits until no helper has the task, and it is dropped here.
    let task = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Task>(task) };
    let _job = (count > 0).then(|| JobGuard::new(count, task));
    own()
}

/// A job that helpers may join until this is dropped, which waits for those that have.
struct JobGuard(u64);

impl JobGuard {
    fn new(count: usize, task: Task) -> Self {
        let mut pool = lock(&WORKER_POOL);
        while pool.helpers < count && spawn("cuda copy", serve).is_ok() {
            pool.helpers += 1;
        }
        pool.next_id += 1;
        let id = pool.next_id;
        pool.jobs.push(Job { id, task, vacancies: count, running: 0 });
        wake(pool, count.min(4));
        Self(id)
    }
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        let is_running = |pool: &mut WorkerPool| {
            pool.jobs.iter_mut().filter(|job| job.id == self.0).any(|job| {
                job.vacancies = 0;
                job.running > 0
            })
        };
        spin(|| (!is_running(&mut lock_eagerly(&WORKER_POOL))).then_some(()));
        let mut pool = lock_eagerly(&WORKER_POOL);
        while is_running(&mut pool) {
            pool = pool.wait(&LEFT);
        }
        pool.jobs.retain(|job| job.id != self.0);
    }
}

fn serve() {
    loop {
        let mut pool = lock_eagerly(&WORKER_POOL);
        let Some(job) = pool.jobs.iter_mut().find(|job| job.vacancies > 0) else {
            pool.asleep.push(thread::current());
            drop(pool);
            thread::park();
            continue;
        };
        (job.vacancies, job.running) = (job.vacancies - 1, job.running + 1);
        let (id, task) = (job.id, job.task);
        let more = job.vacancies.min(2);
        wake(pool, more);
        {
            // A piece that was claimed and not copied would pass for done. Only a user's logger
            // can panic here.
            let _abort = AbortOnPanic;
            task();
        }
        lock_eagerly(&WORKER_POOL)
            .jobs
            .iter_mut()
            .filter(|job| job.id == id)
            .for_each(|job| job.running -= 1);
        LEFT.notify_all();
    }
}

/// Waking a thread takes its waker some microseconds, so the woken share the work.
fn wake(mut pool: Guard<'_, WorkerPool>, count: usize) {
    let staying = pool.asleep.len().saturating_sub(count);
    let woken = pool.asleep.split_off(staying);
    drop(pool);
    woken.iter().for_each(Thread::unpark);
}

struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            std::process::abort();
        }
    }
}
