//! Opens one candidate and decides whether it is the library that was wanted.

use std::error::Error as _;
use std::ffi::c_int;
use std::path::{Path, PathBuf};

use crate::folders::Platform;
use crate::function::GetProcAddress;
use crate::os::{self, Handle};
use crate::search::{Candidate, Source};
use crate::{Attempt, Loaded, Reason, Spec, Version};

const CUDA_ERROR_STUB_LIBRARY: c_int = 34;
/// The first driver with `cuGetProcAddress_v2`, through which every function is resolved.
const OLDEST_DRIVER: Version = Version::new(12, 0);

pub(crate) fn open(spec: &Spec, candidate: &Candidate) -> Result<Loaded, Attempt> {
    let (asked, opened) = match &candidate.source {
        Source::Refused(place, reason) => {
            return Err(candidate.refuse(place.clone(), reason.clone()));
        }
        Source::Loaded(name) => (Path::new(name), os::open_loaded(name).or(Err(Reason::Absent))),
        Source::System(name) => (Path::new(name), open_file(Path::new(name))),
        Source::File(path) => (path.as_path(), open_file(path)),
    };
    let handle = opened.map_err(|reason| candidate.refuse(asked.to_owned(), reason))?;
    let (handle, path) = os::locate(handle);
    let path = path.unwrap_or_else(|| asked.to_owned());
    let vetted = if spec.is_driver { driver(handle, &path) } else { toolkit(spec, handle, &path) };
    vetted.map_err(|reason| candidate.refuse(path, reason))
}

fn open_file(file: &Path) -> Result<Handle, Reason> {
    // SAFETY: a file with the name of one of NVIDIA's libraries, in a place where the user or the
    // system installs them, is trusted as it would be by a program linked to it.
    unsafe { os::open(file) }.map_err(|error| {
        Reason::Unusable(error.source().map_or_else(|| error.to_string(), ToString::to_string))
    })
}

fn driver(handle: Handle, path: &Path) -> Result<Loaded, Reason> {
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
    let lookup = unsafe { handle.get::<GetProcAddress>("cuGetProcAddress_v2") };
    let lookup = Some(*lookup.or(Err(lacks("cuGetProcAddress_v2")))?);
    Ok(Loaded { handle, path: path.to_owned(), version: Some(version), lookup })
}

fn toolkit(spec: &Spec, handle: Handle, path: &Path) -> Result<Loaded, Reason> {
    let version = spec.version_function.and_then(|symbol| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: `Spec::version_function` requires this type of the symbol.
        let status = unsafe {
            let get = handle.get::<unsafe extern "C" fn(*mut u32, *mut u32) -> c_int>(symbol);
            get.ok()?(&mut major, &mut minor)
        };
        (status == 0).then_some(Version::new(major, minor))
    });
    if let Some(version) = version {
        if Some(version.major()) != spec.major {
            return Err(Reason::WrongVersion(version));
        }
        if let Some(companion) = spec.companion_name(Platform::HOST, version) {
            preload(path.with_file_name(companion));
        }
    }
    Ok(Loaded { handle, path: path.to_owned(), version, lookup: None })
}

/// NVRTC 13.0 asks for its builtins by bare name, which outside the system's path finds them only
/// if they are already open. If they are missing, NVRTC's own log names the file.
fn preload(companion: PathBuf) {
    std::mem::forget(open_file(&companion));
}
