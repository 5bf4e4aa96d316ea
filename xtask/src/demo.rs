//! `cargo xtask demo`: runs the `demo` example, with an NVRTC to compile with.

use anyhow::{Context, Result};

use crate::bindings::libraries;
use crate::toolkit::{self, Lock, Platform};
use crate::workspace::Workspace;
use crate::{machine, pins, process};

pub fn run(workspace: &Workspace) -> Result<()> {
    let nvrtc = libraries::binaries().find(|binary| binary.component == "nvrtc");
    let nvrtc = nvrtc.context("the table of libraries has no NVRTC")?;
    // A driver cannot load what a later major's compiler writes.
    let newest = machine::driver_major().unwrap_or(u64::MAX);
    let mut majors: Vec<_> = pins::read(workspace)?.iter().map(|pin| pin.version.major).collect();
    majors.retain(|major| *major <= newest);

    let mut command = workspace.cargo();
    command.args(["run", "--quiet", "--release", "--package", "cuda-core", "--example", "demo"]);
    let installed = majors.iter().map(|major| machine::is_installed(nvrtc, *major));
    let is_installed = installed.collect::<Result<Vec<_>>>()?.contains(&true);
    // A choice that the user made stands even if it is wrong; the example then says why.
    let is_chosen = std::env::var_os(machine::LOADER_PATH).is_some_and(|path| !path.is_empty());
    if !is_installed && !is_chosen {
        let major = *majors.first().context("the driver is older than every pinned toolkit")?;
        let lock = Lock::read(workspace, major)?;
        let folder = toolkit::fetch(lock.component(nvrtc.component)?, Platform::host()?)?;
        command.env(machine::LOADER_PATH, folder);
    }
    process::run(&mut command)
}
