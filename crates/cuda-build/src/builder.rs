//! A whole build: its modules, architectures and compiler, and where its output goes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use cuda_core::{Arch, Cache};

use crate::committed::{self, Committed};
use crate::compiler::{Choice, Compiler, Tool};
use crate::generate::{RustType, names};
use crate::module::Resolved;
use crate::options::{Options, Settings, option_methods};
use crate::pipeline::Generated;
use crate::{Error, Module, Result, archs, cargo, pipeline};

/// The kernels of a crate, and how to compile them.
///
/// [`compile`](Self::compile) writes `kernels.rs` in `OUT_DIR`, with a Rust module for each file.
///
/// ```no_run
/// cuda_build::Build::new()
///     .archs(["sm_80", "sm_90"])
///     .fast_math(true)
///     .files(["kernels/attention.cu", "kernels/norm.cu"])
///     .committed("kernels/generated")
///     .compile()?;
/// # Ok::<(), cuda_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Build {
    modules: Vec<Module>,
    options: Options,
    archs: Option<Vec<String>>,
    is_ptx_only: bool,
    choice: Choice,
    rust_types: BTreeMap<String, RustType>,
    name: Option<String>,
    committed: Option<PathBuf>,
    cache: Cache,
}

impl Build {
    /// A build with no files, for the default architectures, by NVRTC.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a `.cu` file as a module. A relative path starts at the crate's root.
    pub fn file(self, file: impl Into<PathBuf>) -> Self {
        self.module(Module::new(file))
    }

    /// Adds each `.cu` file as a module.
    pub fn files(self, files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        files.into_iter().fold(self, Self::file)
    }

    /// Adds a file that has templates, links or options of its own.
    pub fn module(mut self, module: Module) -> Self {
        self.modules.push(module);
        self
    }

    /// Chooses the architectures that get machine code, such as `sm_80` and `sm_90a`. Later ones get
    /// PTX. The default covers every GPU since Turing that the compiler knows.
    pub fn archs(mut self, archs: impl IntoIterator<Item = impl ToString>) -> Self {
        self.archs = Some(archs.into_iter().map(|arch| arch.to_string()).collect());
        self
    }

    /// Makes PTX for each architecture, and no cubin. With one old architecture that is the smallest
    /// output, and the driver compiles it as it is first loaded on each machine.
    pub fn ptx_only(mut self, is_ptx_only: bool) -> Self {
        self.is_ptx_only = is_ptx_only;
        self
    }

    /// Requires a compiler of this CUDA major, whose code needs a driver of that major or later.
    ///
    /// By default the oldest NVRTC that knows the architectures is used, with a warning if that
    /// leaves out 12.x drivers.
    pub fn cuda_major(mut self, major: u32) -> Self {
        self.choice.cuda_major = Some(major);
        self
    }

    /// Compiles with nvcc in place of NVRTC, for source that needs the host's headers.
    ///
    /// It is the one that `NVCC` names, or else the first under `CUDA_PATH`, `CUDA_HOME`, `PATH` or
    /// `/usr/local/cuda`.
    pub fn nvcc(mut self) -> Self {
        self.choice.tool = Tool::Nvcc;
        self
    }

    /// Uses a type of yours, such as `crate::Particle`, for a C++ struct or enum. Its size, its
    /// alignment, and each field's name, type and offset, are checked when the crate is compiled.
    ///
    /// `cpp` is the type's own name with any namespace, and not a `typedef` of it. `CppType` is
    /// implemented for a path that starts with `crate::`.
    pub fn rust_type(mut self, cpp: impl Into<String>, rust: impl Into<String>) -> Self {
        self.rust_types.insert(cpp.into(), RustType { path: rust.into(), checks_fields: true });
        self
    }

    /// As [`rust_type`](Self::rust_type), but checks only the size. It is for a type whose fields are
    /// private or named otherwise, as with `num_complex::Complex<f32>` for `float2`.
    ///
    /// Your type may be less aligned than the C++ one. It is then part of each launch's safety
    /// contract that a pointer to it has the C++ alignment, as the start of a `Buffer` does.
    pub fn rust_type_by_size(mut self, cpp: impl Into<String>, rust: impl Into<String>) -> Self {
        self.rust_types.insert(cpp.into(), RustType { path: rust.into(), checks_fields: false });
        self
    }

