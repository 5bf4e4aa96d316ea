//! Replacing one copy, fill or host function of an instantiated graph.

use bytemuck::Pod;

use super::GraphExec;
use crate::base::error::{Error, Result};
use crate::ffi::Status;
use crate::ffi::sys::CUgraphNode;
use crate::graph::nodes::{copy_parameters, fill_parameters, host_parameters, memory_type};
use crate::graph::{Kind, Node, NodeResources};
use crate::launch::RepeatedFunction;
use crate::memory::{Allocation, Placement, View, ViewMut};
use crate::stream::ordering::{Held, Use};
use crate::transfer::{check_lengths, repeated_word};

impl GraphExec {
    /// Replaces a [copy](crate::listing::NodeKind::Copy)'s buffers, which may have another length.
    ///
    /// # Errors
    ///
    /// `InvalidInput`, with nothing changed, if a side is empty or is not in the kind of memory that
    /// it was in, or if a node that may run at the same time has a conflicting use of a new buffer.
    #[doc(alias = "cuGraphExecMemcpyNodeSetParams")]
    pub fn set_copy<'s, 'd, T: Pod>(
        &mut self,
        node: Node,
        source: impl Into<View<'s, T>>,
        destination: impl Into<ViewMut<'d, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        check_lengths(source.len(), destination.len())?;
        self.set_byte_copy(node, source.cast()?, destination.cast()?)
    }

    fn set_byte_copy(
        &mut self,
        node: Node,
        source: View<'_, u8>,
        destination: ViewMut<'_, u8>,
    ) -> Result<()> {
        let end = self.driver_node(node, Kind::Copy, "a copy of one range")?;
        let uses = [source.used(), destination.used()];
        let new = self.hold_transfer(node, source.len(), &uses)?;
        let copy = copy_parameters(
            source.address(),
            destination.address(),
            source.len(),
            memory_type(&uses),
        );
        let context = self.device().context()?;
        // SAFETY: the node is the original's. From here on both ranges are held, and the borrows kept
        // them from overlapping.
        let outcome = self.original.with(|_| unsafe {
            call!(cuGraphExecMemcpyNodeSetParams(self.raw.0, end, &copy, context))
        });
        self.replace_resources(node.step, new, outcome.map_err(explain))
    }

    /// Replaces a [fill](crate::listing::NodeKind::Fill)'s buffer and value.
    ///
    /// # Errors
    ///
    /// As for [`set_copy`](Self::set_copy), and if the value does not repeat within 4 bytes. A driver
    /// may also refuse another length or size of element.
    #[doc(alias = "cuGraphExecMemsetNodeSetParams")]
    pub fn set_fill<'d, T: Pod>(
        &mut self,
        node: Node,
        destination: impl Into<ViewMut<'d, T>>,
        value: T,
    ) -> Result<()> {
        self.set_byte_fill(node, destination.into().cast()?, bytemuck::bytes_of(&value))
    }

    fn set_byte_fill(
        &mut self,
        node: Node,
        destination: ViewMut<'_, u8>,
        value: &[u8],
    ) -> Result<()> {
        let end = self.driver_node(node, Kind::Fill, "a fill that repeats within 4 bytes")?;
        let new = self.hold_transfer(node, destination.len(), &[destination.used()])?;
        let word = repeated_word(destination.address(), value).ok_or_else(|| {
            Error::invalid("a fill node's value must repeat within 4 bytes")
                .with_advice("use a copy node, from a buffer that holds the values")
        })?;
        let fill = fill_parameters(destination.address(), destination.len(), word);
        let context = self.device().context()?;
        // SAFETY: the node is the original's, and from here on the range is held.
        let outcome = self.original.with(|_| unsafe {
            call!(cuGraphExecMemsetNodeSetParams(self.raw.0, end, &fill, context))
        });
        self.replace_resources(node.step, new, outcome.map_err(explain))
    }

    /// Replaces a host node's function, under the rules of [`Graph::add_host`](crate::Graph::add_host).
    ///
    /// Replays that are already queued run the old one, which is kept until they are done.
    #[doc(alias = "cuGraphExecHostNodeSetParams")]
    pub fn set_host(&mut self, node: Node, function: impl FnMut() + Send + 'static) -> Result<()> {
        let end = self.driver_node(node, Kind::Host, "a host function")?;
        let (function, owner) = RepeatedFunction::keep(Box::new(function));
        // A host node's one use is of the allocation that owns its function.
        let home = self.resources[node.step].held[0].allocation.home();
        let new = NodeResources::of_host_function(home, owner);
        let host = host_parameters(function);
        // SAFETY: the node is the original's, and from here on the function is held.
        let outcome = self
            .original
            .with(|_| unsafe { call!(cuGraphExecHostNodeSetParams(self.raw.0, end, &host)) });
        self.replace_resources(node.step, new, outcome)
    }

    /// The driver's one node for a node of this kind, which `what` names.
    fn driver_node(&self, node: Node, kind: Kind, what: &str) -> Result<CUgraphNode> {
        let shape = self.shape_of(node)?;
        match &*shape.ends {
            [end] if shape.kind == kind => Ok(end.0),
            _ => Err(Error::invalid(format!("the node is not {what}"))
                .with_advice("`update` the whole graph")),
        }
    }

    /// What a copy or fill node needs with these uses, which are in the order of its present ones.
    fn hold_transfer(
        &mut self,
        node: Node,
        bytes: usize,
        uses: &[Use<'_>],
    ) -> Result<NodeResources> {
        if bytes == 0 {
            return Err(Error::invalid("a node's copy or fill cannot be made empty")
                .with_advice("use `set_enabled`"));
        }
        for (new, old) in uses.iter().zip(&self.resources[node.step].held) {
            new.allocation.check_reach(self.device())?;
            let (new, old) = (memory_of(new.allocation), memory_of(&old.allocation));
            if new != old {
                return Err(Error::invalid(format!("a node's {old} cannot be replaced by {new}"))
                    .with_advice("instantiate a new graph"));
            }
        }
        let held = Held::all(uses);
        self.check_order(node.step, &held)?;
        Ok(NodeResources::of_transfer(held))
    }
}

/// Names all about a node's memory that `cuda.h` says an update must keep.
fn memory_of(allocation: &Allocation) -> String {
    match allocation.placement {
        Placement::Device => format!("memory of device {}", allocation.device().ordinal()),
        Placement::Pinned => "pinned memory".to_owned(),
        Placement::Managed => "managed memory".to_owned(),
    }
}

fn explain(error: Error) -> Error {
    match error.is(Status::CUDA_ERROR_INVALID_VALUE) {
        true => error.with_advice(
            "the driver cannot make this change in place; use memory of the same pool and a fill \
             of the same length, or instantiate a new graph",
        ),
        false => error,
    }
}
