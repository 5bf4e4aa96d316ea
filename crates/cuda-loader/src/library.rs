//! A library that is searched for once, and then stays open.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::folders;
use crate::function::GetProcAddress;
use crate::identity::Identity;
use crate::os::Handle;
use crate::prediction::{self, Prediction};
use crate::search::{self, Candidate, Environment};
use crate::{Attempt, Error, Spec, Version, open};

/// The CUDA driver, which the sys crates of all majors share.
pub static DRIVER: Library = Library::new(Spec::DRIVER);

/// For each CUDA major, the installation that its first compiler library was loaded from.
///
/// Compilers such as NVRTC and nvJitLink read each other's output, so all must come from there.
static COMPILER_ROOTS: Mutex<BTreeMap<u32, PathBuf>> = Mutex::new(BTreeMap::new());

/// Held while a library's major or siblings are checked and it is opened, or two threads could each
/// find the way clear for another major's. It is never held together with [`COMPILER_ROOTS`].
static PREPARING: Mutex<()> = Mutex::new(());

/// One of NVIDIA's libraries, opened on first use.
pub struct Library {
    pub(crate) spec: Spec,
    outcome: OnceLock<Result<Loaded, Vec<Attempt>>>,
    /// Recorded when the library is opened, since its file may be replaced while it stays in use.
    identity: OnceLock<Option<Identity>>,
}

impl Library {
    #[doc(hidden)]
    pub const fn new(spec: Spec) -> Self {
        Self { spec, outcome: OnceLock::new(), identity: OnceLock::new() }
    }

    /// Finds and opens the library. Only the first call searches; the rest repeat its outcome.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], with every place that was tried, if there is no usable copy.
    pub fn load(&'static self) -> Result<&'static Loaded, Error> {
        let outcome = self.outcome.get_or_init(|| self.search());
        outcome.as_ref().map_err(|attempts| Error::NotFound { library: self, attempts })
    }

    /// Which file [`load`](Self::load) has opened or would open, or `None` if there is none.
    ///
    /// This opens the library only if the choice of the system's loader cannot be predicted. A file
    /// that `load` would reject on opening it is still named until `load` is called.
    pub fn identity(&'static self) -> Option<Identity> {
        if self.outcome.get().is_none() {
            let compiler_roots = COMPILER_ROOTS.lock().unwrap_or_else(PoisonError::into_inner);
            let major = self.spec.major.filter(|_| self.spec.compiler);
            let root = major.and_then(|major| compiler_roots.get(&major));
            match prediction::predict(&self.candidates(root.map(PathBuf::as_path))) {
                Prediction::File(file) => return Identity::of(&self.spec, &file),
                Prediction::Absent => return None,
                Prediction::Unknown => {}
            }
        }
        self.load().ok()?;
        self.identity.get()?.clone()
    }

    fn search(&self) -> Result<Loaded, Vec<Attempt>> {
        let Some(major) = self.spec.major.filter(|_| self.spec.compiler) else {
            let lock = || PREPARING.lock().unwrap_or_else(PoisonError::into_inner);
            let _preparing = self.spec.needs_preparing().then(lock);
            return self.first_usable(None);
        };
        // The lock is held during the search, or two threads could each pick an installation.
        let mut compiler_roots = COMPILER_ROOTS.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = self.first_usable(compiler_roots.get(&major).map(PathBuf::as_path))?;
        compiler_roots.entry(major).or_insert_with(|| folders::installation_of(&loaded.path));
        Ok(loaded)
    }

    fn candidates(&self, compiler_root: Option<&Path>) -> Vec<Candidate> {
        search::candidates(&self.spec, &Environment::host(compiler_root))
    }

    fn first_usable(&self, compiler_root: Option<&Path>) -> Result<Loaded, Vec<Attempt>> {
        let mut attempts = Vec::new();
        for candidate in self.candidates(compiler_root) {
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

/// Writes the library's name, with the CUDA major if the library is part of a toolkit.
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
    /// The siblings and parts that were opened for it.
    pub(crate) siblings: Vec<Handle>,
    pub(crate) path: PathBuf,
    pub(crate) version: Option<Version>,
    /// `cuGetProcAddress_v2`, if the library is the driver.
    pub(crate) get_proc_address: Option<GetProcAddress>,
}

impl Loaded {
    pub(crate) fn into_handles(self) -> Vec<Handle> {
        std::iter::once(self.handle).chain(self.siblings).collect()
    }

    /// The file that the library was loaded from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The CUDA version that the library reports, if it reports one.
    ///
    /// The driver and NVRTC always do, and most other libraries do not.
    pub fn version(&self) -> Option<Version> {
        self.version
    }
}

/// Writes the library's version, if it has one, and its path.
impl fmt::Display for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.version.map_or(Ok(()), |version| write!(f, "{version} at "))?;
        self.path.display().fmt(f)
    }
}
