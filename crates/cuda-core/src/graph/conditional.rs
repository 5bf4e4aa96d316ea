//! `if`, `while` and `switch` nodes.
//!
//! The driver's conditions are handles that a kernel sets. Here a condition is a word in a buffer,
//! which a kernel of our own passes on, so no handle can outlive its graph or reach another.

use std::ptr;
use std::sync::Arc;

use super::{Emit, Graph, Kind, Node, NodeResources};
use crate::base::error::{Error, Result};
use crate::compile::Image;
use crate::device::PerDevice;
use crate::device::{Ability, Device};
use crate::ffi::sys::{CUgraphConditionalNodeType as Type, CUgraphNodeParams, CUgraphNodeType};
use crate::launch::{Kernel, KernelNode, LaunchConfig};
use crate::memory::View;

impl Graph {
    /// Adds a node that runs `then` if the one element of `condition` is not 0 when the replay gets
    /// there, and else `otherwise`. It needs a driver for CUDA 12.3, and with `otherwise` 12.8.
    ///
    /// A body is copied as it is now, and may have no host or event nodes, and no copy or fill of an
    /// array or of managed memory.
    #[doc(alias = "cudaGraphSetConditional", alias = "cuGraphConditionalHandleCreate")]
    pub fn add_if<'c>(
        &mut self,
        after: &[Node],
        condition: impl Into<View<'c, u32>>,
        then: &Self,
        otherwise: Option<&Self>,
    ) -> Result<Node> {
        let bodies: &[&Self] = &[then, otherwise.unwrap_or(then)];
        let bodies = &bodies[..1 + usize::from(otherwise.is_some())];
        self.add_conditional(after, Type::CU_GRAPH_COND_TYPE_IF, condition.into(), bodies)
    }

    /// Adds a node that runs `body` for as long as the one element of `condition` is not 0, with no
    /// trip to the host. It is read before each round. It needs a driver for CUDA 12.3.
    ///
    /// ```no_run
    /// # use cuda_core::{Graph, LaunchConfig};
    /// # fn f(stream: cuda_core::Stream, refine: cuda_core::Kernel) -> cuda_core::Result<()> {
    /// let (mut x, mut again) = (stream.zeros::<f32>(256)?, stream.alloc::<u32>(1)?);
    /// let round = stream.capture(|stream| {
    ///     stream.fill(&mut again, 0)?;
    ///     // SAFETY: the kernel updates 256 elements, and sets `again` if any of them moved.
    ///     unsafe { stream.launch(&refine, LaunchConfig::for_len(256), (&mut x, &mut again)) }
    /// })?;
    /// let mut solve = Graph::new(stream.device())?;
    /// solve.add_fill(&[], &mut again, 1)?;
    /// solve.add_while(&[], &again, &round)?;
    /// stream.replay(&mut solve.instantiate()?)
    /// # }
    /// ```
    pub fn add_while<'c>(
        &mut self,
        after: &[Node],
        condition: impl Into<View<'c, u32>>,
        body: &Self,
    ) -> Result<Node> {
        self.add_conditional(after, Type::CU_GRAPH_COND_TYPE_WHILE, condition.into(), &[body])
    }

    /// Adds a node that runs the body whose index is the one element of `choice`, or none if that is
    /// past the last. It needs a driver for CUDA 12.8.
    pub fn add_switch<'c>(
        &mut self,
        after: &[Node],
        choice: impl Into<View<'c, u32>>,
        bodies: &[&Self],
    ) -> Result<Node> {
        self.add_conditional(after, Type::CU_GRAPH_COND_TYPE_SWITCH, choice.into(), bodies)
    }

    fn add_conditional(
        &mut self,
        after: &[Node],
        type_: Type,
        condition: View<'_, u32>,
        bodies: &[&Self],
    ) -> Result<Node> {
        let device = self.device().clone();
        let is_plain = bodies.len() == 1 && type_ != Type::CU_GRAPH_COND_TYPE_SWITCH;
        device.require(if is_plain { Ability::ConditionalNodes } else { Ability::SwitchNodes })?;
        if condition.len() != 1 {
            let message = format!("a condition is one element, not {}", condition.len());
            return Err(Error::invalid(message).with_advice("slice the buffer"));
        }
        if bodies.is_empty() {
            return self.add_empty(after);
        }
        let (mut resources, mut emits) =
            (vec![NodeResources::holding(self.hold(&[condition.used()])?)], Vec::new());
        for body in bodies {
            resources.push(body.resources_of_a_copy());
            emits.push(self.embed(body)?);
        }
        let resources = NodeResources::merged(&resources);
        if resources.has_host_function || resources.has_event {
            return Err(Error::invalid("a conditional body cannot have host or event nodes")
                .with_advice(
                    "put them before or after the conditional node; in a capture, use `join`",
                ));
        }
        if resources.has_unusual_transfer {
            let message = "a conditional body can copy and fill only device and pinned memory, \
                           and not arrays or managed memory";
            return Err(Error::invalid(message)
                .with_advice("do that with a kernel, or before or after the conditional node"));
        }
        if !resources.partitions.is_empty() {
            return Err(Error::invalid("a conditional body cannot run on a partition")
                .with_advice("capture it on a stream of the whole device"));
        }
        let (decide, word) = (condition_kernel(&device)?, condition.address());
        let emit: Emit = Arc::new(move |graph, after| {
            let (mut parameters, mut node) = (CUgraphNodeParams::default(), ptr::null_mut());
            parameters.type_ = CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let (own, context) = (parameters.conditional_mut(), device.context()?);
            // SAFETY: callers of an `Emit` vouch for the graph, and so for its bodies, of which the
            // driver makes `size`. The kernel reads one word, which is held.
            unsafe {
                let handle = get!(cuGraphConditionalHandleCreate(graph, context, 0, 0))?;
                (own.handle, own.type_, own.size, own.ctx) =
                    (handle, type_, emits.len() as u32, context);
                let (decision, _) =
                    KernelNode::new(&device, decide, LaunchConfig::new(1, 1), (handle, word))?;
                let decided = decision.add_to(graph, after)?;
                call!(cuGraphAddNode_v2(
                    &mut node,
                    graph,
                    &decided,
                    ptr::null(),
                    1,
                    &mut parameters
                ))?;
                for (index, emit) in emits.iter().enumerate() {
                    let body = *parameters.conditional().phGraph_out.add(index);
                    let end = emit(body, &[])?;
                    if type_ == Type::CU_GRAPH_COND_TYPE_WHILE {
                        decision.add_to(body, &[end])?;
                    }
                }
            }
            Ok(node)
        });
        let node = self.add(after, Kind::Conditional, resources, emit)?;
        self.has_conditional = true;
        Ok(node)
    }
}

/// The kernel that copies a word from a buffer to a conditional node's handle.
fn condition_kernel(device: &Device) -> Result<&'static Kernel> {
    static KERNELS: PerDevice<Kernel> = PerDevice::new();
    KERNELS.get_or_try_init(device, || {
        Image::from_ptx(include_str!("decide.ptx"))?.load(device)?.kernel("decide")
    })
}
