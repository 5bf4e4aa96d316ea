//! Several builds of the same code in one file.

mod entries;
mod nvfatbin;

use std::fmt;
use std::sync::Arc;

use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::Image;
use crate::ffi::major::Major;

/// Builds of the same code for several architectures, in NVIDIA's container, with the feature
/// `nvfatbin`. The driver, nvJitLink and NVIDIA's tools read its bytes.
///
/// ```no_run
/// use cuda_core::{Arch, Device, Fatbin, ImageKind, Program};
///
/// let program = Program::new("__global__ void nothing() {}");
/// let fatbin = Fatbin::pack(&[
///     program.compile(ImageKind::Cubin, Arch::new(8, 0))?,
///     program.compile(ImageKind::Cubin, Arch::new(9, 0))?,
///     program.compile(ImageKind::Ptx, Arch::new(9, 0))?,
/// ])?;
/// let kernel = fatbin.load(&Device::new(0)?)?.kernel("nothing")?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Fatbin {
    bytes: Arc<[u8]>,
    images: Vec<Image>,
}

impl Fatbin {
    /// Packs images, with no compression. This needs nvFatbin, but no GPU.
    #[doc(alias = "nvFatbinCreate")]
    pub fn pack<'a>(images: impl IntoIterator<Item = &'a Image>) -> Result<Self> {
        let images: Vec<_> = images.into_iter().cloned().collect();
        if images.is_empty() {
            return Err(Error::invalid("there is nothing to pack").advise("give it an image"));
        }
        for (index, image) in images.iter().enumerate() {
            let is_twin =
                |other: &Image| (other.kind(), other.arch()) == (image.kind(), image.arch());
            if images[..index].iter().any(is_twin) {
                return Err(Error::invalid(format!(
                    "{image} is given twice, and only one would be loaded"
                ))
                .advise("join different code with a `Linker` first"));
            }
        }
        let mut reasons = Vec::new();
        for major in Major::all() {
            match library_of!(major, nvfatbin).load() {
                Ok(_) => return Ok(Self { bytes: nvfatbin::pack(major, &images)?.into(), images }),
                Err(error) => reasons.push(error.to_string()),
            }
        }
        Err(Error::new(ErrorKind::Unavailable, reasons.join("\n")))
    }

    /// Takes the bytes of a fatbin that is not compressed. This needs no library.
    ///
    /// They do not hold what [`export`](crate::Program::export) noted, so its kernels go by their
    /// demangled names, as those of [`Image::from_cubin`] do.
    ///
    /// # Safety
    ///
    /// As for [`Image::from_cubin`], for each cubin in it.
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the caller vouches for the cubins.
        Ok(Self { images: unsafe { entries::images(bytes) }?, bytes: bytes.into() })
    }

    /// Its contents, as a file would hold them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What is in it. One that was read from bytes lists only its cubins and PTX.
    pub fn images(&self) -> &[Image] {
        &self.images
    }
}

impl fmt::Debug for Fatbin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fatbin").field(&self.images).finish()
    }
}
