//! Compiling a program in whichever way lets a device run it.

use super::build::Build;
use super::explain::Remedy;
use super::{cubin, device_runtime};
use crate::base::arch::Arch;
use crate::base::error::{ErrorKind, Result};
use crate::compile::{Image, ImageKind, Linker, Program};
use crate::device::Device;

impl Program {
    /// Compiles it to an image that this device can load.
    pub(crate) fn image_for(&self, device: &Device) -> Result<Image> {
        #[cfg(feature = "nvvm")]
        if let Some(ir) = &self.ir {
            return super::ir::image_for(self, ir, device);
        }
        let image = self.compile_with_remedies(device.arch())?;
        let code = image.as_bytes();
        match !cubin::is_whole_program(code) && device_runtime::is_named_in(code) {
            true => Linker::new().image(&image).image_for(device),
            false => Ok(image),
        }
    }

    /// Each remedy removes its own cause, so this recurses at most once for each.
    fn compile_with_remedies(&self, arch: Arch) -> Result<Image> {
        self.compile_or_older_ptx(ImageKind::Cubin, arch).or_else(|error| {
            match Remedy::for_log(error.log().unwrap_or_default(), arch) {
                Some(Remedy::SpecificArch) => self.compile_with_remedies(arch.specific()),
                Some(Remedy::Relocatable) if !self.flags.relocatable => {
                    self.clone().relocatable(true).compile_with_remedies(arch)
                }
                _ => Err(error),
            }
        })
    }

    /// Where every NVRTC is older than the architecture, this gives PTX for the latest one that an
    /// NVRTC knows. The driver or the linker compiles that for the device.
    pub(super) fn compile_or_older_ptx(&self, kind: ImageKind, arch: Arch) -> Result<Image> {
        let refusal = match self.compile(kind, arch) {
            Err(error) if error.kind() == ErrorKind::Unsupported => error,
            outcome => return outcome,
        };
        let older = self.compilers()?.filter_map(|nvrtc| {
            let known = nvrtc.supported_archs().ok()?.into_iter();
            Some((known.filter(|known| *known <= arch).max()?, nvrtc))
        });
        match older.max_by_key(|(older, _)| *older) {
            Some((older, nvrtc)) if older != arch.plain() => {
                Build::new(self, ImageKind::Ptx, older)?.run([nvrtc].into_iter())
            }
            _ => Err(refusal),
        }
    }
}
