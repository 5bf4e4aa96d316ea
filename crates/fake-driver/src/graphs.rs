//! Graphs and captures, and what a replay does to the timeline.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use crate::driver::{Driver, Kind, Launch};
use crate::memory::Touch;
use crate::status::*;
use crate::timeline::{Clock, Handle, Work};

pub const CAPTURE_UNSUPPORTED: u32 = 900;
pub const CAPTURE_INVALIDATED: u32 = 901;
const RELAXED: u32 = 2;

thread_local!(pub static MODE: Cell<u32> = const { Cell::new(0) });

#[derive(Clone)]
pub enum Action {
    Nothing,
    Work(Vec<(u64, usize, Touch)>, Arc<Mutex<Work>>, Option<(Handle, Launch)>),
    Child(Vec<Node>),
    /// No kernel runs to set a condition, so each body runs once.
    Bodies(Box<[Handle]>),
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
    pub ends: Vec<Handle>,
    pub thread: ThreadId,
    pub is_void: bool,
}

#[derive(Default)]
pub struct Graphs {
    /// Of graphs and of instances.
    pub nodes: BTreeMap<Handle, Vec<Node>>,
    /// The graph that each instance was made from, and the end of its last replay.
    pub instances: BTreeMap<Handle, (Handle, Clock)>,
    /// By stream.
    pub captures: BTreeMap<Handle, Capture>,
}

/// The graph that a node is in, and its index there.
pub fn place_of(node: Handle) -> (Handle, usize) {
    (node >> 24, node & 0xff_ffff)
}

impl Driver {
    pub fn nodes(&mut self, graph: Handle) -> Outcome<&mut Vec<Node>> {
        if !self.graphs.nodes.contains_key(&graph) {
            return Err(self.misuse(INVALID_HANDLE, "got a dead graph"));
        }
        Ok(self.graphs.nodes.get_mut(&graph).unwrap())
    }

    pub fn add_node(&mut self, graph: Handle, after: &[Handle], action: Action) -> Outcome<Handle> {
        let mut distinct = after.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        if distinct.len() < after.len() || after.iter().any(|node| place_of(*node).0 != graph) {
            return Err(self.misuse(INVALID_VALUE, "got a dependency twice, or of another graph"));
        }
        let nodes = self.nodes(graph)?;
        let parents = after.iter().map(|node| place_of(*node).1).collect();
        nodes.push(Node { parents, action, is_enabled: true });
        Ok(graph << 24 | (nodes.len() - 1))
    }

    /// Makes an action the next node of a capturing stream.
    pub fn capture(&mut self, stream: Handle, action: Action) -> Outcome {
        let capture = self.graphs.captures.get(&stream).ok_or(INVALID_VALUE)?;
        if capture.is_void {
            return Err(CAPTURE_INVALIDATED);
        }
        let node = self.add_node(capture.graph, &capture.ends.clone(), action)?;
        self.graphs.captures.get_mut(&stream).unwrap().ends = vec![node];
        Ok(())
    }

    /// Notes a launch that was just queued, or captured.
    pub fn launched(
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

    /// Refuses the calls that a capture under way does not allow, which voids it.
    pub fn check_beside_captures(&mut self, name: &str) -> Outcome {
        let waits_for_all = ["cuCtxSynchronize", "cuCtxRecordEvent"].contains(&name);
        let is_unsafe = ["cuMemAlloc", "cuMemFree", "cuMemHostAlloc", "Synchronize", "Query"];
        let is_unsafe = MODE.get() != RELAXED && is_unsafe.iter().any(|part| name.contains(part));
        let device = if waits_for_all { Some(self.current_device()?) } else { None };
        for (stream, capture) in &mut self.graphs.captures {
            if device == Some(self.objects[stream].device)
                || (is_unsafe && capture.thread == thread::current().id())
            {
                capture.is_void = true;
                return Err(CAPTURE_UNSUPPORTED);
            }
        }
        Ok(())
    }

    /// Queues nodes after `start`, and gives their end. Lines of nodes that may run side by side
    /// count as streams, numbered on from `lanes`.
    pub fn run(
        &mut self,
        device: usize,
        nodes: &[Node],
        start: &Clock,
        lanes: &mut Handle,
    ) -> Outcome<Clock> {
        let (mut end, mut done) = (start.clone(), Vec::<(Clock, Option<Handle>)>::new());
        for node in nodes {
            let mut clock = start.clone();
            node.parents.iter().for_each(|parent| clock.join(&done[*parent].0));
            let lane = node.parents.iter().find_map(|parent| done[*parent].1.take());
            let lane = lane.unwrap_or_else(|| std::mem::replace(lanes, *lanes + 1));
            match &node.action {
                Action::Work(touches, work, launch) if node.is_enabled => {
                    let work = Arc::clone(work);
                    let again = Box::new(move |memory: &mut _| work.lock().unwrap()(memory));
                    self.submit(device, (lane, &mut clock), touches, again)?;
                    if let Some((module, launch)) = launch {
                        self.launched(0, *module, launch.clone(), &clock)?;
                    }
                }
                Action::Nothing | Action::Work(..) | Action::Bodies(_) => {}
                Action::Child(nodes) => clock = self.run(device, nodes, &clock, lanes)?,
                Action::Record(event) => *self.clock(*event)? = clock.clone(),
                Action::Wait(event) => clock.join(self.clock(*event)?),
            }
            end.join(&clock);
            done.push((clock, Some(lane)));
        }
        Ok(end)
    }

    /// A copy of a graph's nodes that does not depend on the graph.
    pub fn flattened(&mut self, graph: Handle) -> Outcome<Vec<Node>> {
        let mut nodes = self.nodes(graph)?.clone();
        for node in &mut nodes {
            let Action::Bodies(bodies) = node.action.clone() else { continue };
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
