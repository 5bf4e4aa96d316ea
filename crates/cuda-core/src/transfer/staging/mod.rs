//! Copies between ordinary host memory and the device, in pieces through pinned memory.
//!
//! The driver does the same on one thread, at a sixth of the bus's speed. Here several threads each
//! keep two pieces going. The device only ever touches the pinned slots, so whatever fails, the
//! caller's slice is free on return.

mod burst;
mod host_copy;
mod slots;
mod workers;

use std::mem::MaybeUninit;
use std::sync::Mutex;

pub(super) use slots::SMALL;
pub use slots::set_staging_limit;
pub use workers::set_copy_threads;

use self::host_copy::HostCopy;
use self::slots::Slot;
use crate::base::error::Result;
use crate::base::sync::lock_eagerly;
use crate::memory::View;
use crate::stream::Stream;
use crate::stream::Work;

const MIB: usize = 1 << 20;
/// The longest upload that can be left in the slots whole.
pub(super) const LONGEST_WITH_NO_WAIT: usize = burst::LONGEST;

/// How a copy is divided.
struct Plan {
    threads: usize,
    piece: usize,
    /// Threads that meet in the driver's own lock are put to sleep, so in a copy that is too short
    /// to hide that, they take turns here.
    turn: Option<Mutex<()>>,
}

/// Whether an upload fits one slot, or has the threads to beat the driver's own staging.
pub(super) fn suits_an_upload(bytes: usize) -> Result<bool> {
    Ok(bytes < MIB || workers::copy_threads()? > 1)
}

/// Twelve fill a PCIe 5 link on most hosts, and only a long copy repays waking more.
fn threads_for(bytes: usize) -> Result<usize> {
    workers::copy_threads().map(|threads| if bytes > 256 * MIB { threads } else { threads.min(12) })
}

impl Plan {
    /// A piece costs about 20 µs when threads share a stream, so theirs are large.
    fn new(bytes: usize, largest_piece: usize) -> Result<Self> {
        let (piece, threads) = match bytes / MIB {
            0..2 => (MIB / 4, 1),
            2..4 => (MIB / 2, threads_for(bytes)?),
            4..64 => (MIB, threads_for(bytes)?),
            _ => (largest_piece, threads_for(bytes)?),
        };
        let turn = (bytes <= 64 * MIB).then(Mutex::default);
        Ok(Self { threads: threads.min(bytes.div_ceil(piece)), piece: piece.min(bytes), turn })
    }

    /// Runs `copy_pieces` on each thread that gets a slot, until all pieces are claimed.
    ///
    /// It is `None` if even this thread gets none, and then nothing was copied.
    fn run<P: Send>(
        &self,
        stream: &Stream,
        pieces: impl Iterator<Item = P> + Send,
        copy_pieces: impl Fn(&mut [Slot], &mut dyn Iterator<Item = P>) -> Result<()> + Sync,
    ) -> Result<Option<()>> {
        let Some(own) = Slot::take(stream, self.piece)? else { return Ok(None) };
        let is_one_piece = pieces.size_hint().1 == Some(1);
        // An error replaces the pieces, which stops the other threads.
        let shared = Mutex::new(Ok(pieces));
        let work = |first: Slot| {
            let claim = &mut std::iter::from_fn(|| lock_eagerly(&shared).as_mut().ok()?.next());
            if is_one_piece {
                return copy_pieces(&mut [first], claim);
            }
            let _current = stream.device().enter()?;
            match Slot::take(stream, self.piece)? {
                Some(second) => copy_pieces(&mut [first, second], claim),
                None => copy_pieces(&mut [first], claim),
            }
        };
        let report = |outcome: Result<()>| {
            if let Err(error) = outcome {
                *lock_eagerly(&shared) = Err(error);
            }
        };
        let help =
            || report(Slot::take(stream, self.piece).and_then(|slot| slot.map_or(Ok(()), work)));
        workers::alongside(self.threads - 1, &help, || report(work(own)));
        lock_eagerly(&shared).as_ref().map(|_| Some(())).map_err(Clone::clone)
    }
}

/// Queues a copy of `source` to device memory that this stream may write, if there are slots for all
/// of it.
pub(super) fn upload_with_no_wait(
    stream: &Stream,
    source: &[u8],
    address: u64,
) -> Result<Option<()>> {
    match source.len() {
        ..MIB => upload_alone(stream, source, address),
        MIB..=LONGEST_WITH_NO_WAIT => burst::upload(stream, source, address),
        _ => Ok(None),
    }
}

