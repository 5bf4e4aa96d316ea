//! The committed kernels are those of today's sources. A build with an NVRTC would only warn.

use std::env;
use std::process::Command;

#[path = "../build.rs"]
mod build_script;

#[test]
fn are_not_stale() {
    if env::var_os("IS_BUILD_SCRIPT").is_some() {
        return build_script::main().unwrap();
    }
    // The script takes its settings from the environment, so it runs in a copy of this process.
    let out = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "are_not_stale"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env("CUDA_BUILD_CHECK", "1").env("IS_BUILD_SCRIPT", "1").env("OUT_DIR", out.path());
    let output = command.env_remove("CUDA_BUILD_UPDATE").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert!(out.path().join("kernels.rs").is_file());
}
