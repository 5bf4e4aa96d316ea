//! PyTorch's captures and waits go on while cuda-core works in the same process.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::process::Command;

/// The steps of `examples/beside_pytorch.rs`. `trim` follows those whose releases are put off.
const STEPS: &str = "device pool pinned registered managed growable shareable array textured \
    small_copies large_copies synchronize second_stream module trim give_back";

/// Runs `drive.py`, and checks all that it prints.
fn assert_prints(arguments: &[&str], expected: &str) {
    let library = format!("../examples/{DLL_PREFIX}beside_pytorch{DLL_SUFFIX}");
    let library = std::env::current_exe().unwrap().parent().unwrap().join(library);
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("drive.py")]).arg(library).args(arguments);
    let output = python.output().unwrap();
    assert_eq!(
        (String::from_utf8_lossy(&output.stdout).trim_end(), output.status.code()),
        (expected, Some(0)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_global_capture_survives_our_work_on_its_thread_with_pytorch() {
    assert_prints(&["capture", "global", "same", STEPS], STEPS);
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_global_capture_survives_our_work_on_another_thread_with_pytorch() {
    assert_prints(&["capture", "global", "other", STEPS], STEPS);
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_thread_local_capture_survives_our_work_on_its_thread_with_pytorch() {
    assert_prints(&["capture", "thread_local", "same", STEPS], STEPS);
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_thread_local_capture_survives_our_work_on_another_thread_with_pytorch() {
    assert_prints(&["capture", "thread_local", "other", STEPS], STEPS);
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn pools_give_memory_back_while_the_device_is_synchronized_in_a_loop_with_pytorch() {
    assert_prints(&["synchronize", "40"], "40 of 40 rounds gave memory back");
}
