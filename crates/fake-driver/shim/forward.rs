//! The file that the loader opens. It forwards to the fake, which lives in the test program, where
//! tests can look at it. Until the fake is installed, it answers as the toolkit's stub does.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

type Lookup = unsafe extern "C" fn(*const c_char, *mut *mut c_void, i32) -> u32;

const STUB_LIBRARY: u32 = 34;

static FAKE: OnceLock<(i32, Lookup)> = OnceLock::new();

#[unsafe(no_mangle)]
extern "C" fn install_fake(version: i32, lookup: Lookup) {
    FAKE.get_or_init(|| (version, lookup));
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut i32) -> u32 {
    FAKE.get().map(|fake| *version = fake.0).map_or(STUB_LIBRARY, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress_v2(
    name: *const c_char,
    address: *mut *mut c_void,
    version: i32,
    _flags: u64,
    _detail: *mut i32,
) -> u32 {
    // SAFETY: the arguments are the caller's.
    FAKE.get().map_or(STUB_LIBRARY, |fake| unsafe { fake.1(name, address, version) })
}
