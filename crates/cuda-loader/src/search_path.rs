//! The folders that the user names explicitly.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::{Attempt, Error};

pub(crate) const PATH_VARIABLE: &str = "CUDA_LOADER_PATH";
const FUNCTION_NAME: &str = "set_search_path";

#[derive(Clone, Debug)]
pub(crate) struct SearchPath {
    pub(crate) origin: &'static str,
    /// Empty when the user made no choice.
    pub(crate) folders: Vec<PathBuf>,
}

static SEARCH_PATH: OnceLock<SearchPath> = OnceLock::new();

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
    let choice = SearchPath::new(FUNCTION_NAME, folders.into_iter().map(Into::into));
    SEARCH_PATH.set(choice).map_err(|_| Error::SearchPathFixed)
}

impl SearchPath {
    pub(crate) fn current() -> &'static Self {
        SEARCH_PATH.get_or_init(|| {
            let value = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
            Self::new(PATH_VARIABLE, std::env::split_paths(&value))
        })
    }

    pub(crate) fn new(origin: &'static str, folders: impl Iterator<Item = PathBuf>) -> Self {
        // The folders are made absolute now, so that a later change of directory cannot move them.
        let folders = folders
            .filter(|folder| !folder.as_os_str().is_empty())
            .map(|folder| std::path::absolute(&folder).unwrap_or(folder))
            .collect();
        Self { origin, folders }
    }
}

/// Whether a failed search tried only the folders in `CUDA_LOADER_PATH`.
pub(crate) fn tried_only_the_variable(attempts: &[Attempt]) -> bool {
    attempts.iter().all(|attempt| attempt.origin == PATH_VARIABLE)
}
