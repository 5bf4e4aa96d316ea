use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) use libloading::os::unix::Library as Handle;

const FLAGS: libc::c_int = libc::RTLD_LAZY | libc::RTLD_LOCAL;

pub(crate) fn open_loaded(name: &str) -> Result<Handle, libloading::Error> {
    // SAFETY: with RTLD_NOLOAD nothing is loaded, so no initializer runs.
    unsafe { Handle::open(Some(name), FLAGS | libc::RTLD_NOLOAD) }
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
        name: *const libc::c_char,
    }
    let raw = handle.into_raw();
    let mut map: *const LinkMap = std::ptr::null();
    // SAFETY: `raw` is an open handle. On success `map` and its name live as long as it does.
    unsafe {
        let found = libc::dlinfo(raw, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
        let path = found.then(|| OsStr::from_bytes(CStr::from_ptr((*map).name).to_bytes()).into());
        (Handle::from_raw(raw), path)
    }
}

/// CUDA has no other Unix; this only lets dependants build there.
#[cfg(not(target_os = "linux"))]
pub(crate) fn locate(handle: Handle) -> (Handle, Option<PathBuf>) {
    (handle, None)
}
