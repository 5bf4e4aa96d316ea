//! Running the body of a test in a process of its own.

use std::fmt::Debug;
use std::process::Command;
use std::{env, thread};

/// The environment variable that tells `cuda-loader` which folders to search.
pub const LOADER_PATH: &str = "CUDA_LOADER_PATH";

const CASE_INDEX_VARIABLE: &str = "FAKE_DRIVER_CASE";

/// Names the emulator that this program runs under, if the system cannot start it directly.
const EMULATOR_VARIABLE: &str = "TEST_EMULATOR";

/// A command that starts this test program again.
pub fn this_program() -> Command {
    let program = env::current_exe().unwrap();
    let Some(emulator) = env::var_os(EMULATOR_VARIABLE) else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}

/// For each case, starts this test again in a process that `prepare` sets up, and runs `body` there.
///
/// A test may call this once. Code before the call runs in the parent and in every child.
pub fn isolate<T: Debug>(
    cases: &[T],
    mut prepare: impl FnMut(&T, &mut Command),
    body: impl FnOnce(&T),
) {
    if let Ok(index) = env::var(CASE_INDEX_VARIABLE) {
        return body(&cases[index.parse::<usize>().unwrap()]);
    }
    let test = thread::current().name().expect("the harness names a test's thread").to_owned();
    for (index, case) in cases.iter().enumerate() {
        let mut command = this_program();
        command
            .args([&test, "--exact", "--include-ignored", "--nocapture"])
            .env(CASE_INDEX_VARIABLE, index.to_string());
        prepare(case, &mut command);
        let output = command.output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(
            output.status.success() && stdout.contains("ok. 1 passed") && stderr.is_empty(),
            "{case:?} failed or wrote to stderr ({}):\n{stdout}{stderr}",
            output.status
        );
    }
}
