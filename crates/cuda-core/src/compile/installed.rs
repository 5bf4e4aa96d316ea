//! The installed NVRTCs, and the files that a program's compile depends on. A build script needs
//! both, to choose its compiler and to know when to run again.

use std::path::{Path, PathBuf};

use cuda_loader::{Identity, Version};

use super::compiler::Nvrtc;
use crate::base::arch::Arch;
use crate::base::error::Result;
use crate::ffi::major::{Major, library_of};

/// The NVRTC that is installed for one CUDA major. Nothing here opens the driver.
///
/// ```
/// for compiler in cuda_core::Compiler::installed() {
///     println!("NVRTC for CUDA {} is {}", compiler.cuda_major(), compiler.path().display());
/// }
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "NVRTC")]
pub struct Compiler {
    major: Major,
    identity: Identity,
}

impl Compiler {
    /// One for each major that has an NVRTC, newest first. They are not opened, unless only the
    /// system's loader can tell which file is meant.
    pub fn installed() -> Vec<Self> {
        let find = |major| Some(Self { major, identity: Nvrtc { major }.library().identity()? });
        Major::all().filter_map(find).collect()
    }

    /// Its major, as [`Program::cuda_major`](crate::Program::cuda_major) takes it.
    pub fn cuda_major(&self) -> u32 {
        self.major.number()
    }

    /// The library's file.
    pub fn path(&self) -> &Path {
        self.identity.path()
    }

    /// Bytes that change when the library or its builtins are written or replaced.
    pub fn stamp(&self) -> &[u8] {
        self.identity.stamp()
    }

    /// The file of the nvJitLink for a CUDA major, if one is installed.
    pub fn linker_path(cuda_major: u32) -> Option<PathBuf> {
        let major = Major::all().find(|major| major.number() == cuda_major)?;
        Some(library_of!(major, nvjitlink).identity()?.path().to_owned())
    }

    /// Opens the library, and gives its CUDA release.
    ///
    /// # Errors
    ///
    /// `Unavailable` if it cannot be opened.
    #[doc(alias = "nvrtcVersion")]
    pub fn version(&self) -> Result<Version> {
        let loaded = Nvrtc { major: self.major }.library().load()?;
        Ok(loaded.version().unwrap_or(Version::new(self.major.number(), 0)))
    }

    /// Opens the library, and gives the architectures that it compiles for, without suffixes.
    ///
    /// # Errors
    ///
    /// `Unavailable` if it cannot be opened.
    #[doc(alias = "nvrtcGetSupportedArchs")]
    pub fn archs(&self) -> Result<Vec<Arch>> {
        let nvrtc = Nvrtc { major: self.major };
        nvrtc.library().load()?;
        nvrtc.supported_archs()
    }
}

/// The headers on disk that a program can read; see
/// [`Program::included_files`](crate::Program::included_files).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IncludedFiles {
    /// Those that are outside the toolkit's folders.
    pub own: Vec<PathBuf>,
    /// Those of the toolkit.
    pub toolkit: Vec<PathBuf>,
    /// The paths outside the toolkit at which a header is looked for and there is no file. A new
    /// one there may hide another, or change what `__has_include` gives.
    pub absent: Vec<PathBuf>,
    /// The same inside the toolkit, with the files that would show a part of it that is not yet
    /// installed.
    pub absent_from_toolkit: Vec<PathBuf>,
    /// A hash of the paths and contents of the headers, and of the standard headers that this crate supplies.
    pub digest: u128,
}
