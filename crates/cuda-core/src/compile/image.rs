//! Compiled code that is not yet on a device.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::names::Names;
use super::required_block::RequiredBlocks;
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
    /// `Some` if the bytes are a fatbin around compressed code. It holds the symbols of the
    /// kernels, which are known only once the driver has loaded that.
    compressed_kernels: Option<Arc<[String]>>,
    /// Read from the code on first need.
    pub(super) required_blocks: Arc<OnceLock<RequiredBlocks>>,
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
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the text does not start as PTX does, or has a NUL before its end.
    pub fn from_ptx(text: &str) -> Result<Self> {
        // NVRTC's own output ends in a NUL, and people save it so.
        let text = without_bom(text).trim_end_matches('\0');
        c_string("the PTX", text)?;
        let (version, arch) = ptx::header(text)?;
        let image = Self::new(text.as_bytes(), ImageKind::Ptx, arch, ptx::cuda_release(version));
        Ok(Self { ptx_version: Some(version), ..image })
    }

    /// Takes PTX text, and has it claim no later a version than this CUDA release knows.
    pub(crate) fn from_ptx_for_release(text: &str, release: Version) -> Result<Self> {
        Self::from_ptx(ptx::restamp(text, release).as_deref().unwrap_or(text))
    }

    /// Takes the bytes of a cubin.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for any other kind of file, and for most cubins that are cut off.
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
            compressed_kernels: None,
            required_blocks: Arc::default(),
            log: Arc::default(),
            names: Arc::default(),
        }
    }

    /// Compressed code of this kind, in a fatbin that holds nothing else.
    pub(super) fn compressed(
        fatbin: &[u8],
        kind: ImageKind,
        arch: Arch,
        min_driver: Version,
        ptx_version: Option<Version>,
    ) -> Self {
        let compressed_kernels = Some(Arc::default());
        Self { ptx_version, compressed_kernels, ..Self::new(fatbin, kind, arch, min_driver) }
    }

    /// Stands for an adopted module's code. As with compressed code, only its symbols are known.
    pub(crate) fn of_unknown_code(arch: Arch, driver: Version, symbols: Vec<String>) -> Self {
        Self::compressed(&[], ImageKind::Cubin, arch, driver, None).with_kernel_symbols(symbols)
    }

    /// This compressed image, with the symbols of the kernels that the driver found in it.
    pub(crate) fn with_kernel_symbols(&self, symbols: Vec<String>) -> Self {
        Self { compressed_kernels: Some(symbols.into()), names: Arc::default(), ..self.clone() }
    }

    /// Whether the image is a compressed part of a [`Fatbin`](crate::Fatbin).
    ///
    /// Such an image loads and links like any other. Its bytes are a fatbin that holds only it, and
    /// the names of its kernels are known only to a [`Module`](crate::Module) that it is loaded as.
    pub fn is_compressed(&self) -> bool {
        self.compressed_kernels.is_some()
    }

    /// Whether the image is PTX, a cubin or LTO-IR.
    pub fn kind(&self) -> ImageKind {
        self.kind
    }

    /// The architecture that the image was compiled for. A cubin does not keep the suffix `f`, which changes nothing there.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The image's `.version`, if it is PTX.
    pub fn ptx_version(&self) -> Option<Version> {
        self.ptx_version
    }

    /// The CUDA release whose driver is the first to load the image, or for LTO-IR the one that wrote it.
    pub fn min_driver(&self) -> Version {
        self.min_driver
    }

    /// The warnings of the compiler that made the image, if any.
    pub fn log(&self) -> &str {
        &self.log
    }

    /// The image's contents, as a file would hold them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.terminated()[..self.len]
    }

    /// The PTX, cubin or LTO-IR itself, unless it is compressed.
    pub(super) fn plain_code(&self) -> Option<&[u8]> {
        (!self.is_compressed()).then(|| self.as_bytes())
    }

    pub(crate) fn parameter_count(&self, kernel: &str) -> Option<usize> {
        let code = self.plain_code()?;
        match self.kind {
            ImageKind::Ptx => ptx::parameter_count(str::from_utf8(code).ok()?, kernel),
            ImageKind::Cubin => cubin::parameter_count(code, kernel),
            ImageKind::LtoIr => None,
        }
    }

    /// The symbols of the image's kernels, which for C++ are mangled. LTO-IR has none.
    pub fn kernel_symbols(&self) -> Vec<&str> {
        if let Some(symbols) = &self.compressed_kernels {
            return symbols.iter().map(String::as_str).collect();
        }
        match self.kind {
            ImageKind::Ptx => str::from_utf8(self.as_bytes()).map(ptx::kernels).unwrap_or_default(),
            ImageKind::Cubin => cubin::kernels(self.as_bytes()).unwrap_or_default(),
            ImageKind::LtoIr => Vec::new(),
        }
    }

    /// The image's bytes and at least one NUL, as `cuModuleLoadDataEx` takes them.
    pub(crate) fn terminated(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }
}

/// The image's kind and architecture, as in "PTX 8.7 for sm_90a".
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arch, min_driver, .. } = self;
        match (self.ptx_version, self.is_compressed()) {
            (Some(version), false) => write!(f, "PTX {version} for {arch}"),
            (Some(version), true) => write!(f, "compressed PTX {version} for {arch}"),
            (None, true) => write!(f, "a compressed cubin for {arch}"),
            _ if self.kind == ImageKind::LtoIr => write!(f, "CUDA {min_driver} LTO-IR for {arch}"),
            _ => write!(f, "a CUDA {} cubin for {arch}", min_driver.major()),
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({self}, {} bytes)", self.len)
    }
}
