//! Asking the driver which kernels a module has.

use std::ffi::{CStr, c_char};
use std::ptr;

use crate::base::error::Result;
use crate::ffi::sys;

/// The symbols of a module's kernels, or none if the driver is older than 12.4 and cannot list
/// them.
///
/// # Safety
///
/// The module must be loaded, and its context current.
pub(crate) unsafe fn kernel_symbols(module: sys::CUmodule) -> Result<Vec<String>> {
    if sys::functions::cuModuleEnumerateFunctions.address().is_err() {
        return Ok(Vec::new());
    }
    // SAFETY: the module is loaded, and the result is all that it writes.
    let count: u32 = unsafe { get!(cuModuleGetFunctionCount(module)) }?;
    let mut kernels = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        // SAFETY: there is room for that many handles.
        unsafe { call!(cuModuleEnumerateFunctions(kernels.as_mut_ptr(), count, module)) }?;
    }
    // SAFETY: each kernel is the module's.
    kernels.into_iter().map(|kernel| unsafe { symbol_of(kernel) }).collect()
}

/// A kernel's symbol. It needs a driver for CUDA 12.3.
///
/// # Safety
///
/// The kernel's module must be loaded, and its context current.
pub(crate) unsafe fn symbol_of(kernel: sys::CUfunction) -> Result<String> {
    let mut symbol: *const c_char = ptr::null();
    // SAFETY: the kernel is loaded, and the result is all that it writes.
    unsafe { call!(cuFuncGetName(&mut symbol, kernel)) }?;
    // SAFETY: the driver gave a C string that lives as long as the module.
    Ok(unsafe { CStr::from_ptr(symbol) }.to_string_lossy().into_owned())
}
