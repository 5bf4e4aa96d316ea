//! Compiling with nvcc.
//!
//! nvcc splits options at commas, and runs its steps through a shell. So the user's macros and
//! headers reach it in files, and a path that it would misread is refused.

use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::{env, fs, mem};

use cuda_core::{Arch, Image, ImageKind, Version};
use xxhash_rust::xxh3::xxh3_64;

use super::{UnitOutput, working_directory};
use crate::archs::Target;
use crate::compiled::{ReadFile, stamp};
use crate::module::Unit;
use crate::options::{Options, refuse_options_file};
use crate::{Error, Result, cargo};

const PROGRAM: &str = if cfg!(windows) { "nvcc.exe" } else { "nvcc" };

/// The variables that nvcc and the host's preprocessor take options from.
const OPTION_VARIABLES: [&str; 5] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH"];

pub(super) struct Nvcc {
    path: PathBuf,
}

impl Nvcc {
    pub(super) fn find() -> Result<Self> {
        refuse_options_file(&options_from_environment())?;
        let variable = |name| {
            cargo::watch_variable(name);
            env::var_os(name).filter(|value| !value.is_empty())
        };
        if let Some(path) = variable("NVCC").and_then(|path| std::path::absolute(path).ok()) {
            return match path.is_file() {
                true => Ok(Self { path }),
                false => Err(Error::new(format!("NVCC is {path:?}: set it to the path of nvcc"))),
            };
        }
        let toolkits = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(variable);
        let on_path = ["PATH"].into_iter().filter_map(variable);
        let folders = toolkits
            .map(|root| Path::new(&root).join("bin"))
            .chain(on_path.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>()))
            .chain([PathBuf::from("/usr/local/cuda/bin")]);
        let path = folders.map(|folder| folder.join(PROGRAM)).find(|path| path.is_file());
        path.map(|path| Self { path }).ok_or_else(|| {
            Error::new(
                "nvcc is not under CUDA_PATH, CUDA_HOME, PATH or /usr/local/cuda. Install a CUDA toolkit \
                 and a host C++ compiler, or set NVCC to its path",
            )
        })
    }

    /// nvcc, and the compiler and assembler that it runs, which are packaged apart from it.
    fn programs(&self) -> Vec<PathBuf> {
        let real = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let others = ["ptxas", "../nvvm/bin/cicc"];
        let others =
            others.map(|name| real.with_file_name(format!("{name}{}", env::consts::EXE_SUFFIX)));
        [self.path.clone(), real].into_iter().chain(others).filter(|path| path.is_file()).collect()
    }

    pub(super) fn stamp(&self) -> String {
        let programs: Vec<_> =
            self.programs().into_iter().map(|path| (stamp(&path), path)).collect();
        format!("{programs:?} {:?}", OPTION_VARIABLES.map(env::var_os))
    }

    pub(super) fn watch(&self) -> Result<()> {
        OPTION_VARIABLES.into_iter().for_each(cargo::watch_variable);
        self.programs().iter().try_for_each(cargo::watch_path)
    }

    pub(super) fn version(&self) -> Result<Version> {
        let text = self.run(Command::new(&self.path).arg("--version"))?;
        let version = text.split_once("release ").and_then(|(_, after)| {
            let (major, minor) = after.split(',').next()?.split_once('.')?;
            Some(Version::new(major.parse().ok()?, minor.parse().ok()?))
        });
        version
            .ok_or_else(|| Error::new(format!("{} gives no version: {text}", self.path.display())))
    }

    pub(super) fn archs(&self) -> Result<Vec<Arch>> {
        let text = self.run(Command::new(&self.path).arg("--list-gpu-code"))?;
        let mut archs: Vec<_> =
            text.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        archs.sort_unstable();
        Ok(archs)
    }

    /// Gives all that the command printed.
    fn run(&self, command: &mut Command) -> Result<String> {
        let output = command.output().map_err(Error::of_file("run", &self.path))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match output.status.success() {
            true => Ok(text),
            false => {
                Err(Error::new(format!("nvcc failed ({})\n{}", output.status, text.trim_end())))
            }
        }
    }

    /// The source is included ahead of a scratch file, which holds the exports and `appended`.
    pub(super) fn compile(
        &self,
        unit: Unit<'_>,
        appended: &str,
        target: Target,
    ) -> Result<UnitOutput> {
        let scratch =
            tempfile::tempdir().map_err(Error::of_file("make a folder in", env::temp_dir()))?;
        let scratch = scratch.path();
        write_scratch_files(scratch, unit, appended)?;
        let mut command = Command::new(&self.path);
        command.arg(if target.kind == ImageKind::Ptx { "--ptx" } else { "--cubin" });
        let arch = target.arch.to_string();
        command
            .arg(format!("--generate-code=arch={},code={arch}", arch.replace("sm_", "compute_")));
        command.args(flags(unit));
        // Otherwise a hash of the scratch file's path is in the symbols of unnamed namespaces.
        let stable_path = format!("--orig_src_path_name,{:x}", xxh3_64(unit.path.as_bytes()));
        command.args(["-Xcicc", &stable_path]);
        // Debug information has the scratch file's path, and the name of the PTX file that ptxas read,
        // which has nvcc's process id in it unless it is kept.
        command.args(["-Xcicc", "--orig_src_file_name,unit.cu"]);
        let from_environment = options_from_environment();
        let mut options = unit.options.compiler_options.iter().chain(&from_environment);
        if !options.any(|option| option.contains("-keep") || option.contains("-save-temps")) {
            command.args(["--keep", "--keep-dir"]).arg(scratch);
        }
        working_directory::hide_from(&mut command);
        for folder in [&scratch.join("headers")].into_iter().chain(&unit.options.folders) {
            command.arg("-I").arg(as_argument(folder)?);
        }
        command.arg("-include").arg(as_argument(&scratch.join("macros.h"))?);
        command.args(&unit.options.compiler_options);
        command.arg("-include").arg(as_argument(Path::new(unit.path))?);
        command.arg("-MD").arg("-MF").arg(scratch.join("read.d"));
        let log =
            self.run(command.arg(scratch.join("unit.cu")).arg("-o").arg(scratch.join("code")))?;

        let output =
            |name| fs::read(scratch.join(name)).map_err(Error::of_file("read nvcc's", name));
        let image = match target.kind {
            ImageKind::Ptx => Image::from_ptx(&String::from_utf8_lossy(&output("code")?))?,
            // SAFETY: nvcc has just written it.
            _ => unsafe { Image::from_cubin(&output("code")?) }?,
        };
        let read = prerequisites(&String::from_utf8_lossy(&output("read.d")?));
        // nvcc takes the list from the preprocessor's line markers, so it has the names in `#line` too.
        let is_input = |path: &Path| !path.starts_with(scratch) && path.is_file();
        let read = read.into_iter().filter(|path| is_input(Path::new(path)));
        Ok(UnitOutput { image, log, read: read.map(ReadFile::new).collect() })
    }
}

