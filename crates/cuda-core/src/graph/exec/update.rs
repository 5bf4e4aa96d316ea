//! Changing an instantiated graph, whole or a node at a time.

use std::sync::Arc;

use super::GraphExec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::device::Partition;
use crate::ffi::Status;
use crate::ffi::sys::{CUgraphExecUpdateResult as Refusal, CUgraphExecUpdateResultInfo};
use crate::graph::steps::Shape;
use crate::graph::{Graph, Kind, Node, NodeResources, foreign_node, is_clean_refusal};
use crate::launch::{Args, Kernel, KernelNode, LaunchConfig};
use crate::stream::ordering::{Access, GraphBuffers, Held};

impl GraphExec {
    /// Takes on the kernels, arguments and buffers of a graph with the same kinds of nodes and the
    /// same edges, which is quicker than instantiating that. If it differs more, nothing changes.
    /// Nodes that were turned off are on again.
    ///
    /// Either graph's [`Node`]s then name its nodes, unless they have conditional nodes or work of
    /// other libraries.
    #[doc(alias = "cuGraphExecUpdate")]
    pub fn update(&mut self, graph: &Graph) -> Result<()> {
        graph.check_whole()?;
        if graph.device() != self.device() {
            return Err(self.wrong_device(graph.device()));
        }
        let early_starts = NodeResources::merged(&graph.steps.resources).early_starts;
        if self.early_starts.contains(&true) && self.early_starts != early_starts {
            return Err(Error::invalid(
                "the graphs differ in which launches have a programmatic dependency",
            )
            .advise("instantiate the new graph"));
        }
        let mut why = CUgraphExecUpdateResultInfo::default();
        // SAFETY: both are alive, and from here on all that the graph refers to is held.
        let updated = graph
            .raw
            .with(|graph| unsafe { call!(cuGraphExecUpdate(self.raw.0, graph, &mut why)) });
        let is_same = |(own, new): (&Shape, &Shape)| {
            own.kind == new.kind && own.kind != Kind::Opaque && own.parents == new.parents
        };
        let shapes = &graph.steps.shapes;
        let is_same =
            self.shapes.len() == shapes.len() && self.shapes.iter().zip(shapes).all(is_same);
        match &updated {
            Ok(()) => self.resources.clear(),
            Err(error) if error.is(Status::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => {
                return Err(explain(error.clone(), why.result));
            }
            // There is no telling which graph's buffers it has now.
            Err(_) => {}
        }
        self.names.1 = (is_same && updated.is_ok()).then_some(graph.id);
        self.resources.extend_from_slice(&graph.steps.resources);
        let all = NodeResources::merged(&self.resources);
        Partition::add_new(&mut self.partitions, &all.partitions);
        self.buffers = GraphBuffers::new(all.held);
        updated?;
        while let Some(step) = self.turned_off.last() {
            self.switch(*step, true)?;
            self.turned_off.pop();
        }
        Ok(())
    }

    /// Turns a kernel, copy or fill node off, so that it does nothing, or on again.
    #[doc(alias = "cuGraphNodeSetEnabled")]
    pub fn set_enabled(&mut self, node: Node, enabled: bool) -> Result<()> {
        let shape = self.shape_of(node)?;
        let starts_early =
            |shape: &Shape| matches!(shape.kind, Kind::Kernel(options) if options.starts_early);
        let leans_on_it = |later: &Shape| starts_early(later) && later.parents.contains(&node.step);
        // Such a pair is in order only by a call that the second kernel makes.
        if starts_early(shape)
            || (self.early_starts.contains(&true) && self.shapes.iter().any(leans_on_it))
        {
            return Err(Error::invalid(
                "a node at either end of a programmatic dependency cannot be turned off",
            )
            .advise("capture it without that option"));
        }
        match (shape.kind, &*shape.ends) {
            (Kind::Empty, _) => Ok(()),
            (Kind::Kernel(_) | Kind::Transfer, [_]) => {
                if !enabled && !self.turned_off.contains(&node.step) {
                    self.turned_off.push(node.step);
                }
                self.switch(node.step, enabled)
            }
            _ => Err(Error::invalid(
                "only a launch, a copy, or a fill that repeats within 4 bytes can be turned off",
            )
            .advise("put other work in the body of `add_if`")),
        }
    }

    fn switch(&self, step: usize, enabled: bool) -> Result<()> {
        let node = self.shapes[step].ends[0].0;
        // SAFETY: the node is the original's, and what it uses stays held.
        self.original
            .with(|_| unsafe { call!(cuGraphNodeSetEnabled(self.raw.0, node, enabled.into())) })
    }

    /// Replaces a launch's kernel, grid and arguments. Its cluster, cooperation, priority and
    /// programmatic dependency stay, and must be given again.
    ///
    /// The edges stay too, so a new buffer is refused if a node that may run at the same time has a
    /// conflicting use of it.
    ///
    /// # Safety
    ///
    /// As for [`Graph::add_kernel`].
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    pub unsafe fn set_kernel<'a, S>(
        &mut self,
        node: Node,
        kernel: &Kernel<S>,
        config: LaunchConfig,
        args: impl Args<'a, S>,
    ) -> Result<()> {
        let (launch, held) = KernelNode::new(self.device(), kernel, config, args)?;
        self.set_launch(node, &launch, held)
    }

