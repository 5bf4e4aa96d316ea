//! What the driver's error log, from CUDA 12.9 on, says about a call that has just failed.
//!
//! The log is one ring of 100 entries for the whole process, other libraries' calls included. An entry
//! is `[time][thread][CUDA][severity] text`. A failed call adds its reasons, if it has any, and then
//! `Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemAlloc_v2`. Reading only after a failure keeps
//! every call that succeeds free of cost. A log in another form gives nothing.

use super::{Status, sys};
use crate::base::text::until_nul;

/// The most that `cuLogsDumpToMemory` writes.
const LOG_BYTES: usize = 25_600;

/// Whether a failure is one that callers take as an answer, or mend and try again.
fn is_expected(function: &str, status: Status) -> bool {
    match status {
        Status::CUDA_ERROR_NOT_READY
        | Status::CUDA_ERROR_OUT_OF_MEMORY
        | Status::CUDA_ERROR_NOT_FOUND
        | Status::CUDA_ERROR_DEINITIALIZED
        | Status::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED
        | Status::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED => true,
        // That is how these say "past the last parameter" and "not the driver's memory".
        Status::CUDA_ERROR_INVALID_VALUE => {
            function == "cuFuncGetParamInfo" || function.starts_with("cuPointerGetAttribute")
        }
        _ => false,
    }
}

/// The driver's reasons for this thread's last call, which was of `function` and gave `status`.
pub(super) fn reasons_for(function: &str, status: u32) -> Option<String> {
    if is_expected(function, Status(status)) {
        return None;
    }
    sys::functions::cuLogsDumpToMemory.address().ok()?;
    let (mut log, mut size) = (vec![0_u8; LOG_BYTES], LOG_BYTES);
    // SAFETY: it writes no more than the size given. This is not `call!`, whose failure comes here.
    let read = unsafe {
        sys::cuLogsDumpToMemory(std::ptr::null_mut(), log.as_mut_ptr().cast(), &mut size, 0)
    };
    (read.0 == 0).then(|| find_reasons(&until_nul(&log), function, status))?
}

fn find_reasons(log: &str, function: &str, status: u32) -> Option<String> {
    let thread = this_thread();
    let mut own_errors = log.rsplit("\n[").filter_map(|entry| {
        let (head, text) = entry.split_once("[E] ")?;
        (head.split("][").nth(1)? == thread).then_some(text.trim_end())
    });
    let (returned, from) = own_errors.next()?.strip_prefix("Returning ")?.split_once(" from ")?;
    // Either name may have a suffix, such as `_v2`.
    let is_same_function = from.split('_').next() == function.split('_').next();
    if !is_same_function || !returned.starts_with(&format!("{status} ")) {
        return None;
    }
    let mut reasons: Vec<_> =
        own_errors.take_while(|text| !text.starts_with("Returning ")).collect();
    reasons.reverse();
    (!reasons.is_empty()).then(|| reasons.join("\n"))
}

/// This thread's id as the log has it.
#[cfg(unix)]
fn this_thread() -> String {
    // SAFETY: it cannot fail.
    (unsafe { libc::pthread_self() } as usize).to_string()
}

#[cfg(windows)]
fn this_thread() -> String {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GetCurrentThreadId() -> u32;
    }
    GetCurrentThreadId().to_string()
}
