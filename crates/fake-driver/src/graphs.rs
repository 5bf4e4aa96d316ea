//! The state of graphs and stream captures, and how `cuGraphLaunch` queues a graph's nodes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use crate::capture_rules::CaptureMode;
use crate::driver::{Driver, Kind, Launch};
use crate::memory::Touch;
use crate::status::*;
use crate::timeline::{Clock, Handle, Work};

pub const CAPTURE_UNSUPPORTED: u32 = 900;
pub const CAPTURE_INVALIDATED: u32 = 901;

/// What a graph node does.
#[derive(Clone)]
pub enum Action {
    Nothing,
    /// The ranges that the node touches, its work, and for a kernel node the module and the launch.
    Work(Vec<(u64, usize, Touch)>, Arc<Mutex<Work>>, Option<(Handle, Launch)>),
    Child(Vec<Node>),
    /// A conditional node's body graphs. No kernel runs to set the condition, so each runs once.
    Conditional(Box<[Handle]>),
    Record(Handle),
    Wait(Handle),
}

#[derive(Clone)]
pub struct Node {
    pub parents: Vec<usize>,
    pub action: Action,
    pub is_enabled: bool,
}

pub struct Capture {
    pub graph: Handle,
    /// The nodes that the next captured node will depend on.
    pub dependencies: Vec<Handle>,
    pub thread: ThreadId,
    pub mode: CaptureMode,
    pub is_invalidated: bool,
}

impl Capture {
    /// A capture by this thread.
    pub fn new(graph: Handle, mode: CaptureMode) -> Self {
        let thread = thread::current().id();
        Self { graph, dependencies: Vec::new(), thread, mode, is_invalidated: false }
    }
}

#[derive(Default)]
pub struct Graphs {
    /// The nodes of each `CUgraph` and each `CUgraphExec`.
    pub nodes: BTreeMap<Handle, Vec<Node>>,
    /// The graph that each instance was made from, and the end of its last replay.
    pub instances: BTreeMap<Handle, (Handle, Clock)>,
    /// The capture of each stream that is capturing.
    pub captures: BTreeMap<Handle, Capture>,
}

/// The graph that a node is in, and its index there.
pub fn graph_and_index(node: Handle) -> (Handle, usize) {
    (node >> 24, node & 0xff_ffff)
}

impl Driver {
    pub fn nodes(&mut self, graph: Handle) -> Outcome<&mut Vec<Node>> {
        if !self.graphs.nodes.contains_key(&graph) {
            return Err(self.record_violation(INVALID_HANDLE, "got a dead graph"));
        }
        Ok(self.graphs.nodes.get_mut(&graph).unwrap())
    }

    pub fn add_node(&mut self, graph: Handle, after: &[Handle], action: Action) -> Outcome<Handle> {
        let mut distinct = after.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() < after.len()
            || after.iter().any(|node| graph_and_index(*node).0 != graph)
        {
            return Err(
                self.record_violation(INVALID_VALUE, "got a dependency twice, or of another graph")
            );
        }
        let nodes = self.nodes(graph)?;
        let parents = after.iter().map(|node| graph_and_index(*node).1).collect();
        nodes.push(Node { parents, action, is_enabled: true });
        Ok(graph << 24 | (nodes.len() - 1))
    }

    /// Makes an action the next node of a capturing stream.
    pub fn capture(&mut self, stream: Handle, action: Action) -> Outcome {
        let capture = self.graphs.captures.get(&stream).ok_or(INVALID_VALUE)?;
        if capture.is_invalidated {
            return Err(CAPTURE_INVALIDATED);
        }
        let node = self.add_node(capture.graph, &capture.dependencies.clone(), action)?;
        self.graphs.captures.get_mut(&stream).unwrap().dependencies = vec![node];
        Ok(())
    }

    /// Records a launch that was just queued in the log, or one that was just captured in its node.
    pub fn record_launch(
        &mut self,
        stream: Handle,
        module: Handle,
        launch: Launch,
        end: &Clock,
    ) -> Outcome {
        if let Some(capture) = self.graphs.captures.get(&stream) {
            if let Action::Work(.., slot) =
                &mut self.nodes(capture.graph)?.last_mut().unwrap().action
            {
                *slot = Some((module, launch));
            }
        } else if let Kind::Module { launches, .. } = &mut self.object(module)?.kind {
            launches.join(end);
            self.launches.push(launch);
        }
        Ok(())
    }

    /// Queues a graph's nodes on a stream after `start`, and returns the clock at which all are done.
    ///
    /// Each branch, a chain of nodes that may run beside others, has its own entry in the clocks, as
    /// a stream does. Branches take their ids from `next_branch`.
    pub fn queue_nodes(
        &mut self,
        stream: Handle,
        nodes: &[Node],
        start: &Clock,
        next_branch: &mut Handle,
    ) -> Outcome<Clock> {
        let (mut end, mut done) = (start.clone(), Vec::<(Clock, Option<Handle>)>::new());
        for node in nodes {
            let mut clock = start.clone();
            node.parents.iter().for_each(|parent| clock.join(&done[*parent].0));
            let branch = node.parents.iter().find_map(|parent| done[*parent].1.take());
            let branch = branch.unwrap_or_else(|| std::mem::replace(next_branch, *next_branch + 1));
            match &node.action {
                Action::Work(touches, work, launch) if node.is_enabled => {
                    let work = Arc::clone(work);
                    let replay = Box::new(move |memory: &mut _| work.lock().unwrap()(memory));
                    self.submit(stream, (branch, &mut clock), touches, replay)?;
                    if let Some((module, launch)) = launch {
                        self.record_launch(0, *module, launch.clone(), &clock)?;
                    }
                }
                Action::Nothing | Action::Work(..) | Action::Conditional(_) => {}
                Action::Child(nodes) => {
                    clock = self.queue_nodes(stream, nodes, &clock, next_branch)?
                }
                Action::Record(event) => *self.clock(*event)? = clock.clone(),
                Action::Wait(event) => clock.join(self.clock(*event)?),
            }
            end.join(&clock);
            done.push((clock, Some(branch)));
        }
        Ok(end)
    }

    /// A copy of a graph's nodes that does not depend on the graph.
    pub fn flattened(&mut self, graph: Handle) -> Outcome<Vec<Node>> {
        let mut nodes = self.nodes(graph)?.clone();
        for node in &mut nodes {
            let Action::Conditional(bodies) = node.action.clone() else { continue };
            let body = |(index, body): (usize, &Handle)| {
                let (parents, action) =
                    (Vec::from_iter(index.checked_sub(1)), Action::Child(self.flattened(*body)?));
                Ok(Node { parents, action, is_enabled: true })
            };
            node.action =
                Action::Child(bodies.iter().enumerate().map(body).collect::<Outcome<_>>()?);
        }
        Ok(nodes)
    }
}
