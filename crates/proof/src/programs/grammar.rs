//! What a program can say. Any value is a valid program, so that any can be shrunk.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Few buffers and streams, so that most operations meet.
pub const SLOTS: usize = 4;
pub const STREAMS: usize = 3;
pub const GRAPHS: usize = 2;
/// Long enough for the host to queue the rest of a program meanwhile.
pub const DELAY: Duration = Duration::from_micros(400);
/// A buffer is this many cells, and all words of a cell have one value.
pub const CELLS: usize = 6;

/// A sequence of steps over a few buffers.
#[derive(Clone, Debug)]
pub struct Program {
    pub(super) words_per_cell: usize,
    /// The kind and the home of each buffer at the start.
    pub(super) buffers: [(Kind, Place); SLOTS],
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Alone(Op),
    /// Drops a stream, whatever it still has to do, and makes another.
    NewStream(Place),
    /// Reads one view this many times, on each stream in turn.
    Reads(Op, usize),
    /// Queues this many operations on one stream, with no wait on the host.
    Run(Vec<Op>, usize),
    Together(Section),
    /// Replaces one of the graphs.
    Graph(usize, Making, Place, Vec<Op>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Making {
    Capture,
    /// A capture, whose work for its origin is queued on that stream itself.
    CaptureInPlace,
    /// The same, between `begin_capture` and `finish`.
    Guard,
    /// A capture whose temporaries go into the program's `GraphMemory`.
    Share,
    Build,
    /// A capture, as the child of another graph.
    Nest,
    /// A capture, which the old graph takes on if it can.
    Update,
}

/// Threads that run side by side, under the borrow rules.
#[derive(Clone, Debug)]
pub struct Section {
    pub loans: [Terms; SLOTS],
    pub threads: Vec<Vec<Op>>,
    /// On the fake, the threads take turns by these bits. With `None`, the system runs them.
    pub turns: Option<u64>,
}

/// How a buffer is lent to the threads of a section.
#[derive(Clone, Copy, Debug)]
pub enum Terms {
    AllRead,
    EachWritesAPart,
    OwnedBy(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub verb: Verb,
    pub on: Place,
    pub from: Spot,
    pub to: Spot,
    pub cells: usize,
    pub value: u32,
}

impl Op {
    /// How slow its kernel is.
    pub fn delay(&self) -> Duration {
        DELAY * (self.value % 3) / 2
    }

    /// One of [`Step::Reads`]. Each stream writes a buffer of its own, so only the reads meet.
    pub fn as_read_number(&self, turn: usize) -> Self {
        let stream = (self.on.stream + turn * (self.value as usize % STREAMS)) % STREAMS;
        let to = Spot { slot: (self.from.slot + 1 + stream) % SLOTS, ..self.to };
        let verb = if turn.is_multiple_of(2) { Verb::Launch } else { Verb::Copy(Way::Plain) };
        Self { verb, on: Place { stream, ..self.on }, to, ..*self }
    }

    /// One of [`Step::Run`], whose kernels have no delay.
    pub fn as_part_of_run(&self, on: Place, turn: usize) -> Self {
        let verb = match self.verb {
            Verb::Launch | Verb::Replay | Verb::Upload(Way::Plain) | Verb::Copy(Way::Plain) => {
                self.verb
            }
            Verb::Temporary | Verb::Drop(_) => Verb::Drop(Kind::Device),
            _ => Verb::Fill,
        };
        Self { verb, on, value: 3 * (self.value + turn as u32), ..*self }
    }
}

/// A stream. The device is a wish, which gives way to that of the buffers.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub device: usize,
    pub stream: usize,
}

/// A buffer, and the cell where a view of it starts.
#[derive(Clone, Copy, Debug)]
pub struct Spot {
    pub slot: usize,
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Fill,
    Upload(Way),
    Download(Way),
    /// Starts a download, whose future is awaited later, cancelled or forgotten.
    Promise,
    /// Awaits those futures, and then a stream or an event.
    Await,
    Copy(Way),
    /// Copies by way of a new buffer, which is dropped at once.
    Temporary,
    Launch,
    Replay,
    Stall,
    HostRead,
    HostWrite,
    Prefetch,
    /// Drops a buffer, and allocates another.
    Drop(Kind),
    Forget(Kind),
    /// Waits for another stream on the device, by `join` or by an event.
    Join,
    Synchronize,
    Trim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Plain,
    Batch,
    Region,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Device,
    DevicePool,
    Growable,
    Pinned,
    PinnedPool,
    Registered,
    Managed,
    ManagedPool,
}

fn kind() -> impl Strategy<Value = Kind> {
    use Kind::*;
    #[rustfmt::skip]
    const KINDS: &[Kind] = &[
        Device, Device, Device, Device, Device, Device, DevicePool, DevicePool, Growable,
        Pinned, PinnedPool, Registered, Managed, ManagedPool,
    ];
    select(KINDS)
}

fn place() -> impl Strategy<Value = Place> {
    (0..4_usize, 0..STREAMS).prop_map(|(device, stream)| Place { device: device / 3, stream })
}

fn op() -> impl Strategy<Value = Op> {
    // A wait on the host orders everything before it, so those are few.
    let verb = (0..56, kind(), select(&[Way::Plain, Way::Plain, Way::Batch, Way::Region]));
    let verb = verb.prop_map(|(share, kind, way)| match share {
        0..5 => Verb::Fill,
        5..13 => Verb::Copy(way),
        13..21 => Verb::Launch,
        21..24 => Verb::Upload(way),
        24..26 => Verb::Download(way),
        26..29 => Verb::Stall,
        29 | 30 => Verb::HostRead,
        31 | 32 => Verb::HostWrite,
        33 => Verb::Prefetch,
        34..38 => Verb::Drop(kind),
        38 => Verb::Forget(kind),
        39..47 => Verb::Replay,
        50..54 => Verb::Temporary,
        54 | 55 => Verb::Join,
        47 => Verb::Promise,
        48 if way != Way::Plain => Verb::Await,
        _ if way == Way::Region => Verb::Trim,
        _ => Verb::Synchronize,
    });
    let spot = || (0..SLOTS, 0..CELLS).prop_map(|(slot, start)| Spot { slot, start });
    (verb, place(), spot(), spot(), 1..=CELLS, 0..1_000_000_u32)
        .prop_map(|(verb, on, from, to, cells, value)| Op { verb, on, from, to, cells, value })
}

fn section() -> impl Strategy<Value = Section> {
    use Terms::*;
    let terms =
        select(&[AllRead, AllRead, EachWritesAPart, EachWritesAPart, OwnedBy(0), OwnedBy(1)]);
    let turns = (0..16, any::<u64>()).prop_map(|(share, bits)| (share < 15).then_some(bits));
    (proptest::array::uniform(terms), vec(vec(op(), 0..5), 2..=3), turns)
        .prop_map(|(loans, threads, turns)| Section { loans, threads, turns })
}

impl Program {
    /// Moves the first buffers and this many steps onto each device's first stream.
    pub fn start_on_one_stream(mut self, steps: usize) -> Self {
        self.buffers.iter_mut().for_each(|(_, on)| on.stream = 0);
        let to_first_stream = |op: &mut Op| op.on.stream = 0;
        for step in self.steps.iter_mut().take(steps) {
            match step {
                Step::Alone(op) | Step::Reads(op, _) => to_first_stream(op),
                Step::Run(ops, _) => ops.iter_mut().for_each(to_first_stream),
                Step::Together(section) => {
                    section.threads.iter_mut().flatten().for_each(to_first_stream)
                }
                Step::Graph(_, _, on, _) => on.stream = 0,
                Step::NewStream(_) => {}
            }
        }
        self
    }

    /// Drops the steps and kinds of buffer that have a word in their description.
    fn leave_out(&mut self, word: &str) {
        let has_it = |part: &dyn std::fmt::Debug| format!("{part:?}").contains(word);
        self.steps.retain(|step| !has_it(step));
        self.buffers.iter_mut().filter(|it| has_it(&it.0)).for_each(|it| it.0 = Kind::Device);
    }
}

/// Random programs, without what `PROGRAMS_WITHOUT` lists, as in `Graph,ManagedPool`.
///
/// A few have buffers large enough for each way of staging a copy.
pub fn programs() -> impl Strategy<Value = Program> {
    let unwanted = std::env::var("PROGRAMS_WITHOUT").unwrap_or_default();
    let words_per_cell = (0..1000).prop_map(|share| match share {
        0..980 => 1,
        980..999 => 5_001,
        _ => 300_001,
    });
    use Making::*;
    let making =
        select(&[Capture, CaptureInPlace, Guard, Share, Share, Build, Nest, Update, Update]);
    let graph = (0..GRAPHS, making, place(), prop_oneof![vec(op(), 1), vec(op(), 0..8)]);
    let step = prop_oneof![
        160 => op().prop_map(Step::Alone),
        6 => (op(), 8..20_usize).prop_map(|(op, count)| Step::Reads(op, count)),
        1 => (vec(op(), 1..4), 129..200_usize).prop_map(|(ops, count)| Step::Run(ops, count)),
        10 => place().prop_map(Step::NewStream),
        20 => section().prop_map(Step::Together),
        25 => graph.prop_map(|(index, making, on, ops)| Step::Graph(index, making, on, ops)),
    ];
    (words_per_cell, proptest::array::uniform((kind(), place())), vec(step, 0..36)).prop_map(
        move |(words_per_cell, buffers, steps)| {
            let mut program = Program { words_per_cell, buffers, steps };
            if words_per_cell > 1 {
                // They would take most of the time, and show no more than with small buffers.
                program.steps.retain(|step| !matches!(step, Step::Run(..) | Step::Reads(..)));
            }
            for step in &mut program.steps {
                if let Step::Graph(_, Share, _, ops) = step {
                    ops.iter_mut().step_by(2).for_each(|op| op.verb = Verb::Temporary);
                }
            }
            unwanted.split_terminator(',').for_each(|word| program.leave_out(word));
            program
        },
    )
}
