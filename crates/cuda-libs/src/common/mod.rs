//! What the wrappers of all libraries share.

pub(crate) mod cache;
pub(crate) mod first_use;
pub(crate) mod library;
pub(crate) mod shipped;
pub(crate) mod template;

use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_core::{Error, ErrorKind, Result};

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
            .advise("divide the work into parts")
    })
}

/// Takes a lock, also after a panic: nothing here is left half changed by one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
