//! Threads that help with large copies. They start on first need, and sleep between copies.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::Result;
use crate::settings::Setting;
use crate::sync::{lock, lock_eagerly, spawn, spin};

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

struct Board {
    jobs: Vec<Job>,
    next_id: u64,
    helpers: usize,
    asleep: Vec<Thread>,
}

static BOARD: Mutex<Board> =
    Mutex::new(Board { jobs: Vec::new(), next_id: 0, helpers: 0, asleep: Vec::new() });
static LEFT: Condvar = Condvar::new();

/// Runs `own` here, while up to `count` helpers run `task`. Those that are busy are not waited for.
pub(super) fn alongside<R>(count: usize, task: &(dyn Fn() + Sync), own: impl FnOnce() -> R) -> R {
    // SAFETY: dropping the posting waits until no helper has the task, and it is dropped here.
    let task = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Task>(task) };
    let _posting = (count > 0).then(|| Posting::new(count, task));
    own()
}

struct Posting(u64);

impl Posting {
    fn new(count: usize, task: Task) -> Self {
        let mut board = lock(&BOARD);
        while board.helpers < count && spawn("cuda copy", Box::new(serve)).is_ok() {
            board.helpers += 1;
        }
        board.next_id += 1;
        let id = board.next_id;
        board.jobs.push(Job { id, task, vacancies: count, running: 0 });
        wake(board, count.min(4));
        Self(id)
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        let is_running = |board: &mut Board| {
            board.jobs.iter_mut().filter(|job| job.id == self.0).any(|job| {
                job.vacancies = 0;
                job.running > 0
            })
        };
        spin(|| (!is_running(&mut lock_eagerly(&BOARD))).then_some(()));
        let mut board = LEFT
            .wait_while(lock_eagerly(&BOARD), is_running)
            .unwrap_or_else(PoisonError::into_inner);
        board.jobs.retain(|job| job.id != self.0);
    }
}

fn serve() {
    loop {
        let mut board = lock_eagerly(&BOARD);
        let Some(job) = board.jobs.iter_mut().find(|job| job.vacancies > 0) else {
            board.asleep.push(thread::current());
            drop(board);
            thread::park();
            continue;
        };
        (job.vacancies, job.running) = (job.vacancies - 1, job.running + 1);
        let (id, task) = (job.id, job.task);
        let more = job.vacancies.min(2);
        wake(board, more);
        {
            // A piece that was claimed and not copied would pass for done. Only a user's logger
            // can panic here.
            let _abort = AbortOnPanic;
            task();
        }
        lock_eagerly(&BOARD)
            .jobs
            .iter_mut()
            .filter(|job| job.id == id)
            .for_each(|job| job.running -= 1);
        LEFT.notify_all();
    }
}

/// Waking a thread takes its waker some microseconds, so the woken share the work.
fn wake(mut board: MutexGuard<'_, Board>, count: usize) {
    let staying = board.asleep.len().saturating_sub(count);
    let woken = board.asleep.split_off(staying);
    drop(board);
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
