//! The cache's folder: one file a result, which appears whole or not at all, so no lock is needed.
//!
//! A file is the key as one field, the result's fields, and a hash of those. It is named for a hash
//! of the key. Keys are compared in full, so two with one hash only take turns.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::ErrorKind::PermissionDenied;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xxhash_rust::xxh3::xxh3_128;

use super::Fields;

/// Each format has a folder of its own. Change this if an older entry could be misread: with
/// the layout of a file, or with that of a result whose key stays the same.
const FORMAT: &str = "v1";
/// A smaller file counts as this size, which bounds how many files each write must look at.
const MIN_ENTRY_BYTES: u64 = 64 << 10;
/// After this long, a temporary file's writer was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
const NAME_LEN: usize = 32;

pub(super) struct Disk {
    pub(super) folder: PathBuf,
    max_bytes: u64,
}

impl Disk {
    pub(super) fn new(root: &Path, max_bytes: u64) -> Self {
        Self { folder: root.join(FORMAT), max_bytes }
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.folder.join(format!("{:0NAME_LEN$x}", xxh3_128(key)))
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Fields> {
        // A file holds code to run, so one that another user could have written is not trusted.
        fs::metadata(&self.folder).ok().filter(is_private)?;
        let path = self.path(key);
        let mut file = File::open(&path).ok()?;
        file.metadata().ok().filter(is_private)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let value = unseal(key, &bytes)?;
        // This marks it as used, for which Windows wants a handle that may write. On a read-only
        // disk nothing is evicted either.
        let writable = File::options().write(true).open(path);
        _ = writable.and_then(|file| file.set_modified(SystemTime::now()));
        Some(value)
    }

    pub(super) fn put(&self, key: &[u8], value: &Fields) -> io::Result<()> {
        let bytes = seal(key, value);
        let Some(room) = self.max_bytes.checked_sub(MIN_ENTRY_BYTES.max(bytes.len() as u64)) else {
            return Ok(());
        };
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&self.folder)?;
        if !is_private(&fs::metadata(&self.folder)?) {
            return Err(io::Error::other("another user owns it or can write to it"));
        }
        self.shrink_to(room)?;
        let path = self.path(key);
        // Its name is the entry's with an extension, by which `shrink_to` knows it. Its mode is 600.
        let prefix = format!("{}.", path.file_name().unwrap_or_default().display());
        let mut temporary = tempfile::Builder::new().prefix(&prefix).tempfile_in(&self.folder)?;
        // There is no need to flush: a file that a power cut leaves partial fails its hash.
        temporary.write_all(&bytes)?;
        match temporary.into_temp_path().persist(&path).map_err(io::Error::from) {
            // Windows replaces no file that is open. Its reader has a result for this key already.
            Err(error) if cfg!(windows) && error.kind() == PermissionDenied && path.is_file() => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Removes the least recently used entries until the rest fit in `room` bytes.
    ///
    /// Other processes remove files too, so one that has gone is no error.
    fn shrink_to(&self, room: u64) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let path = entry.path();
            let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
            let is_ours = stem.len() == NAME_LEN && stem.iter().all(u8::is_ascii_hexdigit);
            let Some(metadata) = entry.metadata().ok().filter(|_| is_ours) else { continue };
            let used = metadata.modified()?;
            if path.extension().is_some() && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                _ = fs::remove_file(path);
            } else {
                files.push((used, metadata.len().max(MIN_ENTRY_BYTES), path));
            }
        }
        files.sort_unstable();
        let mut total = 0;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > room {
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// The bytes of the file that holds this key and result.
pub(crate) fn seal(key: &[u8], value: &Fields) -> Vec<u8> {
    let mut bytes = [&key.len().to_le_bytes(), key, value.as_bytes()].concat();
    bytes.extend(xxh3_128(&bytes).to_le_bytes());
    bytes
}

/// The result in a file, if the file is whole and is this key's.
pub(crate) fn unseal(key: &[u8], bytes: &[u8]) -> Option<Fields> {
    let (body, hash) = bytes.split_last_chunk()?;
    let value = body.strip_prefix(&key.len().to_le_bytes())?.strip_prefix(key)?;
    (xxh3_128(body).to_le_bytes() == *hash).then(|| Fields::from_bytes(value))
}

#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: geteuid has no preconditions, and cannot fail.
    let user = unsafe { libc::geteuid() };
    metadata.uid() == user && metadata.mode() & 0o022 == 0
}

/// On Windows a file inherits its folder's access list, and the user's own folders are private.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Fields {
        let mut fields = Fields::default();
        fields.push(text);
        fields
    }

    fn age(path: &Path, seconds: u64) {
        let file = File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }

    #[test]
    fn a_file_that_is_cut_off_changed_or_another_keys_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let disk = Disk::new(root.path(), 1 << 20);
        disk.put(b"key", &value("code")).unwrap();
        assert_eq!(disk.get(b"key"), Some(value("code")));
        let (path, whole) = (disk.path(b"key"), fs::read(disk.path(b"key")).unwrap());
        fs::copy(&path, disk.path(b"yek")).unwrap();
        assert_eq!(disk.get(b"yek"), None);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&whole[..at], &changed] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(disk.get(b"key"), None);
            }
        }
        disk.put(b"key", &value("code")).unwrap();
        assert_eq!(disk.get(b"key"), Some(value("code")));
    }

    #[test]
    fn the_least_recently_used_and_the_abandoned_go_and_strangers_stay() {
        let root = tempfile::tempdir().unwrap();
        let disk = Disk::new(root.path(), 3 * MIN_ENTRY_BYTES);
        for (key, seconds) in [(b"a", 30), (b"b", 20), (b"c", 10)] {
            disk.put(key, &value("code")).unwrap();
            age(&disk.path(key), seconds);
        }
        let others = [disk.path(b"killed").with_extension("1f"), disk.folder.join("notes.txt")];
        for path in &others {
            fs::write(path, "half").unwrap();
            age(path, 4000);
        }
        disk.get(b"a").unwrap();
        disk.put(b"d", &value("code")).unwrap();
        disk.put(b"e", &value(&"too large".repeat(MIN_ENTRY_BYTES as usize))).unwrap();
        let kept = [b"a", b"b", b"c", b"d", b"e"].map(|key| disk.get(key).is_some());
        assert_eq!(kept, [true, false, true, true, false]);
        assert_eq!(others.map(|path| path.exists()), [false, true]);
    }

    #[test]
    fn a_reader_beside_writers_always_gets_a_whole_result() {
        let root = tempfile::tempdir().unwrap();
        let disk = Disk::new(root.path(), 1 << 30);
        let values = ["a", "b", "c"].map(|text| value(&text.repeat(20_000)));
        std::thread::scope(|scope| {
            for mine in &values {
                scope.spawn(|| {
                    for _ in 0..50 {
                        disk.put(b"key", mine).unwrap();
                        assert!(values.contains(&disk.get(b"key").unwrap()));
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(&disk.folder).unwrap().count(), 1);
    }

    #[test]
    #[cfg(unix)]
    fn it_is_private_and_trusts_nothing_that_others_can_write() {
        use std::os::unix::fs::PermissionsExt;
        let root = tempfile::tempdir().unwrap();
        let disk = Disk::new(root.path(), 1 << 20);
        disk.put(b"key", &value("code")).unwrap();
        for (path, mode) in [(disk.path(b"key"), 0o600), (disk.folder.clone(), 0o700)] {
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, mode);
            assert!(disk.get(b"key").is_some());
            fs::set_permissions(&path, fs::Permissions::from_mode(mode | 0o020)).unwrap();
            assert_eq!(disk.get(b"key"), None);
            assert_eq!(disk.put(b"other", &value("code")).is_ok(), path.is_file());
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        }
    }
}
