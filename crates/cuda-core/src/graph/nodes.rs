//! Building a graph node by node.

use std::sync::Arc;

use bytemuck::Pod;

use super::{Emit, Graph, Kind, Node, NodeResources, RawGraph};
use crate::base::error::{Error, Result};
use crate::ffi::sys::{
    CUDA_HOST_NODE_PARAMS, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS, CUgraph, CUgraphNode,
    CUmemorytype,
};
use crate::launch::{Args, Kernel, KernelNode, LaunchConfig, RepeatedFunction};
use crate::memory::{View, ViewMut};
use crate::stream::Event;
use crate::stream::ordering::{Held, Use};
use crate::transfer::{check_lengths, repeated_word};

/// Calls one of the driver's functions that add a node. They all start with the same parameters.
macro_rules! add {
    ($function:ident($graph:expr, $after:expr $(, $rest:expr)*)) => {
        get!($function($graph, $after.as_ptr(), $after.len() $(, $rest)*))
    };
}

/// The `emit` of an empty node.
fn join(graph: CUgraph, after: &[CUgraphNode]) -> Result<CUgraphNode> {
    // SAFETY: callers of an `Emit` vouch for the graph and the nodes.
    unsafe { add!(cuGraphAddEmptyNode(graph, after)) }
}

/// The memory type that a captured copy with these uses has. No update can change a node's.
pub(super) fn memory_type(uses: &[Use<'_>]) -> CUmemorytype {
    match uses.iter().all(|used| used.allocation.is_device_memory()) {
        true => CUmemorytype::CU_MEMORYTYPE_DEVICE,
        false => CUmemorytype::CU_MEMORYTYPE_UNIFIED,
    }
}

pub(super) fn copy_parameters(
    from: u64,
    to: u64,
    bytes: usize,
    type_: CUmemorytype,
) -> CUDA_MEMCPY3D {
    let mut copy = CUDA_MEMCPY3D::default();
    (copy.srcMemoryType, copy.srcDevice) = (type_, from);
    (copy.dstMemoryType, copy.dstDevice) = (type_, to);
    (copy.WidthInBytes, copy.Height, copy.Depth) = (bytes, 1, 1);
    copy
}

/// A fill of `bytes` bytes with a word of 1, 2 or 4.
pub(super) fn fill_parameters(start: u64, bytes: usize, word: &[u8]) -> CUDA_MEMSET_NODE_PARAMS {
    let mut fill = CUDA_MEMSET_NODE_PARAMS::default();
    fill.value = word.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte));
    (fill.dst, fill.elementSize) = (start, word.len() as u32);
    (fill.width, fill.height) = (bytes / word.len(), 1);
    fill
}

pub(super) fn host_parameters(function: RepeatedFunction) -> CUDA_HOST_NODE_PARAMS {
    let mut host = CUDA_HOST_NODE_PARAMS::default();
    (host.fn_, host.userData) = function.parts();
    host
}

impl Graph {
    /// Adds a node that does nothing, for others to come after.
    #[doc(alias = "cuGraphAddEmptyNode")]
    pub fn add_empty(&mut self, after: &[Node]) -> Result<Node> {
        self.add(after, Kind::Empty, NodeResources::default(), Arc::new(join))
    }

