//! A launch against a driver that does nothing, which leaves only the caller's own cost.

use std::env;
use std::process::{Command, ExitCode};

use fake_driver::{LOADER_PATH, Shim};
use peer_bench::{Contest, criterion, launch};

const STARTED_AGAIN: &str = "PEER_BENCH_IDLE";

fn main() -> ExitCode {
    if env::var_os(STARTED_AGAIN).is_some() {
        let contenders = vec![
            launch::raw("raw"),
            launch::cuda_core(),
            launch::cudarc(true),
            launch::cudarc(false),
        ];
        Contest::new("launch, idle driver", contenders).measure(&mut criterion(0.5));
        return ExitCode::SUCCESS;
    }
    // cudarc takes its driver from the system's path, which is fixed when a process starts.
    let folder = tempfile::tempdir().unwrap();
    std::fs::hard_link(Shim::Idle.write_to(folder.path()), folder.path().join("libcuda.so"))
        .unwrap();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(env::args_os().skip(1)).env(STARTED_AGAIN, "1");
    again.env("LD_LIBRARY_PATH", folder.path()).env(LOADER_PATH, folder.path());
    if again.status().unwrap().success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
