use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::folders::{self, Platform};
use crate::function::GetProcAddress;
use crate::identity::{self, Forecast, Identity};
use crate::os::Handle;
use crate::search::{self, Candidate, Environment};
use crate::search_path::SearchPath;
use crate::{Attempt, Error, Spec, Version, open};

/// The CUDA driver, which the sys crates of all majors share.
pub static DRIVER: Library = Library::new(Spec::DRIVER);

/// For each major, the installations that its compilers came from. The first counts.
static COMPILERS: Mutex<Vec<(u32, PathBuf)>> = Mutex::new(Vec::new());

fn installation(compilers: &[(u32, PathBuf)], major: u32) -> Option<&Path> {
    compilers.iter().find(|(of, _)| *of == major).map(|(_, root)| root.as_path())
}

/// One of NVIDIA's libraries, opened on first use.
pub struct Library {
    pub(crate) spec: Spec,
    outcome: OnceLock<Result<Loaded, Vec<Attempt>>>,
    /// Taken as it is opened, since the file may be replaced while the old one stays in use.
    identity: OnceLock<Option<Identity>>,
}

impl Library {
    #[doc(hidden)]
    pub const fn new(spec: Spec) -> Self {
        Self { spec, outcome: OnceLock::new(), identity: OnceLock::new() }
    }

    /// Finds and opens the library. Only the first call searches; the rest repeat its outcome.
    pub fn load(&'static self) -> Result<&'static Loaded, Error> {
        let outcome = self.outcome.get_or_init(|| self.search());
        outcome.as_ref().map_err(|attempts| Error::NotFound { library: self, attempts })
    }

    /// Which file [`load`](Self::load) has opened or would open, or `None` if there is none.
    ///
    /// It opens the library only if the system's loader has a choice that cannot be foreseen. A
    /// file that `load` would turn down on opening it is still named until `load` is called.
    pub fn identity(&'static self) -> Option<Identity> {
        if self.outcome.get().is_none() {
            let compilers = COMPILERS.lock().unwrap_or_else(PoisonError::into_inner);
            let major = self.spec.major.filter(|_| self.spec.compiler);
            let root = major.and_then(|major| installation(&compilers, major));
            match identity::forecast(&self.candidates(root)) {
                Forecast::File(file) => return Identity::of(&self.spec, &file),
                Forecast::Absent => return None,
                Forecast::Unknown => {}
            }
        }
        self.load().ok()?;
        self.identity.get()?.clone()
    }

    fn search(&self) -> Result<Loaded, Vec<Attempt>> {
        let Some(major) = self.spec.major.filter(|_| self.spec.compiler) else {
            return self.first_usable(None);
        };
        // Held throughout, or two threads could each pick an installation.
        let mut compilers = COMPILERS.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = self.first_usable(installation(&compilers, major))?;
        compilers.push((major, folders::installation_of(&loaded.path)));
        Ok(loaded)
    }

    fn candidates(&self, compilers: Option<&Path>) -> Vec<Candidate> {
        let environment = Environment {
            platform: Platform::HOST,
            explicit: SearchPath::current(),
            variable: &|name| std::env::var_os(name),
            compilers,
        };
        search::candidates(&self.spec, &environment)
    }

    fn first_usable(&self, compilers: Option<&Path>) -> Result<Loaded, Vec<Attempt>> {
        let mut attempts = Vec::new();
        for candidate in self.candidates(compilers) {
            match open::open(&self.spec, &candidate) {
                Ok(loaded) => {
                    self.identity.get_or_init(|| Identity::of(&self.spec, &loaded.path));
                    return Ok(loaded);
                }
                Err(attempt) => attempts.push(attempt),
            }
        }
        Err(attempts)
    }
}

/// Its name, with the toolkit's major if it belongs to one.
impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.spec.name)?;
        self.spec.major.map_or(Ok(()), |major| write!(f, " for CUDA {major}"))
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Library({self})")
    }
}

/// A library that is open.
#[derive(Debug)]
pub struct Loaded {
    pub(crate) handle: Handle,
    pub(crate) path: PathBuf,
    pub(crate) version: Option<Version>,
    /// The driver's own way to find functions.
    pub(crate) lookup: Option<GetProcAddress>,
}

impl Loaded {
    /// The file that it came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The CUDA version that it reports. The driver and NVRTC always do, and most libraries do not.
    pub fn version(&self) -> Option<Version> {
        self.version
    }
}

/// Its version and path.
impl fmt::Display for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.version.map_or(Ok(()), |version| write!(f, "{version} at "))?;
        self.path.display().fmt(f)
    }
}
