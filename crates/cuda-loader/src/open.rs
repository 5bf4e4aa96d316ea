//! Opens one candidate and decides whether it is the library that was wanted.

use std::error::Error as _;
use std::ffi::c_int;
use std::path::{Path, PathBuf};

use crate::folders::Platform;
use crate::function::GetProcAddress;
use crate::os::{self, Handle};
use crate::search::{Candidate, Source};
use crate::{Attempt, Loaded, Reason, Spec, Version, siblings};

const CUDA_ERROR_STUB_LIBRARY: c_int = 34;
/// The first driver with `cuGetProcAddress_v2`, through which every function is resolved.
const OLDEST_DRIVER: Version = Version::new(12, 0);

pub(crate) fn open(spec: &Spec, candidate: &Candidate) -> Result<Loaded, Attempt> {
    let mut siblings = None;
    let (requested, opened) = match &candidate.source {
        Source::Rejected(place, reason) => {
            return Err(candidate.reject(place.clone(), reason.clone()));
        }
        Source::Loaded(name) => (Path::new(name), os::open_loaded(name).or(Err(Reason::Absent))),
        Source::System(name) => (Path::new(name), open_file(Path::new(name))),
        Source::File(path) => {
            let opened = siblings::prepare(spec, path).and_then(|handles| {
                siblings = Some(handles);
                if spec.needs.is_empty() { open_file(path) } else { open_file_now(path) }
            });
            (path.as_path(), opened)
        }
    };
    let handle = opened.map_err(|reason| candidate.reject(requested.to_owned(), reason))?;
    let (handle, path) = os::path_of(handle);
    let path = path.unwrap_or_else(|| requested.to_owned());
    let checked = if spec.is_driver {
        check_driver(handle, &path)
    } else {
        // Where the system chose the file, it is known only now.
        let siblings = siblings.map_or_else(|| siblings::prepare(spec, &path), Ok);
        siblings.and_then(|siblings| check_toolkit_library(spec, handle, siblings, &path))
    };
    checked.map_err(|reason| candidate.reject(path, reason))
}

pub(crate) fn open_file(file: &Path) -> Result<Handle, Reason> {
    // SAFETY: a file with the name of one of NVIDIA's libraries, in a place where the user or the
    // system installs them, is trusted as it would be by a program linked to it.
    unsafe { os::open(file) }.map_err(unusable)
}

/// Binds every symbol at once. A sibling that is too old to have one is then an error here, and does
/// not end the process in some later call.
fn open_file_now(file: &Path) -> Result<Handle, Reason> {
    // SAFETY: as in `open_file`.
    unsafe { os::open_now(file) }.map_err(unusable)
}

fn unusable(error: libloading::Error) -> Reason {
    Reason::Unusable(error.source().map_or_else(|| error.to_string(), ToString::to_string))
}

/// Accepts a file as the driver if `cuDriverGetVersion` works and reports CUDA 12 or later.
fn check_driver(handle: Handle, path: &Path) -> Result<Loaded, Reason> {
    let lacks = |name| Reason::Unusable(format!("is not a CUDA driver: it lacks {name}"));
    let mut encoded = 0;
    // SAFETY: this is cuDriverGetVersion's type, and it may be called before cuInit.
    let status = unsafe {
        let get = handle.get::<unsafe extern "C" fn(*mut c_int) -> c_int>("cuDriverGetVersion");
        get.or(Err(lacks("cuDriverGetVersion")))?(&mut encoded)
    };
    let version = match status {
        0 => Version::from_encoded(encoded.unsigned_abs()),
        CUDA_ERROR_STUB_LIBRARY => return Err(Reason::Stub),
        _ => return Err(Reason::Unusable(format!("cuDriverGetVersion gave status {status}"))),
    };
    if version < OLDEST_DRIVER {
        return Err(Reason::WrongVersion(version));
    }
    // SAFETY: this is the symbol's type. The copy is stored beside the handle that keeps it valid.
    let symbol = unsafe { handle.get::<GetProcAddress>("cuGetProcAddress_v2") };
    let get_proc_address = Some(*symbol.or(Err(lacks("cuGetProcAddress_v2")))?);
    let (path, version) = (path.to_owned(), Some(version));
    Ok(Loaded { handle, siblings: Vec::new(), path, version, get_proc_address })
}

/// Accepts a library other than the driver, unless it reports another CUDA major.
fn check_toolkit_library(
    spec: &Spec,
    handle: Handle,
    siblings: Vec<Handle>,
    path: &Path,
) -> Result<Loaded, Reason> {
    let version = spec.version_function.and_then(|symbol| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: `Spec::version_function` requires this type of the symbol.
        let status = unsafe {
            let get = handle.get::<unsafe extern "C" fn(*mut u32, *mut u32) -> c_int>(symbol);
            get.ok()?(&mut major, &mut minor)
        };
        (status == 0).then_some(Version::new(major, minor))
    });
    // cuDNN asks first for parts with its full version in their names, which the system may have
    // from another major. Only its answer shows which it took.
    let version = version.or_else(|| {
        // SAFETY: `Spec::runtime_version_function` requires this type of the symbol.
        let encoded = unsafe {
            handle.get::<unsafe extern "C" fn() -> usize>(spec.runtime_version_function?).ok()?()
        };
        Some(Version::from_encoded(encoded.try_into().ok()?))
    });
    if let Some(version) = version {
        if Some(version.major()) != spec.major {
            return Err(Reason::WrongVersion(version));
        }
        if let Some(companion) = spec.companion_name(Platform::HOST, version) {
            preload_companion(path.with_file_name(companion));
        }
    }
    Ok(Loaded { handle, siblings, path: path.to_owned(), version, get_proc_address: None })
}

/// Opens a library's companion file, and leaves it open.
///
/// NVRTC 13.0 opens its builtins by bare name, so outside the system's path it finds them only if
/// they are already open. A failure is ignored here, since NVRTC's own log names the missing file.
fn preload_companion(companion: PathBuf) {
    std::mem::forget(open_file(&companion));
}
