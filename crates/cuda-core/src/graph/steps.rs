//! Our own account of a graph: what each step uses, and what it comes after.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use crate::device::Partition;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{CUgraphNode, CUgraphNode_st};
use crate::memory::{Allocation, Backing};
use crate::stream::Stream;
use crate::stream::ordering::{Access, Held, Use};
use crate::stream::{KeepAlive, KernelOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Kernel(KernelOptions),
    /// One copy or fill node.
    Transfer,
    Empty,
    /// It may hide any number of kernel nodes in the graph itself.
    Opaque,
    Other,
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

/// What must outlive a step's replays.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeResources {
    pub(crate) held: Vec<Held>,
    pub(crate) modules: Vec<KeepAlive>,
    /// A captured kernel runs on its stream's part of the device.
    pub(crate) partitions: Vec<Partition>,
    /// Whether it has a host or event node, which a conditional body may not.
    pub(crate) leaves_the_device: bool,
    pub(crate) has_priority: bool,
    /// For each launch, whether it starts early.
    pub(crate) early_starts: Vec<bool>,
}

impl NodeResources {
    pub(crate) fn holding(held: Vec<Held>) -> Self {
        Self { held, ..Self::default() }
    }

    pub(crate) fn of_launch(held: Vec<Held>, module: KeepAlive, options: KernelOptions) -> Self {
        let (has_priority, early_starts) = (options.priority.is_some(), vec![options.starts_early]);
        Self { modules: vec![module], has_priority, early_starts, ..Self::holding(held) }
    }

    /// For a host or event node. Its object is owned as if it were memory, so that it is dropped
    /// only after the replays that use it.
    pub(crate) fn keeping(home: &Stream, object: Box<dyn Any + Send + Sync>) -> Self {
        let allocation = Arc::new(Allocation::for_host(home, 0, Backing::Foreign(object)));
        let held = Held::new(&Use { allocation: &allocation, access: Access::Write });
        Self { leaves_the_device: true, ..Self::holding(vec![held]) }
    }

    /// All of them together, with each allocation and module once.
    pub(super) fn merged(all: &[Self]) -> Self {
        let (mut sum, mut places) = (Self::default(), HashMap::new());
        for resources in all {
            for held in &resources.held {
                let at = *places.entry(key(&held.allocation)).or_insert(sum.held.len());
                match sum.held.get_mut(at) {
                    None => sum.held.push(held.clone()),
                    Some(known) if held.access == Access::Write => known.access = Access::Write,
                    Some(_) => {}
                }
            }
            for module in &resources.modules {
                if places.insert(Arc::as_ptr(module).addr(), usize::MAX).is_none() {
                    sum.modules.push(module.clone());
                }
            }
            Partition::add_new(&mut sum.partitions, &resources.partitions);
            sum.leaves_the_device |= resources.leaves_the_device;
            sum.early_starts.extend_from_slice(&resources.early_starts);
            sum.has_priority |= resources.has_priority;
        }
        sum
    }
}

fn key(allocation: &Arc<Allocation>) -> usize {
    Arc::as_ptr(allocation).addr()
}

/// The steps that a later use of an allocation may have to follow.
#[derive(Debug, Default)]
struct Users {
    writer: Option<usize>,
    readers: Vec<usize>,
    /// How many handles to it the steps have.
    handles: usize,
}

#[derive(Debug, Default)]
pub(super) struct Steps {
    pub(super) shapes: Vec<Shape>,
    pub(super) resources: Vec<NodeResources>,
    /// For each step, the first of a line of steps that follow each other, and whether it is the
    /// last. An edge from a line is implied by any edge from further along it.
    lines: Vec<(usize, bool)>,
    users: Vec<Users>,
    /// Where each allocation is in `users`.
    places: HashMap<usize, usize>,
}

impl Steps {
    /// `after`, and the steps that conflict with these uses.
    ///
    /// Implied edges are left out: the driver launches a plain line of nodes much faster.
    pub(super) fn parents_for(&self, mut after: Vec<usize>, held: &[Held]) -> Vec<usize> {
        for held in held {
            let Some(at) = self.places.get(&key(&held.allocation)) else { continue };
            let users = &self.users[*at];
            after.extend(users.writer);
            if held.access == Access::Write {
                after.extend_from_slice(&users.readers);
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
            let at = *self.places.entry(key(&held.allocation)).or_insert(self.users.len());
            if at == self.users.len() {
                self.users.push(Users::default());
            }
            let users = &mut self.users[at];
            users.handles += 1;
            if held.access == Access::Write {
                users.writer = Some(step);
                users.readers.clear();
            } else {
                users.readers.pop_if(|reader| self.lines[*reader].0 == line);
                users.readers.push(step);
            }
        }
        self.shapes.push(shape);
        self.resources.push(resources);
        step
    }

    /// How many handles to an allocation are the steps'.
    pub(super) fn handles_to(&self, allocation: &Arc<Allocation>) -> usize {
        self.places.get(&key(allocation)).map_or(0, |at| self.users[*at].handles)
    }
}
