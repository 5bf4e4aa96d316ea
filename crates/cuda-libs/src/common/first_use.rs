//! Telling the first call of a kind, in which a library may load its kernels.
//!
//! Loading a kernel waits for the whole device and blocks other threads' driver calls meanwhile, so it
//! would deadlock with a host function that calls the driver. `ext::set_up` keeps the two apart, but
//! waits for the host functions that are queued, which a warm call must not do.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use cuda_core::{Device, Result, ext};

/// The table remembers up to `SETS * WAYS` kinds. One that is forgotten takes the first call's path again.
const SETS: usize = 1024;
/// Kinds whose hashes pick one set do not displace each other until there are more than this many.
const WAYS: usize = 8;

static SEEN: Seen = Seen::new();

/// The hashes of the kinds that have run. Looking one up takes no lock, and reads one cache line.
struct Seen {
    sets: [Set; SETS],
    /// Picks which way of a full set goes.
    additions: AtomicUsize,
}

#[repr(align(64))]
struct Set([AtomicU64; WAYS]);

impl Seen {
    const fn new() -> Self {
        let sets = [const { Set([const { AtomicU64::new(0) }; WAYS]) }; SETS];
        Self { sets, additions: AtomicUsize::new(0) }
    }

    #[inline]
    fn way_with(&self, hash: u64, content: u64) -> Option<&AtomicU64> {
        self.sets[hash as usize % SETS].0.iter().find(|way| way.load(Ordering::Relaxed) == content)
    }

    fn add(&self, hash: u64) {
        let turn = self.additions.fetch_add(1, Ordering::Relaxed) % WAYS;
        let way = self.way_with(hash, hash).or_else(|| self.way_with(hash, 0));
        way.unwrap_or(&self.sets[hash as usize % SETS].0[turn]).store(hash, Ordering::Relaxed);
    }
}

/// Runs `work`, inside `ext::set_up` if no call of this kind has succeeded on the device yet.
///
/// `kind` holds what the library chooses its kernels by: the function, the types and the shapes.
/// `work` is run again if it fails for want of memory, so it must have changed nothing by then.
#[inline]
pub(crate) fn run<R>(
    device: &Device,
    kind: impl Hash,
    mut work: impl FnMut() -> Result<R>,
) -> Result<R> {
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((device.ordinal(), kind));
    if SEEN.way_with(hash, hash).is_some() {
        return work();
    }
    ext::set_up(device, work).inspect(|_| SEEN.add(hash))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_that_pick_one_set_are_all_remembered_until_it_is_full() {
        let (seen, hashes) = (Seen::new(), (1..=WAYS as u64 + 1).map(|n| n * SETS as u64 + 5));
        let remembered = || hashes.clone().filter(|it| seen.way_with(*it, *it).is_some()).count();
        for (count, hash) in (1..).zip(hashes.clone()) {
            seen.add(hash);
            seen.add(hash);
            assert!(seen.way_with(hash, hash).is_some());
            assert_eq!(remembered(), WAYS.min(count));
        }
    }
}
