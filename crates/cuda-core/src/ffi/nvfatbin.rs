//! Each major's nvFatbin behind one table, so that the choice can wait until run time.

use std::ffi::{c_char, c_void};

use cuda_loader::Library;

use super::Output;

type Handle = *mut c_void;
type Text = *const c_char;

/// nvFatbin's functions, with its status as a number.
pub(crate) struct NvFatbin {
    pub(crate) major: u32,
    pub(crate) library: &'static Library,
    pub(crate) status_name: fn(u32) -> Option<&'static str>,
    pub(crate) create: unsafe fn(*mut Handle, *mut Text, usize) -> u32,
    pub(crate) destroy: unsafe fn(*mut Handle) -> u32,
    pub(crate) add_cubin: unsafe fn(Handle, *const u8, usize, Text, Text) -> u32,
    pub(crate) add_ptx: unsafe fn(Handle, *const u8, usize, Text, Text, Text) -> u32,
    pub(crate) add_lto_ir: unsafe fn(Handle, *const u8, usize, Text, Text, Text) -> u32,
    pub(crate) result: Output,
}

macro_rules! nvfatbin {
    ($sys:ident) => {{
        use $sys::nvfatbin as api;
        NvFatbin {
            major: $sys::CUDA_VERSION / 1000,
            library: &api::LIBRARY,
            status_name: |status| api::nvFatbinResult(status).name(),
            create: adapt!(api::nvFatbinCreate: handle, options, count),
            destroy: adapt!(api::nvFatbinDestroy: handle),
            add_cubin: adapt!(api::nvFatbinAddCubin: handle, bytes, len, arch, name),
            add_ptx: adapt!(api::nvFatbinAddPTX: handle, bytes, len, arch, name, options),
            add_lto_ir: adapt!(api::nvFatbinAddLTOIR: handle, bytes, len, arch, name, options),
            result: output!(api, nvFatbinSize, nvFatbinGet),
        }
    }};
}

/// Newest first.
pub(crate) static NVFATBINS: &[NvFatbin] = &[
    #[cfg(feature = "cuda-13")]
    nvfatbin!(cuda_sys_13),
    #[cfg(feature = "cuda-12")]
    nvfatbin!(cuda_sys_12),
];
