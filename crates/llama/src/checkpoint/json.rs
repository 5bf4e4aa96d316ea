//! JSON files, and their fields by name, so that an error can give the name.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads a file and interprets it. An error in either names the file.
pub(super) fn read<T>(path: &Path, interpret: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
    let text = std::fs::read_to_string(path);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    // Some editors begin a file with a byte-order mark.
    let json = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    let json = json.with_context(|| format!("{} is not valid JSON", path.display()))?;
    interpret(&json).with_context(|| format!("in {}", path.display()))
}

/// A field that may be absent or null.
pub(super) fn optional<T: DeserializeOwned>(object: &Value, name: &str) -> Result<Option<T>> {
    Deserialize::deserialize(&object[name]).with_context(|| format!("`{name}`"))
}

pub(super) fn required<T: DeserializeOwned>(object: &Value, name: &str) -> Result<T> {
    optional(object, name)?.with_context(|| format!("`{name}` is missing"))
}
