//! A driver that does nothing, so that a benchmark sees only its caller's cost. It exports its
//! functions as symbols too, since cudarc finds them by `dlsym` and not by `cuGetProcAddress`.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char};

const HANDLE: usize = 0x1000;
const INVALID_VALUE: u32 = 1;
const VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: u32 = 102;

macro_rules! functions {
    ($(($($name:ident)+) $parameters:tt $body:block)*) => {
        $($(#[unsafe(no_mangle)] extern "C" fn $name $parameters -> u32 $body)+)*

        fn find(wanted: &str) -> usize {
            let all = [$($((stringify!($name), $name as *const () as usize),)+)*];
            let base = |name: &'static str| name.split("_v").next();
            all.iter().find(|(name, _)| base(name) == Some(wanted)).map_or(0, |found| found.1)
        }
    };
}

functions! {
    (
        cuInit cuLaunchKernel cuCtxSetCurrent cuCtxSynchronize cuDevicePrimaryCtxRelease_v2
        cuEventDestroy_v2 cuEventRecord cuMemFreeAsync cuMemsetD8Async cuMemsetD32Async
        cuModuleUnload cuStreamDestroy_v2 cuStreamSynchronize cuStreamWaitEvent
        cuThreadExchangeStreamCaptureMode cuEventQuery cuMemFree_v2
    ) () { 0 }
    (
        cuCtxGetCurrent cuDevicePrimaryCtxRetain cuEventCreate cuMemAllocAsync cuModuleGetFunction
        cuModuleLoadData cuModuleLoadDataEx cuStreamCreate cuMemAlloc_v2
    ) (handle: &mut usize) { *handle = HANDLE; 0 }
    (cuDeviceGet) (device: &mut i32) { *device = 0; 0 }
    (cuDeviceGetCount) (count: &mut i32) { *count = 1; 0 }
    // With no virtual memory, cuda-core's pool needs only `cuMemAlloc`.
    (cuDeviceGetAttribute) (value: &mut i32, attribute: u32) {
        *value = i32::from(attribute != VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
        0
    }
    (cuDeviceTotalMem_v2) (bytes: &mut usize) { *bytes = 1 << 30; 0 }
    (cuDriverGetVersion) (version: &mut i32) { *version = 13000; 0 }
    // Every kernel takes three pointers and an int.
    (cuFuncGetParamInfo) (_kernel: usize, index: usize, _offset: usize, size: &mut usize) {
        [8, 8, 8, 4].get(index).map(|bytes| *size = *bytes).map_or(INVALID_VALUE, |()| 0)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetProcAddress_v2(name: *const c_char, address: &mut usize) -> u32 {
    // SAFETY: the caller passes a C string.
    *address = find(&unsafe { CStr::from_ptr(name) }.to_string_lossy());
    0
}
