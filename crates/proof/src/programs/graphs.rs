//! Capturing, building, updating and replaying graphs.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use cuda_core::{ErrorKind, Graph, GraphExec, Stream};
use fake_driver::{HostWait, Scratch, Use};

use super::grammar::{Making, Op, Place, STREAMS, Terms, Verb};
use super::held::Held;
use super::loans::{Loan, pair};
use super::model::{Cells, Effect};
use super::requests::{DeclaredStream, new_exclusive_use};
use super::{Outcome, World};

/// What a graph does at each replay, in order.
pub type Effects = Vec<(Effect, Cells)>;

/// A capture under way.
pub struct Recording {
    pub device: usize,
    pub effects: Mutex<Effects>,
    /// Whether the graph may have device memory of its own, such as a copy of an uploaded slice.
    pub has_scratch: AtomicBool,
}

pub struct Replayable {
    /// It comes first, so that the fake hears of its buffers' drops before they happen.
    effects: Effects,
    graph: GraphExec,
    /// What orders this graph's replays among themselves.
    own_use: Use,
    uses: Vec<Use>,
    scratch: Scratch,
}

impl Replayable {
    /// Whether the first thread of a section can replay it with a result that the model can know.
    pub fn suits(&self, slots: &[Option<Held>], loans: &[Terms]) -> bool {
        let allows = |(held, terms): (&Held, &Terms)| {
            self.effects.iter().all(|(effect, to)| match terms {
                Terms::OwnedBy(0) => true,
                _ if to.shares_a_buffer(&held.cells) => false,
                Terms::AllRead => true,
                _ => !effect.source().is_some_and(|from| from.shares_a_buffer(&held.cells)),
            })
        };
        slots.iter().flatten().zip(loans).all(allows)
    }
}

/// What a replay reads and writes. A graph's own memory may be what a temporary gets later.
fn uses_of(effects: &Effects, has_scratch: bool) -> Vec<Use> {
    let mut uses = Vec::new();
    for (effect, to) in effects {
        uses.extend(effect.source().map(Cells::read));
        if !matches!(effect, Effect::Spoil) || (has_scratch && to.is_temporary()) {
            uses.push(to.written());
        }
    }
    uses
}

impl World<'_> {
    /// Makes a graph of these operations, in place of an old one.
    pub(super) fn make_graph(
        &self,
        slots: &mut [Option<Held>],
        old: Option<Replayable>,
        (making, on, ops): (Making, Place, &[Op]),
    ) -> Outcome<Replayable> {
        let loans = &mut slots.iter_mut().map(Loan::Whole).collect::<Vec<_>>();
        let origin = self.stream(on, &[]);
        let (mut graph, effects, has_scratch) = match making {
            Making::Build => self.build(loans, on, ops)?,
            _ => self.capture(loans, making, on, ops)?,
        };
        let mut uses = uses_of(&effects, has_scratch);
        if making == Making::Nest {
            let mut outer = Graph::new(graph.device())?;
            outer.add_child(&[], &graph)?;
            graph = outer;
        }
        if making == Making::Share {
            let (memory, shared_use) = &self.graph_memories[graph.device().ordinal()];
            graph.share_temporaries(memory)?;
            uses.push(shared_use.clone());
        }
        let (graph, own_use) = match old {
            Some(Replayable { effects, graph: mut updated, own_use, .. })
                if making == Making::Update =>
            {
                drop(effects);
                match updated.update(&graph) {
                    Err(error) if error.kind() == ErrorKind::InvalidInput => {
                        (graph.instantiate()?, new_exclusive_use())
                    }
                    outcome => outcome.map(|()| (updated, own_use))?,
                }
            }
            old => {
                old.into_iter().filter(|_| ops.len() == 1).for_each(|old| self.forget(old));
                (graph.instantiate()?, new_exclusive_use())
            }
        };
        uses.push(own_use.clone());
        let scratch = if has_scratch { Scratch::Device } else { Scratch::None };
        if has_scratch {
            // The capture has filled that memory on its origin, or taken what was dropped there.
            drop(self.on_stream(origin, vec![own_use.clone()], HostWait::Never, scratch));
        }
        Ok(Replayable { effects, graph, own_use, uses, scratch })
    }

    /// The device's streams become branches of the capture. Another device's go on as they were.
    fn capture(
        &self,
        loans: &mut [Loan<'_>],
        making: Making,
        on: Place,
        ops: &[Op],
    ) -> Outcome<(Graph, Effects, bool)> {
        let origin = self.stream(on, &[]);
        let device = origin.device().ordinal();
        let recording = Recording { device, effects: Mutex::default(), has_scratch: false.into() };
        let mut record = |stream: &Stream| {
            let fork = |_| stream.fork().map(|stream| DeclaredStream { stream, ..*origin });
            let mut streams = self.streams.clone();
            streams[device] = (0..STREAMS).map(fork).collect::<Result<_, _>>()?;
            if matches!(making, Making::CaptureInPlace | Making::Guard) {
                streams[device][on.stream] = origin.clone();
            }
            // Any failure ends the capture.
            let world = World { streams, recording: Some(&recording), expected: None, ..*self };
            ops.iter().try_for_each(|op| world.perform(loans, op))
        };
        let graph = if making == Making::Guard {
            let capture = origin.begin_capture()?;
            record(capture.stream())?;
            capture.finish()?
        } else {
            origin.capture_returning(record)?.0
        };
        Ok((graph, recording.effects.into_inner().unwrap(), recording.has_scratch.into_inner()))
    }

    /// No node names another, so all edges are those that the library adds.
    fn build(
        &self,
        loans: &mut [Loan<'_>],
        on: Place,
        ops: &[Op],
    ) -> Outcome<(Graph, Effects, bool)> {
        let card = self.card(self.stream(on, &[]));
        let (mut graph, mut effects) = (Graph::new(&card.device)?, Vec::new());
        for op in ops {
            let Some((from, to)) = pair(loans, op)? else { continue };
            if ![from.reach, to.reach].iter().all(|reach| reach.includes(card.device.ordinal())) {
                continue;
            }
            let effect = match op.verb {
                Verb::Copy(_) => {
                    graph.add_copy(&[], from.view, to.view).map(|_| Effect::Copy(from.cells))
                }
                Verb::Launch => {
                    (card.add_mix(&mut graph, (from.view, to.view), op.value, op.delay()))
                        .map(|()| Effect::Mix(from.cells, op.value))
                }
                _ => graph.add_fill(&[], to.view, op.value).map(|_| Effect::Fill(op.value)),
            };
            effects.push((effect?, to.cells));
        }
        Ok((graph, effects, false))
    }

    pub(super) fn replay(&self, graphs: &mut [&mut Replayable], op: &Op) -> Outcome {
        let Some(index) = op.from.slot.checked_rem(graphs.len()) else { return Ok(()) };
        let Replayable { graph, effects, uses, scratch, .. } = &mut *graphs[index];
        // A replay that follows another on one stream takes a short cut.
        let stream = &self.streams[graph.device().ordinal()][op.on.stream.min(op.to.slot)];
        let _request = self.on_stream(stream, uses.clone(), HostWait::Never, *scratch);
        let has_run = self.allow(stream.replay(graph))?.is_some();
        for (effect, to) in effects {
            self.apply(if has_run { effect } else { &Effect::Spoil }, to);
        }
        Ok(())
    }
}
