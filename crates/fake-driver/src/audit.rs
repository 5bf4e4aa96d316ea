//! Support for the random programs of the `proof` crate: race checks of the host's own accesses,
//! repeatable interleaving of threads, counts of live objects, and clearing the history between
//! programs.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::Fake;
use crate::driver::{self, CONTEXTS, Kind};
use crate::memory::{HOST, Touch};
use crate::timeline::Clock;

type Callback<'a> = &'a mut dyn FnMut();

thread_local!(static INTERLEAVED: Cell<Option<Callback<'static>>> = const { Cell::new(None) });

/// Runs the callback of [`Fake::interleave`], if `function` queues work on a stream.
///
/// It is called before and after every driver call. The callback can use `cuda-core` without a
/// deadlock, since that holds no lock that another thread needs while it queues work.
pub fn run_interleaved(function: &str) {
    let queues_work = ["cuMemcpy", "cuMemset", "cuLaunchKernel", "cuMemPrefetch", "cuGraphLaunch"];
    let Some(others) = INTERLEAVED.take() else { return };
    if queues_work.iter().any(|start| function.starts_with(start)) {
        // Another thread would start with no current context.
        let own_contexts = CONTEXTS.with(|stack| stack.take());
        others();
        CONTEXTS.with(|stack| stack.replace(own_contexts));
    }
    INTERLEAVED.set(Some(others));
}

impl Fake {
    /// Runs `work`, and calls `others` just before and just after each call that queues work.
    ///
    /// To `cuda-core`, `others` is another thread that runs at the worst moments, but repeatably.
    pub fn interleave<T>(&self, others: Callback<'_>, work: impl FnOnce() -> T) -> T {
        struct ClearOnDrop;
        impl Drop for ClearOnDrop {
            fn drop(&mut self) {
                INTERLEAVED.set(None);
            }
        }
        let _clear_callback = ClearOnDrop;
        // SAFETY: the guard clears the callback before the borrow of `others` ends.
        INTERLEAVED
            .set(Some(unsafe { std::mem::transmute::<Callback<'_>, Callback<'static>>(others) }));
        work()
    }

    /// Reports a race unless the host has waited for all work that conflicts with this access.
    pub fn touch_from_host(&self, address: u64, bytes: usize, writes: bool) {
        let range = (address, bytes, if writes { Touch::Write } else { Touch::Read });
        driver::with(|driver| {
            let touched = crate::api::check_reach(driver, HOST, address, bytes).and_then(|()| {
                driver.memory.touch(range, ((0, 0), &driver.timeline.host), "the host")
            });
            driver.violations.extend(touched.err().map(|what| format!("the host {what}")));
        });
    }

    /// Counts live objects by the driver function that created them, and memory blocks by kind.
    pub fn count_live_objects(&self) -> BTreeMap<&'static str, usize> {
        driver::with(|driver| {
            let mut counts = BTreeMap::new();
            let owned =
                driver.objects.values().filter(|it| !matches!(it.kind, Kind::Kernel { .. }));
            owned.for_each(|object| *counts.entry(object.created_by).or_default() += 1);
            for block in driver.memory.live() {
                let kind = match block.device {
                    _ if block.is_mapping() => "cuMemMap",
                    HOST => "host memory",
                    _ => "device memory",
                };
                *counts.entry(kind).or_default() += 1;
            }
            let others = [
                ("cuMemCreate", driver.physical_memory.len()),
                ("cuMemAddressReserve", driver.memory.reservations.len()),
            ];
            counts.extend(others.into_iter().filter(|(_, count)| *count > 0));
            counts.insert("textures and surfaces", driver.texture_objects.len());
            counts
        })
    }

    /// Runs all queued work, then clears the clocks, the logs of calls and the freed blocks.
    ///
    /// This keeps the fake's memory bounded when one process runs many programs.
    pub fn finish_and_clear_history(&self) {
        driver::with(|driver| {
            driver.finish();
            driver.ledger = None;
            driver.memory.clear_history();

            (driver.timeline.host, driver.queued) = Default::default();
            (driver.calls, driver.launches, driver.hints, driver.stalls) = Default::default();
            driver.blocking_sync_events.retain(|event| driver.objects.contains_key(event));
            for object in driver.objects.values_mut() {
                if let Kind::Stream(clock)
                | Kind::Event(clock)
                | Kind::Module { launches: clock, .. } = &mut object.kind
                {
                    *clock = Clock::default();
                }
            }
        });
    }
}
