//! Threads that poll: one that queries an event until it is complete, and the release thread of
//! `cuda-core`, whose calls come at times that no test controls.

use std::cell::Cell;

use crate::timeline::Handle;
use crate::{Fake, driver};

/// How many failed queries of an event in a row stand for enough time for its work.
const QUERIES_UNTIL_COMPLETE: u32 = 20;

thread_local! {
    /// The event that this thread is polling, and how many of its queries in a row have failed.
    static POLLED: Cell<(Handle, u32)> = const { Cell::new((0, 0)) };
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
    POLLED.set((0, 0));
}

/// Counts a failed query, and says whether the thread has polled for long enough.
pub fn has_polled_enough(event: Handle) -> bool {
    let (polled, failures) = POLLED.get();
    let failures = if polled == event { failures + 1 } else { 1 };
    POLLED.set((event, failures % QUERIES_UNTIL_COMPLETE));
    failures == QUERIES_UNTIL_COMPLETE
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
