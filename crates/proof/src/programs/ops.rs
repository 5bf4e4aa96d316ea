//! Doing one operation, to the buffers and to the model.

use cuda_core::{CopyOptions, ErrorKind, Location, Region, SourceOrder, Stream, View, ViewMut};

use super::grammar::{CELLS, DELAY, Kind, Op, Place, Verb, Way};
use super::held::{Held, Memory, Reach};
use super::loans::{Loan, find, is_readable, is_writable, pair};
use super::model::{Cells, Effect};
use super::{Outcome, World};

impl World<'_> {
    /// The stream that was wished for, on a device that can use these buffers if there is one.
    pub(super) fn stream(&self, wish: Place, buffers: &[Reach]) -> &Stream {
        let mut devices = buffers.iter().filter_map(|reach| match reach {
            Reach::Own(device) | Reach::Only(device) => Some(*device),
            Reach::All => None,
        });
        let device = if wish.device == 0 { devices.next() } else { devices.next_back() };
        &self.streams[device.unwrap_or(wish.device) % self.streams.len()][wish.stream]
    }

    pub(super) fn allocate(&self, kind: Kind, on: Place) -> Outcome<Held> {
        let stream = self.stream(on, &[]);
        self.insist(|| Held::new(kind, self.card(stream), stream, CELLS * self.words_per_cell))
    }

    pub(super) fn perform(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let anywhere = self.stream(op.on, &[]);
        match op.verb {
            Verb::Fill | Verb::Upload(_) => self.write(loans, op),
            Verb::Copy(_) | Verb::Launch => self.read_and_write(loans, op),
            Verb::Download(way) => find(loans, op.from, is_readable).map_or(Ok(()), |slot| {
                self.download(loans[slot].source().unwrap().narrow(op.from, op.cells)?, op.on, way)
            }),
            Verb::Promise | Verb::Await if self.recording.is_some() => Ok(()),
            Verb::Promise => self.promise(loans, op),
            Verb::Await => self.await_promises().and_then(|()| self.await_stream(anywhere, op)),
            Verb::HostRead => self.read_on_host(loans, op),
            Verb::HostWrite => self.write_on_host(loans, op),
            Verb::Prefetch => loans.iter().try_for_each(|loan| match loan.memory() {
                Some(Memory::Managed(buffer)) => {
                    let device = anywhere.device().into();
                    let place = if op.value.is_multiple_of(2) { Location::Host } else { device };
                    self.allow(anywhere.prefetch(buffer, .., place)).map(drop)
                }
                _ => Ok(()),
            }),
            Verb::Drop(kind) | Verb::Forget(kind) => {
                let slot = find(loans, op.to, |loan| matches!(loan, Loan::Whole(_)));
                let Some(Loan::Whole(slot)) = slot.map(|slot| &mut loans[slot]) else {
                    return Ok(());
                };
                match op.verb {
                    Verb::Drop(_) => **slot = None,
                    _ => self.forget(slot.take()),
                }
                let held = slot.insert(self.allocate(kind, op.on)?);
                self.note(anywhere, Ok(()), Effect::Spoil, &held.cells)
            }
            Verb::Stall => self.allow(self.card(anywhere).stall(anywhere, DELAY)).map(drop),
            Verb::Replay => Ok(()),
            Verb::Synchronize | Verb::Trim if self.recording.is_some() => Ok(()),
            Verb::Synchronize => self.allow(anywhere.synchronize()).map(drop),
            Verb::Trim if self.card(anywhere).pool.is_none() => Ok(()),
            Verb::Trim => self.allow(anywhere.device().pool()?.trim()).map(drop),
        }
    }

    /// Notes a write in the model. One that failed may have been done in part.
    fn note(
        &self,
        stream: &Stream,
        outcome: cuda_core::Result<()>,
        effect: Effect,
        to: &Cells,
    ) -> Outcome {
        match self.recording_of(stream) {
            _ if outcome.is_err() => Effect::Spoil.apply(to),
            Some(recording) => recording.effects.lock().unwrap().push((effect, to.clone())),
            None => self.apply(&effect, to),
        }
        self.allow(outcome).map(drop)
    }

    /// The fake runs no kernel.
    pub(super) fn apply(&self, effect: &Effect, to: &Cells) {
        if self.machine.fake.is_none() || !matches!(effect, Effect::Mix(..)) {
            effect.apply(to);
        }
    }

    pub(super) fn counting(&self, first: u32, cells: usize) -> Vec<u32> {
        (first..)
            .take(cells)
            .map(|value| vec![value; self.words_per_cell])
            .collect::<Vec<_>>()
            .concat()
    }

    pub(super) fn region(&self, words: usize) -> Region {
        Region::new(self.words_per_cell, words / self.words_per_cell, 1)
    }

    fn write(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let Some(slot) = find(loans, op.to, is_writable) else { return Ok(()) };
        let to = loans[slot].target().unwrap().narrow(op.to, op.cells)?;
        let stream = self.stream(op.on, &[to.reach]);
        let Verb::Upload(way) = op.verb else {
            return self.note(
                stream,
                stream.fill(to.view, op.value),
                Effect::Fill(op.value),
                &to.cells,
            );
        };
        let mut words = self.counting(op.value, to.cells.len());
        let outcome = match way {
            Way::Plain => stream.upload_into(&words, to.view),
            Way::Batch => stream.copy_with(&words, to.view, &self.options(op)),
            Way::Region => stream.copy_region(&words, to.view, &self.region(words.len())),
        };
        // The slice is the program's again.
        std::hint::black_box(&mut words).fill(u32::MAX);
        std::hint::black_box(&words);
        self.note(stream, outcome, Effect::Count(op.value), &to.cells)
    }

    fn read_and_write(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let Some((from, to)) = pair(loans, op)? else { return Ok(()) };
        let stream = self.stream(op.on, &[from.reach, to.reach]);
        let (outcome, effect) = match op.verb {
            Verb::Copy(way) => {
                (self.copy(stream, (from.view, to.view), way, op), Effect::Copy(from.cells))
            }
            _ => {
                let outcome =
                    self.card(stream).mix(stream, (from.view, to.view), op.value, op.delay());
                (outcome, Effect::Mix(from.cells, op.value))
            }
        };
        let crosses = matches!(op.verb, Verb::Copy(Way::Plain | Way::Batch));
        let is_in_reach = match (from.reach, to.reach) {
            (Reach::Own(_), Reach::Own(_)) if crosses => true,
            (Reach::Own(a) | Reach::Only(a), Reach::Own(b) | Reach::Only(b)) => a == b,
            _ => true,
        };
        match outcome {
            outcome if is_in_reach => self.note(stream, outcome, effect, &to.cells),
            Ok(()) => Err("another device's buffer was not refused".into()),
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            failure => self.allow(failure).map(drop),
        }
    }

    fn copy(
        &self,
        stream: &Stream,
        (from, to): (View<'_, u32>, ViewMut<'_, u32>),
        way: Way,
        op: &Op,
    ) -> cuda_core::Result<()> {
        match way {
            Way::Plain => stream.copy(from, to),
            Way::Region => stream.copy_region(from, to, &self.region(from.len())),
            Way::Batch => {
                let (from, to) = (from.split_at(from.len() / 2)?, to.split_at(from.len() / 2)?);
                stream.copy_batch([(from.0, to.0), (from.1, to.1)], &self.options(op))
            }
        }
    }

    fn options(&self, op: &Op) -> CopyOptions {
        let order = match op.value / 2 % 4 {
            0 if self.recording.is_none() => SourceOrder::DuringCall,
            1 => SourceOrder::Any,
            _ => SourceOrder::Stream,
        };
        CopyOptions::new().source_order(order)
    }
}
