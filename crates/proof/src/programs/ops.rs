//! Doing one operation, to the buffers and to the model.

use std::time::Duration;

use cuda_core::{CopyOptions, ErrorKind, Location, Region, SourceOrder, Stream, View, ViewMut};

use super::grammar::{CELLS, Kind, Op, Place, Verb, Way};
use super::held::{Held, Memory, Reach};
use super::loans::{Loan, Source, find, is_readable, is_writable, pair};
use super::model::{Cells, Effect};
use super::{Outcome, World};

/// Long enough for the host to queue the rest of a program meanwhile.
const DELAY: Duration = Duration::from_micros(400);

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
                self.allocate(kind, op.on).map(|held| **slot = Some(held))
            }
            Verb::Stall => self.allow(self.card(anywhere).stall(anywhere, DELAY)).map(drop),
            Verb::Synchronize => self.allow(anywhere.synchronize()).map(drop),
            Verb::Trim if self.card(anywhere).pool.is_none() => Ok(()),
            Verb::Trim => self.allow(anywhere.device().pool()?.trim()).map(drop),
        }
    }

    /// Notes a write in the model. One that failed may have been done in part.
    fn note(&self, outcome: cuda_core::Result<()>, effect: Effect, to: &Cells) -> Outcome {
        match (self.allow(outcome)?, effect) {
            (None, _) => Effect::Spoil.apply(to),
            (_, Effect::Mix(..)) if self.machine.fake.is_some() => {}
            (_, effect) => effect.apply(to),
        }
        Ok(())
    }

    fn counting(&self, first: u32, cells: usize) -> Vec<u32> {
        (first..)
            .take(cells)
            .map(|value| vec![value; self.words_per_cell])
            .collect::<Vec<_>>()
            .concat()
    }

    fn region(&self, words: usize) -> Region {
        Region::new(self.words_per_cell, words / self.words_per_cell, 1)
    }

    fn write(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let Some(slot) = find(loans, op.to, is_writable) else { return Ok(()) };
        let to = loans[slot].target().unwrap().narrow(op.to, op.cells)?;
        let stream = self.stream(op.on, &[to.reach]);
        let Verb::Upload(way) = op.verb else {
            return self.note(stream.fill(to.view, op.value), Effect::Fill(op.value), &to.cells);
        };
        let mut words = self.counting(op.value, to.cells.len());
        let outcome = match way {
            Way::Plain => stream.upload_into(&words, to.view),
            Way::Batch => stream.copy_with(&words, to.view, &options(op)),
            Way::Region => stream.copy_region(&words, to.view, &self.region(words.len())),
        };
        // The slice is the program's again.
        std::hint::black_box(&mut words).fill(u32::MAX);
        std::hint::black_box(&words);
        self.note(outcome, Effect::Count(op.value), &to.cells)
    }

    fn read_and_write(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let Some((from, to)) = pair(loans, op)? else { return Ok(()) };
        let stream = self.stream(op.on, &[from.reach, to.reach]);
        let (outcome, effect) = match op.verb {
            Verb::Copy(way) => {
                (self.copy(stream, (from.view, to.view), way, op), Effect::Copy(from.cells))
            }
            _ => {
                let delay = DELAY * (op.value % 3) / 2;
                let outcome = self.card(stream).mix(stream, (from.view, to.view), op.value, delay);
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
            outcome if is_in_reach => self.note(outcome, effect, &to.cells),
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
                stream.copy_batch([(from.0, to.0), (from.1, to.1)], &options(op))
            }
        }
    }

    pub(super) fn download(&self, from: Source<'_>, on: Place, way: Way) -> Outcome {
        let (stream, len) = (self.stream(on, &[from.reach]), from.view.len());
        let into = |copy: &dyn Fn(&mut [u32]) -> cuda_core::Result<()>| {
            let mut words = vec![u32::MAX; len];
            copy(&mut words).map(|()| words)
        };
        let words = match way {
            Way::Plain => stream.download(from.view),
            Way::Batch => into(&|words| stream.download_into(from.view, words)),
            Way::Region => {
                into(&|words| stream.download_region(from.view, words, &self.region(len)))
            }
        };
        Ok(self.allow(words)?.map_or(Ok(()), |words| from.cells.check(&words))?)
    }

    fn read_on_host(&self, loans: &[Loan<'_>], op: &Op) -> Outcome {
        let Some(slot) = find(loans, op.from, is_on_host) else { return Ok(()) };
        let words = loans[slot].memory().and_then(Memory::on_host).unwrap();
        let Some(words) = self.allow(words)? else { return Ok(()) };
        self.touch(&words, false);
        Ok(loans[slot].source().unwrap().cells.check(&words)?)
    }

    fn write_on_host(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let slot = find(loans, op.to, |loan| is_writable(loan) && is_on_host(loan));
        let Some(Loan::Whole(Some(held))) = slot.map(|slot| &mut loans[slot]) else {
            return Ok(());
        };
        let Some(mut words) = self.allow(held.memory.on_host_mut().unwrap())? else {
            return Ok(());
        };
        self.touch(&words, true);
        held.cells.check(&words)?;
        words.copy_from_slice(&self.counting(op.value, CELLS));
        Effect::Count(op.value).apply(&held.cells);
        Ok(())
    }

    fn touch(&self, words: &[u32], writes: bool) {
        if let Some(fake) = &self.machine.fake {
            fake.touch_from_host(words.as_ptr().addr() as u64, size_of_val(words), writes);
        }
    }
}

fn is_on_host(loan: &Loan<'_>) -> bool {
    !matches!(loan.memory(), None | Some(Memory::Device(_) | Memory::Growable(_)))
}

fn options(op: &Op) -> CopyOptions {
    let orders =
        [SourceOrder::Stream, SourceOrder::Any, SourceOrder::Stream, SourceOrder::DuringCall];
    CopyOptions::new().source_order(orders[op.value as usize / 2 % orders.len()])
}
