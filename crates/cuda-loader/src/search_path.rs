//! The folders that the user names explicitly.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::{Attempt, Error};

pub(crate) const VARIABLE: &str = "CUDA_LOADER_PATH";
const CALL: &str = "set_search_path";

#[derive(Clone, Debug)]
pub(crate) struct SearchPath {
    pub(crate) origin: &'static str,
    /// Empty when the user made no choice.
    pub(crate) folders: Vec<PathBuf>,
}

static CHOICE: OnceLock<SearchPath> = OnceLock::new();

/// Names the folders to take libraries from, in place of the `CUDA_LOADER_PATH` variable.
///
/// Each is a folder of libraries, a toolkit, a Python environment or a `pip install --target`
/// folder. Toolkit libraries are then looked for nowhere else. The driver, which no toolkit
/// contains, comes from the system unless one of the folders holds one. A folder that does not
/// exist or holds no libraries makes every load fail.
///
/// # Errors
///
/// [`Error::SearchPathFixed`] if this was called before, or a library was already looked for.
pub fn set_search_path<P: Into<PathBuf>>(
    folders: impl IntoIterator<Item = P>,
) -> Result<(), Error> {
    let choice = SearchPath::new(CALL, folders.into_iter().map(Into::into));
    CHOICE.set(choice).map_err(|_| Error::SearchPathFixed)
}

impl SearchPath {
    pub(crate) fn current() -> &'static Self {
        CHOICE.get_or_init(|| {
            let value = std::env::var_os(VARIABLE).unwrap_or_default();
            Self::new(VARIABLE, std::env::split_paths(&value))
        })
    }

    pub(crate) fn new(origin: &'static str, folders: impl Iterator<Item = PathBuf>) -> Self {
        // Made absolute now, so that a later change of directory cannot change their meaning.
        let folders = folders
            .filter(|folder| !folder.as_os_str().is_empty())
            .map(|folder| std::path::absolute(&folder).unwrap_or(folder))
            .collect();
        Self { origin, folders }
    }
}

/// Whether the variable alone decided a search that failed.
pub(crate) fn is_to_blame(attempts: &[Attempt]) -> bool {
    attempts.iter().all(|attempt| attempt.origin == VARIABLE)
}
