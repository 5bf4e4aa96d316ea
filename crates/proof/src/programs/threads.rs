//! Running the threads of a section.

use std::sync::Barrier;
use std::thread;

use fake_driver::{Fake, HostWait};

use super::grammar::{Op, Section, Verb};
use super::graphs::Replayable;
use super::loans::{Loan, lend};
use super::{Outcome, State, World};

/// What a thread may use, and the operations that it has still to do.
struct Thread<'a> {
    loans: Vec<Loan<'a>>,
    graphs: Vec<&'a mut Replayable>,
    left: &'a [Op],
}

impl Thread<'_> {
    fn step(&mut self, world: &World<'_>) -> Outcome {
        let _request = world.on_host(HostWait::Never, Vec::new());
        match self.left.split_off_first() {
            Some(op) if op.verb == Verb::Replay => world.replay(&mut self.graphs, op),
            Some(op) => world.perform(&mut self.loans, op),
            None => Ok(()),
        }
    }
}

impl World<'_> {
    pub(super) fn run_alone(&self, state: &mut State, op: &Op) -> Outcome {
        let loans = state.slots.iter_mut().map(Loan::Whole).collect();
        let graphs = state.graphs.iter_mut().flatten().collect();
        Thread { loans, graphs, left: std::slice::from_ref(op) }.step(self)
    }

    pub(super) fn run_section(
        &self,
        State { slots, graphs }: &mut State,
        section: &Section,
    ) -> Outcome {
        let mut threads: Vec<_> = section
            .threads
            .iter()
            .map(|left| Thread { loans: Vec::new(), graphs: Vec::new(), left })
            .collect();
        threads[0]
            .graphs
            .extend(graphs.iter_mut().flatten().filter(|it| it.suits(slots, &section.loans)));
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

    fn run_side_by_side<'a>(&self, threads: Vec<Thread<'a>>) -> Outcome {
        let start = &Barrier::new(threads.len());
        thread::scope(|scope| {
            let run = |mut thread: Thread<'a>| {
                scope.spawn(move || {
                    start.wait();
                    thread.left.iter().try_for_each(|_| thread.step(self))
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
        let mut theirs = Ok(true);
        let mut give_way = || {
            while matches!(theirs, Ok(true)) && draw(turns) < 2 {
                theirs = self.take_a_turn(fake, others, turns);
            }
        };
        fake.interleave(&mut give_way, || own.step(self))?;
        theirs.map(|_| true)
    }
}

/// The next two bits.
fn draw(turns: &mut u64) -> usize {
    *turns = turns.rotate_right(2);
    (*turns & 3) as usize
}
