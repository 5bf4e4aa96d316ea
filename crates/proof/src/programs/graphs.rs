//! Capturing, building, updating and replaying graphs.

use std::sync::Mutex;

use cuda_core::{ErrorKind, Graph, GraphExec};

use super::grammar::{Making, Op, Place, STREAMS, Terms, Verb};
use super::held::Held;
use super::loans::{Loan, pair};
use super::model::{Cells, Effect};
use super::{Outcome, World};

/// What a graph does at each replay, in order.
pub type Effects = Vec<(Effect, Cells)>;

/// A capture under way.
pub struct Recording {
    pub device: usize,
    pub effects: Mutex<Effects>,
}

pub struct Replayable {
    graph: GraphExec,
    effects: Effects,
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

impl World<'_> {
    /// Makes a graph of these operations, in place of an old one.
    pub(super) fn make_graph(
        &self,
        slots: &mut [Option<Held>],
        old: Option<Replayable>,
        (making, on, ops): (Making, Place, &[Op]),
    ) -> Outcome<Replayable> {
        let loans = &mut slots.iter_mut().map(Loan::Whole).collect::<Vec<_>>();
        let (mut graph, effects) = match making {
            Making::Build => self.build(loans, on, ops)?,
            _ => self.capture(loans, on, ops)?,
        };
        if making == Making::Nest {
            let mut outer = Graph::new(graph.device())?;
            outer.add_child(&[], &graph)?;
            graph = outer;
        }
        match old {
            Some(old) if making == Making::Update => {
                let mut updated = old.graph;
                match updated.update(&graph) {
                    Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                    outcome => return Ok(outcome.map(|()| Replayable { graph: updated, effects })?),
                }
            }
            Some(old) if ops.len() == 1 => self.forget(old.graph),
            _ => {}
        }
        Ok(Replayable { graph: graph.instantiate()?, effects })
    }

    /// The device's streams become branches of the capture. Another device's go on as they were.
    fn capture(&self, loans: &mut [Loan<'_>], on: Place, ops: &[Op]) -> Outcome<(Graph, Effects)> {
        let device = self.stream(on, &[]).device().ordinal();
        let recording = Recording { device, effects: Mutex::default() };
        let (graph, ()) = self.stream(on, &[]).capture_returning(|stream| {
            let mut streams = self.streams.clone();
            streams[device] = (0..STREAMS).map(|_| stream.fork()).collect::<Result<_, _>>()?;
            // Any failure ends the capture.
            let world = World { streams, recording: Some(&recording), expected: None, ..*self };
            ops.iter().try_for_each(|op| world.perform(loans, op))
        })?;
        Ok((graph, recording.effects.into_inner().unwrap()))
    }

    /// No node names another, so all edges are those that the library adds.
    fn build(&self, loans: &mut [Loan<'_>], on: Place, ops: &[Op]) -> Outcome<(Graph, Effects)> {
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
        Ok((graph, effects))
    }

    pub(super) fn replay(&self, graphs: &mut [&mut Replayable], op: &Op) -> Outcome {
        let Some(index) = op.from.slot.checked_rem(graphs.len()) else { return Ok(()) };
        let Replayable { graph, effects } = &mut *graphs[index];
        // A replay that follows another on one stream takes a short cut.
        let stream = &self.streams[graph.device().ordinal()][op.on.stream.min(op.to.slot)];
        let has_run = self.allow(stream.replay(graph))?.is_some();
        for (effect, to) in effects {
            self.apply(if has_run { effect } else { &Effect::Spoil }, to);
        }
        Ok(())
    }
}
