//! Opening libraries with `LoadLibraryExW`.

use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};

pub(crate) use libloading::os::windows::Library as Handle;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};
use windows_sys::Win32::System::LibraryLoader::{
    GetModuleFileNameW, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR,
};

/// Opens a library only if the process already has it loaded.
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

// Windows always binds every symbol at once.
pub(crate) use open as open_now;

/// Asks Windows which file a handle was loaded from, and gives the handle back with the answer.
pub(crate) fn path_of(handle: Handle) -> (Handle, Option<PathBuf>) {
    const LONGEST_PATH: u32 = 32_768;
    let raw = handle.into_raw();
    let mut name = vec![0; LONGEST_PATH as usize];
    // SAFETY: `raw` is an open handle, and `name` has the capacity given.
    let len = unsafe { GetModuleFileNameW(raw as HMODULE, name.as_mut_ptr(), LONGEST_PATH) };
    // SAFETY: `raw` came from `into_raw`, and nothing else owns it.
    let handle = unsafe { Handle::from_raw(raw) };
    name.truncate(len as usize);
    (handle, (len > 0).then(|| OsString::from_wide(&name).into()))
}

/// A file's number on its volume and its time of change, which the standard library does not give.
///
/// The time of creation is no substitute: NTFS hands it on to a file that replaces another.
pub(crate) fn index_and_change_time(file: &Path) -> Option<([u32; 2], i64)> {
    let file = std::fs::File::open(file).ok()?;
    let mut about = BY_HANDLE_FILE_INFORMATION::default();
    let mut times = FILE_BASIC_INFO::default();
    let size = size_of::<FILE_BASIC_INFO>() as u32;
    let handle = file.as_raw_handle();
    // SAFETY: the handle is open, and each call is given the struct that it fills.
    let succeeded = unsafe {
        GetFileInformationByHandle(handle, &mut about) != 0
            && GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), size)
                != 0
    };
    succeeded.then_some(([about.nFileIndexHigh, about.nFileIndexLow], times.ChangeTime))
}
