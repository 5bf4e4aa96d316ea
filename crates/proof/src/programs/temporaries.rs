//! Buffers of many sizes that last for one operation, and so split and merge a pool's blocks.

use std::sync::atomic::Ordering;

use cuda_core::ErrorKind;
use fake_driver::BufferKind;

use super::grammar::{CELLS, Op, Verb, Way};
use super::held::Reach;
use super::loans::{Loan, Operand, pair};
use super::{Outcome, World};

/// The words before a temporary's cells: none, a few blocks, about a page, and a large page.
const PADDINGS: [usize; 8] = [0, 0, 100, 250, 300 << 10, 700 << 10, 1500 << 10, 4200 << 10];

impl World<'_> {
    /// Copies by way of a new buffer, from which another stream may take over.
    pub(super) fn copy_through_temporary(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let Some((from, to)) = pair(loans, op)? else { return Ok(()) };
        let stream = self.stream(op.on, &[from.reach, to.reach]);
        let device = stream.device().ordinal();
        if !(from.reach.includes(device) && to.reach.includes(device)) {
            return Ok(());
        }
        let padding = PADDINGS[op.value as usize / 8 % PADDINGS.len()];
        let len = padding + CELLS * self.words_per_cell;
        let mut buffer = match stream.alloc::<u32>(len) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && self.machine.is_small => {
                return self.check_refusal(stream, len);
            }
            outcome => match self.allow(outcome)? {
                Some(buffer) => buffer,
                None => return Ok(()),
            },
        };
        let is_recorded = self.recording_of(stream).is_some();
        let kind = if is_recorded { BufferKind::Temporary } else { BufferKind::Device };
        let cells = self.declare(stream, kind, (buffer.address(), len), padding);
        let (cells, reach) = (cells.slice(0..from.cells.len()), Reach::Own(device));
        self.note_allocation(stream, &cells);

        let words = padding..padding + from.view.len();
        let op = &Op { verb: Verb::Copy(Way::Plain), ..*op };
        let temporary =
            Operand { view: buffer.slice_mut(words.clone())?, cells: cells.clone(), reach };
        self.transfer(stream, from, temporary, op)?;
        let next = if op.value.is_multiple_of(2) {
            stream
        } else {
            &self.streams[device][op.to.start % super::STREAMS]
        };
        self.transfer(next, Operand { view: buffer.slice(words)?, cells, reach }, to, op)
    }

    /// Memory that was refused must not be there after `trim` either.
    fn check_refusal(&self, stream: &cuda_core::Stream, len: usize) -> Outcome {
        // Other threads, those that serve futures among them, could free some meanwhile.
        if self.has_other_threads
            || self.recording.is_some()
            || self.has_promised.load(Ordering::Relaxed)
        {
            return Ok(());
        }
        self.machine.trim()?;
        match stream.alloc::<u32>(len) {
            Ok(_) => Err("an allocation was refused while the library kept enough memory".into()),
            Err(_) => Ok(()),
        }
    }
}
