//! The caller queues every slot, and threads empty them as they arrive.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::super::host_copy::HostCopy;
use super::super::workers;
use super::{LARGE, PIECE, SHORTEST_COPY, helpers_for, take_slots};
use crate::base::error::Result;
use crate::base::sync::spin;
use crate::stream::Stream;

/// As [`download`](super::super::download), if there are slots for all of it.
pub(in super::super) fn download(
    stream: &Stream,
    address: u64,
    destination: &mut [MaybeUninit<u8>],
) -> Result<Option<()>> {
    let (len, start) = (destination.len(), destination.as_mut_ptr().expose_provenance());
    // No piece can be copied before its whole slot has arrived, so a short download spreads out.
    let share = (len / 4).next_power_of_two().clamp(SHORTEST_COPY, LARGE);
    let (helpers, mut places) = (helpers_for(len)?, Vec::new());
    let Some(mut slots) = take_slots(stream, len.div_ceil(share))? else { return Ok(None) };
    for (slot, at) in slots.iter_mut().zip((0..len).step_by(share)) {
        slot.queue(stream, |to| {
            places.push(to.expose_provenance());
            let (from, bytes) = (address + at as u64, share.min(len - at));
            // SAFETY: the slot has room for its share, whose place is in the source.
            unsafe { call!(cuMemcpyDtoHAsync(to, from, bytes, stream.raw())) }
        })?;
    }
    // Helpers have nothing to do until the first share has arrived.
    slots[0].idle(0)?;

    let (claimed, arrived) = (AtomicUsize::new(0), AtomicUsize::new(share.min(len)));
    let empty_one = || {
        let end = arrived.load(Ordering::Acquire);
        let claim = |at| (at < end).then_some(at + PIECE);
        let Ok(at) = claimed.fetch_update(Ordering::Relaxed, Ordering::Relaxed, claim) else {
            return false;
        };
        let from = ptr::with_exposed_provenance(places[at / share] + at % share);
        // SAFETY: a piece lies in one share, which has arrived, and only this thread claimed it.
        unsafe {
            let piece = std::slice::from_raw_parts(from, PIECE.min(len - at));
            HostCopy::Uncached.run(piece, ptr::with_exposed_provenance_mut(start + at));
        }
        true
    };
    // A helper leaves if nothing arrives, as after a failure or behind another thread's kernel.
    let empty_next = || match claimed.load(Ordering::Relaxed) < len {
        true => empty_one().then_some(true),
        false => Some(false),
    };
    workers::alongside(helpers, &|| while spin(empty_next) == Some(true) {}, || {
        for (index, slot) in slots.iter_mut().enumerate().skip(1) {
            while !slot.has_arrived()? && empty_one() {}
            slot.idle(0)?;
            arrived.store(len.min((index + 1) * share), Ordering::Release);
        }
        while empty_one() {}
        Ok(Some(()))
    })
}
