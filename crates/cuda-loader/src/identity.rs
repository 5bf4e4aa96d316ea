//! A fingerprint of a library's file, by which a cache can tell that the library has changed.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Spec;
use crate::folders::Platform;

/// A library's file as it was at one moment; see [`Library::identity`](crate::Library::identity).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    path: PathBuf,
    stamp: Vec<u8>,
}

impl Identity {
    pub(crate) fn of(spec: &Spec, path: &Path) -> Option<Self> {
        let mut files = Vec::new();
        if let Some(prefix) = spec.companion_prefix(Platform::HOST) {
            let siblings = path.parent()?.read_dir().ok()?.flatten();
            let companions = siblings.filter(|entry| {
                entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            });
            files.extend(companions.map(|entry| entry.path()).filter(|file| file.is_file()));
            files.sort();
        }
        files.push(path.to_owned());
        let stamps: Option<Vec<_>> = files.iter().map(|file| stamp(file)).collect();
        Some(Self { path: path.to_owned(), stamp: stamps?.concat().into_bytes() })
    }

    /// The path of the library's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Bytes that change when the library's file is written or replaced.
    ///
    /// They also cover a file that the library loads from its own folder, such as NVRTC's builtins.
    pub fn stamp(&self) -> &[u8] {
        &self.stamp
    }
}

fn stamp(file: &Path) -> Option<String> {
    let real = fs::canonicalize(file).ok()?;
    let metadata = fs::metadata(file).ok()?;
    // An installer can set the modification time as it likes, but not the inode or the change time.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(windows)]
    let changed = crate::os::index_and_change_time(file)?;
    Some(format!("{real:?} {} {:?} {changed:?}\n", metadata.len(), metadata.modified().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_a_library_or_its_companion_changes_the_stamp() {
        let folder = tempfile::tempdir().unwrap();
        let spec = Spec::toolkit("it", 13).companion("extra.{version}", "extra.{version}");
        let stamp_after = |name: &str| {
            // Of the same size and age, as a package manager may leave it.
            let new = folder.path().join("new");
            fs::File::create(&new).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            fs::rename(new, folder.path().join(name)).unwrap();
            Identity::of(&spec, &folder.path().join("it")).unwrap().stamp
        };
        let stamps = ["it", "unrelated", "it", "extra.13.0", "extra.13.0"].map(stamp_after);
        let changed: Vec<_> = stamps.windows(2).map(|pair| pair[0] != pair[1]).collect();
        assert_eq!(changed, [false, true, true, true]);
    }
}
