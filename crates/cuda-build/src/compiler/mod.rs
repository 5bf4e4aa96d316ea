//! Choosing NVRTC or nvcc, and building a module's code with it.

mod built;
mod file_times;
mod lookups;
mod nvcc;
mod nvrtc;
pub(crate) mod working_directory;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use cuda_core::{Arch, Cache, Image, ImageKind, IncludedFiles, Linker, Version};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::built::Built;
use self::nvcc::Nvcc;
use crate::archs::{Target, without_suffix};
use crate::compiled::{ReadFile, stamp};
use crate::module::{Resolved, Unit};
use crate::options::Options;
use crate::workers::Message;
use crate::{Error, Result, cargo};

/// The oldest major of the drivers that `cuda-core` runs on.
const OLDEST_MAJOR: u32 = 12;

/// The header that holds a unit's [`anchor`].
const ANCHOR_HEADER: &str = "__cuda_build_anchor.h";

/// The header that comes first in [`Compiler::debug_ptx`].
const DEBUG_HEADER: &str = "__cuda_build_debug.h";

/// Which compiler the build script asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Choice {
    pub(crate) tool: Tool,
    pub(crate) cuda_major: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tool {
    #[default]
    Nvrtc,
    Nvcc,
}

enum Installed {
    Nvrtc(cuda_core::Compiler),
    Nvcc(Nvcc),
}

pub(crate) struct Compiler {
    installed: Installed,
    version: Version,
    archs: Vec<Arch>,
    /// Where the searches for headers are kept.
    cache: Cache,
}

impl Compiler {
    /// The oldest installed compiler that suits, since its code runs on the most drivers. Cargo is
    /// told to watch it.
    pub(crate) fn choose(choice: Choice, archs: Option<&[Arch]>, cache: &Cache) -> Result<Self> {
        let candidates: Vec<_> = match choice.tool {
            Tool::Nvrtc => nvrtc::installed().into_iter().map(Installed::Nvrtc).collect(),
            Tool::Nvcc => vec![Installed::Nvcc(Nvcc::find()?)],
        };
        let mut refusals = Vec::new();
        for installed in candidates {
            let suited = Self::ask(installed, cache).and_then(|it| it.if_suited(choice, archs));
            match suited {
                Ok(compiler) => return compiler.announce(choice).map(|()| compiler),
                Err(refusal) => refusals.push(format!("{refusal}. ")),
            }
        }
        Err(Error::new(match choice.tool {
            Tool::Nvcc => refusals.concat() + "Set NVCC to the path of another",
            Tool::Nvrtc => refusals.concat() + &nvrtc::how_to_install(choice, archs),
        }))
    }

    /// Learns a compiler's version and architectures. They are cached, so that a hit runs nothing.
    fn ask(installed: Installed, cache: &Cache) -> Result<Self> {
        let key = format!("cuda-build compiler 1 {}", installed.stamp()).into_bytes();
        let kept = cache.get(&key)?.and_then(|fields| {
            let mut words = fields.iter().map(|field| str::from_utf8(field).ok());
            let version = Version::new(words.next()??.parse().ok()?, words.next()??.parse().ok()?);
            Some((version, words.map(|word| word?.parse().ok()).collect::<Option<_>>()?))
        });
        let (version, archs) = match kept {
            Some(kept) => kept,
            None => {
                let (version, archs) = match &installed {
                    Installed::Nvrtc(nvrtc) => (nvrtc.version()?, nvrtc.archs()?),
                    Installed::Nvcc(nvcc) => (nvcc.version()?, nvcc.archs()?),
                };
                let numbers = [version.major(), version.minor()].map(|number| number.to_string());
                let words = numbers.into_iter().chain(archs.iter().map(Arch::to_string));
                cache.put(&key, &words.collect::<Vec<_>>())?;
                (version, archs)
            }
        };
        // Modules mostly include the same headers. With the cache off, each would read them again.
        let cache = if cache.get(&key)?.is_some() { cache.clone() } else { Cache::in_memory() };
        Ok(Self { installed, version, archs, cache })
    }

