//! Our own account of a graph: what each step uses, and what it comes after.

use std::collections::HashMap;
use std::sync::Arc;

use super::NodeResources;
use crate::base::range_map::RangeMap;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{CUgraphNode, CUgraphNode_st};
use crate::memory::Allocation;
use crate::stream::KernelOptions;
use crate::stream::ordering::{Access, Held};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Kernel(KernelOptions),
    /// One memcpy node, of one range.
    Copy,
    /// One memset node.
    Fill,
    /// Any number of memcpy and memset nodes.
    OtherTransfer,
    Host,
    Record,
    Wait,
    Semaphore,
    Child,
    Conditional,
    Foreign,
    Empty,
}

impl Kind {
    /// Whether it may hide any number of nodes of any kind in the graph itself.
    pub(super) fn is_opaque(self) -> bool {
        matches!(self, Self::Conditional | Self::Foreign)
    }
}

/// A step's place in its graph.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub(super) kind: Kind,
    /// Earlier steps, so the order of the steps respects every edge.
    pub(super) parents: Vec<usize>,
    /// The driver's nodes that later steps depend on.
    pub(super) ends: Vec<Handle<CUgraphNode_st>>,
}

/// The steps that a later use of some bytes may have to follow.
#[derive(Clone, Copy, Debug, Default)]
struct Users {
    writer: Option<usize>,
    /// The start of a list in `Steps::readers`.
    latest_reader: Option<usize>,
}

#[derive(Debug, Default)]
struct AllocationUsers {
    ranges: RangeMap<Users>,
    /// How many `Held`s of it the steps have.
    uses: usize,
}

#[derive(Debug, Default)]
pub(super) struct Steps {
    pub(super) shapes: Vec<Shape>,
    pub(super) resources: Vec<NodeResources>,
    /// For each step, the first of a line of steps that follow each other, and whether it is the
    /// last. An edge from a line is implied by any edge from further along it.
    lines: Vec<(usize, bool)>,
    /// By the address of each `Allocation`.
    users: HashMap<usize, AllocationUsers>,
    /// Lists of steps that read some bytes: a step, and where its list goes on. Ranges share tails.
    readers: Vec<(usize, Option<usize>)>,
}

impl Steps {
    /// `after`, and the steps that conflict with these uses.
    ///
    /// Implied edges are left out: the driver launches a plain line of nodes much faster.
    pub(super) fn parents_for(&self, mut after: Vec<usize>, held: &[Held]) -> Vec<usize> {
        for held in held {
            let Some(users) = self.users.get(&held.key()) else { continue };
            for (_, users) in users.ranges.overlapping(held.range) {
                after.extend(users.writer);
                let mut next = users.latest_reader.filter(|_| held.access == Access::Write);
                while let Some((reader, rest)) = next.map(|at| self.readers[at]) {
                    after.push(reader);
                    next = rest;
                }
            }
        }
        let mut furthest = HashMap::new();
        for step in &after {
            let known = furthest.entry(self.lines[*step].0).or_insert(*step);
            *known = (*known).max(*step);
        }
        let mut parents = Vec::new();
        for step in after {
            parents.extend(furthest.remove(&self.lines[step].0));
        }
        parents
    }

    /// The driver's nodes that stand for some steps, each once.
    pub(super) fn ends_of(&self, steps: &[usize]) -> Vec<CUgraphNode> {
        let (mut ends, mut seen) = (Vec::new(), HashMap::new());
        for step in steps {
            for end in &self.shapes[*step].ends {
                if seen.insert(end.0.addr(), *step).is_none() {
                    ends.push(end.0);
                }
            }
        }
        ends
    }

    pub(super) fn push(&mut self, shape: Shape, resources: NodeResources) -> usize {
        let step = self.shapes.len();
        let line = match shape.parents.iter().find(|parent| self.lines[**parent].1) {
            Some(parent) => {
                self.lines[*parent].1 = false;
                self.lines[*parent].0
            }
            None => step,
        };
        self.lines.push((line, true));
        for held in &resources.held {
            let users = self.users.entry(held.key()).or_default();
            users.uses += 1;
            if held.access == Access::Write {
                users.ranges.insert(held.range, Users { writer: Some(step), latest_reader: None });
                continue;
            }
            users.ranges.update(held.range, |users| {
                let users = users.unwrap_or_default();
                // This step stands for an earlier reader on its own line.
                let rest = match users.latest_reader.map(|at| self.readers[at]) {
                    Some((reader, rest)) if self.lines[reader].0 == line => rest,
                    _ => users.latest_reader,
                };
                self.readers.push((step, rest));
                Users { latest_reader: Some(self.readers.len() - 1), ..users }
            });
        }
        self.shapes.push(shape);
        self.resources.push(resources);
        step
    }

    /// How many uses the steps have of an allocation.
    pub(super) fn uses_of(&self, allocation: &Arc<Allocation>) -> usize {
        self.users.get(&Arc::as_ptr(allocation).addr()).map_or(0, |users| users.uses)
    }
}
