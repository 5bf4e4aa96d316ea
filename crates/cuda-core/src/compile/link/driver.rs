//! Running the driver's own linker.

use std::ffi::c_void;
use std::ptr;

use super::nvjitlink::ADVICE;
use super::part::{Form, Part};
use super::whole_program;
use crate::base::arch::{Arch, Suffix};
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::text::until_nul;
use crate::compile::stack::on_compiler_stack;
use crate::device::Device;
use crate::ffi::Status;
use crate::ffi::sys::{CUjit_option as Setting, CUjitInputType as Input, CUlinkState};

const LOG_BYTES: usize = 16 << 10;
const CU_COMPUTE_ACCELERATED_TARGET_BASE: usize = 0x10000;

/// Links with `cuLinkComplete`, and gives the cubin and the warnings.
pub(super) fn link(device: &Device, arch: Arch, parts: &[Part]) -> Result<(Vec<u8>, String)> {
    on_compiler_stack(|| link_on_this_thread(device, arch, parts))
}

fn link_on_this_thread(device: &Device, arch: Arch, parts: &[Part]) -> Result<(Vec<u8>, String)> {
    let _current = device.enter()?;
    let mut log = vec![0_u8; LOG_BYTES];
    let capability = arch.compute_capability();
    let target = (capability.major() * 10 + capability.minor()) as usize;
    let mut settings = [
        Setting::CU_JIT_ERROR_LOG_BUFFER,
        Setting::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        Setting::CU_JIT_TARGET,
    ];
    let mut values: [*mut c_void; 3] = [
        log.as_mut_ptr().cast(),
        ptr::without_provenance_mut(LOG_BYTES),
        ptr::without_provenance_mut(CU_COMPUTE_ACCELERATED_TARGET_BASE + target),
    ];
    // With no target, it is the context's.
    let count = if arch.suffix == Suffix::Specific { 3 } else { 2 };
    let mut state = ptr::null_mut();
    // SAFETY: the log has the size given, and it and both lists outlive the link.
    unsafe { call!(cuLinkCreate(count, settings.as_mut_ptr(), values.as_mut_ptr(), &mut state)) }?;
    // SAFETY: the link is alive until the next line, and is not used after it.
    let cubin = unsafe {
        let cubin = complete(state, arch, parts);
        log_failure("destroy a link", call!(cuLinkDestroy(state)));
        cubin
    };
    let log = until_nul(&log);
    let explain = |error: Error| match error.kind() {
        ErrorKind::Fatal | ErrorKind::OutOfMemory => error,
        _ if log.is_empty() => error,
        _ => error.with_kind(ErrorKind::Compilation).with_advice(ADVICE).with_log(&log),
    };
    Ok((cubin.map_err(explain)?, log))
}

/// # Safety
///
/// The link must be alive.
unsafe fn complete(state: CUlinkState, arch: Arch, parts: &[Part]) -> Result<Vec<u8>> {
    for part in parts {
        let form = match part.form {
            Form::Cubin => Input::CU_JIT_INPUT_CUBIN,
            Form::Ptx => Input::CU_JIT_INPUT_PTX,
            Form::LtoIr => Input::CU_JIT_INPUT_NVVM,
            Form::Fatbin => Input::CU_JIT_INPUT_FATBINARY,
            Form::Object => Input::CU_JIT_INPUT_OBJECT,
            Form::Library => Input::CU_JIT_INPUT_LIBRARY,
        };
        let ((bytes, len), name) = (part.data(), part.name.as_ptr());
        // SAFETY: the part is whole and of that form, and the driver only reads it.
        unsafe {
            call!(cuLinkAddData(
                state,
                form,
                bytes.cast_mut(),
                len,
                name,
                0,
                ptr::null_mut(),
                ptr::null_mut()
            ))
        }
        .map_err(|error| match error.is(Status::CUDA_ERROR_NO_BINARY_FOR_GPU) {
            true if part.form == Form::Fatbin => whole_program::refusal(part, arch)
                .with_status(Status::CUDA_ERROR_NO_BINARY_FOR_GPU.0),
            _ => error,
        })?;
    }
    let (mut cubin, mut len) = (ptr::null_mut(), 0);
    // SAFETY: on success it gives that many bytes, which live as long as the link.
    unsafe {
        call!(cuLinkComplete(state, &mut cubin, &mut len))?;
        Ok(std::slice::from_raw_parts(cubin.cast::<u8>(), len).to_vec())
    }
}