    /// Names the generated file `<name>.rs` in place of `kernels.rs`, for a script with several builds.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Takes the generated files from this folder while they are up to date, so that no compiler is
    /// needed.
    ///
    /// They are written there only when `CUDA_BUILD_UPDATE` is the package's name. When
    /// `CUDA_BUILD_CHECK` is 1, stale files are an error. Otherwise they are a warning, and the
    /// sources are compiled.
    pub fn committed(mut self, folder: impl Into<PathBuf>) -> Self {
        self.committed = Some(folder.into());
        self
    }

    /// Chooses the compile cache, in place of the one that `cuda-core` uses by default.
    pub fn cache(mut self, cache: Cache) -> Self {
        self.cache = cache;
        self
    }

    option_methods!();

    /// Writes the generated files in `OUT_DIR`, and tells Cargo what they depend on.
    ///
    /// # Errors
    ///
    /// If a source does not compile, with its file and line. If there is no compiler and no
    /// up-to-date committed files, with the command that installs one.
    pub fn compile(&self) -> Result<()> {
        let (plan, out_dir) = (self.plan()?, cargo::out_dir()?);
        let compile = || {
            let compiler = Compiler::choose(self.choice, plan.archs.as_deref(), &self.cache)?;
            pipeline::run(&plan, &compiler)
        };
        let Generated { files, absent } = match &self.committed {
            None => compile()?.generated,
            Some(folder) => {
                let committed = Committed::new(cargo::portable(folder)?, &plan);
                committed::use_or_compile(&committed, compile)?
            }
        };
        absent.watch(&plan, &out_dir)?;
        files.iter().try_for_each(|(name, bytes)| {
            let path = out_dir.join(name);
            fs::write(&path, bytes).map_err(Error::of_file("write", &path))
        })
    }

    fn plan(&self) -> Result<Plan> {
        let modules = self.modules.iter().map(|module| module.resolve(&self.options));
        let mut modules = modules.collect::<Result<Vec<_>>>()?;
        // A list from `read_dir` is in another order on each machine. Files are named for modules,
        // and some file systems ignore case.
        modules.sort_by_key(|module| module.name.to_lowercase());
        if modules.is_empty() {
            return Err(Error::new("there is nothing to compile: add a file with `Build::file`"));
        }
        let is_same =
            |pair: &&[Resolved]| pair[0].name.to_lowercase() == pair[1].name.to_lowercase();
        if let Some([first, second]) = modules.windows(2).find(is_same) {
            return Err(Error::new(format!(
                "{} and {} would both be the module `{}`: give one a `Module::name`",
                first.file(),
                second.file(),
                first.name
            )));
        }
        self.rust_types.values().try_for_each(RustType::check)?;
        Ok(Plan {
            name: names::checked(self.name.as_deref().unwrap_or("kernels"))?.replace("r#", ""),
            modules,
            archs: self.archs.as_deref().map(archs::parse).transpose()?,
            is_ptx_only: self.is_ptx_only,
            choice: self.choice,
            rust_types: self.rust_types.clone(),
            cache: self.cache.clone(),
        })
    }
}

/// A [`Build`] whose settings have been checked.
pub(crate) struct Plan {
    /// What the name of each generated file starts with.
    pub(crate) name: String,
    pub(crate) modules: Vec<Resolved>,
    /// Sorted, or `None` for the default.
    pub(crate) archs: Option<Vec<Arch>>,
    pub(crate) is_ptx_only: bool,
    pub(crate) choice: Choice,
    pub(crate) rust_types: BTreeMap<String, RustType>,
    pub(crate) cache: Cache,
}

impl Plan {
    /// The settings that all modules share; see [`Options::describe`].
    pub(crate) fn shared_settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.add("name", &[&self.name]);
        self.archs.iter().flatten().for_each(|arch| settings.add("arch", &[&arch.to_string()]));
        if self.is_ptx_only {
            settings.add("ptx_only", &[]);
        }
        if let Some(major) = self.choice.cuda_major {
            settings.add("cuda_major", &[&major.to_string()]);
        }
        if self.choice.tool == Tool::Nvcc {
            settings.add("nvcc", &[]);
        }
        for (cpp, RustType { path, checks_fields }) in &self.rust_types {
            let method = if *checks_fields { "rust_type" } else { "rust_type_by_size" };
            settings.add(method, &[cpp, path]);
        }
        settings
    }
}
