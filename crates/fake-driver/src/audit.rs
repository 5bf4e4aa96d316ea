//! What random programs need of the fake: the host's own accesses, other threads' turns in the
//! middle of an operation, a count of what is alive, and a way to run without end.

use std::cell::Cell;
use std::collections::BTreeMap;

use crate::Fake;
use crate::driver::{self, CONTEXTS, Kind};
use crate::memory::{HOST, Touch};
use crate::timeline::Clock;

type Turn<'a> = &'a mut dyn FnMut();

thread_local!(static OTHERS: Cell<Option<Turn<'static>>> = const { Cell::new(None) });

/// Called on each side of a function. The library holds no lock that others need as it queues work.
pub fn give_way(function: &str) {
    let queues_work = ["cuMemcpy", "cuMemset", "cuLaunchKernel", "cuMemPrefetch", "cuGraphLaunch"];
    let Some(others) = OTHERS.take() else { return };
    if queues_work.iter().any(|start| function.starts_with(start)) {
        let own = CONTEXTS.with(|stack| stack.take());
        others();
        CONTEXTS.with(|stack| stack.replace(own));
    }
    OTHERS.set(Some(others));
}

impl Fake {
    /// Runs `work`, and calls `others` just before and just after each call that queues work.
    ///
    /// To the library, that is another thread running at the worst moments, but it is repeatable.
    pub fn interleave<T>(&self, others: Turn<'_>, work: impl FnOnce() -> T) -> T {
        struct Withdraw;
        impl Drop for Withdraw {
            fn drop(&mut self) {
                OTHERS.set(None);
            }
        }
        let _withdraw = Withdraw;
        // SAFETY: it is withdrawn before the borrow ends.
        OTHERS.set(Some(unsafe { std::mem::transmute::<Turn<'_>, Turn<'static>>(others) }));
        work()
    }

    /// Reports a race unless the host has waited for all work that conflicts with this access.
    pub fn touch_from_host(&self, address: u64, bytes: usize, writes: bool) {
        let range = (address, bytes, if writes { Touch::Write } else { Touch::Read });
        driver::with(|driver| {
            let touched = driver.memory.touch(range, ((0, 0), &driver.timeline.host), "the host");
            driver.violations.extend(touched.err().map(|what| format!("the host {what}")));
        });
    }

    /// What a census calls pinned blocks of the sizes that the library keeps for reuse.
    pub const KEPT_BLOCKS: &str = "host memory of 512 bytes, or twice that, and so on";

    /// How many objects are alive, by the function that made them, and how many blocks of memory.
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        driver::with(|driver| {
            let mut counts = BTreeMap::new();
            let owned =
                driver.objects.values().filter(|it| !matches!(it.kind, Kind::Kernel { .. }));
            owned.for_each(|object| *counts.entry(object.made_by).or_default() += 1);
            for block in driver.memory.live() {
                let kind = match block.device {
                    HOST if block.len >= 512 && block.len.is_power_of_two() => Self::KEPT_BLOCKS,
                    HOST => "host memory",
                    _ => "device memory",
                };
                *counts.entry(kind).or_default() += 1;
            }
            counts.insert("textures and surfaces", driver.texture_objects.len());
            counts
        })
    }

    /// Does all queued work, and forgets it, the calls and the freed memory.
    pub fn start_afresh(&self) {
        driver::with(|driver| {
            driver.finish();
            driver.memory.forget_the_past();
            (driver.timeline.host, driver.queued) = Default::default();
            (driver.calls, driver.launches, driver.hints) = Default::default();
            driver.sleeping_events.retain(|event| driver.objects.contains_key(event));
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
