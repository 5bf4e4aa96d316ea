//! Each major's NVVM behind one table, so that the choice can wait until run time.

use std::ffi::{c_char, c_int, c_void};

use cuda_loader::Library;

use super::Output;

type Program = *mut c_void;
type Text = *const c_char;

/// NVVM's functions, with its status as a number.
pub(crate) struct Nvvm {
    pub(crate) major: u32,
    pub(crate) library: &'static Library,
    pub(crate) status_name: fn(u32) -> Option<&'static str>,
    pub(crate) create: unsafe fn(*mut Program) -> u32,
    pub(crate) destroy: unsafe fn(*mut Program) -> u32,
    pub(crate) add: unsafe fn(Program, *const u8, usize, Text) -> u32,
    pub(crate) add_if_used: unsafe fn(Program, *const u8, usize, Text) -> u32,
    pub(crate) verify: unsafe fn(Program, c_int, *mut Text) -> u32,
    pub(crate) compile: unsafe fn(Program, c_int, *mut Text) -> u32,
    pub(crate) log: Output,
    pub(crate) result: Output,
}

macro_rules! nvvm {
    ($sys:ident) => {{
        use $sys::nvvm as api;
        Nvvm {
            major: $sys::CUDA_VERSION / 1000,
            library: &api::LIBRARY,
            status_name: |status| api::nvvmResult(status).name(),
            create: adapt!(api::nvvmCreateProgram: program),
            destroy: adapt!(api::nvvmDestroyProgram: program),
            add: adapt!(api::nvvmAddModuleToProgram: program, bytes, len, name),
            add_if_used: adapt!(api::nvvmLazyAddModuleToProgram: program, bytes, len, name),
            verify: adapt!(api::nvvmVerifyProgram: program, count, options),
            compile: adapt!(api::nvvmCompileProgram: program, count, options),
            log: output!(api, nvvmGetProgramLogSize, nvvmGetProgramLog),
            result: output!(api, nvvmGetCompiledResultSize, nvvmGetCompiledResult),
        }
    }};
}

/// Newest first.
pub(crate) static NVVMS: &[Nvvm] = &[
    #[cfg(feature = "cuda-13")]
    nvvm!(cuda_sys_13),
    #[cfg(feature = "cuda-12")]
    nvvm!(cuda_sys_12),
];
