//! Threads fill the slots, and the caller sends what is ready.

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::super::host_copy::HostCopy;
use super::super::workers;
use super::{LARGE, PIECE, SHORTEST_COPY, helpers_for, take_slots};
use crate::base::error::Result;
use crate::stream::Stream;

/// As [`upload`](super::super::upload), if there are slots for all of it.
pub(in super::super) fn upload(stream: &Stream, source: &[u8], address: u64) -> Result<Option<()>> {
    let (helpers, mut places) = (helpers_for(source.len())?, Vec::new());
    let Some(mut slots) = take_slots(stream, source.len().div_ceil(LARGE))? else {
        return Ok(None);
    };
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
        unsafe { HostCopy::Uncached.run(piece, ptr::with_exposed_provenance_mut(place)) };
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
    workers::alongside(helpers, &|| while fill_one() {}, &mut send_all)
}
