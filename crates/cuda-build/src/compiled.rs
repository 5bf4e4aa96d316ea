//! All that compiling one module gives, and its form in the compile cache.

use std::collections::BTreeSet;
use std::path::Path;

use crate::pipeline::Files;

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Compiled {
    /// The cubins and PTX.
    pub(crate) files: Files,
    pub(crate) types: Vec<GeneratedType>,
    /// The rest of the Rust module.
    pub(crate) code: String,
    /// The keys of `Build::rust_type` that named one of its types.
    pub(crate) used_rust_types: BTreeSet<String>,
    pub(crate) warnings: Vec<String>,
    /// What nvcc says that it read.
    pub(crate) read: BTreeSet<ReadFile>,
    /// Where nvcc looked for a header and there was no file.
    pub(crate) absent: BTreeSet<String>,
}

/// The Rust for one C++ type.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct GeneratedType {
    /// The same in two modules exactly when they define the type alike.
    pub(crate) identity: String,
    pub(crate) name: String,
    pub(crate) code: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReadFile {
    pub(crate) path: String,
    pub(crate) stamp: String,
}

impl ReadFile {
    pub(crate) fn new(path: String) -> Self {
        Self { stamp: stamp(&path), path }
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        stamp(&self.path) == self.stamp
    }
}

/// Text that changes when a file is written or replaced.
pub(crate) fn stamp(path: impl AsRef<Path>) -> String {
    let Ok(file) = path.as_ref().metadata() else { return String::new() };
    // An installer can set the time of modification as it likes, but not that of change.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (file.ctime(), file.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = file.created().ok();
    format!("{} {:?} {changed:?}", file.len(), file.modified().ok())
}

impl Compiled {
    /// Whether nvcc would read the same files now.
    pub(crate) fn is_current(&self) -> bool {
        self.read.iter().all(ReadFile::is_unchanged)
            && !self.absent.iter().any(|path| Path::new(path).is_file())
    }

    /// Records of four fields each: a word, and up to three values.
    pub(crate) fn to_fields(&self) -> Vec<&[u8]> {
        let Self { files, types, code, used_rust_types, warnings, read, absent } = self;
        let mut records = vec![["code", code, "", ""]];
        records.extend(types.iter().map(|it| ["type", &it.identity, &it.name, &it.code]));
        records.extend(used_rust_types.iter().map(|name| ["rust type", name, "", ""]));
        records.extend(warnings.iter().map(|warning| ["warning", warning, "", ""]));
        records.extend(read.iter().map(|file| ["read", &file.path, &file.stamp, ""]));
        records.extend(absent.iter().map(|path| ["absent", path, "", ""]));
        let files = files.iter().flat_map(|(name, bytes)| [b"file", name.as_bytes(), bytes, b""]);
        records.into_iter().flatten().map(str::as_bytes).chain(files).collect()
    }

    pub(crate) fn from_fields(fields: Vec<Vec<u8>>) -> Option<Self> {
        let (mut compiled, mut fields) = (Self::default(), fields.into_iter());
        let text = |bytes| String::from_utf8(bytes).ok();
        while let Some(word) = fields.next() {
            let (first, second, third) = (text(fields.next()?)?, fields.next()?, fields.next()?);
            match &*word {
                b"code" => compiled.code = first,
                b"type" => compiled.types.push(GeneratedType {
                    identity: first,
                    name: text(second)?,
                    code: text(third)?,
                }),
                b"rust type" => compiled.used_rust_types.extend([first]),
                b"warning" => compiled.warnings.push(first),
                b"read" => {
                    compiled.read.extend([ReadFile { path: first, stamp: text(second)? }]);
                }
                b"absent" => compiled.absent.extend([first]),
                b"file" => drop(compiled.files.insert(first, second)),
                _ => return None,
            }
        }
        Some(compiled)
    }
}
