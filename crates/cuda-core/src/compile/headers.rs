//! Finding every header that a compile can read, since NVRTC does not say which it did.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3;

use super::cache::{Fields, Store};
use super::includes::includes;

/// File systems keep time coarsely, so a file this young can change again and keep its stamp.
const SETTLING: Duration = Duration::from_secs(3);

/// The state of the headers on disk.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Headers {
    /// A hash of their paths and their bytes.
    pub(super) contents: u128,
    /// Each path that was tried, and the stamp of what is there.
    stamps: Vec<(PathBuf, Vec<u8>)>,
}

/// Where a search starts.
#[derive(Debug)]
pub(super) struct Search {
    /// The folder of each text, and the names that it includes.
    roots: Vec<(PathBuf, Vec<String>)>,
    everywhere: Vec<PathBuf>,
}

/// Here and below, the error says why the result of a compile cannot be foreseen.
type Outcome<T> = Result<T, String>;

impl Search {
    /// From a source and its in-memory headers, each a name and a text.
    pub(super) fn new<'a>(
        source: (&'a str, &'a str),
        headers: impl Iterator<Item = (&'a str, &'a str)>,
        folders: &[PathBuf],
    ) -> Outcome<Self> {
        let folder_of =
            |name| Path::new(".").join(Path::new(name).parent().unwrap_or(Path::new("")));
        let mut roots = Vec::new();
        for (name, text) in [source].into_iter().chain(headers) {
            roots.push((folder_of(name), includes(text).map_err(|why| format!("{name} {why}"))?));
        }
        roots.retain(|(_, names)| !names.is_empty());
        let everywhere = [folder_of(source.0)].into_iter().chain(folders.iter().cloned()).collect();
        Ok(Self { roots, everywhere })
    }

    /// Reading the toolkit's headers takes a good part of a compile's time, so the outcome is kept
    /// too, for as long as every stamp stays the same.
    pub(super) fn run(&self, store: Option<&Store>) -> Outcome<Headers> {
        self.run_with(store, SETTLING)
    }

    fn run_with(&self, store: Option<&Store>, settling: Duration) -> Outcome<Headers> {
        let Some(store) = store.filter(|_| !self.roots.is_empty()) else {
            return Ok(self.read(settling)?.0);
        };
        let key = format!("headers {:?} {:?}", self.roots, self.everywhere).into_bytes();
        if let Some(kept) = store.get(&key).and_then(|fields| Headers::if_current(&fields)) {
            return Ok(kept);
        }
        let (headers, is_settled) = self.read(settling)?;
        if let Some(fields) = headers.to_fields().filter(|_| is_settled) {
            store.put(key, fields);
        }
        Ok(headers)
    }

    /// Each name is looked for in every folder. It also tells whether the stamps can be relied on.
    fn read(&self, settling: Duration) -> Outcome<(Headers, bool)> {
        let (mut names, mut tried, mut read) = (HashSet::new(), HashSet::new(), HashSet::new());
        let (mut hash, mut stamps, mut is_settled) = (Xxh3::new(), Vec::new(), true);
        let mut pending = self.roots.clone();
        while let Some((beside, wanted)) = pending.pop() {
            for name in wanted {
                let others = if names.insert(name.clone()) { &self.everywhere[..] } else { &[] };
                for file in [&beside].into_iter().chain(others).map(|folder| folder.join(&name)) {
                    if !tried.insert(file.clone().into_os_string()) {
                        continue;
                    }
                    let metadata = look_at(&file);
                    stamps.push((file.clone(), stamp_at(&file, metadata.as_ref())));
                    let Some(metadata) = metadata else { continue };
                    if !metadata.is_file() {
                        return Err(format!("{} is not a plain file", file.display()));
                    }
                    is_settled &= age(&metadata).is_some_and(|age| age >= settling);
                    let failed = |error| format!("{} cannot be read: {error}", file.display());
                    // The real folder, or headers that reach each other by `..` would never end.
                    let folder = file.parent().unwrap_or(&file).canonicalize().map_err(failed)?;
                    let real = folder.join(file.file_name().unwrap_or_default());
                    hash.update(format!("{file:?} {real:?}\n").as_bytes());
                    if read.insert(real) {
                        let bytes = fs::read(&file).map_err(failed)?;
                        hash.update(&bytes.len().to_le_bytes());
                        hash.update(&bytes);
                        let found = includes(&String::from_utf8_lossy(&bytes));
                        pending.push((
                            folder,
                            found.map_err(|why| format!("{} {why}", file.display()))?,
                        ));
                    }
                }
            }
        }
        Ok((Headers { contents: hash.digest128(), stamps }, is_settled))
    }
}

impl Headers {
    fn to_fields(&self) -> Option<Fields> {
        let mut fields = Fields::default();
        fields.push(self.contents.to_le_bytes());
        for (path, stamp) in &self.stamps {
            fields.push(path.to_str()?);
            fields.push(stamp);
        }
        Some(fields)
    }

