//! Each major's NVRTC behind one table, so that the choice can wait until run time.

use std::ffi::{c_char, c_int, c_void};

use cuda_loader::Library;

use crate::base::error::Result;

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

impl Output {
    /// Its bytes. `check` turns a call's name and status into its library's error.
    ///
    /// # Safety
    ///
    /// `handle` must be a live program or link of the library that this is from.
    pub(crate) unsafe fn bytes(
        &self,
        handle: Program,
        check: &dyn Fn(&str, u32) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the handle is alive, and the size is all that it writes.
        check(self.name, unsafe { (self.size)(handle, &mut size) })?;
        // One more, for the releases of nvJitLink that leave a log's NUL out of its size.
        let mut bytes = vec![0_u8; size + 1];
        if size > 0 {
            // SAFETY: it writes as many bytes as it said.
            check(self.name, unsafe { (self.read)(handle, bytes.as_mut_ptr().cast()) })?;
        }
        bytes.truncate(size);
        Ok(bytes)
    }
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

impl Nvrtc {
    /// The NVRTCs whose output the driver can load, newest first. With no driver, all of them.
    pub(crate) fn usable() -> impl Iterator<Item = &'static Self> {
        let limit = super::newest_usable_major();
        NVRTCS.iter().filter(move |nvrtc| nvrtc.major <= limit)
    }
}