    fn if_suited(self, choice: Choice, archs: Option<&[Arch]>) -> Result<Self> {
        let is_unknown = |arch: &&Arch| !self.archs.contains(&without_suffix(**arch));
        match (choice.cuda_major, archs.unwrap_or_default().iter().find(is_unknown)) {
            (Some(major), _) if major != self.cuda_major() => {
                Err(Error::new(format!("{self} is not of CUDA {major}")))
            }
            (_, Some(arch)) => Err(Error::new(format!(
                "{self} cannot compile for {arch}, only for {:?}",
                self.archs
            ))),
            _ => Ok(self),
        }
    }

    fn announce(&self, choice: Choice) -> Result<()> {
        let major = self.cuda_major();
        let leaves_out_drivers = major > OLDEST_MAJOR && choice.cuda_major.is_none();
        if leaves_out_drivers {
            let remedy = match choice.tool {
                Tool::Nvrtc => format!("run `{}`", nvrtc::pip_command(OLDEST_MAJOR)),
                Tool::Nvcc => format!("use the nvcc of CUDA {OLDEST_MAJOR}"),
            };
            cargo::warn(&format!(
                "these kernels are compiled by {self}, so they need a driver for CUDA {major} or later, \
                 and leave out {OLDEST_MAJOR}.x drivers. To include those, {remedy}. To accept it, call \
                 `Build::cuda_major({major})`"
            ));
        }
        match &self.installed {
            Installed::Nvrtc(nvrtc) => nvrtc::watch(nvrtc, leaves_out_drivers),
            Installed::Nvcc(nvcc) => nvcc.watch(),
        }
    }

    pub(crate) fn cuda_major(&self) -> u32 {
        self.version.major()
    }

    /// Opens NVRTC, so that forks of this process share it. For nvcc it gives `false`.
    pub(crate) fn open_in_this_process(&self) -> Result<bool> {
        let Installed::Nvrtc(nvrtc) = &self.installed else { return Ok(false) };
        Ok(nvrtc.version().map(|_| true)?)
    }

    /// What another process needs to find this NVRTC. For nvcc it gives `None`.
    pub(crate) fn to_message(&self) -> Option<Message> {
        let is_nvrtc = matches!(self.installed, Installed::Nvrtc(_));
        is_nvrtc.then(|| vec![self.stamp(true).into_bytes()])
    }

    /// The NVRTC of [`to_message`](Self::to_message), if this process finds it and its linker too.
    pub(crate) fn from_message(message: &Message) -> Option<Self> {
        let mut compilers = nvrtc::installed().into_iter().map(|nvrtc| Self {
            version: Version::new(nvrtc.cuda_major(), 0),
            installed: Installed::Nvrtc(nvrtc),
            archs: Vec::new(),
            cache: Cache::off(),
        });
        let mut compiler = compilers.find(|it| it.to_message().as_ref() == Some(message))?;
        if let Installed::Nvrtc(nvrtc) = &compiler.installed {
            compiler.version = nvrtc.version().ok()?;
        }
        Some(compiler)
    }

    pub(crate) fn archs(&self) -> &[Arch] {
        &self.archs
    }

    pub(crate) fn linker_path(&self) -> Option<PathBuf> {
        cuda_core::Compiler::linker_path(self.cuda_major())
    }

    /// Text that changes when the compiler does, or the linker if it is used.
    pub(crate) fn stamp(&self, with_linker: bool) -> String {
        let linker = with_linker.then(|| self.linker_path()).flatten();
        format!("{} {:?}", self.installed.stamp(), linker.map(|path| (stamp(&path), path)))
    }

    /// Whether [`Built::read`] is filled in. NVRTC never says which files it read.
    pub(crate) fn reports_files_read(&self) -> bool {
        matches!(self.installed, Installed::Nvcc(_))
    }

