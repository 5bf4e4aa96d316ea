//! Telling the first call of a kind, in which a library may load its kernels.
//!
//! Loading a kernel waits for the whole device and blocks other threads' driver calls meanwhile, so it
//! would deadlock with a host function that calls the driver. `ext::set_up` keeps the two apart, but
//! waits for the host functions that are queued, which a warm call must not do.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::{AtomicU64, Ordering};

use cuda_core::{Device, Result, ext};

/// How many kinds are remembered. One that is forgotten only takes the first call's path again.
const REMEMBERED: usize = 4096;

/// The hashes of the kinds that have run, each in the place that it picks.
static SEEN: [AtomicU64; REMEMBERED] = [const { AtomicU64::new(0) }; REMEMBERED];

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
    let seen = &SEEN[hash as usize % REMEMBERED];
    if seen.load(Ordering::Relaxed) == hash {
        return work();
    }
    ext::set_up(device, work).inspect(|_| seen.store(hash, Ordering::Relaxed))
}
