//! Threads that poll: one that queries an event until it is complete, and the release thread of
//! `cuda-core`, whose calls come at times that no test controls.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::timeline::Handle;
use crate::{Fake, driver};

/// How many failed queries of an event in one run of queries stand for enough time for its work.
const QUERIES_UNTIL_COMPLETE: u32 = 20;

thread_local! {
    /// The events that this thread is polling, and how many queries of each have failed.
    static POLLED: RefCell<BTreeMap<Handle, u32>> = const { RefCell::new(BTreeMap::new()) };
    static IS_RELEASE_THREAD: bool = std::thread::current().name() == Some("cuda release");
}

pub fn is_release_thread() -> bool {
    IS_RELEASE_THREAD.with(|it| *it)
}

/// Ends this thread's run of queries, unless the call is one that a polling loop makes.
pub fn note_call(name: &str) {
    if !(name == "cuEventQuery" || name.ends_with("Current") || name.contains("ThreadExchange")) {
        end_run_of_queries();
    }
}

pub fn end_run_of_queries() {
    _ = POLLED.try_with(RefCell::take);
}

/// Counts a failed query, and says whether the thread has polled for long enough. That ends the run,
/// so of several events that are polled in turn, only the first completes.
pub fn has_polled_enough(event: Handle) -> bool {
    let count = |polled: &RefCell<BTreeMap<Handle, u32>>| {
        *polled.borrow_mut().entry(event).and_modify(|failures| *failures += 1).or_insert(1)
    };
    // A thread that is ending has lost its counts, and must not poll for ever.
    let is_enough = POLLED.try_with(count).unwrap_or(u32::MAX) >= QUERIES_UNTIL_COMPLETE;
    if is_enough {
        end_run_of_queries();
    }
    is_enough
}

impl Fake {
    /// Treats the thread named "cuda release" like any other from now on.
    ///
    /// Until then its calls are not logged, paused or made to fail, and its queries give
    /// `CUDA_ERROR_NOT_READY`.
    pub fn let_release_thread_work(&self) {
        driver::with(|driver| driver.lets_release_thread_work = true);
    }
}