/// As [`upload_with_no_wait`], on a stream that is free, so that slots can be filled again. It is
/// `None` only if there is no slot at all.
pub(super) fn upload(stream: &Stream, source: &[u8], address: u64) -> Result<Option<()>> {
    if upload_with_no_wait(stream, source, address)?.is_some() {
        return Ok(Some(()));
    }
    // A thread's two pieces fit a recent Xeon core's cache, which pays if they are filled often.
    let plan = Plan::new(source.len(), MIB)?;
    let copy = if source.len() > 128 * MIB { HostCopy::Cached } else { HostCopy::Uncached };
    let pieces = source.chunks(plan.piece).enumerate();
    plan.run(stream, pieces, |slots, pieces| {
        for (turn, (index, piece)) in pieces.enumerate() {
            let slot = &mut slots[turn % slots.len()];
            // SAFETY: the slot has room for the piece, and is no part of the source.
            unsafe { copy.run(piece, slot.idle(piece.len())?.as_mut_ptr()) };
            let to = address + (index * plan.piece) as u64;
            let _turn = plan.turn.as_ref().map(lock_eagerly);
            // SAFETY: the slot holds the piece, and the piece's place is in the destination.
            slot.queue(stream, |from| unsafe {
                call!(cuMemcpyHtoDAsync(to, from, piece.len(), stream.raw()))
            })?;
        }
        Ok(())
    })
}

/// For one that would be over before a helper woke.
fn upload_alone(stream: &Stream, source: &[u8], address: u64) -> Result<Option<()>> {
    let Some(mut slot) = Slot::take(stream, source.len())? else { return Ok(None) };
    let room = slot.idle(source.len())?.as_mut_ptr();
    // Later on, a second call repays itself: the first part travels while the rest is copied.
    let part = match source.len() {
        len if len < 176 << 10 => len,
        len => (len * 2 / 3).next_multiple_of(4096),
    };
    // A copy of up to 24 KiB is much slower if its source is not in the cache.
    let copy = if source.len() < 32 << 10 { HostCopy::Plain } else { HostCopy::UncachedShort };
    let send = |_| {
        source.chunks(part).enumerate().try_for_each(|(index, bytes)| {
            let to = address + (index * part) as u64;
            // SAFETY: this part of the slot is idle, and its place is in the destination.
            unsafe {
                let from = room.add(index * part);
                copy.run(bytes, from);
                call!(cuMemcpyHtoDAsync(to, from.cast(), bytes.len(), stream.raw()))
            }
        })
    };
    slot.queue_last(stream, send).map(Some)
}

/// Downloads a few bytes of device memory, unless there is no slot. The copy is queued behind the
/// stream's work, so that it starts with no trip to the host.
pub(super) fn download_small(
    stream: &Stream,
    source: View<'_, u8>,
    destination: &mut [MaybeUninit<u8>],
) -> Result<Option<()>> {
    let (from, len) = (source.address(), destination.len());
    let _current = stream.device().enter()?;
    let Some(mut slot) = Slot::take(stream, len)? else { return Ok(None) };
    stream.submit(Work::Transfer, &[source.used()], |stream| {
        // SAFETY: the slot has room for the source.
        slot.queue_last(stream, |to| unsafe {
            call!(cuMemcpyDtoHAsync(to, from, len, stream.raw()))
        })
    })?;
    stream.timeline().record_pending()?;
    slot.sleep_until_idle()?;
    // SAFETY: both are that long, and a slot is no part of the destination.
    unsafe { HostCopy::Plain.run(slot.idle(len)?, destination.as_mut_ptr().cast()) };
    Ok(Some(()))
}

/// Copies device memory that this stream may read to `destination`, unless there is no slot. The
/// stream must have no other work.
pub(super) fn download(
    stream: &Stream,
    address: u64,
    destination: &mut [MaybeUninit<u8>],
) -> Result<Option<()>> {
    let copy = if destination.len() < 2 * MIB { HostCopy::Plain } else { HostCopy::Uncached };
    let plan = Plan::new(destination.len(), slots::LARGE)?;
    // Few threads fall behind the bus, and then read faster from slots that they use again.
    let longest = burst::LONGEST.min(plan.threads * 2 * slots::LARGE);
    if (2 * MIB..=longest).contains(&destination.len())
        && burst::download(stream, address, destination)?.is_some()
    {
        return Ok(Some(()));
    }
    // Pieces that start on a boundary of their size share no huge page, so that threads do not
    // wait for each other to fault one in.
    let head =
        if plan.threads > 1 { destination.as_ptr().addr().wrapping_neg() % plan.piece } else { 0 };
    let (start, (head, rest)) = (destination.as_ptr().addr(), destination.split_at_mut(head));
    let pieces = head.chunks_mut(plan.piece).chain(rest.chunks_mut(plan.piece));
    plan.run(stream, pieces, |slots, pieces| {
        let mut in_flight: [Option<&mut [MaybeUninit<u8>]>; 2] = [None, None];
        for turn in (0..slots.len()).cycle() {
            let slot = &mut slots[turn];
            if let Some(piece) = in_flight[turn].take() {
                // SAFETY: both are that long, and a slot is no part of the destination.
                unsafe { copy.run(slot.idle(piece.len())?, piece.as_mut_ptr().cast()) };
            }
            if let Some(piece) = pieces.next() {
                let (from, len) = (address + (piece.as_ptr().addr() - start) as u64, piece.len());
                let _turn = plan.turn.as_ref().map(lock_eagerly);
                // SAFETY: the slot has room for the piece, whose place is in the source.
                slot.queue(stream, |to| unsafe {
                    call!(cuMemcpyDtoHAsync(to, from, len, stream.raw()))
                })?;
                in_flight[turn] = Some(piece);
            } else if in_flight.iter().all(Option::is_none) {
                break;
            }
        }
        Ok(())
    })
}
