//! What the benchmarks share. docs/performance.md has their results.

pub mod api;
mod contest;
pub mod launch;
pub mod memory_kinds;
pub mod raw;
mod threads;

pub use contest::{Contender, Contest, abort_after, criterion, is_wanted, play, timed};
pub use threads::{THREADS, on_threads};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/from-cudarc.md")]
struct MovingFromCudarc;
