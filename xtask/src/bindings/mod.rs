//! `cargo xtask regen-bindings`: writes the sys crates from NVIDIA's headers.
//!
//! Its patterns have `(?-u)`: C's names are ASCII, and Unicode classes are slow to compile.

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
mod sharing;
mod special_cases;
#[cfg(test)]
mod tests;
mod translate;
mod verify;
mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

pub use self::api_changes::ApiChanges;
use self::headers::Headers;
pub use self::headers::require_tools;
use self::libraries::{LIBRARIES, Scope};
use self::translate::Translation;
use crate::changes::{Changes, Files};
use crate::pins::{self, StandaloneVersions};
use crate::toolkit::{self, Lock, Platform, lock};
use crate::workspace::{Workspace, sys_dir, sys_name};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Regenerate only this major's crate
    #[arg(long, value_name = "N")]
    major: Option<u64>,
    /// Write nothing, and fail if a file differs. Leaves out the libraries with large wheels
    #[arg(long)]
    check: bool,
    /// Check the libraries with large wheels too
    #[arg(long, requires = "check")]
    all: bool,
    /// Take the headers from this installed toolkit instead of the wheels
    #[arg(long, value_name = "DIR", requires = "major")]
    toolkit: Option<PathBuf>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let mut pins = pins::read(workspace)?;
    if let Some(major) = options.major {
        pins = vec![pins::of_major(&pins, major)?.clone()];
    }
    let standalone = pins::standalone_versions(&workspace.read(pins::FILE)?)?;
    let scope = if options.check && !options.all { Scope::Small } else { Scope::All };
    // Nothing is written until every crate has been generated.
    let mut changes = Changes::default();
    let mut apis = Vec::new();
    for pin in &pins {
        let installed = options.toolkit.as_deref();
        let source = Source { toolkit: &pin.version, standalone: &standalone, installed, scope };
        let api = regenerate(workspace, &mut changes, &source)?;
        print!("{api}");
        apis.push(api);
    }
    if scope == Scope::Small {
        let large = LIBRARIES.iter().filter(|library| !scope.has(library));
        let large: Vec<_> = large.map(|library| library.title).collect();
        println!("Not checked without `--all`: {}.", large.join(", "));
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
    run(workspace, &Options { major: None, check: true, all: true, toolkit: None })
}

/// What a sys crate is generated from.
#[derive(Debug)]
pub struct Source<'a> {
    pub toolkit: &'a Version,
    pub standalone: &'a StandaloneVersions,
    /// A toolkit to take the headers from, in place of the wheels.
    pub installed: Option<&'a Path>,
    /// The modules of other libraries stay as they are in the tree.
    pub scope: Scope,
}

/// Adds a sys crate to `changes`, and tells how its API differs from the tree's.
pub fn regenerate(
    workspace: &Workspace,
    changes: &mut Changes,
    source: &Source<'_>,
) -> Result<ApiChanges> {
    let major = source.toolkit.major;
    let mut files = generate(workspace, source)
        .with_context(|| format!("could not generate {}", sys_name(major)))?;
    let tree = api_changes::files_in(workspace, major)?;
    for library in LIBRARIES.iter().filter(|library| !source.scope.has(library)) {
        let folder = format!("src/{}/", library.module);
        files.extend(tree.clone().into_iter().filter(|(path, _)| path.starts_with(&folder)));
    }
    version::add_manifest(workspace, source.toolkit, &mut files)?;
    let api = ApiChanges::new(&tree, &files, major)?;
    changes.replace_folder(workspace, &sys_dir(major), files)?;
    Ok(api)
}

/// The sys crate, but for its manifest.
fn generate(workspace: &Workspace, source: &Source<'_>) -> Result<Files> {
    require_tools()?;
    let (lock, toolkit) = (lock_for(workspace, source)?, source.toolkit);
    let folders = include_folders(&lock, source)?;
    let cuda_version = cuda_version(&folders, toolkit)?;
    let mut files = emit::package::files(workspace, &lock, cuda_version)?;
    let mut done = BTreeMap::<_, Translation>::new();
    for library in source.scope.libraries() {
        let cases = special_cases::select(library.module, (toolkit.major, toolkit.minor));
        let foundations = library.foundations()?.into_iter();
        let foundations: Vec<_> = foundations.map(|module| (module, &done[module].api)).collect();
        let in_headers = || format!("in the headers of {}", library.title);
        let headers = Headers { library, folders: &folders };
        let translation =
            translate::library(&headers, &cases, &foundations).with_context(in_headers)?;
        files.extend(emit::module(library, toolkit.major, &translation).with_context(in_headers)?);
        done.insert(library.module, translation);
    }
    Ok(files)
}

/// The committed lock, unless a pin or the table of libraries has moved on from it.
fn lock_for(workspace: &Workspace, source: &Source<'_>) -> Result<Lock> {
    let Source { toolkit, standalone, .. } = *source;
    let (wanted, path) = (libraries::components(toolkit.major), lock::path(toolkit.major));
    let mut lock = Lock::new(toolkit.clone());
    if workspace.path(&path).exists() {
        lock = Lock::read(workspace, toolkit.major)?;
        if lock.covers(toolkit, standalone, &wanted) {
            return Ok(lock);
        }
    }
    // To learn a wheel's hash, pip downloads it.
    ensure!(source.scope == Scope::All, "{path} is stale; run `cargo xtask regen-bindings`");
    toolkit::resolve(toolkit, standalone, &wanted, &lock)
}

fn include_folders(lock: &Lock, source: &Source<'_>) -> Result<Vec<PathBuf>> {
    let major = lock.toolkit.major;
    let mut extras: BTreeSet<_> =
        source.scope.libraries().flat_map(|library| library.components(major)).collect();
    let mut folders = Vec::new();
    if let Some(root) = source.installed {
        let root = std::path::absolute(root)?;
        folders.extend([root.join("include"), root.join("nvvm").join("include")]);
        // No toolkit has NCCL or cuDNN.
        extras.retain(|extra| pins::is_standalone(extra));
    }
    for extra in extras {
        let wheel = toolkit::fetch(lock.component(extra)?, Platform::HEADERS)?;
        for entry in walkdir::WalkDir::new(wheel).max_depth(4).sort_by_file_name() {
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
