//! Each major's NVRTC behind one table, so that the choice can wait until run time.

use std::ffi::{c_char, c_int, c_void};

use cuda_loader::Library;

type Program = *mut c_void;
type Text = *const c_char;

/// NVRTC's functions, with its status as a number.
pub(crate) struct Nvrtc {
    pub(crate) major: u32,
    pub(crate) library: &'static Library,
    pub(crate) status_name: fn(u32) -> Option<&'static str>,
    pub(crate) arch_count: unsafe fn(*mut c_int) -> u32,
    pub(crate) archs: unsafe fn(*mut c_int) -> u32,
    pub(crate) create: unsafe fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> u32,
    pub(crate) destroy: unsafe fn(*mut Program) -> u32,
    pub(crate) compile: unsafe fn(Program, c_int, *const Text) -> u32,
    pub(crate) add_name: unsafe fn(Program, Text) -> u32,
    pub(crate) lowered_name: unsafe fn(Program, Text, *mut Text) -> u32,
    pub(crate) log: Output,
    pub(crate) lto_ir: Output,
    pub(crate) ptx: Output,
    pub(crate) cubin: Output,
}

/// Something that a program or a link gives out: first its size, then its bytes.
pub(crate) struct Output {
    pub(crate) name: &'static str,
    pub(crate) size: unsafe fn(Program, *mut usize) -> u32,
    pub(crate) read: unsafe fn(Program, *mut c_char) -> u32,
}

/// An `unsafe fn` that calls the one named, with handles cast and the status unwrapped.
macro_rules! adapt {
    ($function:path: $($argument:ident),*) => {
        // SAFETY: the field's own type is `unsafe fn`, with the C function's contract.
        |$($argument),*| unsafe { $function($($argument as _),*).0 }
    };
}

macro_rules! output {
    ($api:ident, $size:ident, $read:ident) => {
        Output {
            name: stringify!($read),
            size: adapt!($api::$size: program, size),
            read: adapt!($api::$read: program, bytes),
        }
    };
}

macro_rules! nvrtc {
    ($sys:ident) => {{
        use $sys::nvrtc as api;
        Nvrtc {
            major: $sys::CUDA_VERSION / 1000,
            library: &api::LIBRARY,
            status_name: |status| api::nvrtcResult(status).name(),
            arch_count: adapt!(api::nvrtcGetNumSupportedArchs: count),
            archs: adapt!(api::nvrtcGetSupportedArchs: archs),
            create: adapt!(api::nvrtcCreateProgram: program, source, name, count, headers, names),
            destroy: adapt!(api::nvrtcDestroyProgram: program),
            compile: adapt!(api::nvrtcCompileProgram: program, count, options),
            add_name: adapt!(api::nvrtcAddNameExpression: program, expression),
            lowered_name: adapt!(api::nvrtcGetLoweredName: program, expression, name),
            lto_ir: output!(api, nvrtcGetLTOIRSize, nvrtcGetLTOIR),
            log: output!(api, nvrtcGetProgramLogSize, nvrtcGetProgramLog),
            ptx: output!(api, nvrtcGetPTXSize, nvrtcGetPTX),
            cubin: output!(api, nvrtcGetCUBINSize, nvrtcGetCUBIN),
        }
    }};
}

/// Newest first.
pub(crate) static NVRTCS: &[Nvrtc] = &[
    #[cfg(feature = "cuda-13")]
    nvrtc!(cuda_sys_13),
    #[cfg(feature = "cuda-12")]
    nvrtc!(cuda_sys_12),
];
