//! Instantiated graphs, and replaying them.

mod set_node;
mod update;
mod users;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use self::users::Users;
use super::steps::Shape;
use super::{Graph, GraphId, NodeResources, RawGraph};
use crate::base::error::{Error, Result, log_failure};
use crate::device::{Device, Partition};
use crate::ffi::Status;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{self, CUgraphInstantiate_flags};
use crate::memory::{deferred, housekeeping};
use crate::stream::KeepAlive;
use crate::stream::Stream;
use crate::stream::failed_objects;
use crate::stream::ordering::GraphBuffers;
use crate::stream::stall::queue_host_functions;

/// A [`Graph`] that is ready for [`Stream::replay`].
///
/// It keeps alive what it refers to, and may be dropped at any time. Changes to it affect only the
/// replays queued after them.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut x = stream.zeros::<u32>(2)?;
/// let mut step = stream.capture(|stream| stream.fill(&mut x, 1))?.instantiate()?;
/// step.update(&stream.capture(|stream| stream.fill(&mut x, 2))?)?;
/// stream.replay(&mut step)?;
/// assert_eq!(stream.download(&x)?, [2; 2]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "CUgraphExec")]
pub struct GraphExec {
    raw: Handle<sys::CUgraphExec_st>,
    /// The driver knows the nodes by those of the graph that this was made from.
    original: Arc<RawGraph>,
    shapes: Vec<Shape>,
    /// The graphs whose nodes name those steps: the original, and the last update. `None` after an
    /// update whose steps may not be the same nodes.
    names: (GraphId, Option<GraphId>),
    /// Whether an update may have paired the copies and fills otherwise than their steps.
    has_mixed_transfers: bool,
    /// It comes before what holds the buffers, so that it is dropped first.
    buffers: GraphBuffers,
    /// What each step needs. After the steps comes what the graph needs as a whole.
    resources: Vec<NodeResources>,
    /// Which steps use each allocation, from the first change of one to new buffers on.
    users: Option<Users>,
    has_host_function: bool,
    /// All that its nodes were ever on, since a change to a node may not move it.
    partitions: Vec<Partition>,
    /// Those that the original's nodes name, whatever becomes of the instance's.
    _modules: Vec<KeepAlive>,
    /// Which launches start early, which no update may change.
    early_starts: Vec<bool>,
    has_early_start: bool,
    /// The steps that were ever turned off.
    turned_off: BTreeSet<usize>,
}

impl Graph {
    /// Makes this graph ready to run. Nodes added later are no part of the result.
    ///
    /// A graph with conditional nodes can have only one instance at a time.
    #[doc(alias = "cuGraphInstantiate")]
    pub fn instantiate(&self) -> Result<GraphExec> {
        self.check_whole()?;
        let all = self.resources_of_a_copy();
        let by_node = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
        let flags = if all.has_priority { by_node.0.into() } else { 0 };
        // SAFETY: the graph is alive, and the result is all that it writes.
        let attempt =
            || self.raw.with(|graph| unsafe { get!(cuGraphInstantiateWithFlags(graph, flags)) });
        let raw =
            housekeeping::retry_with_room(self.device(), attempt).map_err(|error| {
                match self.has_conditional && error.is(Status::CUDA_ERROR_NOT_SUPPORTED) {
                    true => error
                        .with_advice("a graph with conditional nodes has one instance at a time"),
                    false => error,
                }
            })?;
        let mut instance = GraphExec {
            raw: Handle(raw),
            original: Arc::clone(&self.raw),
            shapes: self.steps.shapes.clone(),
            names: (self.id, Some(self.id)),
            has_mixed_transfers: false,
            buffers: GraphBuffers::default(),
            resources: Vec::new(),
            users: None,
            has_host_function: false,
            partitions: Vec::new(),
            _modules: all.modules,
            has_early_start: all.early_starts.contains(&true),
            early_starts: all.early_starts,
            turned_off: BTreeSet::new(),
        };
        instance.hold_resources_of(self);
        Ok(instance)
    }
}

impl Stream {
    /// Queues a graph of this device. It is ordered like one launch that uses all its buffers.
    ///
    /// It borrows none of them. So it waits for another thread's call that conflicts to return, and
    /// is refused while a buffer that conflicts is lent out by `read`, `write` or `lend`.
    #[doc(alias = "cuGraphLaunch")]
    #[inline]
    pub fn replay(&self, graph: &mut GraphExec) -> Result<()> {
        graph.check_stream(self)?;
        self.check_not_captured()?;
        let _current = self.enter_to_submit()?;
        failed_objects::check_none_in(&graph.buffers)?;
        let raw = graph.raw.0;
        // SAFETY: all that the graph refers to is held, and each launch's caller vouched for it.
        let mut enqueue = || unsafe { call!(cuGraphLaunch(raw, self.raw())) };
        let timeline = self.timeline();
        match graph.has_host_function {
            true => {
                queue_host_functions(timeline, || graph.buffers.ordered(timeline, &mut enqueue))
            }
            false => graph.buffers.ordered(timeline, &mut enqueue),
        }
    }

    /// Queues the copying of a graph to the device, which its first replay would otherwise do.
    #[doc(alias = "cuGraphUpload")]
    pub fn upload_graph(&self, graph: &mut GraphExec) -> Result<()> {
        graph.check_stream(self)?;
        let _current = (self.enter()?, self.device().enter()?);
        self.timeline().before_new_work()?;
        // SAFETY: both are alive, and nothing runs.
        unsafe { call!(cuGraphUpload(graph.raw.0, self.raw())) }
    }
}

impl GraphExec {
    /// The device that this graph runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.original.device
    }

    /// Holds what a graph's nodes need, beside all that it holds already.
    fn hold_resources_of(&mut self, graph: &Graph) {
        for resources in graph.steps.resources.iter().chain([&graph.memory]) {
            resources.held.iter().for_each(|held| self.buffers.add(held));
            Partition::add_new(&mut self.partitions, &resources.partitions);
            self.has_host_function |= resources.has_host_function;
            self.resources.push(resources.clone());
        }
    }

    #[inline]
    fn check_stream(&self, stream: &Stream) -> Result<()> {
        if stream.device() == self.device() {
            Ok(())
        } else {
            Err(self.wrong_device(stream.device()))
        }
    }

    #[cold]
    fn wrong_device(&self, other: &Device) -> Error {
        let (own, other) = (self.device().ordinal(), other.ordinal());
        Error::invalid(format!("the graph is for device {own}, not device {other}"))
            .with_advice("make one for each device that runs it")
    }
}

impl Drop for GraphExec {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and the driver lets queued replays finish.
        let destroy = |_| unsafe { call!(cuGraphExecDestroy(self.raw.0)) };
        log_failure("destroy a graph", self.original.with(destroy));
        if !self.partitions.is_empty() && !crate::base::fork::is_child() {
            let uses = self.buffers.last_replay().into_iter().collect();
            deferred::drop_after(&self.original.device, uses, Box::new(self.partitions.clone()));
        }
    }
}

impl fmt::Debug for GraphExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphExec").field("device", self.device()).finish_non_exhaustive()
    }
}

// What it keeps alive is only ever dropped.
impl std::panic::UnwindSafe for GraphExec {}
impl std::panic::RefUnwindSafe for GraphExec {}
