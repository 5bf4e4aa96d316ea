//! Running a part of a test in a child process, which talks through its standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

const IS_CHILD: &str = "WHOLE_DEVICE_CHILD";

/// The same test, started again. Dropping it ends that process.
pub struct Child(std::process::Child, BufReader<ChildStdout>);

impl Child {
    /// In the test's own process, starts the child. In the child, runs `part` and gives `None`.
    pub fn start(part: impl FnOnce()) -> Option<Self> {
        if std::env::var_os(IS_CHILD).is_some() {
            part();
            return None;
        }
        let mut command = fake_driver::this_program();
        command.arg(std::thread::current().name().unwrap());
        command.args(["--exact", "--include-ignored", "--nocapture"]).env(IS_CHILD, "1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Some(Self(child, output))
    }

    #[cfg(target_os = "linux")]
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// What the child next gives to [`report_and_pause`].
    pub fn next_report(&mut self) -> String {
        let mut lines = (&mut self.1).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once("report: ")?.1.to_owned())).unwrap()
    }

    pub fn resume(&mut self) {
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// In the child, tells the parent something, and waits to be resumed.
pub fn report_and_pause(report: impl std::fmt::Debug) {
    println!("report: {report:?}");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}
