//! Running a program, and checking it against the model and the fake driver.

mod grammar;
mod graphs;
mod held;
mod host;
pub(crate) mod leaks;
mod loans;
mod model;
mod ops;
mod requests;
mod temporaries;
mod threads;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use cuda_core::capture::GraphMemory;
use cuda_core::{ErrorKind, Stream};
use fake_driver::{Expectation, Fake, HostWait, InjectedFault, Use};
pub use grammar::{Program, programs};

use self::grammar::{GRAPHS, STREAMS, Step, Way};
use self::graphs::{Recording, Replayable};
use self::held::Held;
use self::requests::{DeclaredStream, new_exclusive_use};
use crate::{Card, Machine};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// All that the threads of a program share.
struct World<'a> {
    machine: &'a Machine,
    words_per_cell: usize,
    /// For each device.
    streams: Vec<Vec<DeclaredStream>>,
    /// The status that one driver call will be made to give.
    expected: Option<u32>,
    /// These are not dropped while the program runs, which is all that `mem::forget` means. They
    /// are dropped afterwards, so that any leak at all is a fault.
    forgotten: &'a Mutex<Vec<Box<dyn Send>>>,
    promises: &'a Mutex<Vec<host::Promise>>,
    /// For each device, with what orders the replays that share it.
    graph_memories: &'a [(GraphMemory, Use)],
    has_promised: &'a AtomicBool,
    has_other_threads: bool,
    recording: Option<&'a Recording>,
}

/// All that they must borrow.
struct State {
    slots: Vec<Option<Held>>,
    graphs: [Option<Replayable>; GRAPHS],
}

impl Program {
    /// Says what went wrong, if a value differs from the model's or the fake finds a fault.
    pub fn check(&self, machine: &Machine) -> Result<(), String> {
        let Some(fake) = &machine.fake else {
            return self.run(machine, None).map_err(|error| error.to_string());
        };
        self.check_on(fake, machine, None)
    }

    /// As [`check`](Self::check), while one driver call goes wrong and the program carries on.
    /// Memory may then leak.
    pub fn check_despite(
        &self,
        machine: &Machine,
        calls_before: usize,
        fault: InjectedFault,
    ) -> Result<(), String> {
        let (InjectedFault::Fails(status)
        | InjectedFault::Misreports(status)
        | InjectedFault::LosesContext(status)) = fault;
        let fake = machine.fake.as_ref().ok_or("only the fake can be made to fail")?;
        fake.inject_fault(calls_before, fault);
        self.check_on(fake, machine, Some(status))
    }

    fn check_on(
        &self,
        fake: &Fake,
        machine: &Machine,
        expected: Option<u32>,
    ) -> Result<(), String> {
        let is_exact = expected.is_none() && machine.stays_under_thresholds;
        fake.expect_requests(Expectation { is_exact, is_fresh_process: machine.is_fresh });
        let outcome = self.run(machine, expected).map_err(|error| error.to_string());
        fake.take_faulted_function();
        let left_over = match expected {
            None => leaks::check(fake, machine),
            Some(_) => machine.trim().map(drop).map_err(|error| error.to_string()),
        };
        fake.finish_and_clear_history();
        match fake.take_violations().first() {
            Some(violation) => Err(violation.clone()),
            None => outcome.and(left_over),
        }
    }

    fn run(&self, machine: &Machine, expected: Option<u32>) -> Outcome {
        let _for_the_last_drops =
            machine.fake.as_ref().map(|fake| fake.request(Default::default()));
        let (words_per_cell, forgotten) = (self.words_per_cell, &Mutex::default());
        let (promises, has_promised) = (&Mutex::default(), &AtomicBool::default());
        let mut world = World {
            machine,
            words_per_cell,
            streams: Vec::new(),
            expected,
            forgotten,
            promises,
            graph_memories: &[],
            has_promised,
            has_other_threads: false,
            recording: None,
        };
        let new_memory = |card: &Card| {
            Ok((world.insist(|| GraphMemory::new(&card.device))?, new_exclusive_use()))
        };
        let graph_memories = machine.cards.iter().map(new_memory).collect::<Outcome<Vec<_>>>()?;
        world.graph_memories = &graph_memories;
        for card in &machine.cards {
            let streams = (0..STREAMS).map(|_| world.new_stream(&card.device));
            world.streams.push(streams.collect::<Outcome<_>>()?);
        }
        let slots = self.buffers.iter().map(|(kind, on)| world.allocate(*kind, *on).map(Some));
        let mut state = State { slots: slots.collect::<Outcome<_>>()?, graphs: Default::default() };
        for step in &self.steps {
            let _request = world.on_host(HostWait::Never, Vec::new());
            match step {
                Step::Alone(op) => world.run_alone(&mut state, op)?,
                Step::Reads(op, count) => (0..*count)
                    .try_for_each(|turn| world.run_alone(&mut state, &op.as_read_number(turn)))?,
                Step::Run(ops, count) => (0..*count).try_for_each(|turn| {
                    world.run_alone(
                        &mut state,
                        &ops[turn % ops.len()].as_part_of_run(ops[0].on, turn),
                    )
                })?,
                Step::NewStream(place) => {
                    let device = place.device % machine.cards.len();
                    world.streams[device][place.stream] =
                        world.new_stream(&machine.cards[device].device)?;
                }
                Step::Together(section) => {
                    World { streams: world.streams.clone(), has_other_threads: true, ..world }
                        .run_section(&mut state, section)?
                }
                Step::Graph(index, making, on, ops) => {
                    let old = state.graphs[*index].take();
                    match world.make_graph(&mut state.slots, old, (*making, *on, ops)) {
                        Ok(graph) => state.graphs[*index] = Some(graph),
                        Err(error) => _ = world.allow::<()>(Err(*error.downcast()?))?,
                    }
                    for slot in state.slots.iter_mut().filter(|slot| slot.is_none()) {
                        *slot = Some(world.allocate(self.buffers[0].0, *on)?);
                    }
                }
            }
        }
        world.await_promises()?;
        let mut last = state.slots.iter().flatten().zip(self.buffers.iter().rev());
        last.try_for_each(|(held, (_, on))| world.download(loans::source(held), *on, Way::Plain))
    }
}

impl World<'_> {
    fn card(&self, stream: &Stream) -> &Card {
        &self.machine.cards[stream.device().ordinal()]
    }

    fn recording_of(&self, stream: &Stream) -> Option<&Recording> {
        self.recording.filter(|recording| recording.device == stream.device().ordinal())
    }

    fn forget(&self, value: impl Send + 'static) {
        self.forgotten.lock().unwrap().push(Box::new(value));
    }

    /// Turns the failure that was planned, or a small device's lack of memory, into `None`.
    fn allow<T>(&self, outcome: cuda_core::Result<T>) -> Outcome<Option<T>> {
        match outcome {
            Err(error) if error.status().is_some() && error.status() == self.expected => Ok(None),
            Err(error)
                if error.kind() == ErrorKind::OutOfMemory
                    && self.machine.is_small
                    && self.recording.is_none() =>
            {
                Ok(None)
            }
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Tries again after the failure that was planned.
    fn insist<T>(&self, attempt: impl Fn() -> cuda_core::Result<T>) -> Outcome<T> {
        self.allow(attempt())?.map_or_else(|| Ok(attempt()?), Ok)
    }
}
