//! What the code that `cuda-build` generates calls, to load the kernels that it embeds.
//!
//! Generated files are committed and published, so these items are as stable as any other.

pub use bytemuck::{NoUninit, Pod, Zeroable};
#[cfg(feature = "float8")]
pub use float8::{F8E4M3, F8E5M2};
#[cfg(feature = "half")]
pub use half::{bf16, f16};

use super::{Kernel, Module, Signature};
use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::{Image, ImageKind, Linker, runs_on};
use crate::device::Device;

/// One build of a module's code, for one architecture.
#[derive(Clone, Copy, Debug)]
pub struct Code(Form);

/// Private, so that it can change while published files go on calling the constructors.
#[derive(Clone, Copy, Debug)]
enum Form {
    Cubin(Arch, &'static [u8]),
    Ptx(Arch, &'static [u8]),
    Parts(Arch, &'static [&'static [u8]]),
}

impl Code {
    /// A cubin.
    pub const fn cubin(arch: Arch, bytes: &'static [u8]) -> Self {
        Self(Form::Cubin(arch, bytes))
    }

    /// PTX.
    pub const fn ptx(arch: Arch, text: &'static [u8]) -> Self {
        Self(Form::Ptx(arch, text))
    }

    /// Relocatable PTX and any libraries, which are linked as they are loaded.
    pub const fn parts(arch: Arch, parts: &'static [&'static [u8]]) -> Self {
        Self(Form::Parts(arch, parts))
    }

    fn target(self) -> (ImageKind, Arch) {
        match self.0 {
            Form::Cubin(arch, _) => (ImageKind::Cubin, arch),
            Form::Ptx(arch, _) | Form::Parts(arch, _) => (ImageKind::Ptx, arch),
        }
    }

    /// As unsafe as [`load`].
    unsafe fn load(self, device: &Device) -> Result<Module> {
        let image = match self.0 {
            // SAFETY: the caller vouches for the bytes.
            Form::Cubin(_, bytes) => unsafe { Image::from_cubin(bytes) }?,
            Form::Ptx(_, bytes) => {
                Image::from_ptx_for_release(&String::from_utf8_lossy(bytes), device.0.driver)?
            }
            Form::Parts(_, parts) => {
                // SAFETY: the caller vouches for the bytes.
                let add = |linker: Linker, part| unsafe { linker.bytes("an embedded part", part) };
                return parts.iter().copied().try_fold(Linker::new(), add)?.load(device);
            }
        };
        image.check(device)?;
        image.load(device)
    }
}

/// Loads the best of a module's builds that a device runs, in the order of [`Image::best_for`].
///
/// PTX whose `.version` is later than the driver's is given the driver's, which then refuses only
/// instructions that it really lacks. `source` names the module in messages.
///
/// # Errors
///
/// `Unsupported`, with the reason, if no build suits the device and its driver.
///
/// # Safety
///
/// Each binary must be as a compiler wrote it: the driver trusts the offsets in it.
pub unsafe fn load(device: &Device, source: &str, builds: &[Code]) -> Result<Module> {
    let mut suitable = builds.to_vec();
    suitable.retain(|code| runs_on(code.target().0, code.target().1, device.arch()));
    suitable.sort_by_key(|code| (code.target().0 == ImageKind::Cubin, code.target().1));
    let mut first_failure = None;
    for code in suitable.into_iter().rev() {
        // SAFETY: the caller's contract is the same.
        match unsafe { code.load(device) } {
            // Another build would fare no better.
            Err(error) if matches!(error.kind(), ErrorKind::Fatal | ErrorKind::OutOfMemory) => {
                return Err(error);
            }
            Err(error) => first_failure = first_failure.or(Some(error)),
            Ok(module) => return Ok(module),
        }
    }
    Err(first_failure.unwrap_or_else(|| {
        let mut archs: Vec<_> = builds.iter().map(|code| code.target().1).collect();
        archs.sort_unstable();
        archs.dedup();
        let arch = device.arch();
        let message = format!("{source} was built for {archs:?}, and none runs on {arch}");
        Error::new(ErrorKind::Unsupported, message)
            .with_advice(format!("add {arch} to `archs` in its build script"))
    }))
}

/// The kernel that has one of these symbols, or `None` if this build of the module lacks it.
///
/// A kernel that is `static` or in an unnamed namespace may have another symbol in each build.
/// `name` is for messages.
///
/// # Errors
///
/// Those of the driver, which may load the kernel's code only now.
///
/// # Safety
///
/// `S` must be the kernel's signature.
pub unsafe fn optional_kernel<S: Signature>(
    module: &Module,
    name: &str,
    symbols: &[&str],
) -> Result<Option<Kernel<S>>> {
    let symbol = symbols.iter().find(|symbol| module.image().has_kernel_symbol(symbol));
    let kernel = symbol.map(|symbol| Kernel::with_symbol(module, name, (*symbol).to_owned()));
    Ok(kernel.transpose()?.map(Kernel::with_signature))
}

/// As [`optional_kernel`], for a kernel that every build has.
///
/// # Errors
///
/// `InvalidInput` if the module has no such kernel.
///
/// # Safety
///
/// `S` must be the kernel's signature.
pub unsafe fn kernel<S: Signature>(
    module: &Module,
    name: &str,
    symbols: &[&str],
) -> Result<Kernel<S>> {
    // SAFETY: the caller's contract is the same.
    let kernel = unsafe { optional_kernel(module, name, symbols) }?;
    kernel.ok_or_else(|| Error::invalid(module.image().no_such_kernel(name)))
}
