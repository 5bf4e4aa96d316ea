//! A launch that is kept, to be made a node of a graph.

use std::ffi::c_void;

use super::args::Lowered;
use super::{check, explain, with_raw_config};
use crate::base::error::{ErrorKind, Result};
use crate::device::Device;
use crate::ffi::sys::{self, CUDA_KERNEL_NODE_PARAMS, CUlaunchAttributeID as Id};
use crate::launch::{Args, Kernel, LaunchConfig};
use crate::stream::KernelOptions;
use crate::stream::ordering::Held;

pub(crate) struct KernelNode {
    pub(crate) kernel: Kernel,
    config: LaunchConfig,
    values: Vec<Vec<u8>>,
}

impl LaunchConfig {
    pub(crate) fn node_options(&self) -> KernelOptions {
        let Self { cluster, cooperative, priority, programmatic: starts_early, .. } = *self;
        KernelOptions { cluster, cooperative, priority, starts_early }
    }
}

impl KernelNode {
    /// The launch, if its arguments suit the kernel and the device, and what it uses.
    pub(crate) fn new<'a, S>(
        device: &Device,
        kernel: &Kernel<S>,
        config: LaunchConfig,
        args: impl Args<'a, S>,
    ) -> Result<(Self, Vec<Held>)> {
        args.lower(|args| Self::copy(device, kernel.erased(), config, args))
    }

    fn copy(
        device: &Device,
        kernel: &Kernel,
        config: LaunchConfig,
        args: Lowered<'_>,
    ) -> Result<(Self, Vec<Held>)> {
        check(kernel, device, args.sizes)?;
        let (mut values, mut held) = (Vec::new(), Vec::new());
        for (value, size) in args.values.iter().zip(args.sizes) {
            // SAFETY: each value is that many initialized bytes.
            values.push(unsafe { std::slice::from_raw_parts(*value, *size) }.to_vec());
        }
        for used in args.uses {
            used.allocation.check_reach(device)?;
            held.push(Held::new(used));
        }
        Ok((Self { kernel: kernel.clone(), config, values }, held))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.config.grid.is_empty()
    }

    pub(crate) fn options(&self) -> KernelOptions {
        self.config.node_options()
    }

    /// Lends it out as the driver takes it.
    pub(crate) fn with_raw(
        &self,
        work: &mut dyn FnMut(&CUDA_KERNEL_NODE_PARAMS) -> Result<()>,
    ) -> Result<()> {
        let mut values: Vec<*mut c_void> =
            self.values.iter().map(|value| value.as_ptr().cast_mut().cast()).collect();
        let mut raw = CUDA_KERNEL_NODE_PARAMS::default();
        [raw.gridDimX, raw.gridDimY, raw.gridDimZ] = self.config.grid.axes();
        [raw.blockDimX, raw.blockDimY, raw.blockDimZ] = self.config.block.axes();
        (raw.func, raw.sharedMemBytes) = (self.kernel.raw(), self.config.shared_bytes);
        raw.kernelParams = values.as_mut_ptr();
        work(&raw).map_err(|error| explain(error, &self.kernel, self.config))
    }

    /// # Safety
    ///
    /// The graph and its nodes must be alive, and this thread's to change.
    pub(crate) unsafe fn add_to(
        &self,
        graph: sys::CUgraph,
        after: &[sys::CUgraphNode],
    ) -> Result<sys::CUgraphNode> {
        let mut node = std::ptr::null_mut();
        with_raw_config(&self.config, self.kernel.device(), std::ptr::null_mut(), |config| {
            // SAFETY: the caller vouches for the graph, and the config has that many attributes.
            unsafe {
                self.with_raw(&mut |raw| {
                    call!(cuGraphAddKernelNode(&mut node, graph, after.as_ptr(), after.len(), raw))
                })?;
                for option in std::slice::from_raw_parts(config.attrs, config.numAttrs as usize) {
                    // In a graph this one belongs to edges. It only allows an overlap.
                    if option.id == Id::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION {
                        continue;
                    }
                    if let Err(error) =
                        call!(cuGraphKernelNodeSetAttribute(node, option.id, &option.value))
                    {
                        call!(cuGraphDestroyNode(node))
                            .map_err(|error| error.with_kind(ErrorKind::Other))?;
                        return Err(explain(error, &self.kernel, self.config));
                    }
                }
            }
            Ok(node)
        })
    }
}
