//! The operations that bring values to the host, where they are compared with the model's.

use std::sync::atomic::Ordering;

use cuda_core::Completion;
use fake_driver::{HostWait, Scratch};
use pollster::block_on;

use super::grammar::{CELLS, Op, Place, Way};
use super::held::Memory;
use super::loans::{Loan, Source, find, is_readable, is_writable};
use super::model::{Cells, Effect};
use super::requests::{DeclaredStream, scratch_among};
use super::{Outcome, World};

/// A download under way, and the values that it must give.
pub type Promise = (Completion<Vec<u32>>, Cells);

impl World<'_> {
    pub(super) fn download(&self, from: Source<'_>, on: Place, way: Way) -> Outcome {
        let (stream, len) = (self.stream(on, &[from.reach]), from.view.len());
        if self.recording_of(stream).is_some() {
            return Ok(());
        }
        let _request =
            self.on_stream(stream, vec![from.cells.read()], HostWait::ForOwnWork, Scratch::Host);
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

    pub(super) fn promise(&self, loans: &[Loan<'_>], op: &Op) -> Outcome {
        let Some(slot) = find(loans, op.from, is_readable) else { return Ok(()) };
        let from = loans[slot].source().unwrap().narrow(op.from, op.cells)?;
        let stream = self.stream(op.on, &[from.reach]);
        let scratch = scratch_among(&[&from.cells], Scratch::Host);
        let _request = self.on_stream(stream, vec![from.cells.read()], HostWait::Never, scratch);
        self.has_promised.store(true, Ordering::Relaxed);
        let future = stream.download_async(from.view);
        match op.value % 4 {
            0 => drop(future),
            1 => self.forget(future),
            _ => self.promises.lock().unwrap().push((future, from.cells.as_of_now())),
        }
        Ok(())
    }

    pub(super) fn await_promises(&self) -> Outcome {
        let promises = std::mem::take(&mut *self.promises.lock().unwrap());
        promises.into_iter().rev().try_for_each(|(future, cells)| {
            Ok(self.allow(block_on(future))?.map_or(Ok(()), |words| cells.check(&words))?)
        })
    }

    pub(super) fn await_stream(&self, stream: &DeclaredStream, op: &Op) -> Outcome {
        let future = match op.value % 2 {
            0 => Ok(stream.synchronize_async()),
            _ => stream.record().map(|event| event.synchronize_async()),
        };
        self.allow(future.and_then(block_on)).map(drop)
    }

    pub(super) fn read_on_host(&self, loans: &[Loan<'_>], op: &Op) -> Outcome {
        let Some(slot) = find(loans, op.from, is_on_host) else { return Ok(()) };
        let cells = loans[slot].source().unwrap().cells;
        let _request = self.on_host(HostWait::ForOwnWork, vec![cells.read()]);
        let words = loans[slot].memory().and_then(Memory::on_host).unwrap();
        let Some(words) = self.allow(words)? else { return Ok(()) };
        self.touch(&words, false);
        Ok(cells.check(&words)?)
    }

    pub(super) fn write_on_host(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
        let slot = find(loans, op.to, |loan| is_writable(loan) && is_on_host(loan));
        let Some(Loan::Whole(Some(held))) = slot.map(|slot| &mut loans[slot]) else {
            return Ok(());
        };
        let _request = self.on_host(HostWait::ForOwnWork, vec![held.cells.written()]);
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
