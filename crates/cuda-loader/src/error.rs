//! Why a library or a function is not available, and messages that say what to do about it.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::search_path::PATH_VARIABLE;
use crate::{Library, Version};

/// Why a library or one of its functions is not available.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No usable copy of the library was found.
    #[non_exhaustive]
    #[error(fmt = write_not_found)]
    NotFound {
        /// The library that was wanted.
        library: &'static Library,
        /// Every place that was tried, in order.
        attempts: &'static [Attempt],
    },
    /// The driver predates the function.
    #[non_exhaustive]
    #[error("{function} needs a driver for CUDA {needs}, found {found}; update the NVIDIA driver")]
    DriverTooOld {
        /// The function's name.
        function: &'static str,
        /// The first CUDA version whose driver has the function.
        needs: Version,
        /// The installed driver's CUDA version.
        found: Version,
    },
    /// The library was found, but does not have the function.
    #[non_exhaustive]
    #[error(fmt = write_missing_function)]
    MissingFunction {
        /// The function's name.
        function: &'static str,
        /// The library that lacks the function.
        library: &'static Library,
    },
    /// [`set_search_path`](crate::set_search_path) came after the path was first used or set.
    #[non_exhaustive]
    #[error(
        "the search path is already fixed; call set_search_path once, before any other use of CUDA"
    )]
    SearchPathFixed,
}

/// A place where a library was looked for, and why it was rejected.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(crate) place: PathBuf,
    pub(crate) origin: &'static str,
    pub(crate) reason: Reason,
}

impl Attempt {
    /// The file or folder that was tried, or the bare name that was given to the system's loader.
    pub fn place(&self) -> &Path {
        &self.place
    }

    /// Why the library was not loaded from this place.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }
}

/// Why a library was not loaded from a file or folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The folder does not exist.
    NoSuchFolder,
    /// The folder was named explicitly, but holds no library of any kind.
    NoLibraries,
    /// The place does not have the library.
    Absent,
    /// The system could not open the file, or it is not the library; the text says which.
    Unusable(String),
    /// The file is the toolkit's stub of the driver, which serves only for linking.
    Stub,
    /// The file is from a CUDA version that was not asked for.
    WrongVersion(Version),
    /// The system's loader would have taken the file from the working directory.
    WorkingDirectory,
    /// The file has the right name, but was built for this other CUDA major.
    WrongMajor(u32),
    /// The file is of the right major, but the process has this other build of the library open.
    OtherBuildOpen(PathBuf),
    /// The file needs another library, of which no usable copy was found; the text says which.
    LacksSibling(String),
}

impl Reason {
    /// Whether the place has the library, but not one that goes with this major and this process.
    pub(crate) fn is_mismatch(&self) -> bool {
        matches!(self, Self::WrongMajor(_) | Self::OtherBuildOpen(_) | Self::LacksSibling(_))
    }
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
            Self::Unusable(why) | Self::LacksSibling(why) => f.write_str(why),
            Self::Stub => f.write_str(
                "this is the toolkit's stub, which is only for linking; \
                 take its folder off the library path",
            ),
            Self::WrongVersion(found) if found.major() < 12 => {
                write!(f, "is from CUDA {found}, which is too old; update it")
            }
            Self::WrongVersion(found) => write!(f, "is from CUDA {found}"),
            Self::WrongMajor(found) => write!(f, "is built for CUDA {found}"),
            Self::OtherBuildOpen(open) => write!(
                f,
                "cannot be used beside {}, which this process has open; \
                 use that build, or keep it out of the process",
                open.display()
            ),
            Self::WorkingDirectory => f.write_str(
                "is in the working directory, which is never searched; \
                 remove the empty or `.` entry from LD_LIBRARY_PATH",
            ),
        }
    }
}

fn write_missing_function(
    function: &str,
    library: &'static Library,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    write!(f, "{function} is not in {library}")?;
    if let Ok(loaded) = library.load() {
        write!(f, " ({loaded})")?;
    }
    f.write_str("; it takes a newer release, or one for another platform")
}

fn write_not_found(
    library: &Library,
    attempts: &[Attempt],
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let files = library.spec.file_names(crate::folders::Platform::HOST);
    if files.is_empty() {
        return write!(f, "could not load {library}: NVIDIA has none for this operating system");
    }
    writeln!(f, "could not load {library} ({}). Tried:", files.join(" or "))?;
    for attempt in attempts {
        writeln!(f, "  {attempt}")?;
    }
    let is_mismatch = attempts.iter().any(|attempt| attempt.reason.is_mismatch());
    if crate::search_path::tried_only_the_variable(attempts) && !is_mismatch {
        return write!(f, "Correct {PATH_VARIABLE}, or unset it to search the usual places.");
    }
    if let Some(remedy) = library.spec.remedy {
        return write!(f, "{remedy}, or set {PATH_VARIABLE} to the folder that holds it.");
    }
    match (library.spec.major, library.spec.package) {
        (None, _) => f.write_str(
            "Install an NVIDIA driver for CUDA 12 or later; in a container, give it the GPU.",
        ),
        (Some(major), Some(package)) => write!(
            f,
            "Install a CUDA {major} toolkit, or run `pip install \"{package}=={major}.*\"` in the \
             active Python environment, or set {PATH_VARIABLE} to the folder that holds it."
        ),
        (Some(major), None) => write!(
            f,
            "Install a CUDA {major} toolkit, or set {PATH_VARIABLE} to the folder that holds it."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Spec;

    const NVRTC: Spec = Spec::toolkit("NVRTC", 13).files(&["a", "b"], &["a", "b"]);

    fn not_found_message(spec: Spec, origin: &'static str) -> String {
        let library = Box::leak(Box::new(Library::new(spec)));
        let attempt = Attempt { place: "folder".into(), origin, reason: Reason::Absent };
        Error::NotFound { library, attempts: vec![attempt].leak() }.to_string()
    }

    #[test]
    fn a_missing_library_lists_each_attempt_and_the_remedy() {
        assert_eq!(
            not_found_message(NVRTC, "CUDA_HOME"),
            "could not load NVRTC for CUDA 13 (a or b). Tried:\n  folder (CUDA_HOME): not there\n\
             Install a CUDA 13 toolkit, or set CUDA_LOADER_PATH to the folder that holds it."
        );
        assert_eq!(
            not_found_message(NVRTC, "CUDA_LOADER_PATH").lines().last(),
            Some("Correct CUDA_LOADER_PATH, or unset it to search the usual places.")
        );
    }

    #[test]
    fn a_missing_function_says_what_to_update() {
        static NO_FILES: Library = Library::new(Spec::toolkit("NVRTC", 13));
        let too_old = Error::DriverTooOld {
            function: "cuGreenCtxCreate",
            needs: Version::new(12, 4),
            found: Version::new(12, 0),
        };
        assert_eq!(
            too_old.to_string(),
            "cuGreenCtxCreate needs a driver for CUDA 12.4, found 12.0; update the NVIDIA driver"
        );
        assert_eq!(
            Error::MissingFunction { function: "nvrtcGetPTX", library: &NO_FILES }.to_string(),
            "nvrtcGetPTX is not in NVRTC for CUDA 13; \
             it takes a newer release, or one for another platform"
        );
    }

    #[test]
    fn a_late_search_path_says_when_to_set_it() {
        assert_eq!(
            Error::SearchPathFixed.to_string(),
            "the search path is already fixed; \
             call set_search_path once, before any other use of CUDA"
        );
    }
}
