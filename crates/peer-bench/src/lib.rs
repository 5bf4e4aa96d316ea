//! What the benchmarks share. docs/performance.md has their results.

mod contest;
pub mod launch;
pub mod raw;

pub use contest::{Contender, Contest, criterion, timed};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/from-cudarc.md")]
struct MovingFromCudarc;
