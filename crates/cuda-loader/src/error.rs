use std::fmt;
use std::path::{Path, PathBuf};

use crate::search_path::VARIABLE;
use crate::{Library, Version};

/// Why a library or one of its functions is not available.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Error {
    /// No usable copy of the library was found.
    #[non_exhaustive]
    NotFound {
        /// The library that was wanted.
        library: &'static Library,
        /// Every place that was tried, in order.
        attempts: &'static [Attempt],
    },
    /// The driver predates the function.
    #[non_exhaustive]
    DriverTooOld {
        /// The function's name.
        function: &'static str,
        /// The first CUDA version whose driver has it.
        needs: Version,
        /// This driver's CUDA version.
        found: Version,
    },
    /// The library was found, but does not have the function.
    #[non_exhaustive]
    MissingFunction {
        /// The function's name.
        function: &'static str,
        /// The library that lacks it.
        library: &'static Library,
    },
    /// [`set_search_path`](crate::set_search_path) came after the path was first used or set.
    #[non_exhaustive]
    SearchPathFixed,
}

/// A place that was tried, and why it was turned down.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(crate) place: PathBuf,
    pub(crate) origin: &'static str,
    pub(crate) reason: Reason,
}

impl Attempt {
    /// The file or folder, or the bare name that was given to the system's loader.
    pub fn place(&self) -> &Path {
        &self.place
    }

    /// Why it was turned down.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }
}

/// Why a place was turned down.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The folder does not exist.
    NoSuchFolder,
    /// The folder was named explicitly, but holds no library of any kind.
    NoLibraries,
    /// The library is not there.
    Absent,
    /// The system could not open the file, or it is not the library; the text says which.
    Unusable(String),
    /// It is the toolkit's stub of the driver, which serves only for linking.
    Stub,
    /// It is from a CUDA version that was not asked for.
    WrongVersion(Version),
    /// The system's loader would have taken it from the working directory.
    WorkingDirectory,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.place.display(), self.origin, self.reason)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchFolder => f.write_str("no such folder"),
            Self::NoLibraries => f.write_str("holds no libraries"),
            Self::Absent => f.write_str("not there"),
            Self::Unusable(why) => f.write_str(why),
            Self::Stub => f.write_str(
                "this is the toolkit's stub, which is only for linking; \
                 take its folder off the library path",
            ),
            Self::WrongVersion(found) if found.major() < 12 => {
                write!(f, "is from CUDA {found}, which is too old; update it")
            }
            Self::WrongVersion(found) => write!(f, "is from CUDA {found}"),
            Self::WorkingDirectory => f.write_str(
                "is in the working directory, which is never searched; \
                 remove the empty or `.` entry from LD_LIBRARY_PATH",
            ),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotFound { library, attempts } => not_found(f, library, attempts),
            Self::DriverTooOld { function, needs, found } => write!(
                f,
                "{function} needs a driver for CUDA {needs}, found {found}; \
                 update the NVIDIA driver"
            ),
            Self::MissingFunction { function, library } => {
                write!(f, "{function} is not in {library}")?;
                if let Ok(loaded) = library.load() {
                    write!(f, " ({loaded})")?;
                }
                f.write_str("; it takes a newer release, or one for another platform")
            }
            Self::SearchPathFixed => f.write_str(
                "the search path is already fixed; \
                 call set_search_path once, before any other use of CUDA",
            ),
        }
    }
}

fn not_found(f: &mut fmt::Formatter<'_>, library: &Library, attempts: &[Attempt]) -> fmt::Result {
    let files = library.spec.file_names(crate::folders::Platform::HOST);
    if files.is_empty() {
        return write!(f, "could not load {library}: NVIDIA has none for this operating system");
    }
    writeln!(f, "could not load {library} ({}). Tried:", files.join(" or "))?;
    for attempt in attempts {
        writeln!(f, "  {attempt}")?;
    }
    if crate::search_path::is_to_blame(attempts) {
        return write!(f, "Correct {VARIABLE}, or unset it to search the usual places.");
    }
    if let Some(remedy) = library.spec.remedy {
        return write!(f, "{remedy}, or set {VARIABLE} to the folder that holds it.");
    }
    match (library.spec.major, library.spec.package) {
        (None, _) => f.write_str(
            "Install an NVIDIA driver for CUDA 12 or later; in a container, give it the GPU.",
        ),
        (Some(major), Some(package)) => write!(
            f,
            "Install a CUDA {major} toolkit, or run `pip install \"{package}=={major}.*\"` in the \
             active Python environment, or set {VARIABLE} to the folder that holds it."
        ),
        (Some(major), None) => write!(
            f,
            "Install a CUDA {major} toolkit, or set {VARIABLE} to the folder that holds it."
        ),
    }
}

impl std::error::Error for Error {}
