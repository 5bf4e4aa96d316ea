//! Compiled code that is not yet on a device.

use std::fmt;
use std::sync::Arc;

use super::names::Names;
use super::{c_string, cubin, ptx, without_bom};
use crate::base::arch::Arch;
use crate::base::error::Result;
use cuda_loader::Version;

/// Code from a [`Program`](crate::Program), a [`Linker`](crate::Linker) or a file. Clones share
/// the bytes.
///
/// ```
/// use cuda_core::{Arch, Image, Version};
///
/// let image = Image::from_ptx(".version 8.7\n.target sm_90a\n.address_size 64\n")?;
/// assert_eq!(image.arch(), Arch::new(9, 0).specific());
/// assert_eq!(image.min_driver(), Version::new(12, 8));
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Image {
    /// Aligned as ELF requires, and ending in at least one NUL as PTX does.
    words: Arc<[u64]>,
    len: usize,
    kind: ImageKind,
    arch: Arch,
    min_driver: Version,
    ptx_version: Option<Version>,
    pub(super) log: Arc<str>,
    pub(super) names: Arc<Names>,
}

/// The form of an [`Image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageKind {
    /// Portable assembly text, which the driver compiles as it loads it.
    Ptx,
    /// Machine code for one architecture.
    Cubin,
    /// Input for link-time optimization, which a [`Linker`](crate::Linker) makes into a cubin.
    LtoIr,
}

impl Image {
    /// Takes PTX text. Only its `.version` and `.target` are read before it is loaded.
    pub fn from_ptx(text: &str) -> Result<Self> {
        // NVRTC's own output ends in a NUL, and people save it so.
        let text = without_bom(text).trim_end_matches('\0');
        c_string("the PTX", text)?;
        let (version, arch) = ptx::header(text)?;
        let image = Self::new(text.as_bytes(), ImageKind::Ptx, arch, ptx::cuda_release(version));
        Ok(Self { ptx_version: Some(version), ..image })
    }

    /// Takes the bytes of a cubin. Other kinds of file, and most cut-off ones, are an error.
    ///
    /// # Safety
    ///
    /// If they pass for a cubin, they must be one as a compiler wrote it: the driver trusts the
    /// offsets in it.
    pub unsafe fn from_cubin(bytes: &[u8]) -> Result<Self> {
        let (arch, min_driver) = cubin::header(bytes)?;
        Ok(Self::new(bytes, ImageKind::Cubin, arch, min_driver))
    }

    pub(super) fn new(bytes: &[u8], kind: ImageKind, arch: Arch, min_driver: Version) -> Self {
        let mut words = vec![0_u64; bytes.len() / size_of::<u64>() + 1];
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self {
            words: words.into(),
            len: bytes.len(),
            kind,
            arch,
            min_driver,
            ptx_version: None,
            log: Arc::default(),
            names: Arc::default(),
        }
    }

    /// Its form.
    pub fn kind(&self) -> ImageKind {
        self.kind
    }

    /// What it was compiled for. A cubin does not keep the suffix `f`, which changes nothing there.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The `.version` of PTX.
    pub fn ptx_version(&self) -> Option<Version> {
        self.ptx_version
    }

    /// The CUDA release whose driver is the first to load it, or for LTO-IR the one that wrote it.
    pub fn min_driver(&self) -> Version {
        self.min_driver
    }

    /// The warnings of the compiler that made it, if any.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// Its contents, as a file would hold them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.terminated()[..self.len]
    }

    pub(crate) fn parameter_count(&self, kernel: &str) -> Option<usize> {
        match self.kind {
            ImageKind::Ptx => ptx::parameter_count(str::from_utf8(self.as_bytes()).ok()?, kernel),
            ImageKind::Cubin => cubin::parameter_count(self.as_bytes(), kernel),
            ImageKind::LtoIr => None,
        }
    }

    pub(super) fn kernel_symbols(&self) -> Vec<&str> {
        match self.kind {
            ImageKind::Ptx => str::from_utf8(self.as_bytes()).map(ptx::kernels).unwrap_or_default(),
            ImageKind::Cubin => cubin::kernels(self.as_bytes()).unwrap_or_default(),
            ImageKind::LtoIr => Vec::new(),
        }
    }

    pub(crate) fn terminated(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }
}

/// Its form and architecture, as in "PTX 8.7 for sm_90a".
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ptx_version {
            Some(version) => write!(f, "PTX {version} for {}", self.arch),
            None if self.kind == ImageKind::LtoIr => {
                write!(f, "CUDA {} LTO-IR for {}", self.min_driver, self.arch)
            }
            None => write!(f, "a CUDA {} cubin for {}", self.min_driver.major(), self.arch),
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({self}, {} bytes)", self.len)
    }
}
