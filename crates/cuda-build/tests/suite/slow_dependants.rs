//! A crate outside the checkout, which depends on it by a Git URL and is built by Cargo itself.
//!
//! It builds `cuda-core` afresh, which takes minutes, so this tier runs only in the release check.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use crate::script::{Crate, LOADER_PATH, files_in, folders};

const HOME: &str = env!("CARGO_MANIFEST_DIR");
const CROSS_TARGET: &str = "aarch64-unknown-linux-gnu";

struct Dependant {
    krate: Crate,
    target: PathBuf,
}

/// What one run of Cargo did.
struct Outcome {
    succeeded: bool,
    stderr: String,
}

impl Dependant {
    fn new() -> Self {
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-build dependant é");
        let url = format!("file://{}", snapshot_of_the_tree().display());
        let krate = Crate::new();
        krate.write(
            "Cargo.toml",
            format!(
                "[package]\nname = \"dependant\"\nedition = \"2024\"\n\
                 [dependencies]\nbytemuck = {{ version = \"1\", features = [\"derive\"] }}\ncuda-core.git = {url:?}\n\
                 [build-dependencies]\ncuda-build.git = {url:?}\n\
                 [profile.dev]\ndebug = false\n"
            ),
        );
        krate.write("Cargo.lock", fs::read(format!("{HOME}/../../Cargo.lock")).unwrap());
        for path in ["build.rs", "src/main.rs", "kernels/checks.cu", "kernels/records.h"] {
            krate.write(path, fs::read(format!("{HOME}/tests/fixtures/dependant/{path}")).unwrap());
        }
        Self { krate, target: scratch.join("target") }
    }

    /// Cargo, on what looks like a machine with only this wheel.
    fn cargo(&self, wheel: &Path, arguments: &str) -> Outcome {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&self.krate.root).args(arguments.split(' ')).arg("--verbose");
        cargo.env(
            "RUSTC",
            env::var_os("TEST_CROSS_RUSTC").expect("run this with `cargo xtask test`"),
        );
        cargo.env("CARGO_TARGET_DIR", &self.target).env("CUDA_CORE_CACHE", self.cache());
        cargo.env(LOADER_PATH, wheel).env_remove("CUDA_PATH").env_remove("CUDA_HOME");
        let Output { status, stderr, .. } = cargo.output().unwrap();
        Outcome { succeeded: status.success(), stderr: String::from_utf8(stderr).unwrap() }
    }

    /// Whether Cargo ran the build script, in a command that must succeed.
    fn runs_script(&self, wheel: &Path, arguments: &str) -> bool {
        let Outcome { succeeded, stderr } = self.cargo(wheel, arguments);
        assert!(succeeded && !stderr.contains("\nwarning"), "{stderr}");
        stderr
            .lines()
            .any(|line| line.contains("/build/dependant-") && line.ends_with("build-script-build`"))
    }

    fn cache(&self) -> PathBuf {
        self.krate.root.with_file_name("cache")
    }

    /// Replaces text in a file, and gives what was there.
    fn edit(&self, path: &str, from: &str, to: &str) -> String {
        let before = String::from_utf8(self.krate.read(path)).unwrap();
        assert!(before.contains(from));
        self.krate.write(path, before.replace(from, to));
        before
    }

    /// The one `OUT_DIR` under a profile's folder.
    fn generated(&self, profile: &str) -> Vec<(String, Vec<u8>)> {
        let folders = fs::read_dir(self.target.join(profile).join("build")).unwrap();
        let folders = folders.map(|folder| folder.unwrap().path().join("out"));
        let found: Vec<_> = folders.filter(|folder| folder.join("turing.rs").exists()).collect();
        assert_eq!(found.len(), 1);
        files_in(&found[0]).into_iter().collect()
    }
}

