//! Giving NVIDIA's compilers and linkers a stack of ample size.

use std::{panic, thread};

use crate::base::error::{Error, ErrorKind, Result};

/// The compilers recurse once for each level of an expression, and an overflow aborts the process.
/// This is address space: only the pages that a compile touches take memory.
const COMPILER_STACK_BYTES: usize = 512 << 20;

/// Runs a compiler or a linker on a thread of its own, and waits for it.
///
/// The caller's stack may be as small as 2 MiB, which a polynomial of degree 300 overflows. The
/// thread starts with no current context, so `work` must enter the device if it calls the driver.
pub(super) fn on_compiler_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("cuda-compiler".to_owned());
        let compiler = builder.stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, work);
        let compiler = compiler.map_err(|error| {
            let message = format!(
                "cannot start the compiler's thread, whose stack is {} MiB: {error}",
                COMPILER_STACK_BYTES >> 20
            );
            Error::new(ErrorKind::OutOfMemory, message).with_advice(
                "raise the process's limits on threads and address space (`ulimit -u -v`)",
            )
        })?;
        compiler.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
