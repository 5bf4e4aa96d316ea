use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};

pub(crate) use libloading::os::windows::Library as Handle;
use libloading::os::windows::{LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR};

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetModuleFileNameW(module: isize, name: *mut u16, capacity: u32) -> u32;
}

pub(crate) fn open_loaded(name: &str) -> Result<Handle, libloading::Error> {
    Handle::open_already_loaded(name)
}

/// Opens a path, or a bare name in the program's folder or System32.
///
/// # Safety
///
/// The file's initializers must be sound to run.
pub(crate) unsafe fn open(file: &Path) -> Result<Handle, libloading::Error> {
    // Unlike the default search, these flags leave out the working directory.
    let mut flags = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
    if file.is_absolute() {
        flags |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
    }
    // SAFETY: the caller vouches for the initializers.
    unsafe { Handle::load_with_flags(file, flags) }
}

/// The file that a handle came from, with the handle given back.
pub(crate) fn locate(handle: Handle) -> (Handle, Option<PathBuf>) {
    const LONGEST_PATH: u32 = 32_768;
    let raw = handle.into_raw();
    let mut name = vec![0; LONGEST_PATH as usize];
    // SAFETY: `raw` is an open handle, and `name` has the capacity given.
    let (handle, len) = unsafe {
        (Handle::from_raw(raw), GetModuleFileNameW(raw, name.as_mut_ptr(), LONGEST_PATH))
    };
    name.truncate(len as usize);
    (handle, (len > 0).then(|| OsString::from_wide(&name).into()))
}