    /// Adds a launch. The values of its arguments are copied now.
    ///
    /// It runs on the whole device. For a [`Partition`](crate::Partition), capture on its stream.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`](crate::Stream::launch), at every replay, with whatever the buffers
    /// hold by then.
    #[doc(alias = "cuGraphAddKernelNode")]
    pub unsafe fn add_kernel<'a, S>(
        &mut self,
        after: &[Node],
        kernel: &Kernel<S>,
        config: LaunchConfig,
        args: impl Args<'a, S>,
    ) -> Result<Node> {
        let (launch, held) = KernelNode::new(self.device(), kernel, config, args)?;
        self.add_launch(after, launch, held)
    }

    fn add_launch(&mut self, after: &[Node], launch: KernelNode, held: Vec<Held>) -> Result<Node> {
        if launch.is_empty() {
            return self.add_empty(after);
        }
        let options = launch.options().with_plain_edges();
        let resources =
            NodeResources::of_launch(held, launch.kernel.module().keep_alive(), options);
        // SAFETY: callers of an `Emit` vouch for the graph and the nodes.
        let emit: Emit = Arc::new(move |graph, after| unsafe { launch.add_to(graph, after) });
        self.add(after, Kind::Kernel(options), resources, emit)
    }

    /// Adds a copy between buffers of the same length that the graph's device can use.
    #[doc(alias = "cuGraphAddMemcpyNode")]
    pub fn add_copy<'s, 'd, T: Pod>(
        &mut self,
        after: &[Node],
        source: impl Into<View<'s, T>>,
        destination: impl Into<ViewMut<'d, T>>,
    ) -> Result<Node> {
        let (source, destination) = (source.into(), destination.into());
        check_lengths(source.len(), destination.len())?;
        self.add_byte_copy(after, source.cast()?, destination.cast()?)
    }

    fn add_byte_copy(
        &mut self,
        after: &[Node],
        source: View<'_, u8>,
        destination: ViewMut<'_, u8>,
    ) -> Result<Node> {
        if source.is_empty() {
            return self.add_empty(after);
        }
        let uses = [source.used(), destination.used()];
        let (resources, type_) =
            (NodeResources::of_transfer(self.hold(&uses)?), memory_type(&uses));
        let (device, bytes) = (self.device().clone(), source.len());
        let (from, to) = (source.address(), destination.address());
        let emit: Emit = Arc::new(move |graph, after| {
            let copy = copy_parameters(from, to, bytes, type_);
            // SAFETY: both ranges are held, and the borrows kept them from overlapping.
            unsafe { add!(cuGraphAddMemcpyNode(graph, after, &copy, device.context()?)) }
        });
        self.add(after, Kind::Copy, resources, emit)
    }

    /// Adds the setting of every element to `value`.
    #[doc(alias = "cuGraphAddMemsetNode")]
    pub fn add_fill<'d, T: Pod>(
        &mut self,
        after: &[Node],
        destination: impl Into<ViewMut<'d, T>>,
        value: T,
    ) -> Result<Node> {
        self.add_byte_fill(after, destination.into().cast()?, bytemuck::bytes_of(&value))
    }

    fn add_byte_fill(
        &mut self,
        after: &[Node],
        destination: ViewMut<'_, u8>,
        value: &[u8],
    ) -> Result<Node> {
        if destination.is_empty() {
            return self.add_empty(after);
        }
        let Some(word) = repeated_word(destination.address(), value) else {
            let fill = self.home.capture(|stream| stream.fill_bytes(destination, value))?;
            return self.add_child(after, &fill);
        };
        let (resources, device) =
            (NodeResources::of_transfer(self.hold(&[destination.used()])?), self.device().clone());
        let fill = fill_parameters(destination.address(), destination.len(), word);
        let emit: Emit = Arc::new(move |graph, after| {
            // SAFETY: the range is held.
            unsafe { add!(cuGraphAddMemsetNode(graph, after, &fill, device.context()?)) }
        });
        self.add(after, Kind::Fill, resources, emit)
    }

    /// Adds a function that runs at each replay, as one given to
    /// [`Stream::launch_host`](crate::Stream::launch_host) does.
    ///
    /// It must not use a buffer of this graph, which would wait for the replay that it is in. It is
    /// dropped after the last graph that has it, once the replays are done.
    #[doc(alias = "cuGraphAddHostNode")]
    pub fn add_host(
        &mut self,
        after: &[Node],
        function: impl FnMut() + Send + 'static,
    ) -> Result<Node> {
        let (function, owner) = RepeatedFunction::keep(Box::new(function));
        let resources = NodeResources::of_host_function(&self.home, owner);
        let emit: Emit = Arc::new(move |graph, after| {
            let host = host_parameters(function);
            // SAFETY: the function is held.
            unsafe { add!(cuGraphAddHostNode(graph, after, &host)) }
        });
        self.add(after, Kind::Host, resources, emit)
    }

    /// Adds a node that records an event at each replay, and gives both.
    #[doc(alias = "cuGraphAddEventRecordNode")]
    pub fn add_record(&mut self, after: &[Node]) -> Result<(Node, Event)> {
        let event = Event::unrecorded(self.device())?;
        let (own, resources) = (event.clone(), NodeResources::of_event(&self.home, event.clone()));
        // SAFETY: the event is held.
        let emit: Emit = Arc::new(move |graph, after| unsafe {
            add!(cuGraphAddEventRecordNode(graph, after, own.raw().handle()))
        });
        Ok((self.add(after, Kind::Record, resources, emit)?, event))
    }

    /// Adds a node that waits for an event, wherever that stands when the graph is replayed.
    #[doc(alias = "cuGraphAddEventWaitNode")]
    pub fn add_wait(&mut self, after: &[Node], event: &Event) -> Result<Node> {
        let (event, resources) =
            (event.clone(), NodeResources::of_event(&self.home, event.clone()));
        // SAFETY: the event is held.
        let emit: Emit = Arc::new(move |graph, after| unsafe {
            add!(cuGraphAddEventWaitNode(graph, after, event.raw().handle()))
        });
        self.add(after, Kind::Wait, resources, emit)
    }

    /// Adds a copy of another graph of this device, as it is now.
    #[doc(alias = "cuGraphAddChildGraphNode")]
    pub fn add_child(&mut self, after: &[Node], child: &Self) -> Result<Node> {
        let kind = if child.has_conditional { Kind::Conditional } else { Kind::Child };
        let node = self.add(after, kind, child.resources_of_a_copy(), self.embed(child)?)?;
        self.has_conditional |= child.has_conditional;
        Ok(node)
    }

    /// How to put a copy of `child` into this graph, or into one inside it.
    pub(super) fn embed(&self, child: &Self) -> Result<Emit> {
        child.check_whole()?;
        if child.device() != self.device() {
            let (found, own) = (child.device().ordinal(), self.device().ordinal());
            let message = format!("a graph of device {found} cannot be in one of device {own}");
            return Err(
                Error::invalid(message).with_advice("replay each on a stream of its own device")
            );
        }
        if child.has_conditional {
            return child.inline();
        }
        // SAFETY: the graph is alive, and the result is all that it writes.
        let copy = child.raw.with(|graph| unsafe { get!(cuGraphClone(graph)) })?;
        let copy = RawGraph::adopt(self.device(), copy);
        Ok(Arc::new(move |graph, after| {
            // SAFETY: callers of an `Emit` vouch for the graph and the nodes.
            copy.with(|copy| unsafe { add!(cuGraphAddChildGraphNode(graph, after, copy)) })
        }))
    }

    /// The driver cannot copy a conditional node, so a graph with one is made again node by node.
    fn inline(&self) -> Result<Emit> {
        let recipe = self.recipe.clone().ok_or_else(|| {
            Error::invalid("a captured graph that was given a conditional node cannot be nested")
                .with_advice("start with `Graph::new`, and add the capture as a child")
        })?;
        let shapes = self.steps.shapes.clone();
        Ok(Arc::new(move |graph, after| {
            let (mut made, mut leaves) = (Vec::new(), Vec::new());
            for (emit, shape) in recipe.iter().zip(&shapes) {
                let mut parents = Vec::new();
                for parent in &shape.parents {
                    parents.push(made[*parent]);
                    leaves[*parent] = std::ptr::null_mut();
                }
                let node = emit(graph, if parents.is_empty() { after } else { &parents })?;
                made.push(node);
                leaves.push(node);
            }
            leaves.retain(|node| !node.is_null());
            join(graph, &leaves)
        }))
    }

    pub(super) fn hold(&self, uses: &[Use<'_>]) -> Result<Vec<Held>> {
        uses.iter().try_for_each(|used| used.allocation.check_reach(self.device()))?;
        Ok(Held::all(uses))
    }
}
