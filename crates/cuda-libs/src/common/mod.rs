//! What the wrappers of all libraries share.

pub(crate) mod cache;
pub(crate) mod first_use;
pub(crate) mod library;
pub(crate) mod retry;
pub(crate) mod shipped;

use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_core::{Args, Error, ErrorKind, Kernel, LaunchConfig, Result, Stream, ext};

/// An error about an argument. The message names the operand and the rule that it breaks.
#[cold]
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// A size as the integer that a library takes it in. `what` names it, as in "the number of rows of a".
#[inline]
pub(crate) fn narrow<I: TryFrom<usize>>(what: &str, size: usize) -> Result<I> {
    I::try_from(size).map_err(|_| {
        let integer = std::any::type_name::<I>();
        invalid(format!("{what} is {size}, but the library takes it as an {integer}"))
            .with_advice("divide the work into parts")
    })
}

/// Launches one of this crate's own kernels, as a node that a graph's owner cannot turn off. Some
/// write the addresses or indices that a library then follows.
///
/// # Safety
///
/// As for [`Stream::launch`].
#[inline]
pub(crate) unsafe fn launch<'a>(
    stream: &Stream,
    kernel: &Kernel,
    config: LaunchConfig,
    arguments: impl Args<'a>,
) -> Result<()> {
    // SAFETY: the caller's contract is the same.
    ext::as_library_work(|| unsafe { stream.launch(kernel, config, arguments) })
}

/// Takes a lock, also after a panic: nothing here is left half changed by one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
