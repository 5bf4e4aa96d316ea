//! The error type.

use std::fmt;
use std::path::Path;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, and what to do about it. `Debug` gives the same text as `Display`, so a build
/// script's `main` can return it.
#[derive(Clone)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// For `map_err` on a file operation. `verb` is what could not be done to the file.
    pub(crate) fn of_file(
        verb: &str,
        path: impl AsRef<Path>,
    ) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self(format!("cannot {verb} {}: {error}", path.as_ref().display()))
    }

    /// Puts what was being done before the message.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self(format!("{context}: {self}"))
    }
}

impl From<cuda_core::Error> for Error {
    fn from(error: cuda_core::Error) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
