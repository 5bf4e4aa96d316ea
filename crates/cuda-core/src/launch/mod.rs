//! Launching kernels.

mod args;
mod config;
mod extended;
mod host;
mod limits;
mod list;
mod typed;

use std::ptr;

pub use args::{Arg, Args, Indirect};
pub use config::{Dim3, LaunchConfig};
pub(crate) use extended::with_raw_config;
pub(crate) use limits::explain;
pub use list::ArgList;
pub(crate) use typed::check_signature;
pub use typed::{CppType, Fits, Parameter, Signature, Untyped};

use self::args::Lowered;
use crate::{Error, Kernel, Result, Stream};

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
    /// - be free of undefined behaviour itself.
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
        if kernel.device() != self.device() {
            return Err(wrong_device(kernel, self));
        }
        if let Some(sizes) = kernel.parameter_sizes()
            && !sizes.iter().eq(args.sizes)
        {
            return Err(mismatch(kernel, sizes, args.sizes));
        }
        let LaunchConfig { grid, block, shared_bytes, has_options, .. } = *config;
        if grid.is_empty() {
            return Ok(());
        }
        let values = args.values.as_ptr().cast_mut().cast();
        // SAFETY: the driver copies each value before it returns, and writes to none. The caller
        // vouches for what the kernel does, and `ordered` for when.
        self.ordered(args.uses, || unsafe {
            if has_options {
                return extended::launch(self, kernel, *config, values);
            }
            call!(cuLaunchKernel(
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
            .map_err(|error| explain(error, kernel, *config))
        })
    }
}

#[cold]
fn wrong_device(kernel: &Kernel, stream: &Stream) -> Error {
    let (name, loaded, wanted) =
        (kernel.name(), kernel.device().ordinal(), stream.device().ordinal());
    Error::invalid(format!(
        "kernel `{name}` is loaded on device {loaded}, but the stream is on device {wanted}"
    ))
    .advise("load it on each device that runs it")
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
        .advise("use the Rust type of the same size; `1.0` is a double, and `usize` a size_t"),
        _ => Error::invalid(format!("kernel `{name}` takes {wanted} arguments, but got {given}")).advise(
            if given < wanted {
                format!("parameter {} has none", given + 1)
            } else {
                format!("it has no parameter {}", wanted + 1)
            },
        ),
    }
}

/// What a list of arguments does with buffers, for work that is not a launch.
pub(crate) fn with_uses<'a, R>(
    args: impl Args<'a>,
    work: impl FnOnce(&[crate::ordering::Use<'_>]) -> R,
) -> R {
    args.lower(|args| work(args.uses))
}
