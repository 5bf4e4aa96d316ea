//! Knowing when this process is a child made by `fork` after the driver started.
//!
//! Such a child has copies of its parent's handles, and of locks that other threads held, but
//! neither the device nor those threads. The driver refuses only some of its calls: that of CUDA
//! 13.0 lets it wait for a stream. So whatever would call the driver, take a lock, drop another
//! library's object or lend out pinned memory asks here first. Only a plain launch does not.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::error::{Error, ErrorKind, Result};

static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Marks every child from now on.
pub(crate) fn watch() {
    #[cfg(unix)]
    {
        extern "C" fn mark() {
            IS_CHILD.store(true, Ordering::Relaxed);
        }
        // It fails only for want of memory, and the driver still refuses most of a child's calls.
        // SAFETY: the handler only stores to an atomic, which a child of `fork` may do.
        unsafe { libc::pthread_atfork(None, None, Some(mark)) };
    }
}

#[inline]
pub(crate) fn is_child() -> bool {
    IS_CHILD.load(Ordering::Relaxed)
}

#[inline]
pub(crate) fn check() -> Result<()> {
    if is_child() { Err(refusal()) } else { Ok(()) }
}

#[cold]
pub(crate) fn refusal() -> Error {
    let message = "CUDA cannot be used in a child made by fork after its parent used it";
    Error::new(ErrorKind::Unavailable, message).with_advice("start a new process, or fork first")
}

/// In a child, leaks the owner of an adopted handle, whose drop would free what is the parent's.
pub(crate) fn leak_in_child<T>(owner: &mut Option<T>) {
    if is_child() {
        std::mem::forget(owner.take());
    }
}
