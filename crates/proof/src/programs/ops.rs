//! Doing one operation, to the buffers and to the model.

use cuda_core::{CopyOptions, ErrorKind, Location, Region, SourceOrder, Stream, View, ViewMut};
use fake_driver::{BufferKind, HostWait, Request, Scratch};

use super::grammar::{CELLS, DELAY, Kind, Op, Place, STREAMS, Verb, Way};
use super::held::{Held, Memory, Reach};
use super::loans::{Loan, Source, Target, find, is_readable, is_writable, pair};
use super::model::{Cells, Effect};
use super::requests::{DeclaredStream, scratch_among};
use super::{Outcome, World};

/// The longest upload that must not wait for its stream.
const SMALL_UPLOAD_BYTES: usize = 64 << 10;

impl World<'_> {
    /// The stream that was wished for, on a device that can use these buffers if there is one.
    pub(super) fn stream(&self, wish: Place, buffers: &[Reach]) -> &DeclaredStream {
        let mut devices = buffers.iter().filter_map(|reach| match reach {
            Reach::Own(device) | Reach::Only(device) => Some(*device),
            Reach::All => None,
        });
        let device = if wish.device == 0 { devices.next() } else { devices.next_back() };
        &self.streams[device.unwrap_or(wish.device) % self.streams.len()][wish.stream]
    }

    pub(super) fn allocate(&self, kind: Kind, on: Place) -> Outcome<Held> {
        let stream = self.stream(on, &[]);
        let len = CELLS * self.words_per_cell;
        let new = |kind| Memory::new(kind, self.card(stream), stream, len);
        let (memory, reach) = match new(kind) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && self.machine.is_small => {
                new(Kind::Pinned)?
            }
            outcome => self.allow(outcome)?.map_or_else(|| new(kind), Ok)?,
        };
        let is_recorded = self.recording_of(stream).is_some();
        let kind = match memory {
            Memory::Device(_) if is_recorded => BufferKind::Temporary,
            Memory::Device(_) | Memory::Growable(_) => BufferKind::Device,
            Memory::Pinned(_) | Memory::Managed(_) => BufferKind::Host,
            Memory::Registered(_) => BufferKind::Registered,
        };
        let cells = self.declare(stream, kind, (memory.view().address(), len), 0);
        Ok(Held { cells, memory, reach })
    }

    pub(super) fn perform(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let anywhere = self.stream(op.on, &[]);
        match op.verb {
            Verb::Fill | Verb::Upload(_) => self.write(loans, op),
            Verb::Copy(_) | Verb::Launch => self.read_and_write(loans, op),
            Verb::Temporary => self.copy_through_temporary(loans, op),
            Verb::Join => self.join(anywhere, op),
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
                    let uses = Vec::from_iter(loan.source().map(|source| source.cells.read()));
                    let _request = self.on_stream(anywhere, uses, HostWait::Never, Scratch::None);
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
                self.note_allocation(anywhere, &held.cells);
                Ok(())
            }
            Verb::Stall => {
                let _request = self.on_stream(anywhere, Vec::new(), HostWait::Never, Scratch::None);
                self.allow(self.card(anywhere).stall(anywhere, DELAY)).map(drop)
            }
            Verb::Replay => Ok(()),
            Verb::Synchronize | Verb::Trim if self.recording.is_some() => Ok(()),
            Verb::Synchronize => {
                let _request =
                    self.on_stream(anywhere, Vec::new(), HostWait::ForOwnWork, Scratch::None);
                self.allow(anywhere.synchronize()).map(drop)
            }
            Verb::Trim => {
                let _request = self.on_host(HostWait::ForAnything, Vec::new());
                self.allow(anywhere.device().pool()?.trim()).map(drop)
            }
        }
    }

    fn join(&self, stream: &DeclaredStream, op: &Op) -> Outcome {
        // A capture can wait only for its own branches, and nothing else can wait for those.
        let device =
            if self.recording.is_some() { stream.device().ordinal() } else { op.from.slot / 3 };
        let other = &self.streams[device % self.streams.len()][op.from.start % STREAMS];
        let on_other = self.on_stream(other, Vec::new(), HostWait::Never, Scratch::None);
        let after = on_other.as_ref().map(|request| request.id());
        let _request = self.open(Request { stream: stream.declared, after, ..Request::default() });
        let outcome = match op.value % 2 {
            0 => stream.join(other),
            _ => other.record().and_then(|event| stream.wait(&event)),
        };
        self.allow(outcome).map(drop)
    }

    /// At each replay, what a capture allocated starts with arbitrary values.
    pub(super) fn note_allocation(&self, stream: &Stream, cells: &Cells) {
        if let Some(recording) = self.recording_of(stream) {
            recording.effects.lock().unwrap().push((Effect::Spoil, cells.without_buffer()));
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
        let uses = vec![to.cells.written()];
        let Verb::Upload(way) = op.verb else {
            let scratch = scratch_among(&[&to.cells], Scratch::None);
            let _request = self.on_stream(stream, uses, HostWait::Never, scratch);
            return self.note(
                stream,
                stream.fill(to.view, op.value),
                Effect::Fill(op.value),
                &to.cells,
            );
        };
        let mut words = self.counting(op.value, to.cells.len());
        let is_small = size_of_val(&words[..]) <= SMALL_UPLOAD_BYTES;
        let host_wait = if is_small { HostWait::Never } else { HostWait::ForOwnWork };
        // A graph keeps its copy of the slice on the device, and a small region goes by way of it.
        let is_via_device = self.recording_of(stream).is_some() || way == Way::Region;
        let staging = if is_via_device { Scratch::Device } else { Scratch::Host };
        let _request =
            self.on_stream(stream, uses, host_wait, scratch_among(&[&to.cells], staging));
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
        self.transfer(self.stream(op.on, &[from.reach, to.reach]), from, to, op)
    }

    /// Copies or launches.
    pub(super) fn transfer(
        &self,
        stream: &DeclaredStream,
        from: Source<'_>,
        to: Target<'_>,
        op: &Op,
    ) -> Outcome {
        let crosses = matches!(op.verb, Verb::Copy(Way::Plain | Way::Batch))
            && self.recording_of(stream).is_none();
        let is_in_reach = match (from.reach, to.reach) {
            (Reach::Own(_), Reach::Own(_)) if crosses => true,
            (Reach::Own(a) | Reach::Only(a), Reach::Own(b) | Reach::Only(b)) => a == b,
            _ => true,
        };
        let uses =
            if is_in_reach { vec![from.cells.read(), to.cells.written()] } else { Vec::new() };
        let waits =
            op.verb == Verb::Copy(Way::Batch) && self.source_order(op) == SourceOrder::DuringCall;
        let host_wait = if waits { HostWait::ForOwnWork } else { HostWait::Never };
        let scratch = match op.verb {
            Verb::Copy(_) => scratch_among(&[&from.cells, &to.cells], Scratch::None),
            _ => Scratch::None,
        };
        let _request = self.on_stream(stream, uses, host_wait, scratch);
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
        CopyOptions::new().source_order(self.source_order(op))
    }

    fn source_order(&self, op: &Op) -> SourceOrder {
        match op.value / 2 % 4 {
            0 if self.recording.is_none() => SourceOrder::DuringCall,
            1 => SourceOrder::Any,
            _ => SourceOrder::Stream,
        }
    }
}