    fn set_launch(&mut self, node: Node, launch: &KernelNode, held: Vec<Held>) -> Result<()> {
        let (shape, options) = (self.shape_of(node)?, launch.options());
        let (Kind::Kernel(fixed), [end]) = (shape.kind, &*shape.ends) else {
            return Err(
                Error::invalid("the node is not a launch").advise("`update` the whole graph")
            );
        };
        if options != fixed && options.with_plain_edges() != fixed {
            return Err(Error::invalid("a node's launch options cannot change")
                .advise("give those that it was made with"));
        }
        if launch.is_empty() {
            return Err(
                Error::invalid("a node's grid cannot be made empty").advise("use `set_enabled`")
            );
        }
        let is_same = |(old, new): (&Held, &Held)| {
            Arc::ptr_eq(&old.allocation, &new.allocation) && old.access == new.access
        };
        let old = &self.resources[node.step].held;
        let has_same_buffers = old.len() == held.len() && old.iter().zip(&held).all(is_same);
        if !has_same_buffers {
            self.check_order(node.step, &held)?;
        }
        // SAFETY: the node is the original's, and from here on what it uses is held.
        let mut set =
            |raw: &_| unsafe { call!(cuGraphExecKernelNodeSetParams(self.raw.0, end.0, raw)) };
        let outcome = self.original.with(|_| launch.with_raw(&mut set));
        let (old, new) = (
            &mut self.resources[node.step],
            NodeResources::of_launch(held, launch.kernel.module().keep_alive(), fixed),
        );
        *old = match &outcome {
            Ok(()) => new,
            Err(error) if is_clean_refusal(error) => return outcome,
            Err(_) => NodeResources::merged(&[std::mem::take(old), new]),
        };
        if !has_same_buffers {
            self.buffers = GraphBuffers::new(NodeResources::merged(&self.resources).held);
        }
        outcome
    }

    /// Whether every other step whose uses conflict with these is before this one or after it.
    fn check_order(&self, step: usize, held: &[Held]) -> Result<()> {
        let mut is_ordered = vec![false; self.shapes.len()];
        is_ordered[step] = true;
        for later in step + 1..self.shapes.len() {
            is_ordered[later] = self.shapes[later].parents.iter().any(|parent| is_ordered[*parent]);
        }
        for earlier in (0..=step).rev() {
            if is_ordered[earlier] {
                self.shapes[earlier].parents.iter().for_each(|parent| is_ordered[*parent] = true);
            }
        }
        let conflicts = |other: &Held| {
            held.iter().any(|own| {
                Arc::ptr_eq(&own.allocation, &other.allocation)
                    && [own.access, other.access].contains(&Access::Write)
            })
        };
        let mut others = self.resources.iter().zip(is_ordered);
        if others.any(|(resources, is_ordered)| !is_ordered && resources.held.iter().any(conflicts))
        {
            return Err(Error::invalid(
                "the launch would race with another node for one of its new buffers",
            )
            .advise("give the graph an edge between the two, or instantiate a new one"));
        }
        Ok(())
    }

    fn shape_of(&self, node: Node) -> Result<&Shape> {
        let Some(latest) = self.names.1 else {
            return Err(Error::invalid(
                "since its last update, the graph's nodes cannot be told apart",
            )
            .advise("`update` it whole, or instantiate a new one"));
        };
        let is_own = [self.names.0, latest].contains(&node.graph);
        self.shapes.get(node.step).filter(|_| is_own).ok_or_else(foreign_node)
    }
}

#[cold]
fn explain(error: Error, why: Refusal) -> Error {
    let difference = match why {
        Refusal::CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED => "it has other nodes or edges",
        Refusal::CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED => "a node is of another kind",
        Refusal::CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED => "a launch has other options",
        _ => "a node differs in a way that cannot be changed in place",
    };
    error
        .with_kind(ErrorKind::InvalidInput)
        .advise(format!("{difference}; instantiate the new graph"))
}
