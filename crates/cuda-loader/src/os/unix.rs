//! Opening libraries with `dlopen`.

use std::ffi::c_int;
use std::path::{Path, PathBuf};

pub(crate) use libloading::os::unix::Library as Handle;

const FLAGS: c_int = libc::RTLD_LAZY | libc::RTLD_LOCAL;

/// Opens a library only if the process already has it loaded.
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

/// Opens a path, and fails unless every symbol that it uses can be bound.
///
/// # Safety
///
/// As for [`open`].
pub(crate) unsafe fn open_now(file: &Path) -> Result<Handle, libloading::Error> {
    // SAFETY: the caller vouches for the initializers.
    unsafe { Handle::open(Some(file), libc::RTLD_NOW | libc::RTLD_LOCAL) }
}

/// Asks `dlinfo` which file a handle was loaded from, and gives the handle back with the answer.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn path_of(handle: Handle) -> (Handle, Option<PathBuf>) {
    use std::ffi::{CStr, OsStr, c_char};
    use std::os::unix::ffi::OsStrExt;

    /// The leading fields of `struct link_map`, which are public ABI. The `libc` crate lacks it.
    #[repr(C)]
    struct LinkMap {
        _base: usize,
        name: *const c_char,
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

/// Gives the handle back with no path. NVIDIA's libraries need Linux with glibc, so this only lets
/// dependants build on other systems.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn path_of(handle: Handle) -> (Handle, Option<PathBuf>) {
    (handle, None)
}
