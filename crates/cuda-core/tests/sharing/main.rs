//! The tests of memory that is shared with other APIs and processes, and of batched prefetches.
//!
//! On a GPU, those under `real_graphics` also need the Vulkan and EGL loaders.

#![cfg(target_os = "linux")]

#[macro_use]
#[allow(dead_code, unused_imports, reason = "it serves the main suite too")]
#[path = "../suite/support/mod.rs"]
mod support;

mod batches;
mod egl;
mod external;
mod multicast;
mod opengl;
mod processes;
mod vulkan;

use std::ffi::CStr;

/// A function of a system library, which stays loaded.
///
/// # Safety
///
/// `F` must be the function's type.
unsafe fn system_function<F: Copy>(library: &str, name: &CStr) -> F {
    // SAFETY: the library is a system's own, and the caller vouches for the type.
    unsafe {
        let library = Box::leak(Box::new(libloading::Library::new(library).unwrap()));
        *library.get::<F>(name).unwrap()
    }
}
