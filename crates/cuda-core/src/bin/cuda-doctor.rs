//! Says whether CUDA works on this machine, and if not, what to do.

use std::io::{self, Write};
use std::process::ExitCode;

use cuda_core::Diagnosis;

const USAGE: &str = "\
Usage: cuda-doctor [--json]

Reports the CUDA driver, libraries, devices and abilities, then compiles and runs a kernel.
Exits with 0 if that worked, and with 1 if not.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (text, works) =
        match arguments.iter().map(|argument| argument.to_str()).collect::<Vec<_>>()[..] {
            [] => diagnose(Diagnosis::to_string),
            [Some("--json")] => diagnose(Diagnosis::to_json),
            [Some("--help" | "-h")] => (USAGE.to_owned(), true),
            _ => {
                eprintln!("cuda-doctor: unexpected arguments {arguments:?}\n\n{USAGE}");
                return ExitCode::from(2);
            }
        };
    // A reader that stops early, as `head` does, changes nothing about the diagnosis.
    let _ = writeln!(io::stdout(), "{text}");
    if works { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn diagnose(show: fn(&Diagnosis) -> String) -> (String, bool) {
    let diagnosis = Diagnosis::run();
    (show(&diagnosis), diagnosis.problem().is_none())
}
