//! The headers of a compile: which ones NVRTC is given, and which ones it may read.
//!
//! NVRTC takes a header from memory if one has exactly the name in the `#include`. Otherwise it
//! looks beside the including file, for a name in quotes, and then in each include folder. It
//! never says which files it read.
//!
//! - [`standard`] has the C and C++ headers that NVRTC lacks, which it is given in memory.
//! - [`overlay`] gives it from memory the user's files that it would misread or pass over.
//! - [`survey`] finds every file that it can read, for the cache's key.

pub(super) mod directives;
mod macros;
pub(super) mod overlay;
mod stamp;
pub(super) mod standard;
pub(super) mod survey;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

/// On failure, why the result of a compile cannot be foreseen, so that it must not be cached.
pub(super) type Foreseen<T> = Result<T, String>;

/// The source, or a header that NVRTC is given in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Text {
    pub(super) name: Vec<u8>,
    pub(super) bytes: Vec<u8>,
}

impl Text {
    pub(super) fn new(name: &str, bytes: &[u8]) -> Self {
        Self { name: name.into(), bytes: as_nvcc_reads(bytes).into_owned() }
    }

    pub(super) fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// Where NVRTC looks first for a name that this text includes in quotes.
    pub(super) fn folder(&self) -> PathBuf {
        Path::new(".").join(Path::new(&*self.name()).parent().unwrap_or(Path::new("")))
    }
}

/// A file's bytes, without the two habits of editors that nvcc accepts and NVRTC does not.
///
/// NVRTC refuses a UTF-8 byte-order mark, and reads a file whose lines end in a lone carriage
/// return as one line.
fn as_nvcc_reads(bytes: &[u8]) -> Cow<'_, [u8]> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.contains(&b'\n') {
        return Cow::Borrowed(bytes);
    }
    bytes.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect()
}

/// The one path of a file that has many spellings. The file itself may still be a link, since its
/// neighbours are those of the link.
fn real_path(file: &Path) -> std::io::Result<PathBuf> {
    let folder = file.parent().unwrap_or(file).canonicalize()?;
    Ok(folder.join(file.file_name().unwrap_or_default()))
}
