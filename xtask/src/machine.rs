//! What this machine has, and the NVIDIA libraries that can be fetched for it.

use std::ffi::{OsStr, OsString, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::ptr::NonNull;

use anyhow::{Context, Result, ensure};
use cuda_loader::{DRIVER, Function, Library, Spec};

use crate::bindings::libraries::{self, Binary, Scope};
use crate::toolkit::{self, Lock, Platform};
use crate::workspace::Workspace;
use crate::{cache, changes, process};

pub const LOADER_PATH: &str = "CUDA_LOADER_PATH";

/// The installed driver's major.
pub fn driver_major() -> Option<u64> {
    Some(DRIVER.load().ok()?.version()?.major().into())
}

/// Whether the driver finds a GPU. It is asked directly, as xtask must build without the bindings.
pub fn find_gpu() -> Result<()> {
    static INIT: Function = Function::driver("cuInit", c"cuInit", 2000);
    type Init = unsafe extern "C" fn(c_uint) -> c_int;
    let address = INIT.address().ok().context("there is no CUDA driver")?;
    // SAFETY: this is cuInit's type, and its flags must be 0.
    let status = unsafe { std::mem::transmute::<NonNull<c_void>, Init>(address)(0) };
    ensure!(status == 0, "the driver finds no usable GPU (cuInit gave status {status})");
    Ok(())
}

/// Whether a program would find this library of the toolkit with no help.
pub fn is_installed(binary: &Binary, major: u64) -> Result<bool> {
    let names = |patterns: &[&str]| -> &'static [&'static str] {
        let names =
            patterns.iter().map(|name| &*name.replace("{major}", &major.to_string()).leak());
        names.collect::<Vec<_>>().leak()
    };
    let spec = Spec::toolkit(binary.component, major.try_into()?);
    let library = Library::new(spec.files(names(binary.unix), names(binary.windows)));
    Ok(Box::leak(Box::new(library)).load().is_ok())
}

/// The pinned libraries of a major, in one folder as `pip install` would leave them.
pub fn libraries(workspace: &Workspace, major: u64, scope: Scope) -> Result<PathBuf> {
    libraries_for(Platform::host()?, workspace, major, scope)
}

/// [`libraries`], for any platform.
pub fn libraries_for(
    platform: Platform,
    workspace: &Workspace,
    major: u64,
    scope: Scope,
) -> Result<PathBuf> {
    let lock = Lock::read(workspace, major)?;
    let binaries = scope.libraries().filter_map(|library| library.binary());
    let mut extras: Vec<_> =
        binaries.map(|binary| libraries::extra(binary.component, major)).collect();
    extras.dedup();
    let mut name = format!("libraries-{}", lock.toolkit);
    let mut wheels = Vec::new();
    // The last has headers that kernels include.
    for extra in extras.into_iter().chain(["cccl"]) {
        let component = lock.component(extra)?;
        let platform = if extra == "cccl" { Platform::HEADERS } else { platform };
        if !component.sha256.contains_key(platform.name()) {
            continue;
        }
        wheels.push(toolkit::fetch(component, platform)?);
        name += &format!("-{:.8}", component.sha256[platform.name()]);
    }
    cache::folder(&name, |merged| {
        for wheel in &wheels {
            for path in changes::list(wheel)? {
                let link = merged.join(&path);
                link.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                // Wheels share the `__init__.py` of their namespace.
                if !link.exists() {
                    std::fs::hard_link(wheel.join(path), link)?;
                }
            }
        }
        Ok(())
    })
}

/// A real user-mode driver, which loads and resolves functions with no GPU.
pub fn real_driver(version: &str) -> Result<PathBuf> {
    Ok(conda_package("cuda-compat", version)?.join("cuda-compat"))
}

/// The stub of the NVML that a major pins. NVML itself comes only with a whole driver.
pub fn nvml_stub(workspace: &Workspace, major: u64) -> Result<PathBuf> {
    let lock = Lock::read(workspace, major)?;
    let prefix = conda_package("cuda-nvml-dev", &lock.component("nvml")?.version)?;
    Ok(prefix.join("targets/x86_64-linux/lib/stubs/libnvidia-ml.so"))
}

/// A conda prefix with a toolkit's NVRTC and headers.
pub fn conda_compiler(toolkit: &str) -> Result<PathBuf> {
    let version = format!("cuda-version={toolkit}");
    conda_prefix(
        &format!("conda-{toolkit}"),
        &["cuda-nvrtc", "cuda-cudart-dev", "cuda-cccl", &version],
    )
}

/// A virtualenv with a toolkit's NVRTC and headers.
pub fn virtualenv_compiler(toolkit: &str) -> Result<PathBuf> {
    ensure!(cfg!(unix), "the test knows only a virtualenv's layout on Linux");
    cache::folder(&format!("virtualenv-{toolkit}"), |root| {
        eprintln!("Downloading cuda-toolkit {toolkit}");
        process::output(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(root))?;
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "--python"]).arg(root).args(["install", "--quiet", "--no-input"]);
        process::output(pip.arg(format!("cuda-toolkit[nvrtc,cudart,cccl]=={toolkit}.*"))).map(drop)
    })
}

fn conda_package(name: &str, version: &str) -> Result<PathBuf> {
    conda_prefix(&format!("{name}-{version}"), &[&format!("{name}={version}")])
}

/// A cached conda prefix with these packages of conda-forge.
pub fn conda_prefix(name: &str, packages: &[impl AsRef<OsStr>]) -> Result<PathBuf> {
    ensure!(Platform::host()? == Platform::LinuxX64, "they are packaged for x86-64 Linux only");
    cache::folder(name, |prefix| {
        eprintln!("Downloading {name}");
        let mut command = Command::new("micromamba");
        command.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
        process::output(command.arg("-p").arg(prefix).args(packages))
            .context("they come from conda-forge, through micromamba")
            .map(drop)
    })
}

/// A value for [`LOADER_PATH`].
pub fn search_path(folders: impl IntoIterator<Item = Result<PathBuf>>) -> Result<OsString> {
    Ok(std::env::join_paths(folders.into_iter().collect::<Result<Vec<_>>>()?)?)
}
