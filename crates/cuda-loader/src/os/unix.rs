use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use libloading::os::unix::Library as Handle;
use libloading::os::unix::{RTLD_LAZY, RTLD_LOCAL};

const FLAGS: c_int = RTLD_LAZY | RTLD_LOCAL;
const RTLD_NOLOAD: c_int = if cfg!(target_os = "linux") { 4 } else { 0x10 };

// Declared here, as the `libc` crate would add a tenth to every dependant's build.
#[cfg(target_os = "linux")]
unsafe extern "C" {
    pub(crate) fn dlinfo(handle: *mut c_void, request: c_int, answer: *mut c_void) -> c_int;
}

pub(crate) fn open_loaded(name: &str) -> Result<Handle, libloading::Error> {
    // SAFETY: with RTLD_NOLOAD nothing is loaded, so no initializer runs.
    unsafe { Handle::open(Some(name), FLAGS | RTLD_NOLOAD) }
}

/// Opens a path, or a bare name on the system's search path.
///
/// # Safety
///
/// The file's initializers must be sound to run.
pub(crate) unsafe fn open(file: &Path) -> Result<Handle, libloading::Error> {
    // SAFETY: the caller vouches for the initializers.
    unsafe { Handle::open(Some(file), FLAGS) }
}

/// The file that a handle came from, with the handle given back.
#[cfg(target_os = "linux")]
pub(crate) fn locate(handle: Handle) -> (Handle, Option<PathBuf>) {
    /// The leading fields of `struct link_map`, which are public ABI.
    #[repr(C)]
    struct LinkMap {
        _base: usize,
        name: *const c_char,
    }
    const RTLD_DI_LINKMAP: c_int = 2;
    let raw = handle.into_raw();
    let mut map: *const LinkMap = std::ptr::null();
    // SAFETY: `raw` is an open handle. On success `map` and its name live as long as it does.
    unsafe {
        let found = dlinfo(raw, RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
        let path = found.then(|| OsStr::from_bytes(CStr::from_ptr((*map).name).to_bytes()).into());
        (Handle::from_raw(raw), path)
    }
}

/// CUDA has no other Unix; this only lets dependants build there.
#[cfg(not(target_os = "linux"))]
pub(crate) fn locate(handle: Handle) -> (Handle, Option<PathBuf>) {
    (handle, None)
}
