//! One `.cu` file, and what is linked with it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::generate::names;
use crate::options::{Options, Settings, option_methods};
use crate::{Error, Result, cargo};

/// A `.cu` file with options of its own, which become one Rust module and one CUDA module.
///
/// Its options add to those of its [`Build`](crate::Build), and win where both set one.
///
/// ```no_run
/// use cuda_build::{Build, Module};
///
/// let reduce = Module::new("kernels/reduce.cu")
///     .define("TILE", 32)
///     .export("reduce<float, 256>")
///     .rename("reduce<float, 256>", "sum");
/// Build::new().module(reduce).compile()?;
/// # Ok::<(), cuda_build::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Module {
    sources: Vec<PathBuf>,
    binaries: Vec<PathBuf>,
    name: Option<String>,
    exports: BTreeSet<String>,
    renames: BTreeMap<String, String>,
    options: Options,
}

impl Module {
    /// The module of this file. A relative path starts at the crate's root.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            sources: vec![file.into()],
            binaries: Vec::new(),
            name: None,
            exports: BTreeSet::new(),
            renames: BTreeMap::new(),
            options: Options::default(),
        }
    }

    /// Names the Rust module, in place of the file's name without its extension.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Instantiates a template, such as `reduce<float, 256>`. Other kernels are found without it.
    ///
    /// For a `__device__` or `__constant__` variable, it generates a constant that holds its symbol.
    pub fn export(mut self, name: impl Into<String>) -> Self {
        self.exports.insert(name.into().trim().trim_start_matches('&').to_owned());
        self
    }

    /// Names a kernel's field. `kernel` is its C++ name, spelt as it was exported. One of several
    /// overloads is told by its parameters, as in `scale(float*, int)`.
    pub fn rename(mut self, kernel: impl Into<String>, field: impl Into<String>) -> Self {
        self.renames.insert(kernel.into(), field.into());
        self
    }

    /// Compiles another `.cu` file with the same options, and links it in. This needs nvJitLink.
    pub fn link(mut self, file: impl Into<PathBuf>) -> Self {
        self.sources.push(file.into());
        self
    }

    /// Links in relocatable PTX, LTO-IR, a cubin, a fatbin, an object file or a static library.
    ///
    /// # Safety
    ///
    /// If the file passes for a binary, it must be one as a compiler wrote it: the linker trusts the
    /// offsets in it.
    pub unsafe fn link_binary(mut self, file: impl Into<PathBuf>) -> Self {
        self.binaries.push(file.into());
        self
    }

    option_methods!();

    pub(crate) fn resolve(&self, shared: &Options) -> Result<Resolved> {
        let portable = |paths: &[PathBuf]| -> Result<Vec<_>> {
            paths.iter().map(|path| cargo::portable(path)).collect()
        };
        let name = match &self.name {
            Some(name) => names::checked(name)?,
            None => {
                let stem = self.sources[0].file_stem().unwrap_or_default();
                names::identifier(&stem.to_string_lossy())
            }
        };
        if let Some(export) = self.exports.iter().find(|name| !is_one_name(name)) {
            return Err(Error::new(format!(
                "{export:?} is not the name of a kernel or a variable: write it like `reduce<float, 256>`"
            )));
        }
        let mut options = self.options.over(shared)?;
        if self.sources.len() > 1 || !self.binaries.is_empty() {
            options.relocatable = Some(true);
        }
        Ok(Resolved {
            name,
            sources: portable(&self.sources)?,
            binaries: portable(&self.binaries)?,
            exports: self.exports.iter().cloned().collect(),
            renames: self.renames.clone(),
            options,
        })
    }
}

/// Whether an export stays one expression when it is put into C++ source.
fn is_one_name(name: &str) -> bool {
    !name.is_empty()
        && !name.contains([';', '\n', '\r', '#', '"', '\\'])
        && !name.contains("//")
        && !name.contains("/*")
}

/// A [`Module`] with its build's options, and with [portable](cargo::portable) paths.
pub(crate) struct Resolved {
    /// A Rust identifier.
    pub(crate) name: String,
    /// The module's own file, and then those that are linked with it.
    pub(crate) sources: Vec<String>,
    pub(crate) binaries: Vec<String>,
    pub(crate) exports: Vec<String>,
    pub(crate) renames: BTreeMap<String, String>,
    pub(crate) options: Options,
}

impl Resolved {
    pub(crate) fn file(&self) -> &str {
        &self.sources[0]
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.options.relocatable == Some(true)
    }

    pub(crate) fn units(&self) -> impl Iterator<Item = Unit<'_>> {
        self.sources.iter().enumerate().map(|(index, path)| Unit {
            path,
            options: &self.options,
            exports: if index == 0 { &self.exports } else { &[] },
        })
    }

    /// See [`Options::describe`].
    pub(crate) fn describe(&self, settings: &mut Settings) {
        let Self { name, sources, binaries, exports, renames, options } = self;
        settings.add("module", &[name]);
        sources.iter().for_each(|path| settings.add("source", &[path]));
        binaries.iter().for_each(|path| settings.add("binary", &[path]));
        exports.iter().for_each(|name| settings.add("export", &[name]));
        renames.iter().for_each(|(kernel, field)| settings.add("rename", &[kernel, field]));
        options.describe(settings);
    }
}

/// A translation unit: one file that a compiler is run on.
#[derive(Clone, Copy)]
pub(crate) struct Unit<'a> {
    pub(crate) path: &'a str,
    pub(crate) options: &'a Options,
    pub(crate) exports: &'a [String],
}
