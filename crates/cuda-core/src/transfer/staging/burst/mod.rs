//! Copies that fit in the slots whole, and are too short to hide their start and their end.
//!
//! Threads copy small pieces in the order of their addresses, so that they keep pace with the bus.
//! Only the caller talks to the driver, since threads that meet in its lock are put to sleep.

mod download;
mod upload;

pub(super) use download::download;
pub(super) use upload::upload;

use super::MIB;
use super::slots::{LARGE, Slot};
use crate::base::error::Result;
use crate::stream::Stream;

/// Half of the default limit, so that the next upload can fill slots while this one drains.
pub(super) const LONGEST: usize = 32 * MIB;
const PIECE: usize = 64 << 10;
/// A shorter copy would cost the caller more than it takes on the bus.
const SHORTEST_COPY: usize = MIB / 2;

fn helpers_for(bytes: usize) -> Result<usize> {
    Ok(super::threads_for(bytes)?.min(bytes.div_ceil(SHORTEST_COPY / 2)) - 1)
}

fn take_slots(stream: &Stream, count: usize) -> Result<Option<Vec<Slot>>> {
    (0..count).map(|_| Slot::take(stream, LARGE)).collect()
}
