//! Running part of a test in a child made by `fork`.

use std::io::{Read, Write, pipe};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

/// A child that runs for longer is killed by `SIGALRM`, and reported as hung.
const HANG_TIMEOUT_SECONDS: u32 = 60;

/// Runs `work` in a child made by `fork`, and returns the text that it returns there.
///
/// The child has only this thread. If `work` exits with status 0, the text is empty.
///
/// # Errors
///
/// A description of how the child ended, if it panicked, hung or crashed.
pub fn in_child(work: impl FnOnce() -> String) -> Result<String, String> {
    let (mut reader, mut writer) = pipe().unwrap();
    // SAFETY: the child never returns from here, and the C library's allocator survives a fork.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "fork failed");
    if child == 0 {
        // SAFETY: `alarm` takes no pointer, and its signal ends only the child.
        unsafe { libc::alarm(HANG_TIMEOUT_SECONDS) };
        let outcome = catch_unwind(AssertUnwindSafe(work));
        _ = writer.write_all(outcome.as_deref().unwrap_or_default().as_bytes());
        // SAFETY: `_exit` ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(outcome.is_err().into()) };
    }
    drop(writer);
    let (mut text, mut status) = (String::new(), 0);
    reader.read_to_string(&mut text).unwrap();
    // SAFETY: the status is writable.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    match ExitStatus::from_raw(status) {
        status if status.success() => Ok(text),
        status if status.signal() == Some(libc::SIGALRM) => Err("it hung".to_owned()),
        status => Err(format!("it ended with {status}")),
    }
}
