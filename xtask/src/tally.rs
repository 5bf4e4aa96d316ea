//! Running `cargo test`, and counting the tests of all its programs.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

/// How many tests passed, failed and were skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    passed: u64,
    failed: u64,
    skipped: u64,
}

impl Tally {
    /// Runs a `cargo test` command with these arguments for its programs, and adds their tests.
    ///
    /// A test that fails is counted and is no error. A build that fails is one.
    pub fn run(&mut self, mut cargo_test: Command, arguments: &[&str]) -> Result<()> {
        // Cargo names each program on stderr, and the program's result follows on stdout.
        let (reader, writer) = std::io::pipe()?;
        cargo_test.args(["--no-fail-fast", "--color", "never", "--", "--quiet"]).args(arguments);
        cargo_test.stdout(writer.try_clone()?).stderr(writer);
        let mut cargo = cargo_test.spawn().context("could not start cargo")?;
        // The command holds the pipe open.
        drop(cargo_test);
        let mut output = Vec::new();
        for line in BufReader::new(reader).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            println!("{line}");
            output.push(line);
        }
        let status = cargo.wait()?;
        let found = Self::of_output(&output);
        ensure!(status.success() || found.failed > 0, "`cargo test` failed ({status})");
        self.add(found);
        Ok(())
    }

    /// Like [`run`](Self::run), for ignored tests that an earlier run has counted as skipped.
    pub fn run_ignored(&mut self, cargo_test: Command, filters: &[&str]) -> Result<()> {
        let mut found = Self::default();
        found.run(cargo_test, &[&["--ignored"], filters].concat())?;
        self.add(found);
        self.skipped = self.skipped.saturating_sub(found.passed + found.failed);
        Ok(())
    }

    /// Prints the count, or gives it as the error if a test failed.
    pub fn finish(self) -> Result<()> {
        ensure!(self.failed == 0, "{self}");
        println!("{self}");
        Ok(())
    }

    fn add(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
    }

    fn of_output(lines: &[String]) -> Self {
        let starts_program =
            |line: &str| line.starts_with("     Running ") || line.starts_with("   Doc-tests ");
        let mut total = Self::default();
        for program in lines.chunk_by(|_, next| !starts_program(next)) {
            let mut results = program.iter().filter_map(|line| Self::of_result_line(line));
            if program[0].starts_with("   Doc-tests ") {
                // rustdoc gives one result for the examples that it merges, and one for the rest.
                results.for_each(|result| total.add(result));
            } else if starts_program(&program[0]) {
                // Earlier results are of processes that a test started.
                let has_crashed = program.iter().any(|line| line.contains("didn't exit success"));
                let own = results.next_back().filter(|_| !has_crashed);
                total.add(own.unwrap_or(Self { failed: 1, ..Self::default() }));
            }
        }
        total
    }

    fn of_result_line(line: &str) -> Option<Self> {
        static RESULT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;").unwrap()
        });
        let (_, numbers) = RESULT.captures(line)?.extract();
        let [passed, failed, skipped] = numbers.map(|number| number.parse().ok());
        Some(Self { passed: passed?, failed: failed?, skipped: skipped? })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A crate whose tests pass, are ignored, fail with another program's result, and crash.
    const FILES: [(&str, &str); 4] = [
        ("Cargo.toml", "[package]\nname = 'counted'\nedition = '2024'\n[workspace]"),
        (
            "src/lib.rs",
            "//! ```\n//! assert_eq!(1 + 1, 2);\n//! ```\n//! ```compile_fail\n//! nothing\n//! ```\n\
             #[test] fn passes() {}\n#[test] #[ignore] fn on_gpu() {}\n#[test] #[ignore] fn with_jax() {}",
        ),
        (
            "tests/parent.rs",
            "#[test] fn fails() { panic!(\"\\ntest result: ok. 50 passed; 0 failed; 0 ignored;\") }\n\
             #[test] fn passes() {}",
        ),
        ("tests/crash.rs", "#[test] fn crashes() { std::process::abort() }"),
    ];

    #[test]
    fn each_test_of_a_real_run_is_counted_once_and_a_broken_build_is_an_error() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in FILES.map(|(path, text)| (root.path().join(path), text)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let cargo_test = |arguments: &[&str]| {
            let mut command = Command::new(env!("CARGO"));
            command.current_dir(&root).env_remove("CARGO_TARGET_DIR").arg("test").args(arguments);
            command
        };
        let mut tally = Tally::default();
        tally.run(cargo_test(&[]), &[]).unwrap();
        assert_eq!(tally, Tally { passed: 4, failed: 2, skipped: 2 });
        tally.run_ignored(cargo_test(&["--tests"]), &["on_gpu"]).unwrap();
        assert_eq!(tally.finish().unwrap_err().to_string(), "5 passed, 2 failed, 1 skipped");

        std::fs::write(root.path().join("src/lib.rs"), "not Rust").unwrap();
        let error = tally.run(cargo_test(&[]), &[]).unwrap_err();
        assert_eq!(error.to_string(), "`cargo test` failed (exit status: 101)");
    }
}
