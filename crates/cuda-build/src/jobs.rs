//! Running compilers in parallel, within Cargo's limit on jobs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, OnceLock};
use std::{env, panic, thread};

use jobserver::{Acquired, Client};

use crate::Result;

static JOBSERVER: LazyLock<Option<Client>> = LazyLock::new(|| {
    // SAFETY: Cargo names pipes that it leaves open for this, and they are only duplicated.
    unsafe { Client::from_env_ext(true) }.client.ok()
});

/// The most jobs that may run at once, even if Cargo has none of its own running.
pub(crate) fn limit() -> usize {
    let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
    jobs.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
}

/// Calls `work` on each task, and gives the results in the tasks' order. After a failure no task is
/// started, and the error is that of the earliest task that failed. Every thread has ended on return.
pub(crate) fn run<T: Sync, R: Send + Sync>(
    tasks: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    run_within(JOBSERVER.as_ref(), limit(), tasks, work)
}

fn run_within<T: Sync, R: Send + Sync>(
    jobserver: Option<&Client>,
    limit: usize,
    tasks: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let results: Vec<_> = tasks.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let take_tasks = &|| {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(task) = tasks.get(index) else { return };
            if results[index].get_or_init(|| work(task)).is_err() {
                next.fetch_max(tasks.len(), Ordering::Relaxed);
            }
        }
    };
    // The build script has one job of its own, which needs no token.
    let extra_jobs = limit.min(tasks.len()).saturating_sub(1);
    thread::scope(|scope| {
        let mut threads = Vec::new();
        match jobserver.filter(|_| extra_jobs > 0) {
            None => {
                threads.extend((0..extra_jobs).map(|_| scope.spawn(take_tasks)));
                take_tasks();
            }
            Some(jobserver) => {
                let (sender, tokens) = mpsc::channel();
                let no_more_tasks = NoMoreTasks(sender.clone());
                threads.push(scope.spawn(move || {
                    let _on_return_or_panic = no_more_tasks;
                    take_tasks();
                }));
                // Without the helper, or once a token cannot be had, the running jobs do the rest.
                let helper = jobserver
                    .clone()
                    .into_helper_thread(move |token| drop(sender.send(token.ok())));
                if let Ok(helper) = helper {
                    (0..extra_jobs).for_each(|_| helper.request_token());
                    while let Ok(Some(token)) = tokens.recv() {
                        threads.push(scope.spawn(move || {
                            let _held = token;
                            take_tasks();
                        }));
                    }
                }
            }
        }
        // A scope waits for its threads' closures, and not for the threads to end.
        for thread in threads {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// Ends the wait for tokens when it is dropped.
struct NoMoreTasks(Sender<Option<Acquired>>);

impl Drop for NoMoreTasks {
    fn drop(&mut self) {
        let _ = self.0.send(None);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use super::*;
    use crate::Error;

    /// How many threads ran tasks. Each task waits until `expected` run at once.
    fn threads_used(jobserver: Option<&Client>, limit: usize, expected: usize) -> usize {
        let barrier = Barrier::new(expected);
        let threads = run_within(jobserver, limit, &[(); 60], |()| {
            barrier.wait();
            Ok(thread::current().id())
        });
        threads.unwrap().into_iter().collect::<HashSet<_>>().len()
    }

    #[test]
    fn one_job_runs_for_each_token_and_one_more_and_every_token_is_given_back() {
        for tokens in [0, 2] {
            let jobserver = Client::new(tokens).unwrap();
            assert_eq!(threads_used(Some(&jobserver), 16, tokens + 1), tokens + 1);
            assert_eq!(jobserver.available().unwrap(), tokens);
        }
    }

    #[test]
    fn the_number_of_jobs_is_a_limit_with_or_without_a_jobserver() {
        assert_eq!(threads_used(None, 4, 4), 4);
        assert_eq!(threads_used(Some(&Client::new(9).unwrap()), 2, 2), 2);
    }

    #[test]
    fn no_task_starts_after_a_failure() {
        let started = AtomicUsize::new(0);
        let outcome = run_within(None, 1, &[0, 1, 2, 3], |&task| {
            started.fetch_add(1, Ordering::Relaxed);
            if task == 0 { Ok(()) } else { Err(Error::new(format!("task {task}"))) }
        });
        assert_eq!((&*outcome.unwrap_err().to_string(), started.into_inner()), ("task 1", 2));
    }
}