    /// The headers that a unit can read, or `None` if they cannot all be known.
    pub(crate) fn included_files(&self, unit: Unit<'_>) -> Result<Option<IncludedFiles>> {
        let major = matches!(self.installed, Installed::Nvrtc(_)).then(|| self.cuda_major());
        let options =
            Options { folders: self.searched_folders(unit.options), ..unit.options.clone() };
        nvrtc::included_files(Unit { options: &options, ..unit }, major, &self.cache)
    }

    /// Where options and variables have nvcc find the user's headers, besides the include folders.
    pub(crate) fn named_paths(&self, options: &Options) -> Vec<PathBuf> {
        match self.installed {
            Installed::Nvrtc(_) => Vec::new(),
            Installed::Nvcc(_) => nvcc::named_paths(options),
        }
    }

    /// The include folders, and then the [named](Self::named_paths) ones, which need not exist yet.
    fn searched_folders(&self, options: &Options) -> Vec<PathBuf> {
        let named = self.named_paths(options).into_iter().filter(|path| !path.is_file());
        options.folders.iter().cloned().chain(named).collect()
    }

    /// Where nvcc looked for a header and found none, on its way to the files that it `read`.
    pub(crate) fn absent_headers(
        &self,
        module: &Resolved,
        read: &BTreeSet<ReadFile>,
    ) -> BTreeSet<String> {
        if !self.reports_files_read() {
            return BTreeSet::new();
        }
        let folders = self.searched_folders(&module.options);
        let read: Vec<_> = read.iter().map(|file| Path::new(&file.path)).collect();
        lookups::absent_headers(&read, module.options.headers.values(), &folders)
    }

    /// The options that the compiler takes from variables.
    pub(crate) fn options_from_environment(&self) -> Vec<String> {
        match self.installed {
            Installed::Nvrtc(_) => Vec::new(),
            Installed::Nvcc(_) => nvcc::options_from_environment(),
        }
    }

    /// Compiles a unit, with `appended` after its source, to PTX that has debug information.
    pub(crate) fn debug_ptx(&self, unit: Unit<'_>, appended: &str, arch: Arch) -> Result<Image> {
        let mut options = unit.options.clone();
        let is_debug = |option: &str| matches!(option.trim(), "-G" | "--device-debug");
        let was_debug =
            options.debug == Some(true) || options.compiler_options.iter().any(|it| is_debug(it));
        let is_warning = |option: &str| {
            let name = option.trim().trim_start_matches('-');
            name == "w" || name == "disable-warnings"
        };
        options.compiler_options.retain(|option| !is_debug(option) && !is_warning(option));
        options.compiler_options.push("-w".to_owned());
        if !was_debug {
            // A struct may have other fields in a debug build.
            options.compiler_options.push("-U__CUDACC_DEBUG__".to_owned());
        }
        // CUDA 13.0 leaves a parameter that has this attribute out of the debug information.
        let without_attribute = "#undef __grid_constant__\n#define __grid_constant__\n";
        options.headers.insert(DEBUG_HEADER.to_owned(), without_attribute.to_owned());
        options.compiler_options.insert(0, format!("--pre-include={DEBUG_HEADER}"));
        (options.debug, options.line_info) = (Some(true), None);
        let unit = Unit { options: &options, exports: &[], ..unit };
        Ok(self.compile(unit, appended, Target { kind: ImageKind::Ptx, arch })?.image)
    }

