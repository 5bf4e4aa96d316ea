//! Listing a graph's nodes and edges.
//!
//! A [`Node`] is one call that built the graph, or that a capture recorded, however many nodes the
//! driver needs for it. [`Graph::write_dot`] shows the driver's own.
//!
//! ```no_run
//! use cuda_core::listing::NodeKind;
//!
//! # let stream = cuda_core::Device::new(0)?.stream()?;
//! let (mut x, mut y) = (stream.alloc::<u32>(4)?, stream.alloc::<u32>(4)?);
//! let graph = stream.capture(|stream| {
//!     stream.fill(&mut x, 7)?;
//!     stream.copy(&x, &mut y)
//! })?;
//! let nodes: Vec<_> = graph.nodes().collect();
//! assert_eq!(graph.kind_of(nodes[1])?, NodeKind::Copy);
//! assert!(graph.edges().eq([(nodes[0], nodes[1])]));
//! # Ok::<(), cuda_core::Error>(())
//! ```

use super::{CaptureBranch, Graph, Kind, Node, foreign_node};
use crate::base::error::{Error, Result};
use crate::stream::Stream;

/// What a [`Node`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUgraphNodeType")]
pub enum NodeKind {
    /// A launch, which [`GraphExec::set_kernel`](crate::GraphExec::set_kernel) can replace.
    Kernel,
    /// A copy of one range, which [`GraphExec::set_copy`](crate::GraphExec::set_copy) can replace.
    Copy,
    /// A fill with a value that repeats within 4 bytes, which
    /// [`GraphExec::set_fill`](crate::GraphExec::set_fill) can replace.
    Fill,
    /// Any other captured copy or fill: of a region, an array or a batch, from pinned memory to
    /// pinned memory, or with a longer value.
    OtherTransfer,
    /// A host function, which [`GraphExec::set_host`](crate::GraphExec::set_host) can replace.
    Host,
    /// The recording of an event.
    Record,
    /// A wait for an event.
    Wait,
    /// A wait for a [`BinarySemaphore`](crate::external::BinarySemaphore), or a signal of one.
    Semaphore,
    /// Another graph, from [`Graph::add_child`], or from [`Graph::add_fill`] with a longer value.
    Child,
    /// An `if`, `while` or `switch`, or a graph that has one.
    Conditional,
    /// Whatever other code queued on a captured stream, as within [`Stream::lend`] or a library's call.
    Foreign,
    /// Nothing: an empty node, work of no size, or a capture's join.
    Empty,
}

impl Graph {
    /// Every node, in the order in which they were added, which respects every edge.
    #[doc(alias = "cuGraphGetNodes")]
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + DoubleEndedIterator + use<> {
        let graph = self.id;
        (0..self.steps.shapes.len()).map(move |step| Node { graph, step })
    }

    /// Every edge, as the earlier node and the later one, in the order of the later nodes.
    ///
    /// These are the edges that were named and those that buffers need, less some that others imply.
    #[doc(alias = "cuGraphGetEdges", alias = "cuGraphNodeGetDependencies")]
    pub fn edges(&self) -> impl Iterator<Item = (Node, Node)> {
        self.nodes().zip(&self.steps.shapes).flat_map(|(later, shape)| {
            shape.parents.iter().map(move |step| (Node { step: *step, ..later }, later))
        })
    }

    /// What one of this graph's nodes does.
    #[doc(alias = "cuGraphNodeGetType")]
    pub fn kind_of(&self, node: Node) -> Result<NodeKind> {
        let shape = self.steps.shapes.get(node.step).filter(|_| node.graph == self.id);
        Ok(match shape.ok_or_else(foreign_node)?.kind {
            Kind::Kernel(_) => NodeKind::Kernel,
            Kind::Copy => NodeKind::Copy,
            Kind::Fill => NodeKind::Fill,
            Kind::OtherTransfer => NodeKind::OtherTransfer,
            Kind::Host => NodeKind::Host,
            Kind::Record => NodeKind::Record,
            Kind::Wait => NodeKind::Wait,
            Kind::Semaphore => NodeKind::Semaphore,
            Kind::Child => NodeKind::Child,
            Kind::Conditional => NodeKind::Conditional,
            Kind::Foreign => NodeKind::Foreign,
            Kind::Empty => NodeKind::Empty,
        })
    }
}

impl Stream {
    /// In a capture, runs `work`, and gives the node of the one launch, copy, fill or host function
    /// that it queues, by which an instance can change that later.
    ///
    /// ```no_run
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let mut x = stream.alloc::<u32>(2)?;
    /// let (graph, fill) =
    ///     stream.capture_returning(|stream| stream.capture_node(|stream| stream.fill(&mut x, 1)))?;
    /// let mut step = graph.instantiate()?;
    /// step.set_fill(fill, &mut x, 2)?;
    /// stream.replay(&mut step)?;
    /// assert_eq!(stream.download(&x)?, [2; 2]);
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidInput` outside a capture, where `work` is not run, or if `work` makes no node or several.
    pub fn capture_node(&self, work: impl FnOnce(&Self) -> Result<()>) -> Result<Node> {
        let recorder = self.recorder();
        let branch = recorder.as_ref().and_then(CaptureBranch::of).ok_or_else(|| {
            Error::invalid("the stream is not being captured")
                .with_advice("call this inside a capture")
        })?;
        let before = branch.own_nodes_from(usize::MAX)?.1;
        work(self)?;
        match &*branch.own_nodes_from(before)?.0 {
            [node] => Ok(*node),
            nodes => Err(Error::invalid(format!("the work made {} nodes, not 1", nodes.len()))
                .with_advice(
                    "queue one launch, copy, fill or host function, of a size that is not 0",
                )),
        }
    }
}
