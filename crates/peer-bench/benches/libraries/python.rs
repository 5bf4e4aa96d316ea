//! A contender that runs in Python, and takes turns with those in this process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

/// A running script that answers each line of its input with one number, such as a time in seconds.
pub struct Python {
    child: Child,
    requests: Option<ChildStdin>,
    answers: BufReader<ChildStdout>,
}

impl Python {
    /// Starts a script, which prints `ready` once it has imported its modules. If it does not, this
    /// reports the comparison with `peer` as skipped.
    pub fn start(peer: &str, script: &str) -> Option<Self> {
        let mut command = Command::new("python3");
        command.args(["-u", "-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let python = command.spawn().ok().and_then(|mut child| {
            let (requests, answers) = (child.stdin.take(), BufReader::new(child.stdout.take()?));
            let mut python = Self { child, requests, answers };
            (python.read_line() == "ready").then_some(python)
        });
        if python.is_none() {
            println!("SKIPPED: the comparison with {peer}, which python3 could not import");
        }
        python
    }

    /// Sends a line, and gives the number that comes back.
    pub fn ask(&mut self, request: &str) -> f64 {
        writeln!(self.requests.as_ref().unwrap(), "{request}").unwrap();
        let answer = self.read_line();
        answer.parse().unwrap_or_else(|_| panic!("Python answered {request:?} with {answer:?}"))
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // The end of its input ends the script.
        self.requests = None;
        self.child.wait().unwrap();
    }
}
