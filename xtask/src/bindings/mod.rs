//! `cargo xtask regen-bindings`: writes the sys crates from NVIDIA's headers.

mod api_changes;
mod emit;
mod entry_points;
mod headers;
mod layout;
pub mod libraries;
mod macros;
mod model;
mod parse;
mod records;
mod special_cases;
#[cfg(test)]
mod tests;
mod translate;
mod verify;
mod version;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

pub use self::api_changes::ApiChanges;
use self::headers::Headers;
pub use self::headers::require_tools;
use self::libraries::LIBRARIES;
use crate::changes::{Changes, Files};
use crate::pins;
use crate::toolkit::{self, Lock, Platform, lock};
use crate::workspace::{Workspace, sys_dir, sys_name};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Regenerate only this major's crate
    #[arg(long, value_name = "N")]
    major: Option<u64>,
    /// Write nothing, and fail if a file differs
    #[arg(long)]
    check: bool,
    /// Take the headers from this installed toolkit instead of the wheels
    #[arg(long, value_name = "DIR", requires = "major")]
    toolkit: Option<PathBuf>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let mut pins = pins::read(workspace)?;
    if let Some(major) = options.major {
        pins = vec![pins::of_major(&pins, major)?.clone()];
    }
    // Nothing is written until every crate has been generated.
    let mut changes = Changes::default();
    let mut apis = Vec::new();
    for pin in &pins {
        let api = regenerate(workspace, &mut changes, &pin.version, options.toolkit.as_deref())?;
        print!("{api}");
        apis.push(api);
    }
    if changes.is_empty() {
        println!("The bindings are up to date.");
    } else if options.check {
        bail!("the bindings are stale; run `cargo xtask regen-bindings`\n{changes}");
    } else {
        apis.iter().try_for_each(ApiChanges::require_compatible)?;
        changes.apply_with_lock(workspace)?;
        println!("{changes}");
    }
    Ok(())
}

pub fn require_fresh(workspace: &Workspace) -> Result<()> {
    run(workspace, &Options { major: None, check: true, toolkit: None })
}

/// Adds a toolkit release's sys crate to `changes`, and tells how its API differs from the tree's.
pub fn regenerate(
    workspace: &Workspace,
    changes: &mut Changes,
    toolkit: &Version,
    installed: Option<&Path>,
) -> Result<ApiChanges> {
    let major = toolkit.major;
    let mut files = generate(workspace, toolkit, installed)
        .with_context(|| format!("could not generate {}", sys_name(major)))?;
    version::add_manifest(workspace, toolkit, &mut files)?;
    let api = ApiChanges::new(&api_changes::files_in(workspace, major)?, &files, major)?;
    changes.replace_folder(workspace, &sys_dir(major), files)?;
    Ok(api)
}

/// The sys crate for a toolkit release, but for its manifest.
fn generate(workspace: &Workspace, toolkit: &Version, installed: Option<&Path>) -> Result<Files> {
    require_tools()?;
    let lock = lock_for(workspace, toolkit)?;
    let folders = match installed {
        Some(root) => vec![std::path::absolute(root.join("include"))?],
        None => include_folders(&lock)?,
    };
    let cuda_version = cuda_version(&folders, toolkit)?;
    let mut files = emit::package::files(workspace, &lock, cuda_version)?;
    for library in LIBRARIES {
        let cases = special_cases::select(library.module, (toolkit.major, toolkit.minor));
        let (api, entry_points) =
            translate::library(&Headers { library, folders: &folders }, &cases)
                .with_context(|| format!("in the headers of {}", library.title))?;
        files.extend(emit::module(library, &lock, &api, &entry_points)?);
    }
    Ok(files)
}

/// The committed lock, unless the pin or the table of libraries has moved on from it.
fn lock_for(workspace: &Workspace, toolkit: &Version) -> Result<Lock> {
    let wanted = libraries::components();
    if workspace.path(lock::path(toolkit.major)).exists() {
        let lock = Lock::read(workspace, toolkit.major)?;
        if lock.covers(toolkit, &wanted) {
            return Ok(lock);
        }
    }
    toolkit::resolve(toolkit, &wanted)
}

fn include_folders(lock: &Lock) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for component in lock.components.values() {
        let wheel = toolkit::fetch(component, Platform::HEADERS)?;
        for entry in walkdir::WalkDir::new(wheel).max_depth(3).sort_by_file_name() {
            folders.extend(Some(entry?.into_path()).filter(|path| path.ends_with("include")));
        }
    }
    Ok(folders)
}

/// The headers' `CUDA_VERSION`, which must be the toolkit's.
fn cuda_version(folders: &[PathBuf], toolkit: &Version) -> Result<u32> {
    let macros = macros::expansions(&Headers { library: &LIBRARIES[0], folders })?;
    let encoded = macros.get("CUDA_VERSION").context("cuda.h has no CUDA_VERSION")?.parse()?;
    let found = cuda_loader::Version::from_encoded(encoded);
    ensure!(
        (found.major().into(), found.minor().into()) == (toolkit.major, toolkit.minor),
        "these headers are from CUDA {found}, but {} pins {toolkit}; use that toolkit, or move the pin",
        pins::FILE
    );
    Ok(encoded)
}
