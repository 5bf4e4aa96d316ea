//! Telling whether a file has changed, without reading it.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What is at a path, unless that is nothing or a folder.
pub(super) fn look_at(path: &Path) -> Option<Metadata> {
    fs::metadata(path).ok().filter(|found| !found.is_dir())
}

/// Makes stamps, and resolves each folder once.
#[derive(Default)]
pub(super) struct Stamper {
    real_folders: HashMap<PathBuf, PathBuf>,
}

impl Stamper {
    /// Bytes that change with the file, and are empty if there is none.
    ///
    /// One file can be linked into two folders, and what it includes depends on which it is in.
    pub(super) fn stamp(&mut self, path: &Path, file: Option<&Metadata>) -> Vec<u8> {
        let Some(file) = file else { return Vec::new() };
        let folder = self.real_folders.entry(path.parent().unwrap_or(path).to_owned());
        let folder = folder.or_insert_with_key(|folder| folder.canonicalize().unwrap_or_default());
        [&stamp(file), folder.as_os_str().as_encoded_bytes()].concat()
    }
}

/// Every write moves the time of change, which unlike that of modification cannot be set.
#[cfg(unix)]
fn stamp(file: &Metadata) -> Vec<u8> {
    use std::os::unix::fs::MetadataExt;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    [bytemuck::bytes_of(&[file.dev(), file.ino(), file.len()]), bytemuck::bytes_of(&times)].concat()
}

#[cfg(unix)]
pub(super) fn age(file: &Metadata) -> Option<Duration> {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    std::time::UNIX_EPOCH.checked_add(changed)?.elapsed().ok()
}

#[cfg(not(unix))]
fn stamp(file: &Metadata) -> Vec<u8> {
    format!("{} {:?}", file.len(), file.modified().ok()).into_bytes()
}

/// Windows has no time of change, so headers are read every time.
#[cfg(not(unix))]
pub(super) fn age(_: &Metadata) -> Option<Duration> {
    None
}
