//! Spelling a path for NVRTC on Windows, which opens files by names in the system's code page.

use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};

const CP_ACP: u32 = 0;
/// A character that the code page lacks becomes `?`, and not one that only looks like it.
const WC_NO_BEST_FIT_CHARS: u32 = 0x400;
const LONGEST_PATH: usize = 32_768;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetShortPathNameW(long: *const u16, short: *mut u16, capacity: u32) -> u32;
    fn WideCharToMultiByte(
        code_page: u32,
        flags: u32,
        wide: *const u16,
        wide_len: i32,
        bytes: *mut u8,
        capacity: i32,
        replacement: *const u8,
        was_replaced: *mut i32,
    ) -> i32;
}

/// The bytes by which NVRTC can open a path.
///
/// A path that is not ASCII goes by its short (8.3) name where the volume keeps those, since no code
/// page has every character.
pub(super) fn in_code_page(path: &Path) -> Vec<u8> {
    let as_given = path.as_os_str().as_encoded_bytes();
    // A NUL is left for the caller to report.
    if as_given.is_ascii() || as_given.contains(&0) {
        return as_given.to_vec();
    }
    let long: Vec<_> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut short = vec![0; LONGEST_PATH];
    // SAFETY: `long` ends in a NUL, and `short` has the capacity given.
    let len = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), LONGEST_PATH as u32) };
    let short = short.get(..len as usize).filter(|name| !name.is_empty());
    let wide = short.unwrap_or(&long[..LONGEST_PATH.min(long.len() - 1)]);
    // No code page takes more than four bytes for a character.
    let mut bytes = vec![0; 4 * wide.len()];
    // SAFETY: both buffers have the lengths given, and the last two arguments are optional.
    let len = unsafe {
        WideCharToMultiByte(
            CP_ACP,
            WC_NO_BEST_FIT_CHARS,
            wide.as_ptr(),
            wide.len() as i32,
            bytes.as_mut_ptr(),
            bytes.len() as i32,
            null(),
            null_mut(),
        )
    };
    if len > 0 { bytes[..len as usize].to_vec() } else { as_given.to_vec() }
}
