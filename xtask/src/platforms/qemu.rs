//! Linking programs for aarch64 Linux, and running them under qemu's user mode.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::Variables;
use crate::process;

const REMEDY: &str =
    "on Debian or Ubuntu, install qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross";
const LINKER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";

pub fn prepare() -> Result<Variables> {
    let mut find_libc = Command::new(LINKER);
    let libc = process::output(find_libc.arg("-print-file-name=libc.so.6")).context(REMEDY)?;
    let libc = Path::new(libc.trim()).canonicalize().context(REMEDY)?;
    let system_root = libc.ancestors().nth(2).context(REMEDY)?;
    // By its full path, since some tests change `PATH`.
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut emulators = std::env::split_paths(&folders).map(|folder| folder.join(EMULATOR));
    let emulator = emulators.find(|file| file.is_file());
    let emulator = emulator.with_context(|| format!("there is no {EMULATOR}; {REMEDY}"))?;
    Ok(vec![
        ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER.into()),
        ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", emulator.clone().into()),
        ("TEST_EMULATOR", emulator.into()),
        ("TEST_CC", LINKER.into()),
        ("TEST_OBJCOPY", "aarch64-linux-gnu-objcopy".into()),
        ("QEMU_LD_PREFIX", system_root.into()),
        // qemu 7 does not apply that prefix to `statx`, so the system's libraries would seem absent.
        ("LD_LIBRARY_PATH", system_root.join("lib").into()),
        // Otherwise qemu can deadlock in GLib's allocator when a program with threads forks.
        ("G_SLICE", "always-malloc".into()),
    ])
}
