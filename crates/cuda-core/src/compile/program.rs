//! CUDA C++ source, and the options to compile it with.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::Build;
use super::compiler::{Nvrtc, majors_to_try};
use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use crate::compile::{Cache, Image, ImageKind, IncludedFiles};

/// CUDA C++ source and the options to compile it with.
///
/// It can include standard headers such as `<cstdint>`, and the toolkit's, such as `cuda_fp16.h`.
/// Results are kept in a [`Cache`].
///
/// ```no_run
/// use cuda_core::{Arch, ImageKind, Program};
///
/// let program = Program::new("template<class T> __global__ void set(T* x) { *x = VALUE; }")
///     .define("VALUE", 7)
///     .export("set<float>");
/// // This needs NVRTC, but no GPU and no driver.
/// let cubin = program.compile(ImageKind::Cubin, Arch::new(9, 0))?;
/// assert_eq!(cubin.kernel_names(), ["set<float>"]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Program {
    pub(super) source: Source,
    /// NVVM IR, in place of the source.
    #[cfg(feature = "nvvm")]
    pub(super) ir: Option<Arc<[u8]>>,
    pub(super) appended: String,
    pub(super) name: String,
    pub(super) defines: BTreeMap<String, String>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) exports: BTreeSet<String>,
    pub(super) flags: Flags,
    pub(super) options: Vec<String>,
    pub(super) cache: Cache,
    pub(super) cuda_major: Option<u32>,
}

/// Source in whatever encoding it was saved in.
#[derive(Clone)]
pub(super) struct Source(pub(super) Arc<[u8]>);

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&String::from_utf8_lossy(&self.0), f)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Flags {
    pub(super) standard: Option<u32>,
    pub(super) max_registers: Option<u32>,
    pub(super) fast_math: bool,
    pub(super) line_info: bool,
    pub(super) debug: bool,
    pub(super) relocatable: bool,
}

impl Flags {
    pub(super) fn options(&self) -> impl Iterator<Item = String> {
        let switches = [
            (self.fast_math, "--use_fast_math"),
            // Debug information has the lines too, and NVRTC warns if it is asked for both.
            (self.line_info && !self.debug, "--generate-line-info"),
            (self.debug, "--device-debug"),
            (self.relocatable, "--relocatable-device-code=true"),
        ];
        (switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, option)| option.to_owned()))
            .chain(self.standard.map(|year| format!("--std=c++{year:02}")))
            .chain(self.max_registers.map(|count| format!("--maxrregcount={count}")))
    }
}

impl Program {
    /// A program with this source.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: Source(source.into().into_bytes().into()),
            #[cfg(feature = "nvvm")]
            ir: None,
            appended: String::new(),
            name: "program.cu".to_owned(),
            defines: BTreeMap::new(),
            folders: Vec::new(),
            headers: BTreeMap::new(),
            exports: BTreeSet::new(),
            flags: Flags::default(),
            options: Vec::new(),
            cache: Cache::default(),
            cuda_major: None,
        }
    }

    /// Reads the source from a file, whose path becomes its [`name`](Self::name).
    ///
    /// NVRTC gets its bytes, so comments and strings may be in any encoding that extends ASCII.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the file cannot be read.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = std::fs::read(path).map_err(|error| {
            Error::invalid(format!("cannot read {}: {error}", path.display()))
                .with_advice("check the path")
        })?;
        Ok(Self { source: Source(source.into()), ..Self::new("").name(path.to_string_lossy()) })
    }

    /// Adds lines to the end of the source, such as instantiations for a file's templates.
    pub fn append(mut self, source: &str) -> Self {
        // The first line end may be spliced away by a backslash before it.
        self.appended += &format!("\n\n{source}\n");
        self
    }

    /// Sets the file name that the compiler's messages give. `#include "…"` looks in its folder.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Defines a macro, in place of any earlier one of that name.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.defines.insert(name.into(), value.to_string());
        self
    }

    /// Adds a folder to look for headers in, ahead of the toolkit's.
    pub fn include_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Gives the text of the header that is included by this name, ahead of any file.
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.headers.insert(name.into(), text.into());
        self
    }

    /// Makes a kernel or a variable available under its C++ name, such as `reduce<float, 256>`.
    ///
    /// A template is instantiated by this. Other kernels are found without it.
    #[doc(alias = "nvrtcAddNameExpression")]
    pub fn export(mut self, name: impl Into<String>) -> Self {
        self.exports.insert(name.into().trim().trim_start_matches('&').to_owned());
        self
    }

    /// Chooses the C++ standard: 20 for C++20. NVRTC's default is 17.
    pub fn cpp_standard(mut self, year: u32) -> Self {
        self.flags.standard = Some(year);
        self
    }

    /// Trades the accuracy of `float` arithmetic for speed.
    pub fn fast_math(mut self, is_on: bool) -> Self {
        self.flags.fast_math = is_on;
        self
    }

    /// Records source lines for profilers and `compute-sanitizer`, at no cost in speed.
    pub fn line_info(mut self, is_on: bool) -> Self {
        self.flags.line_info = is_on;
        self
    }

    /// Compiles for a debugger, with no optimization.
    pub fn debug(mut self, is_on: bool) -> Self {
        self.flags.debug = is_on;
        self
    }

    /// Limits the registers that each thread uses.
    pub fn max_registers(mut self, count: u32) -> Self {
        self.flags.max_registers = Some(count);
        self
    }

    /// Keeps functions callable from other code, and may call theirs, for a [`Linker`](crate::Linker).
    pub fn relocatable(mut self, is_on: bool) -> Self {
        self.flags.relocatable = is_on;
        self
    }

    /// Passes one option to NVRTC as it is, such as `--extra-device-vectorization`.
    ///
    /// A program with an option that may read or write a file, such as `--pre-include`, is not cached.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Chooses the cache that keeps the compiled code.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = cache;
        self
    }

    /// Compiles with the NVRTC of this CUDA major, whatever driver this machine has.
    pub fn cuda_major(mut self, major: u32) -> Self {
        self.cuda_major = Some(major);
        self
    }

    /// The NVRTCs to try, in order.
    pub(super) fn compilers(&self) -> Result<impl Iterator<Item = Nvrtc> + use<>> {
        Ok(majors_to_try(self.cuda_major)?.into_iter().map(|major| Nvrtc { major }))
    }

    /// The headers on disk that a compile can read, found as the [`Cache`] finds them: each
    /// `#include` is followed, whatever `#if` surrounds it. With no NVRTC, none is the toolkit's.
    ///
    /// It is `None` for a program that cannot be cached, such as one that uses `__DATE__`.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a bad option or macro.
    pub fn included_files(&self) -> Result<Option<IncludedFiles>> {
        // Neither the form nor the architecture changes what may be included.
        Build::new(self, ImageKind::Ptx, Arch::new(9, 0))?.included_files()
    }

    /// Compiles the program for an architecture, with the newest NVRTC whose output this driver can
    /// load. This needs no GPU, and does not start the driver.
    ///
    /// # Errors
    ///
    /// `Compilation`, with the log, if the source has a mistake in it or a header is missing.
    /// `InvalidInput` for a bad option or macro, `Unsupported` if no NVRTC knows the architecture,
    /// and `Unavailable` if none is installed.
    #[doc(alias = "nvrtcCompileProgram")]
    pub fn compile(&self, kind: ImageKind, arch: Arch) -> Result<Image> {
        #[cfg(feature = "nvvm")]
        if let Some(ir) = &self.ir {
            return super::ir::compile(self, ir, kind, arch);
        }
        Build::new(self, kind, arch)?.run(self.compilers()?)
    }
}
