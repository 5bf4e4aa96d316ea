//! Several builds of the same code in one file.

pub(super) mod entries;
#[cfg(feature = "nvfatbin")]
mod nvfatbin;

use std::fmt;
use std::sync::Arc;

use cuda_loader::Version;

use crate::base::arch::Arch;
use crate::base::error::Result;
use crate::compile::{Image, ImageKind};

/// Builds of the same code for several architectures, in the container that `nvcc -fatbin` writes.
///
/// Reading and loading one needs only the driver, whatever its compression. With the feature
/// `nvfatbin`, `Fatbin::pack` makes one.
///
/// ```no_run
/// use cuda_core::{Device, Fatbin};
///
/// let bytes = std::fs::read("kernels.fatbin")?;
/// // SAFETY: nvcc wrote the file.
/// let fatbin = unsafe { Fatbin::from_bytes(&bytes) }?;
/// let kernel = fatbin.load(&Device::new(0)?)?.kernel("saxpy")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Fatbin {
    bytes: Arc<[u8]>,
    images: Vec<Image>,
}

impl Fatbin {
    /// Takes the bytes of a fatbin, compressed or not. This needs no library and no GPU.
    ///
    /// They do not hold what [`export`](crate::Program::export) noted, so its kernels go by their
    /// demangled names, as those of [`Image::from_cubin`] do.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the bytes are not one whole fatbin.
    ///
    /// # Safety
    ///
    /// If they pass for a fatbin, they must be one as a compiler wrote it: the driver trusts the
    /// offsets in its cubins and its compressed code.
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut images = Vec::new();
        for entry in entries::read(bytes)? {
            // SAFETY: the caller vouches for the entries.
            images.extend(unsafe { entry.image() }?);
        }
        Ok(Self { bytes: bytes.into(), images })
    }

    /// The fatbin's contents, as a file would hold them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The builds in the fatbin. One that was read from bytes lists only its cubins and PTX.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The whole fatbin as one image for a device, if it has entries of a kind that is not known
    /// here. A newer driver may be able to load those.
    pub(crate) fn image_of_unknown_entries(&self, device: Arch) -> Option<Image> {
        let entries = entries::read(&self.bytes).ok()?;
        entries.iter().any(|entry| entry.kind.is_none()).then(|| {
            Image::compressed(&self.bytes, ImageKind::Cubin, device, Version::new(12, 0), None)
        })
    }
}

impl fmt::Debug for Fatbin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fatbin").field(&self.images).finish()
    }
}
