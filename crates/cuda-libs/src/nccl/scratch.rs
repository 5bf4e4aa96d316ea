//! The memory that NCCL is given in place of the caller's, unless the ranks are promised to agree.
//!
//! A rank may read or write another's buffer directly, from the address that the owner gave NCCL but
//! by its own count. No rank's count passes [`Config::PIECE_BYTES`], so a *slot* has that much three
//! times: for a piece's input, for its output, and to spare. Every address that NCCL is given lies in
//! the first two, and so has a whole piece of the slot after it.

use std::ffi::c_void;
use std::sync::Mutex;

use cuda_core::ext::{CallStatus, Major, library_call};
use cuda_core::{Buffer, Device, ErrorKind, Result};

use super::Config;
use super::handles::RawCommunicator;
use super::pieces::Pieces;
use crate::common::{invalid, lock};

const SLOT_BYTES: usize = 3 * Config::PIECE_BYTES;
const MOST_SLOTS: usize = 64;

/// A communicator's slots. None is freed before NCCL's communicator, since a rank that disagrees may
/// write one after this rank's operation is complete.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// A lone operation uses the first, and those of a group one each. Take the communicator's lock
    /// before this one.
    pub(super) slots: Mutex<Vec<Buffer<u8>>>,
}

impl Scratch {
    /// Sees to it that there are at least `count` slots.
    pub(super) fn reserve(&self, device: &Device, count: usize) -> Result<()> {
        if count > MOST_SLOTS {
            return Err(invalid(format!(
                "the group has {count} operations of one communicator, and the most is {MOST_SLOTS}"
            ))
            .with_advice("divide it into several groups, or use `Config::assume_ranks_agree`"));
        }
        while lock(&self.slots).len() < count {
            // The caller's stream may be a capture, whose memory is the graph's. The zeros keep
            // what the memory held before from a rank that reads too much.
            let slot = device.stream()?.zeros(SLOT_BYTES)?;
            let mut slots = lock(&self.slots);
            if slots.len() < count {
                slots.push(slot);
            }
        }
        Ok(())
    }
}

/// An operation that goes through a slot: for each piece a copy in, NCCL's call, and a copy out.
///
/// Its unsafe methods need the pointers to be those of the operation's views and of a slot, lent for
/// the stream, and `piece` to be one of its pieces.
#[derive(Clone, Copy, Debug)]
pub(super) struct Staged {
    pub(super) pieces: Pieces,
    input: *const u8,
    output: *mut u8,
    slot_input: *mut u8,
    slot_output: *mut u8,
}

impl Staged {
    pub(super) fn new(pieces: Pieces, input: *const u8, output: *mut u8, slot: *mut u8) -> Self {
        let (input, output) = pieces.whole.starts(input, output);
        let slot_output = slot.wrapping_add(Config::PIECE_BYTES);
        Self { pieces, input, output, slot_input: slot, slot_output }
    }

    pub(super) unsafe fn copy_in(
        &self,
        piece: usize,
        major: Major,
        stream: *mut c_void,
    ) -> Result<()> {
        self.pieces.input_stretches(piece).try_for_each(|it| {
            let from = self.input.wrapping_add(it.in_view);
            // SAFETY: the stretch lies within the input and within the slot's.
            unsafe { copy(major, from, self.slot_input.wrapping_add(it.in_slot), it.bytes, stream) }
        })
    }

    /// Calls NCCL. No other thread may use the communicator, which must have `ranks` ranks.
    pub(super) unsafe fn issue(
        &self,
        piece: usize,
        raw: RawCommunicator,
        ranks: usize,
        stream: *mut c_void,
    ) -> CallStatus {
        let call = self.pieces.call(piece);
        // SAFETY: the slot has room for this piece, and for any piece of another rank's.
        unsafe { call.issue(raw, ranks, self.slot_input, self.slot_output, stream) }
    }

    pub(super) unsafe fn copy_out(
        &self,
        piece: usize,
        major: Major,
        stream: *mut c_void,
    ) -> Result<()> {
        self.pieces.output_stretches(piece).try_for_each(|it| {
            let from = self.slot_output.wrapping_add(it.in_slot);
            // SAFETY: the stretch lies within the slot's output and within the output.
            unsafe { copy(major, from, self.output.wrapping_add(it.in_view), it.bytes, stream) }
        })
    }
}

/// Queues a copy inside `ext::submit`, where `Stream::copy` would be an operation of its own.
///
/// # Safety
///
/// Both ranges must be lent for the stream, whose context is current.
unsafe fn copy(
    major: Major,
    from: *const u8,
    to: *mut u8,
    bytes: usize,
    stream: *mut c_void,
) -> Result<()> {
    let (from, to) = (from.addr() as u64, to.addr() as u64);
    // SAFETY: the caller's contract.
    let status =
        unsafe { library_call!(major, driver::cuMemcpyAsync(to, from, bytes, stream.cast())) };
    status.ok().map_err(|status| status.to_error(ErrorKind::Other))
}
