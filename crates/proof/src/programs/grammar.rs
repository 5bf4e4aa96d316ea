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
    Together(Section),
    /// Replaces one of the graphs.
    Graph(usize, Making, Place, Vec<Op>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Making {
    Capture,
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
    Launch,
    Replay,
    Stall,
    HostRead,
    HostWrite,
    Prefetch,
    /// Drops a buffer, and allocates another.
    Drop(Kind),
    Forget(Kind),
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
    let verb = (0..50, kind(), select(&[Way::Plain, Way::Plain, Way::Batch, Way::Region]));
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
    let making =
        select(&[Making::Capture, Making::Build, Making::Nest, Making::Update, Making::Update]);
    let graph = (0..GRAPHS, making, place(), prop_oneof![vec(op(), 1), vec(op(), 0..8)]);
    let step = prop_oneof![
        16 => op().prop_map(Step::Alone),
        1 => place().prop_map(Step::NewStream),
        2 => section().prop_map(Step::Together),
        2 => graph.prop_map(|(index, making, on, ops)| Step::Graph(index, making, on, ops)),
    ];
    (words_per_cell, proptest::array::uniform((kind(), place())), vec(step, 0..36)).prop_map(
        move |(words_per_cell, buffers, steps)| {
            let mut program = Program { words_per_cell, buffers, steps };
            unwanted.split_terminator(',').for_each(|word| program.leave_out(word));
            program
        },
    )
}
