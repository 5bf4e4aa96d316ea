//! Compiling with NVRTC, by way of `cuda-core`.

use std::env;

use cuda_core::{Arch, Cache, Compiler, ImageKind, IncludedFiles, Program};

use super::{Choice, OLDEST_MAJOR};
use crate::module::Unit;
use crate::{Result, cargo};

/// The variables that say where NVRTC and its headers are.
const VARIABLES: [&str; 7] = [
    "CUDA_LOADER_PATH",
    "CUDA_PATH",
    "CUDA_HOME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "PYTHONUSERBASE",
];

/// Oldest first.
pub(super) fn installed() -> Vec<Compiler> {
    Compiler::installed().into_iter().rev().collect()
}

pub(super) fn pip_command(major: u32) -> String {
    format!("pip install --upgrade \"cuda-toolkit[nvrtc,cudart,cccl]=={major}.*\"")
}

pub(super) fn how_to_install(choice: Choice, archs: Option<&[Arch]>) -> String {
    let is_new_in_13 = |arch: &Arch| {
        matches!(
            (arch.compute_capability().major(), arch.compute_capability().minor()),
            (8, 8) | (11, _)
        )
    };
    let needed = if archs.unwrap_or_default().iter().any(is_new_in_13) { 13 } else { OLDEST_MAJOR };
    let major = choice.cuda_major.unwrap_or(needed);
    // The loader's error lists each place that it tried.
    let trial = Program::new("")
        .cuda_major(major)
        .cache(Cache::off())
        .compile(ImageKind::Ptx, Arch::new(8, 0));
    format!(
        "Compiling the kernels needs NVRTC, and none that suits was found. Install it with\n\n    {}\n\n\
         and build in that Python environment, or set CUDA_LOADER_PATH to it. No toolkit or GPU is needed.{}",
        pip_command(major),
        trial.err().map_or(String::new(), |error| format!("\n\nThe cause: {error}"))
    )
}

/// `awaits_older` is whether the user was told to install an older NVRTC, which would then be used.
pub(super) fn watch(nvrtc: &Compiler, awaits_older: bool) -> Result<()> {
    VARIABLES.into_iter().for_each(cargo::watch_variable);
    // These differ between an editor and a shell, so they are watched only if they led to it.
    for variable in ["LD_LIBRARY_PATH", "PATH"] {
        let list = env::var_os(variable).unwrap_or_default();
        if env::split_paths(&list).any(|folder| nvrtc.path().parent() == Some(&folder)) {
            cargo::watch_variable(variable);
        }
    }
    // pip puts each wheel in the folder `nvidia`, as `nvidia/cu13/lib/libnvrtc.so.13`.
    let wheels = nvrtc.path().ancestors().take(5).find(|folder| folder.ends_with("nvidia"));
    wheels.filter(|_| awaits_older).map_or(Ok(()), cargo::watch_path)?;
    cargo::watch_path(nvrtc.path())?;
    // Cargo notices only a later time or a missing file. A link's target has the version in its name.
    nvrtc.path().canonicalize().map_or(Ok(()), cargo::watch_path)
}

pub(super) fn program(unit: Unit<'_>) -> Result<Program> {
    let options = unit.options;
    let mut program = with_headers(unit)?
        .fast_math(options.fast_math == Some(true))
        .line_info(options.line_info == Some(true))
        .debug(options.debug == Some(true))
        .relocatable(options.relocatable == Some(true));
    program = options.standard.into_iter().fold(program, Program::cpp_standard);
    program = options.max_registers.into_iter().fold(program, Program::max_registers);
    program = options.compiler_options.iter().fold(program, Program::option);
    Ok(unit.exports.iter().fold(program, Program::export))
}

/// The source, with the settings that decide which headers it reads.
fn with_headers(unit: Unit<'_>) -> Result<Program> {
    let options = unit.options;
    let program = Program::from_file(unit.path)?;
    let program = options.defines.iter().fold(program, |it, (name, value)| it.define(name, value));
    let program = options.headers.iter().fold(program, |it, (name, text)| it.header(name, text));
    Ok(options.folders.iter().fold(program, Program::include_folder))
}

/// `Program` gives up on an option that it does not know, so it is given only those that bear on headers.
pub(super) fn included_files(
    unit: Unit<'_>,
    cuda_major: Option<u32>,
    cache: &Cache,
) -> Result<Option<IncludedFiles>> {
    let mut program = with_headers(unit)?.cache(cache.clone());
    program = cuda_major.into_iter().fold(program, Program::cuda_major);
    let mut options = unit.options.compiler_options.iter().map(|option| option.trim());
    while let Some(option) = options.next() {
        if option.trim_start_matches('-') == "no-source-include" {
            program = program.option(option);
        }
        let names = ["--include-path", "-I", "--define-macro", "-D", "--pre-include", "-include"];
        let Some(name) = names.into_iter().find(|name| option.starts_with(name)) else { continue };
        let value = match option[name.len()..].trim_start_matches([' ', '=']) {
            "" => options.next().unwrap_or_default(),
            value => value,
        };
        program = match name {
            "--include-path" | "-I" => program.include_folder(value),
            "--define-macro" | "-D" => program.option(format!("-D{value}")),
            // The compilers look for it in the working directory too.
            _ => program.include_folder(".").append(&format!("#include \"{value}\"")),
        };
    }
    Ok(program.included_files()?)
}
