//! The operations that bring values to the host, where they are compared with the model's.

use super::grammar::{CELLS, Op, Place, Way};
use super::held::Memory;
use super::loans::{Loan, Source, find, is_writable};
use super::model::Effect;
use super::{Outcome, World};

impl World<'_> {
    pub(super) fn download(&self, from: Source<'_>, on: Place, way: Way) -> Outcome {
        let (stream, len) = (self.stream(on, &[from.reach]), from.view.len());
        if self.recording_of(stream).is_some() {
            return Ok(());
        }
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

    pub(super) fn read_on_host(&self, loans: &[Loan<'_>], op: &Op) -> Outcome {
        let Some(slot) = find(loans, op.from, is_on_host) else { return Ok(()) };
        let words = loans[slot].memory().and_then(Memory::on_host).unwrap();
        let Some(words) = self.allow(words)? else { return Ok(()) };
        self.touch(&words, false);
        Ok(loans[slot].source().unwrap().cells.check(&words)?)
    }

    pub(super) fn write_on_host(&self, loans: &mut [Loan<'_>], op: &Op) -> Outcome {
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
