//! The `libcuda.so.1` that the loader opens in tests. It forwards `cuGetProcAddress_v2` to the fake
//! driver, which lives in the test program so that tests can inspect its state. Until
//! `install_fake` is called, it returns `CUDA_ERROR_STUB_LIBRARY`, as the toolkit's stub does.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

type Lookup = unsafe extern "C" fn(*const c_char, *mut *mut c_void, i32) -> u32;

const STUB_LIBRARY: u32 = 34;

/// The fake driver's encoded CUDA version, and its `cuGetProcAddress`.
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
    // SAFETY: the caller passes a C string and a writable address, which is all that the fake needs.
    FAKE.get().map_or(STUB_LIBRARY, |fake| unsafe { fake.1(name, address, version) })
}