/// A repository of this tree as it is now, committed or not.
fn snapshot_of_the_tree() -> PathBuf {
    let repository = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-build-repository");
    fs::create_dir_all(&repository).unwrap();
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", repository.join(".git")).env("GIT_WORK_TREE", format!("{HOME}/../.."));
        git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        git.args(arguments.split(' ')).status().unwrap().success()
    };
    assert!(git("-c init.defaultBranch=main init --quiet") && git("add --all :/"));
    assert!(git("diff --cached --quiet") || git("commit --quiet --message=tree"));
    repository
}

/// Runs the program with NVRTC hidden. Without a GPU, it must get as far as looking for the driver.
fn run_without_a_compiler(program: impl AsRef<OsStr>) {
    let no_compiler = tempfile::tempdir().unwrap();
    fs::write(no_compiler.path().join("libother.so"), "").unwrap();
    let output = Command::new(program).env(LOADER_PATH, no_compiler.path()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    match cuda_core::Device::new(0) {
        Ok(_) => assert_eq!((&*stdout, &*stderr), ("every result is exact\n", "")),
        Err(_) => assert!(stderr.starts_with("Error: Unavailable: "), "{stderr}"),
    }
}

#[test]
#[ignore = "builds cuda-core afresh, and needs NVRTC and a Rust for aarch64"]
fn it_builds_with_only_nvrtcs_wheel_and_rebuilds_exactly_when_it_must() {
    let (dependant, wheels) = (Dependant::new(), folders("TEST_NVRTCS"));
    let (wheel, other_wheel) = (&*wheels[0], &*wheels[1]);
    let clean = |arguments: &str| {
        assert!(dependant.cargo(wheel, &format!("clean --package dependant{arguments}")).succeeded)
    };
    clean("");
    assert!(dependant.runs_script(wheel, "build"));
    let first = dependant.generated("debug");
    run_without_a_compiler(dependant.target.join("debug/dependant"));

    assert!(!dependant.runs_script(wheel, "build"));
    dependant.krate.write("kernels/unread.h", "");
    dependant.edit("src/main.rs", "fn main", "// A comment.\nfn main");
    assert!(!dependant.runs_script(wheel, "build"));

    for (path, from, to, message) in [
        ("kernels/checks.cu", "const float* x", "const double* x", "--> src/main.rs:"),
        (
            "kernels/records.h",
            "double wide",
            "long wide",
            "expected `i64`, found floating-point number",
        ),
        (
            "kernels/records.h",
            "float mass; int charge",
            "int charge; float mass",
            "`Particle::charge` is at offset 0",
        ),
        ("kernels/records.h", "bool flag", "boolean flag", "kernels/records.h(8): error"),
    ] {
        let before = dependant.edit(path, from, to);
        let Outcome { succeeded, stderr } = dependant.cargo(wheel, "build");
        assert!(!succeeded && stderr.contains(message), "{to}: {stderr}");
        dependant.krate.write(path, before);
    }

    let before = dependant.edit("build.rs", "Build::new()", "Build::new().fast_math(true)");
    assert!(dependant.runs_script(wheel, "build") && dependant.generated("debug") != first);
    dependant.krate.write("build.rs", before);
    assert!(dependant.runs_script(other_wheel, "build") && dependant.generated("debug") != first);

    // A compile would put an entry in the cache, under a new inode.
    let entries = || {
        let entries = fs::read_dir(dependant.cache().join("v1")).unwrap();
        let inodes = entries.map(|entry| std::os::unix::fs::DirEntryExt::ino(&entry.unwrap()));
        inodes.collect::<std::collections::BTreeSet<_>>()
    };
    assert!(dependant.runs_script(wheel, "build"));
    let cached = entries();
    clean("");
    assert!(dependant.runs_script(wheel, "build") && dependant.generated("debug") == first);
    assert_eq!(entries(), cached);

    fs::remove_dir_all(dependant.cache()).unwrap();
    clean(&format!(" --target {CROSS_TARGET}"));
    assert!(dependant.runs_script(wheel, &format!("check --jobs 1 --target {CROSS_TARGET}")));
    assert!(dependant.generated(&format!("{CROSS_TARGET}/debug")) == first);
}
