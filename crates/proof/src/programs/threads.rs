//! Running the threads of a section.

use std::sync::Barrier;
use std::thread;

use fake_driver::Fake;

use super::grammar::{Op, Section};
use super::held::Held;
use super::loans::{Loan, lend};
use super::{Outcome, World};

struct Thread<'a> {
    loans: Vec<Loan<'a>>,
    left: &'a [Op],
}

impl World<'_> {
    pub(super) fn run_section(&self, slots: &mut [Option<Held>], section: &Section) -> Outcome {
        let mut threads: Vec<_> =
            section.threads.iter().map(|left| Thread { loans: Vec::new(), left }).collect();
        for (slot, terms) in slots.iter_mut().zip(section.loans) {
            let loans = lend(slot, terms, threads.len())?;
            threads.iter_mut().zip(loans).for_each(|(thread, loan)| thread.loans.push(loan));
        }
        let Some((fake, mut turns)) = self.machine.fake.as_ref().zip(section.turns) else {
            return self.run_side_by_side(threads);
        };
        while self.take_a_turn(fake, &mut threads, &mut turns)? {}
        Ok(())
    }

    fn run_side_by_side(&self, threads: Vec<Thread<'_>>) -> Outcome {
        let start = &Barrier::new(threads.len());
        thread::scope(|scope| {
            let run = |Thread { mut loans, left }| {
                scope.spawn(move || {
                    start.wait();
                    left.iter().try_for_each(|op| self.perform(&mut loans, op))
                })
            };
            let running: Vec<_> = threads.into_iter().map(run).collect();
            running.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    }

    /// One operation of one thread, in the middle of which the others may take turns of their own.
    fn take_a_turn(
        &self,
        fake: &Fake,
        threads: &mut [Thread<'_>],
        turns: &mut u64,
    ) -> Outcome<bool> {
        let mut order = (0..threads.len()).cycle().skip(draw(turns)).take(threads.len());
        let Some(next) = order.find(|at| !threads[*at].left.is_empty()) else { return Ok(false) };
        threads.swap(0, next);
        let (own, others) = threads.split_first_mut().unwrap();
        let (op, mut theirs) = (own.left.split_off_first().unwrap(), Ok(true));
        let mut give_way = || {
            while matches!(theirs, Ok(true)) && draw(turns) < 2 {
                theirs = self.take_a_turn(fake, others, turns);
            }
        };
        fake.interleave(&mut give_way, || self.perform(&mut own.loans, op))?;
        theirs.map(|_| true)
    }
}

/// The next two bits.
fn draw(turns: &mut u64) -> usize {
    *turns = turns.rotate_right(2);
    (*turns & 3) as usize
}
