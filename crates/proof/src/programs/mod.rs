//! Running a program, and checking it against the model and the fake driver.

mod grammar;
mod graphs;
mod held;
mod host;
mod loans;
mod model;
mod ops;
mod threads;

use std::collections::BTreeMap;
use std::sync::Mutex;

use cuda_core::Stream;
use fake_driver::{Fake, InjectedFault};
pub use grammar::{Program, programs};

use self::grammar::{GRAPHS, STREAMS, Step, Way};
use self::graphs::{Recording, Replayable};
use self::held::Held;
use crate::{Card, Machine};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// All that the threads of a program share.
struct World<'a> {
    machine: &'a Machine,
    words_per_cell: usize,
    /// For each device.
    streams: Vec<Vec<Stream>>,
    /// The status that one driver call will be made to give.
    expected: Option<u32>,
    /// These are not dropped while the program runs, which is all that `mem::forget` means. They
    /// are dropped afterwards, so that any leak at all is a fault.
    forgotten: &'a Mutex<Vec<Box<dyn Send>>>,
    promises: &'a Mutex<Vec<host::Promise>>,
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
        let before = alive(fake, machine)?;
        self.check_on(fake, machine, None)?;
        let after = alive(fake, machine)?;
        if after == before { Ok(()) } else { Err(format!("a leak: {before:?} became {after:?}")) }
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
        let outcome = self.run(machine, expected);
        fake.take_faulted_function();
        fake.finish_and_clear_history();
        match fake.take_violations().first() {
            Some(violation) => Err(violation.clone()),
            None => outcome.map_err(|error| error.to_string()),
        }
    }

    fn run(&self, machine: &Machine, expected: Option<u32>) -> Outcome {
        let (words_per_cell, forgotten, promises) =
            (self.words_per_cell, &Mutex::default(), &Mutex::default());
        let mut world = World {
            machine,
            words_per_cell,
            streams: Vec::new(),
            expected,
            forgotten,
            promises,
            recording: None,
        };
        for card in &machine.cards {
            let streams = (0..STREAMS).map(|_| world.insist(|| card.device.stream()));
            world.streams.push(streams.collect::<Outcome<_>>()?);
        }
        let slots = self.buffers.iter().map(|(kind, on)| world.allocate(*kind, *on).map(Some));
        let mut state = State { slots: slots.collect::<Outcome<_>>()?, graphs: Default::default() };
        for step in &self.steps {
            match step {
                Step::Alone(op) => world.run_alone(&mut state, op)?,
                Step::NewStream(place) => {
                    let device = place.device % machine.cards.len();
                    world.streams[device][place.stream] =
                        world.insist(|| machine.cards[device].device.stream())?;
                }
                Step::Together(section) => world.run_section(&mut state, section)?,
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

    /// Turns the failure that was planned into `None`.
    fn allow<T>(&self, outcome: cuda_core::Result<T>) -> Outcome<Option<T>> {
        match outcome {
            Err(error) if error.status().is_some() && error.status() == self.expected => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Tries again after the failure that was planned.
    fn insist<T>(&self, attempt: impl Fn() -> cuda_core::Result<T>) -> Outcome<T> {
        self.allow(attempt())?.map_or_else(|| Ok(attempt()?), Ok)
    }
}

/// What exists between programs, but for the two things that the library keeps for reuse.
fn alive(fake: &Fake, machine: &Machine) -> Result<BTreeMap<&'static str, usize>, String> {
    /// More than staging and any one program need, so that even a slow leak comes to light.
    const KEPT: [(&str, usize); 2] = [("cuEventCreate", 200), (Fake::CACHED_PINNED_BLOCKS, 100)];
    let mut shelves = machine.cards.iter().flat_map(|card| &card.managed);
    shelves.try_for_each(|pool| pool.trim()).map_err(|error| error.to_string())?;
    let mut counts = fake.count_live_objects();
    for (kind, most) in KEPT {
        if let Some(count) = counts.remove(kind).filter(|count| *count > most) {
            return Err(format!("a leak: there are {count} of {kind}"));
        }
    }
    Ok(counts)
}