    pub(crate) fn build(&self, module: &Resolved, target: Target) -> Result<Built> {
        let (mut logs, mut read) = (Vec::new(), BTreeSet::new());
        let mut compile = |unit| {
            let output = self.compile(unit, "", target)?;
            logs.push(output.log);
            read.extend(output.read);
            Ok(output.image)
        };
        let binaries =
            module.binaries.iter().map(|path| fs::read(path).map_err(Error::of_file("read", path)));
        let mut binaries = binaries.collect::<Result<Vec<_>>>()?;
        let images = if module.is_linked() && target.kind == ImageKind::Cubin {
            let mut linker = Linker::new().cuda_major(self.cuda_major());
            for unit in module.units() {
                linker = match &self.installed {
                    // The linker optimizes these as a whole, if it can read this NVRTC's LTO-IR.
                    Installed::Nvrtc(_) => linker.program(self.program(unit, "")?),
                    Installed::Nvcc(_) => linker.image(&compile(unit)?),
                };
            }
            for (path, bytes) in module.binaries.iter().zip(binaries.drain(..)) {
                // SAFETY: the caller of `Module::link_binary` vouched for the file.
                linker = unsafe { linker.bytes(path, &bytes) }?;
            }
            let image = self.link(
                module.options.linker_options.iter().fold(linker, Linker::option),
                target.arch,
            )?;
            let warnings = image.log().lines().filter(|line| !line.starts_with("INFO"));
            logs.push(warnings.collect::<Vec<_>>().join("\n"));
            vec![image]
        } else {
            module.units().map(compile).collect::<Result<_>>()?
        };
        let mut parts: Vec<_> = images.iter().map(|image| image.as_bytes().to_vec()).collect();
        if target.kind == ImageKind::Cubin {
            parts.iter_mut().for_each(|cubin| file_times::erase(cubin));
        }
        parts.extend(binaries);
        let symbols = images.iter().flat_map(Image::kernel_symbols);
        Ok(Built {
            target,
            parts,
            kernel_symbols: symbols.map(str::to_owned).collect(),
            log: logs.join("\n\n"),
            read,
        })
    }

    fn link(&self, linker: Linker, arch: Arch) -> Result<Image> {
        if self.linker_path().is_none() {
            let major = self.cuda_major();
            return Err(Error::new(format!(
                "linking needs nvJitLink, which is not installed beside {self}. Install it with \
                 `pip install \"cuda-toolkit[nvjitlink]=={major}.*\"`"
            )));
        }
        Ok(linker.link(arch)?)
    }

    /// The whole module is cached, so the program is not. With a `--pre-include`, `Program` also
    /// spares itself the search for headers, which is slow in a build script's unoptimized code.
    fn program(&self, unit: Unit<'_>, appended: &str) -> Result<cuda_core::Program> {
        let program = nvrtc::program(unit)?.cuda_major(self.cuda_major()).cache(Cache::off());
        let program = program.header(ANCHOR_HEADER, anchor(unit));
        Ok(program.option(format!("--pre-include={ANCHOR_HEADER}")).append(appended))
    }

    fn compile(&self, unit: Unit<'_>, appended: &str, target: Target) -> Result<UnitOutput> {
        match &self.installed {
            Installed::Nvrtc(_) => {
                let image = self.program(unit, appended)?.compile(target.kind, target.arch)?;
                Ok(UnitOutput { log: image.log().to_owned(), image, read: Vec::new() })
            }
            Installed::Nvcc(nvcc) => nvcc.compile(unit, &(anchor(unit) + appended), target),
        }
    }
}

/// What one run of a compiler gives.
struct UnitOutput {
    image: Image,
    log: String,
    read: Vec<ReadFile>,
}

/// The compilers name an unnamed namespace after the unit's first external definition. With none, as
/// in a file of templates, they use the process's id. This is one, and it differs between linked units.
fn anchor(unit: Unit<'_>) -> String {
    format!(
        "extern \"C\" __device__ void __cuda_build_{:x}() {{}}\n",
        xxh3_64(unit.path.as_bytes())
    )
}

impl Installed {
    fn stamp(&self) -> String {
        match self {
            Self::Nvrtc(nvrtc) => String::from_utf8_lossy(nvrtc.stamp()).into_owned(),
            Self::Nvcc(nvcc) => nvcc.stamp(),
        }
    }
}

/// Writes the compiler's name and version, as in "NVRTC 12.9".
impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if matches!(self.installed, Installed::Nvrtc(_)) { "NVRTC" } else { "nvcc" };
        write!(f, "{name} {}", self.version)
    }
}
