//! What a build script and Cargo tell each other.

use std::env;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

pub(crate) fn out_dir() -> Result<PathBuf> {
    let unset = || Error::new("OUT_DIR is not set: call this from a build script");
    env::var_os("OUT_DIR").map(PathBuf::from).ok_or_else(unset)
}

pub(crate) fn package_name() -> String {
    env::var("CARGO_PKG_NAME").unwrap_or_default()
}

/// A path as it is given to compilers and recorded: from the crate's root if it is under that, and
/// with `/` between its parts. So neither the output nor the settings depend on where the crate is.
///
/// Cargo starts a build script in the crate's root.
pub(crate) fn portable(path: &Path) -> Result<String> {
    let root = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let path = root.and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path);
    let path: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    match path.to_str().filter(|text| !text.contains(['\n', '\r'])) {
        Some("") => Ok(".".to_owned()),
        Some(text) if path.is_absolute() => Ok(text.to_owned()),
        Some(text) => Ok(text.replace(std::path::MAIN_SEPARATOR, "/")),
        None => Err(Error::new(format!(
            "Cargo cannot watch {path:?}, which is not UTF-8 or has a line end in it: rename it"
        ))),
    }
}

/// Has Cargo run the build script again when this file, or anything in this folder, changes.
pub(crate) fn watch_path(path: impl AsRef<Path>) -> Result<()> {
    watch_as_spelt(&portable(path.as_ref())?);
    Ok(())
}

/// The whole path of a [`portable`] one, if Cargo can be told it.
pub(crate) fn absolute(path: &str) -> Option<String> {
    let path = Path::new(&env::var_os("CARGO_MANIFEST_DIR")?).join(path);
    path.to_str().filter(|text| !text.contains(['\n', '\r'])).map(str::to_owned)
}

/// As [`watch_path`], for a path that [`portable`] or [`absolute`] gave.
pub(crate) fn watch_as_spelt(path: &str) {
    // Cargo trims the line, so a space at either end of a name must be kept inside it.
    let start = if path.starts_with(' ') { "./" } else { "" };
    tell("rerun-if-changed", &format!("{start}{path}"));
}

pub(crate) fn watch_variable(name: &str) {
    tell("rerun-if-env-changed", name);
}

pub(crate) fn warn(text: &str) {
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    lines.for_each(|line| tell("warning", line));
}

fn tell(instruction: &str, value: &str) {
    // The write fails only if Cargo has gone, and then nobody is left to tell.
    let _ = writeln!(std::io::stdout(), "cargo::{instruction}={value}");
}
