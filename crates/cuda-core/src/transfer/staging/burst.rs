//! An upload that fits in the slots whole, and is too short to hide its start and its end.
//!
//! Threads fill small pieces in the order of their addresses, so the bus is busy from the first
//! one. Only the caller talks to the driver, since threads that meet in its lock are put to sleep.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::slots::{LARGE, Slot};
use super::write_through::write_through;
use super::{MIB, helpers, threads_for};
use crate::{Result, Stream};

/// Half of the default limit, so that the next upload can fill slots while this one drains.
pub(super) const LONGEST: usize = 32 * MIB;
const PIECE: usize = 64 << 10;
/// A shorter copy would cost the caller more than it takes on the bus.
const SHORTEST_COPY: usize = MIB / 2;

/// As [`upload`](super::upload), if there are slots for all of it.
pub(super) fn upload(stream: &Stream, source: &[u8], address: u64) -> Result<Option<()>> {
    let _current = stream.device().enter()?;
    let threads = threads_for(source.len())?.min(source.len().div_ceil(SHORTEST_COPY / 2));
    let (mut slots, mut places) = (Vec::new(), Vec::new());
    for _ in 0..source.len().div_ceil(LARGE) {
        let Some(slot) = Slot::take(stream, LARGE)? else { return Ok(None) };
        slots.push(slot);
    }
    for slot in &mut slots {
        places.push(slot.idle(LARGE)?.as_mut_ptr().expose_provenance());
    }
    let mut filled = Vec::new();
    filled.resize_with(source.len().div_ceil(PIECE), AtomicBool::default);
    let next = AtomicUsize::new(0);
    let fill_one = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let Some(piece) = source.chunks(PIECE).nth(index) else { return false };
        let place = places[index * PIECE / LARGE] + index * PIECE % LARGE;
        // SAFETY: this part of an idle slot belongs to the piece, which only this thread claimed.
        unsafe { write_through(piece, ptr::with_exposed_provenance_mut(place)) };
        filled[index].store(true, Ordering::Release);
        true
    };
    let mut send_all = || {
        let (mut sent, mut ready) = (0, 0);
        while sent < source.len() {
            while filled.get(ready).is_some_and(|filled| filled.load(Ordering::Acquire)) {
                ready += 1;
            }
            let slot_end = source.len().min((sent / LARGE + 1) * LARGE);
            let end = slot_end.min(ready * PIECE);
            if end == slot_end || end - sent >= SHORTEST_COPY {
                let (to, len) = (address + sent as u64, end - sent);
                // SAFETY: the slot holds these bytes, and their place is in the destination.
                slots[sent / LARGE].queue(stream, |slot| unsafe {
                    call!(cuMemcpyHtoDAsync(to, slot.byte_add(sent % LARGE), len, stream.raw()))
                })?;
                sent = end;
            } else if !fill_one() {
                std::thread::yield_now();
            }
        }
        Ok(Some(()))
    };
    helpers::alongside(threads - 1, &|| while fill_one() {}, &mut send_all)
}
