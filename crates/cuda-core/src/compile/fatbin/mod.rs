//! Several builds of the same code in one file.

pub(super) mod entries;
#[cfg(feature = "nvfatbin")]
mod nvfatbin;

use std::fmt;
use std::sync::Arc;

use cuda_loader::Version;

use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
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
    /// Why the first cubin or PTX that is missing from `images` could not be read.
    pub(crate) unreadable_entry: Option<Error>,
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
        let (mut images, mut unreadable_entry) = (Vec::new(), None);
        for entry in entries::read(bytes)? {
            // SAFETY: the caller vouches for the entries.
            match unsafe { entry.image() } {
                Ok(image) => images.extend(image),
                Err(error) => unreadable_entry = unreadable_entry.or(Some(error)),
            }
        }
        Ok(Self { bytes: bytes.into(), images, unreadable_entry })
    }

    /// The fatbin's contents, as a file would hold them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The builds in the fatbin. One that was read from bytes lists only the cubins and PTX that
    /// could be read.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The whole fatbin as one image for a device, if it has entries that could not be read or are
    /// of a kind that is not known here. A newer driver may be able to load those.
    pub(crate) fn image_of_unknown_entries(&self, device: Arch) -> Option<Image> {
        let entries = entries::read(&self.bytes).ok()?;
        (self.unreadable_entry.is_some() || entries.iter().any(|entry| entry.kind.is_none())).then(
            || Image::compressed(&self.bytes, ImageKind::Cubin, device, Version::new(12, 0), None),
        )
    }
}

impl fmt::Debug for Fatbin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fatbin").field(&self.images).finish()
    }
}