    pub(super) fn if_current(fields: &Fields) -> Option<Self> {
        let (mut fields, mut stamps) = (fields.iter(), Vec::new());
        let contents = u128::from_le_bytes(fields.next()?.try_into().ok()?);
        while let Some(path) = fields.next() {
            let path = PathBuf::from(str::from_utf8(path).ok()?);
            let now = stamp_at(&path, look_at(&path).as_ref());
            if now != fields.next()? {
                return None;
            }
            stamps.push((path, now));
        }
        Some(Self { contents, stamps })
    }
}

fn look_at(path: &Path) -> Option<Metadata> {
    fs::metadata(path).ok().filter(|found| !found.is_dir())
}

/// One file can be linked into two folders, and what it includes depends on which it is in.
fn stamp_at(path: &Path, file: Option<&Metadata>) -> Vec<u8> {
    let Some(file) = file else { return Vec::new() };
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    [&stamp(file), folder.as_os_str().as_encoded_bytes()].concat()
}

/// Every write moves the time of change, which unlike that of modification cannot be set.
#[cfg(unix)]
fn stamp(file: &Metadata) -> Vec<u8> {
    use std::os::unix::fs::MetadataExt;
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    [bytemuck::bytes_of(&[file.dev(), file.ino(), file.len()]), bytemuck::bytes_of(&times)].concat()
}

#[cfg(unix)]
fn age(file: &Metadata) -> Option<Duration> {
    use std::os::unix::fs::MetadataExt;
    let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    std::time::UNIX_EPOCH.checked_add(changed)?.elapsed().ok()
}

#[cfg(not(unix))]
fn stamp(file: &Metadata) -> Vec<u8> {
    format!("{} {:?}", file.len(), file.modified().ok()).into_bytes()
}

/// There is no time of change here, so headers are read every time.
#[cfg(not(unix))]
fn age(_: &Metadata) -> Option<Duration> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(text: &str, folder: &Path) -> Search {
        Search::new(("k.cu", text), [].into_iter(), &[folder.to_owned()]).unwrap()
    }

    #[test]
    fn headers_that_include_each_other_end_the_search_and_both_count() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("d")).unwrap();
        fs::write(root.path().join("d/a.h"), "#include \"../d/b.h\"").unwrap();
        let [first, second] = ["1", "2"].map(|text| {
            fs::write(root.path().join("d/b.h"), format!("#include \"../d/a.h\"\n{text}")).unwrap();
            search("#include <d/a.h>", root.path()).run(None).unwrap().contents
        });
        assert_ne!(first, second);
    }

    #[test]
    #[cfg(unix)]
    fn a_link_moved_to_a_folder_that_shares_the_header_is_noticed() {
        let root = tempfile::tempdir().unwrap();
        let (store, at) =
            (crate::compile::Cache::in_folder(root.path()).open().unwrap(), |name: &str| {
                root.path().join(name)
            });
        fs::write(at("a.h"), "#include \"b.h\"").unwrap();
        for release in ["one", "two"] {
            fs::create_dir(at(release)).unwrap();
            fs::hard_link(at("a.h"), at(release).join("a.h")).unwrap();
            fs::write(at(release).join("b.h"), release).unwrap();
        }
        let [first, second] = ["one", "two"].map(|release| {
            let _ = fs::remove_file(at("lib"));
            std::os::unix::fs::symlink(release, at("lib")).unwrap();
            search("#include <lib/a.h>", root.path())
                .run_with(store.as_ref(), Duration::ZERO)
                .unwrap()
                .contents
        });
        assert_ne!(first, second);
    }

    #[test]
    #[cfg(unix)]
    fn a_kept_search_is_used_only_while_no_file_changes_appears_or_goes() {
        let root = tempfile::tempdir().unwrap();
        let store = crate::compile::Cache::in_folder(root.path()).open().unwrap();
        let search = search("#include <a.h>\n#include <b.h>", root.path());
        let write = |name, text| {
            // Longer than a tick of the file system's clock.
            std::thread::sleep(Duration::from_millis(20));
            fs::write(root.path().join(name), text).unwrap();
            let file = fs::File::open(root.path().join(name)).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        };
        write("a.h", "1");
        search.run_with(store.as_ref(), Duration::MAX).unwrap();
        assert!(!root.path().join("v1").exists(), "a young file's stamp was kept");

        let mut seen = HashSet::new();
        let changes: [&dyn Fn(); 4] =
            [&|| (), &|| write("a.h", "2"), &|| write("b.h", ""), &|| {
                fs::remove_file(root.path().join("a.h")).unwrap()
            }];
        for change in changes {
            change();
            let [first, again] =
                [(); 2].map(|()| search.run_with(store.as_ref(), Duration::ZERO).unwrap());
            assert_eq!([&first, &again], [&search.run(None).unwrap(); 2]);
            assert!(seen.insert(first.contents));
        }
        assert_eq!(fs::read_dir(root.path().join("v1")).unwrap().count(), 1);
    }
}
