//! Checks that a program leaves nothing behind.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fake_driver::Fake;

use crate::Machine;

/// The threads that serve futures give back a cancelled download's memory in their own time.
const PATIENCE: Duration = Duration::from_secs(10);
/// The library keeps events for reuse. This is more than any one program needs, so that even a slow
/// leak comes to light.
const MOST_EVENTS: usize = 200;

/// The driver's objects, by the function that made them.
pub type Counts = BTreeMap<&'static str, usize>;

/// What is alive once every pool is trimmed, which must leave it with nothing.
pub fn count_after_trim(fake: &Fake, machine: &Machine) -> Result<Counts, String> {
    for pool in machine.trim().map_err(|error| error.to_string())? {
        if (pool.used, pool.reserved, pool.deferred, pool.deferred_objects) != (0, 0, 0, 0) {
            return Err(format!("a leak: a trimmed pool has {pool:?}"));
        }
    }
    let mut counts = fake.count_live_objects();
    if let Some(events) = counts.remove("cuEventCreate").filter(|count| *count > MOST_EVENTS) {
        return Err(format!("a leak: there are {events} events"));
    }
    if machine.is_fresh {
        // The first await makes streams that the device keeps.
        counts.remove("cuStreamCreate");
    }
    Ok(counts)
}

/// Checks that the same objects are alive as when the machine was new.
pub fn check(fake: &Fake, machine: &Machine) -> Result<(), String> {
    let start = Instant::now();
    loop {
        let leak = match count_after_trim(fake, machine) {
            Ok(counts) if counts == machine.objects => return Ok(()),
            Ok(counts) => format!("a leak: {:?} became {counts:?}", machine.objects),
            Err(leak) => leak,
        };
        if start.elapsed() > PATIENCE {
            return Err(leak);
        }
        std::thread::sleep(start.elapsed() / 8);
    }
}