pub(super) fn options_from_environment() -> Vec<String> {
    let lists = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(env::var);
    lists.iter().flatten().flat_map(|list| list.split_whitespace()).map(str::to_owned).collect()
}

/// The include folders and pre-included files that options and variables name, but for a toolkit's.
/// A folder need not exist yet.
pub(super) fn named_paths(options: &Options) -> Vec<PathBuf> {
    const NAMES: [&str; 7] = [
        "--include-path",
        "--pre-include",
        "--system-include",
        "-I",
        "-include",
        "-iquote",
        "-isystem",
    ];
    let options = [options.compiler_options.clone(), options_from_environment()].concat();
    // `-Xcompiler` passes its value on, and any option's value may be a list or the next option.
    let mut is_value_next = false;
    let words = options.iter().flat_map(|option| option.split(',')).filter_map(|word| {
        let word = word.trim().trim_start_matches("-Xcompiler=");
        let word = word.trim_start_matches("--compiler-options=");
        let value = NAMES.iter().find_map(|name| word.strip_prefix(name));
        let is_named = mem::replace(&mut is_value_next, value == Some("")) || value.is_some();
        let path = value.unwrap_or(word).trim_start_matches([' ', '=']).trim_matches('"');
        Some(PathBuf::from(path)).filter(|path| is_named || path.exists())
    });
    let lists = ["CPATH", "CPLUS_INCLUDE_PATH"].map(env::var_os);
    let is_toolkits = |path: &Path| path.ancestors().any(|it| it.join("cuda_runtime.h").is_file());
    let paths = words.chain(lists.iter().flatten().flat_map(env::split_paths));
    paths.filter(|path| !path.as_os_str().is_empty() && !is_toolkits(path)).collect()
}

