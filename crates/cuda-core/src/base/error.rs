//! The error type.

use std::fmt;
use std::sync::Arc;

use super::call_status::CallStatus;

/// `CUDA_ERROR_DEINITIALIZED`, which calls give once the driver has shut down at exit.
pub(crate) const DRIVER_SHUT_DOWN: u32 = 4;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, why, and what to do about it.
///
/// The text is for people and may change. Programs match on [`kind`](Self::kind):
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// match stream.alloc::<f32>(1 << 40) {
///     Err(error) if error.kind() == cuda_core::ErrorKind::OutOfMemory => { /* use less */ }
///     other => drop(other?),
/// }
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    status: Option<u32>,
    library_status: Option<CallStatus>,
    /// What failed.
    message: String,
    advice: Option<String>,
    log: Option<String>,
    /// A [`DriverLog`], or what a wrapper gave.
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (advice, log) = (prefixed(": ", &self.advice), prefixed("\n", &self.log));
        write!(f, "{}{advice}{log}", self.message)
    }
}

impl std::error::Error for Details {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // The error itself and not its `Arc`, so that it can be downcast.
        self.source.as_deref().map(|source| source as _)
    }
}

// The source is only ever read.
impl std::panic::RefUnwindSafe for Details {}
impl std::panic::UnwindSafe for Details {}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the driver says: {0}")]
struct DriverLog(String);

/// The kinds of failure that a program may want to treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// This machine has no usable driver, library or device.
    Unavailable,
    /// The driver, a library, the device or this build's features lack the ability.
    Unsupported,
    /// There is not enough device or host memory.
    OutOfMemory,
    /// An argument is wrong.
    InvalidInput,
    /// Source or PTX did not compile; see [`Error::log`].
    Compilation,
    /// The device's context is lost, usually to a fault in a kernel, until the process restarts.
    Fatal,
    /// Any other failure. A later release may give some of these a kind of their own.
    Other,
    /// The values have no answer: a matrix is singular, or an iteration did not converge.
    Numerical,
    /// Another rank of a collective failed, or did not take part in time.
    Communication,
    /// A file could not be read or written, or was too short.
    Io,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The `CUresult`, if the driver reported the failure.
    pub fn status(&self) -> Option<u32> {
        self.0.status
    }

    /// What a library such as cuBLAS returned, if it reported the failure.
    pub fn library_status(&self) -> Option<CallStatus> {
        self.0.library_status
    }

    /// What a compiler had to say, which is also the end of the error's text.
    pub fn log(&self) -> Option<&str> {
        self.0.log.as_deref()
    }

    /// The reasons that the driver's own log gives for the call that failed, from CUDA 12.9 on.
    ///
    /// They are not in the error's text. They are its [`source`](std::error::Error::source), and
    /// `Debug` shows them, as `unwrap` and a failing `main` do.
    #[doc(alias = "cuLogsDumpToMemory", alias = "CUDA_LOG_FILE")]
    pub fn driver_log(&self) -> Option<&str> {
        self.0.source.as_ref()?.downcast_ref().map(|log: &DriverLog| &*log.0)
    }

    /// An error of a [wrapper's](crate::ext) own. `message` says what failed, in lower case and with
    /// no full stop.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            status: None,
            library_status: None,
            message: message.into(),
            advice: None,
            log: None,
            source: None,
        }))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// For a call of any of NVIDIA's libraries, given the status's name if the bindings have one.
    pub(crate) fn of_call(kind: ErrorKind, call: &str, name: Option<&str>, status: u32) -> Self {
        let name = name.unwrap_or("a status newer than this program");
        Self::new(kind, format!("{call} failed with {name} ({status})"))
    }

    /// Notes the `CUresult` that [`status`](Self::status) gives.
    pub(crate) fn with_status(mut self, status: u32) -> Self {
        self.0.status = Some(status);
        self
    }

    pub(crate) fn with_library_status(mut self, status: CallStatus) -> Self {
        self.0.library_status = Some(status);
        self
    }

    /// Says what to do about it, in place of any earlier advice. The text follows the message and a colon.
    #[must_use]
    pub fn with_advice(mut self, advice: impl Into<String>) -> Self {
        self.0.advice = Some(advice.into());
        self
    }

    /// Sets its [`source`](std::error::Error::source), which `Debug` shows too.
    #[must_use]
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn with_driver_log(self, reasons: Option<String>) -> Self {
        match reasons {
            Some(reasons) => self.with_source(DriverLog(reasons)),
            None => self,
        }
    }

    pub(crate) fn with_log(mut self, log: &str) -> Self {
        self.0.log = Some(log.trim_end().to_owned()).filter(|log| !log.is_empty());
        self
    }
}

/// Reports a failure in `Drop`, which has no caller to tell.
#[inline]
pub(crate) fn log_failure(what: &str, outcome: Result<()>) {
    // At exit the driver may go first, and takes everything with it. After a fork there is
    // nothing to free, and a thread of the parent's may have held the logger's lock.
    if let Err(error) = outcome
        && error.status() != Some(DRIVER_SHUT_DOWN)
        && !crate::base::fork::is_child()
    {
        super::log::report(log::Level::Warn, format!("could not {what}: {error}"));
    }
}

impl From<cuda_loader::Error> for Error {
    fn from(error: cuda_loader::Error) -> Self {
        let kind = match error {
            cuda_loader::Error::NotFound { .. } => ErrorKind::Unavailable,
            cuda_loader::Error::SearchPathFixed { .. } => ErrorKind::InvalidInput,
            _ => ErrorKind::Unsupported,
        };
        Self::new(kind, error.to_string())
    }
}

/// An optional part of an error's text, after its separator.
fn prefixed(separator: &str, part: &Option<String>) -> String {
    part.as_ref().map_or_else(String::new, |part| format!("{separator}{part}"))
}

/// The text of `Display` and of the source, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())?;
        self.0.source.iter().try_for_each(|source| write!(f, "\n{source}"))
    }
}
