//! Launching kernels.

mod args;
pub mod arguments;
mod attributes;
mod config;
pub mod embedded;
mod extended;
mod host;
mod kernel;
mod layout;
mod limits;
mod list;
mod load;
mod module;
mod node;
mod symbols;
mod typed;
mod variable;

use std::ffi::c_void;
use std::ptr;

pub(crate) use args::sealed as sealed_arg;
pub use args::{Arg, Args, Indirect};
pub use attributes::KernelAttributes;
pub use config::LaunchConfig;
pub(crate) use extended::with_raw_config;
pub(crate) use host::RepeatedFunction;
pub use kernel::Kernel;
pub(crate) use limits::explain;
pub use list::ArgList;
pub use module::Module;
pub(crate) use node::KernelNode;
pub(crate) use symbols::{kernel_symbols, symbol_of};
pub(crate) use typed::check_signature;
pub(crate) use typed::sealed as sealed_typed;
pub use typed::{Fits, Parameter, Signature, Untyped, WithIndirect};

use self::args::Lowered;
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::memory::housekeeping;
use crate::stream::Stream;
use crate::stream::Work;
use crate::stream::ordering::Use;

impl Stream {
    /// Queues a kernel. A grid with no blocks does nothing.
    ///
    /// The arguments are a tuple, or an [`ArgList`]. Drivers for CUDA 12.4 and later can tell a
    /// kernel's parameters, and there the number and sizes of the arguments are checked. For a
    /// [typed](Kernel::typed) kernel, rustc checks their types.
    ///
    /// # Safety
    ///
    /// With these arguments and this configuration, the kernel must:
    ///
    /// - take parameters of the arguments' types;
    /// - stay within the buffers and views that it is given, and write only to the mutable ones;
    /// - be given, as [`Indirect`], each variable that it uses and that Rust holds a buffer for;
    /// - be given the output of each [`in_place`](arguments::in_place) whose input it uses;
    /// - use only textures and surfaces of its own device;
    /// - be free of undefined behaviour itself.
    ///
    /// If the stream [is capturing](Self::is_capturing), that must hold at every replay, with
    /// whatever the buffers hold by then.
    #[doc(alias = "cuLaunchKernel", alias = "cuLaunchKernelEx")]
    #[inline]
    pub unsafe fn launch<'a, S>(
        &self,
        kernel: &Kernel<S>,
        config: LaunchConfig,
        args: impl Args<'a, S>,
    ) -> Result<()> {
        // SAFETY: the caller's contract is the same.
        args.lower(|args| unsafe { self.launch_lowered(kernel.erased(), &config, args) })
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline(always)]
    unsafe fn launch_lowered(
        &self,
        kernel: &Kernel,
        config: &LaunchConfig,
        args: Lowered<'_>,
    ) -> Result<()> {
        let checked = check(kernel, self.device(), args.sizes);
        if checked.is_err() || config.grid.is_empty() {
            self.recorder().iter().for_each(|recorder| recorder.skip_launch());
            return checked;
        }
        let values = args.values.as_ptr().cast_mut().cast();
        // SAFETY: the caller vouches for what the kernel does, and the timeline or the graph for when.
        unsafe {
            match self.timeline().can_use_fast_path(args.uses) {
                true => self.timeline().look_again(args.uses, self.enqueue(kernel, config, values)),
                false => self.launch_by_slow_path(kernel, *config, values, args.uses),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch), with `values` pointing at each argument.
    #[inline(always)]
    unsafe fn enqueue(
        &self,
        kernel: &Kernel,
        config: &LaunchConfig,
        values: *mut *mut c_void,
    ) -> Result<()> {
        // SAFETY: the caller's contract is the same.
        unsafe {
            self.enqueue_once(kernel, config, values)
                .or_else(|error| self.enqueue_again(error, kernel, *config, values))
        }
    }

    /// Tries again if the driver had no memory for the kernel's stacks, and else explains the error.
    ///
    /// # Safety
    ///
    /// As for [`enqueue`](Self::enqueue).
    #[cold]
    #[inline(never)]
    unsafe fn enqueue_again(
        &self,
        error: Error,
        kernel: &Kernel,
        config: LaunchConfig,
        values: *mut *mut c_void,
    ) -> Result<()> {
        if !housekeeping::is_out_of_memory(&error) {
            return Err(explain(error, kernel, config));
        }
        // SAFETY: the caller's contract is the same.
        housekeeping::try_again(self.device(), || unsafe {
            self.enqueue_once(kernel, &config, values)
        })
    }

    /// # Safety
    ///
    /// As for [`enqueue`](Self::enqueue).
    #[inline(always)]
    unsafe fn enqueue_once(
        &self,
        kernel: &Kernel,
        config: &LaunchConfig,
        values: *mut *mut c_void,
    ) -> Result<()> {
        let LaunchConfig { grid, block, shared_bytes, has_options, .. } = *config;
        // SAFETY: the driver copies each value before it returns, and writes to none.
        unsafe {
            if has_options {
                return extended::launch(self, kernel, *config, values);
            }
            call!(unchecked cuLaunchKernel(
                kernel.raw(),
                grid.x,
                grid.y,
                grid.z,
                block.x,
                block.y,
                block.z,
                shared_bytes,
                self.raw(),
                values,
                ptr::null_mut(),
            ))
        }
    }

    /// # Safety
    ///
    /// As for [`enqueue`](Self::enqueue).
    #[inline(never)]
    unsafe fn launch_by_slow_path(
        &self,
        kernel: &Kernel,
        config: LaunchConfig,
        values: *mut *mut c_void,
        uses: &[Use<'_>],
    ) -> Result<()> {
        // SAFETY: the caller's contract is the same.
        let mut enqueue = |stream: &Self| unsafe { stream.enqueue(kernel, &config, values) };
        let module = || kernel.module().keep_alive();
        self.submit_by_slow_path(Work::Kernel(config.node_options(), &module), uses, &mut enqueue)
    }
}

/// Whether a kernel can be launched on a device with arguments of these sizes.
#[inline(always)]
fn check(kernel: &Kernel, device: &Device, arguments: &[usize]) -> Result<()> {
    if kernel.device() != device {
        return Err(wrong_device(kernel, device));
    }
    match kernel.parameter_sizes() {
        Some(sizes) if !sizes.iter().eq(arguments) => Err(mismatch(kernel, sizes, arguments)),
        _ => Ok(()),
    }
}

#[cold]
fn wrong_device(kernel: &Kernel, device: &Device) -> Error {
    let (name, loaded, wanted) = (kernel.name(), kernel.device().ordinal(), device.ordinal());
    Error::invalid(format!(
        "kernel `{name}` is loaded on device {loaded}, but the stream is on device {wanted}"
    ))
    .with_advice("load it on each device that runs it")
}

#[cold]
fn mismatch(kernel: &Kernel, parameters: &[usize], arguments: &[usize]) -> Error {
    let (name, wanted, given) = (kernel.name(), parameters.len(), arguments.len());
    // Counted from 1, as a C++ compiler does.
    let differing =
        parameters.iter().zip(arguments).zip(1..).find(|((wanted, given), _)| wanted != given);
    match differing {
        Some(((wanted, given), position)) if parameters.len() == arguments.len() => Error::invalid(format!(
            "parameter {position} of kernel `{name}` is {wanted} bytes, but the argument is {given}"
        ))
        .with_advice("use the Rust type of the same size; `1.0` is a double, and `usize` a size_t"),
        _ => Error::invalid(format!("kernel `{name}` takes {wanted} arguments, but got {given}")).with_advice(
            if given < wanted {
                format!("parameter {} has none", given + 1)
            } else {
                format!("it has no parameter {}", wanted + 1)
            },
        ),
    }
}

/// What a list of arguments does with buffers, for work that is not a launch.
pub(crate) fn with_uses<'a, R>(args: impl Args<'a>, work: impl FnOnce(&[Use<'_>]) -> R) -> R {
    args.lower(|args| work(args.uses))
}
