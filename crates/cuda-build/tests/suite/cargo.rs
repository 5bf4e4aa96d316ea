//! Having Cargo itself decide whether a test's build script runs.
//!
//! The crate has no dependencies, and its `build.rs` only starts the test again as the script. So this
//! takes no time to build, unlike a crate that depends on `cuda-build`.

use std::process::Command;
use std::{env, fs, thread};

use crate::script::Crate;

const MANIFEST: &str = "[package]\nname = \"my-crate\"\nedition = \"2021\"\n[workspace]\n";

impl Crate {
    /// Runs `cargo check`, which must succeed, with `target` in the crate's root. Tells whether Cargo
    /// ran the script.
    pub fn cargo_runs_script(&self, variant: &str) -> bool {
        if !self.root.join("Cargo.toml").exists() {
            let (program, thread) = (env::current_exe().unwrap(), thread::current());
            let arguments = [thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"];
            let start = format!("std::process::Command::new({program:?}).args({arguments:?})");
            let main = format!("fn main() {{ assert!({start}.status().unwrap().success()) }}");
            self.write("Cargo.toml", MANIFEST).write("build.rs", main).write("src/lib.rs", "");
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["check", "--offline", "--verbose", "--color=never"]);
        cargo.env("CARGO_TARGET_DIR", "target").env("CARGO_BUILD_BUILD_DIR", "target");
        let output = self.prepare(&mut cargo, variant).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{stderr}");
        stderr.lines().any(|line| line.contains("Running") && line.ends_with("build-script-build`"))
    }

    /// Asserts that Cargo runs the script once and no more, and that the kernel then stores `value`.
    #[track_caller]
    pub fn assert_cargo_rebuilds_to(&self, variant: &str, value: i32) {
        assert_eq!([(); 2].map(|()| self.cargo_runs_script(variant)), [true, false], "{value}");
        let builds = fs::read_dir(self.root.join("target/debug/build")).unwrap();
        let paths = builds.map(|build| build.unwrap().path().join("out/kernels.k.sm_80.ptx"));
        let ptx: String = paths.flat_map(fs::read_to_string).collect();
        assert!(ptx.contains(&format!(", {value};")), "{value}: {ptx}");
    }
}
