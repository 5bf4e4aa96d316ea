//! Keeping the crate's folder out of line and debug information.
//!
//! NVRTC and nvcc put the working directory before each relative path that they record, and have no
//! option to map it. But on Linux they call it by the name in `PWD`, if that is an absolute path that
//! leads to it. `/proc/self/cwd` is such a path in any folder. It also leads a profiler or a debugger
//! that is started in the crate's root to the sources.

use std::process::Command;

const VARIABLE: &str = "PWD";
const SAME_IN_ANY_FOLDER: &str = "/proc/self/cwd";

/// Has the compiler that a command runs record the same working directory in any folder.
pub(crate) fn hide_from(command: &mut Command) {
    if cfg!(target_os = "linux") {
        command.env(VARIABLE, SAME_IN_ANY_FOLDER);
    }
}

/// As [`hide_from`], for NVRTC in this process.
///
/// # Safety
///
/// The process must have no other thread.
#[cfg(target_os = "linux")]
pub(crate) unsafe fn hide_in_this_process() {
    // SAFETY: no other thread reads the environment.
    unsafe { std::env::set_var(VARIABLE, SAME_IN_ANY_FOLDER) };
}