fn flags(unit: Unit<'_>) -> Vec<String> {
    let options = unit.options;
    let switches = [
        (options.fast_math, "--use_fast_math"),
        (options.line_info.filter(|_| options.debug != Some(true)), "--generate-line-info"),
        (options.debug, "--device-debug"),
        (options.relocatable, "--relocatable-device-code=true"),
    ];
    (switches
        .into_iter()
        .filter(|(is_on, _)| *is_on == Some(true))
        .map(|(_, flag)| flag.to_owned()))
    .chain(options.standard.map(|year| format!("--std=c++{year:02}")))
    .chain(options.max_registers.map(|count| format!("--maxrregcount={count}")))
    // `cuda_runtime.h` comes before any other file, and with it `assert`.
    .chain(options.defines.contains_key("NDEBUG").then(|| "-DNDEBUG".to_owned()))
    .collect()
}

/// `Inputs::of` has had `Program` check that each macro is one line.
fn write_scratch_files(scratch: &Path, unit: Unit<'_>, appended: &str) -> Result<()> {
    let write = |name: &Path, text: &str| {
        let path = scratch.join(name);
        let folder = fs::create_dir_all(path.parent().unwrap_or(scratch));
        folder.and_then(|()| fs::write(&path, text)).map_err(Error::of_file("write", &path))
    };
    let defines = unit.options.defines.iter().filter(|(name, _)| *name != "NDEBUG");
    let macros: String =
        defines.map(|(name, value)| format!("#define {name} {}\n", value.trim())).collect();
    write(Path::new("macros.h"), &macros)?;
    for (name, text) in &unit.options.headers {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            let message =
                format!("nvcc cannot be given the header {name:?}: use a plain relative name");
            return Err(Error::new(message));
        }
        let text = format!("#line 1 {name:?}\n{}", text.trim_start_matches('\u{feff}'));
        write(&Path::new("headers").join(name), &text)?;
    }
    let exports = unit.exports.iter().enumerate();
    let exports =
        exports.map(|(index, name)| format!("auto __cuda_build_use_{index} = &{name};\n"));
    let exports: String = exports.collect();
    write(Path::new("unit.cu"), &format!("#line 1 \"exports\"\n{exports}{appended}"))
}

fn as_argument(path: &Path) -> Result<PathBuf> {
    let is_misread = |c: char| ",$`\"".contains(c) || c == '\\' && !cfg!(windows);
    match path.to_string_lossy().chars().find(|c| is_misread(*c)) {
        Some(c) => Err(Error::new(format!(
            "nvcc would misread the `{c}` in {}: rename it, or compile with NVRTC",
            path.display()
        ))),
        // The start keeps a name such as `-x.cu` from being an option.
        None => Ok(Path::new(".").join(path)),
    }
}

/// The files that a Makefile rule depends on. nvcc writes one on each line, and escapes spaces.
fn prerequisites(rule: &str) -> Vec<String> {
    let files = rule.split_once(" : ").map_or("", |(_, files)| files).lines();
    let files = files.map(|line| line.strip_suffix(" \\").unwrap_or(line).trim_start());
    files.filter(|file| !file.is_empty()).map(|file| file.replace("\\ ", " ")).collect()
}
