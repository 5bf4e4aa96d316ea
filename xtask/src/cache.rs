//! Downloads that are kept between runs and checkouts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const VARIABLE: &str = "XTASK_CACHE_DIR";

/// The cached folder `name`, which `fill` writes if it is not there yet.
///
/// A folder appears under its name only once it is whole.
pub fn folder(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = std::env::var_os(VARIABLE).map(PathBuf::from);
    let root = root.or_else(|| Some(dirs::cache_dir()?.join("cuda-core-xtask")));
    let root = std::path::absolute(root.with_context(|| format!("set {VARIABLE} to a folder"))?)?;
    let folder = root.join(name);
    if folder.is_dir() {
        return Ok(folder);
    }
    let staging = std::fs::create_dir_all(&root).and_then(|()| tempfile::tempdir_in(&root));
    let staging = staging.with_context(|| {
        format!("could not write to {}; set {VARIABLE} to another folder", root.display())
    })?;
    let filled = staging.path().join(name);
    fill(&filled)?;
    match std::fs::rename(&filled, &folder) {
        // Another process may have finished the same download first.
        Err(error) if !folder.is_dir() => Err(error.into()),
        _ => Ok(folder),
    }
}
