//! The error type.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, and what to do about it. `Debug` gives the same text as `Display`, so a build
/// script's `main` can return it.
#[derive(Clone)]
pub struct Error {
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), source: None }
    }

    fn caused_by(message: String, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { message, source: Some(Arc::new(source)) }
    }

    /// For `map_err` on a file operation. `verb` is what could not be done to the file.
    pub(crate) fn of_file(verb: &str, path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            Self::caused_by(format!("cannot {verb} {}: {error}", path.as_ref().display()), error)
        }
    }

    /// Puts what was being done before the message.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {self}"), ..self }
    }
}

impl From<cuda_core::Error> for Error {
    fn from(error: cuda_core::Error) -> Self {
        Self::caused_by(error.to_string(), error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::caused_by(error.to_string(), error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
