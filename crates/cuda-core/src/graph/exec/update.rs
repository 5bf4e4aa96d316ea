//! Changing an instantiated graph, whole or a node at a time.

use std::ops::Range;

use super::GraphExec;
use super::users::Users;
use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::Status;
use crate::ffi::sys::{CUgraphExecUpdateResult as Refusal, CUgraphExecUpdateResultInfo};
use crate::graph::steps::Shape;
use crate::graph::{Graph, Kind, Node, NodeResources, foreign_node, is_clean_refusal};
use crate::launch::{Args, Kernel, KernelNode, LaunchConfig};
use crate::stream::ordering::Held;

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
        let early_starts = graph.resources_of_a_copy().early_starts;
        if self.has_early_start && self.early_starts != early_starts {
            return Err(Error::invalid(
                "the graphs differ in which launches have a programmatic dependency",
            )
            .with_advice("instantiate the new graph"));
        }
        let mut why = CUgraphExecUpdateResultInfo::default();
        // SAFETY: both are alive, and from here on all that the graph refers to is held.
        let updated = graph
            .raw
            .with(|graph| unsafe { call!(cuGraphExecUpdate(self.raw.0, graph, &mut why)) });
        let is_same = |(own, new): (&Shape, &Shape)| {
            own.kind == new.kind && !own.kind.is_opaque() && own.parents == new.parents
        };
        let shapes = &graph.steps.shapes;
        let is_same =
            self.shapes.len() == shapes.len() && self.shapes.iter().zip(shapes).all(is_same);
        let outdated = match &updated {
            Ok(()) => std::mem::take(&mut self.resources),
            Err(error) if error.is(Status::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE) => {
                return Err(explain(error.clone(), why.result));
            }
            // There is no telling which graph's buffers it has now.
            Err(_) => Vec::new(),
        };
        self.names.1 = (is_same && updated.is_ok()).then_some(graph.id);
        // Two such steps can trade nodes, which shifts those between them.
        self.has_mixed_transfers =
            shapes.iter().filter(|shape| shape.kind == Kind::OtherTransfer).count() > 1;
        self.users = None;
        self.hold_resources_of(graph);
        outdated.iter().flat_map(|it| &it.held).for_each(|held| self.buffers.remove(held));
        updated?;
        while let Some(step) = self.turned_off.last() {
            self.switch(*step, true)?;
            self.turned_off.pop_last();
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
        if starts_early(shape) || (self.has_early_start && self.shapes.iter().any(leans_on_it)) {
            return Err(Error::invalid(
                "a node at either end of a programmatic dependency cannot be turned off",
            )
            .with_advice("capture it without that option"));
        }
        match (shape.kind, &*shape.ends) {
            (Kind::Empty, _) => Ok(()),
            (Kind::Kernel(_) | Kind::Copy | Kind::Fill, [_]) => {
                if !enabled {
                    self.turned_off.insert(node.step);
                }
                self.switch(node.step, enabled)
            }
            _ => Err(Error::invalid(
                "only a launch, a copy, or a fill that repeats within 4 bytes can be turned off",
            )
            .with_advice("put other work in the body of `add_if`")),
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
                Error::invalid("the node is not a launch").with_advice("`update` the whole graph")
            );
        };
        if options != fixed && options.with_plain_edges() != fixed {
            return Err(Error::invalid("a node's launch options cannot change")
                .with_advice("give those that it was made with"));
        }
        if launch.is_empty() {
            return Err(Error::invalid("a node's grid cannot be made empty")
                .with_advice("use `set_enabled`"));
        }
        let (end, step) = (end.0, node.step);
        self.check_order(step, &held)?;
        // SAFETY: the node is the original's, and from here on what it uses is held.
        let mut set =
            |raw: &_| unsafe { call!(cuGraphExecKernelNodeSetParams(self.raw.0, end, raw)) };
        let outcome = self.original.with(|_| launch.with_raw(&mut set));
        let new = NodeResources::of_launch(held, launch.kernel.module().keep_alive(), fixed);
        self.replace_resources(step, new, outcome)
    }

    /// Holds what a step needs after the driver was asked to change its node, with this outcome.
    pub(super) fn replace_resources(
        &mut self,
        step: usize,
        mut new: NodeResources,
        outcome: Result<()>,
    ) -> Result<()> {
        match &outcome {
            Ok(()) => {}
            Err(error) if is_clean_refusal(error) => return outcome,
            Err(_) => new = NodeResources::merged([&self.resources[step], &new]),
        }
        let old = std::mem::replace(&mut self.resources[step], new);
        let new = &self.resources[step].held;
        new.iter().for_each(|held| self.buffers.add(held));
        old.held.iter().for_each(|held| self.buffers.remove(held));
        if let Some(users) = &mut self.users {
            users.remove(step, &old.held);
            users.add(step, new);
        }
        outcome
    }

    /// Refuses new uses that conflict with those of a step that is neither before nor after this one.
    pub(super) fn check_order(&mut self, step: usize, held: &[Held]) -> Result<()> {
        let is_same =
            |a: &Held, b: &Held| (a.key(), a.range, a.access) == (b.key(), b.range, b.access);
        let old = &self.resources[step].held;
        let mut rivals = Vec::new();
        for new in held.iter().filter(|new| !old.iter().any(|old| is_same(old, new))) {
            let users = self.users.get_or_insert_with(|| Users::of(&self.shapes, &self.resources));
            rivals.extend(users.rivals_of(step, new).filter(|other| *other != step));
        }
        if rivals.is_empty() {
            return Ok(());
        }
        let (first, last) = rivals.iter().fold((step, step), |(a, b), it| (a.min(*it), b.max(*it)));
        let is_ordered = self.ordered_with(step, first..last + 1);
        if rivals.iter().any(|rival| !is_ordered[rival - first]) {
            let what = match self.shapes[step].kind {
                Kind::Copy => "copy",
                Kind::Fill => "fill",
                _ => "launch",
            };
            return Err(Error::invalid(format!(
                "the {what} would race with another node for one of its new buffers"
            ))
            .with_advice("give the graph an edge between the two, or instantiate a new one"));
        }
        Ok(())
    }

    /// For each of some steps around one, whether it is before that one or after it.
    fn ordered_with(&self, step: usize, around: Range<usize>) -> Vec<bool> {
        let parents = |step: usize| {
            let parents = self.shapes.get(step).into_iter().flat_map(|shape| &shape.parents);
            parents.filter_map(|parent| parent.checked_sub(around.start))
        };
        let mut is_ordered = vec![false; around.len()];
        is_ordered[step - around.start] = true;
        for later in step + 1..around.end {
            is_ordered[later - around.start] = parents(later).any(|parent| is_ordered[parent]);
        }
        for earlier in (around.start..=step).rev() {
            if is_ordered[earlier - around.start] {
                parents(earlier).for_each(|parent| is_ordered[parent] = true);
            }
        }
        is_ordered
    }

    pub(super) fn shape_of(&self, node: Node) -> Result<&Shape> {
        let Some(latest) = self.names.1 else {
            return Err(Error::invalid(
                "since its last update, the graph's nodes cannot be told apart",
            )
            .with_advice("`update` it whole, or instantiate a new one"));
        };
        let is_own = [self.names.0, latest].contains(&node.graph);
        let shape = self.shapes.get(node.step).filter(|_| is_own).ok_or_else(foreign_node)?;
        if self.has_mixed_transfers && matches!(shape.kind, Kind::Copy | Kind::Fill) {
            return Err(Error::invalid(
                "since its last update, the graph's copies and fills cannot be told apart",
            )
            .with_advice("`update` it whole, or instantiate a new one"));
        }
        Ok(shape)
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
        .with_advice(format!("{difference}; instantiate the new graph"))
}
