//! Running a build script as Cargo does, without Cargo.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, process, thread};

use cuda_build::Build;
use tempfile::TempDir;

const VARIANT: &str = "TEST_BUILD_SCRIPT";
/// Set this to 1 for a script that has threads of its own.
pub const KEEP_THREADS: &str = "TEST_KEEP_THREADS";
pub const LOADER_PATH: &str = "CUDA_LOADER_PATH";

/// A build script's settings.
pub type Script = fn() -> Build;

pub const FILL: &str = "extern \"C\" __global__ void fill(int* x) { *x = 1; }\n";

/// A crate in a folder whose name has a space and an accent, with a compile cache of its own.
pub struct Crate {
    scratch: TempDir,
    pub root: PathBuf,
    variables: BTreeMap<&'static str, OsString>,
}

/// Starts a test. This test is run again as the build script, and then does not return from here.
/// `script` is given the argument of [`Crate::run`].
pub fn crate_with(script: impl FnOnce(&str) -> Build) -> Crate {
    if let Ok(variant) = env::var(VARIANT) {
        println!();
        if env::var_os(KEEP_THREADS).is_none_or(|value| value.is_empty()) {
            continue_with_one_thread();
        }
        let outcome = script(&variant).compile().inspect_err(|error| eprint!("{error:?}"));
        process::exit(outcome.map_or(1, |()| 0));
    }
    Crate::new()
}

/// A build script has one thread, and a test has the harness's too. So the test goes on in a fork.
fn continue_with_one_thread() {
    let mut status = 0;
    // SAFETY: the harness's thread only waits for this one, and the status is writable.
    if unsafe { libc::fork() != 0 && libc::wait(&mut status) > 0 } {
        process::exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 2 });
    }
}

impl Crate {
    /// Another crate with the same script.
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("my café");
        fs::create_dir(&root).unwrap();
        Self { scratch, root, variables: BTreeMap::new() }
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap()
    }

    /// Sets a variable for later runs.
    pub fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.insert(name, value.as_ref().to_owned());
        self
    }

    pub fn hide_compilers(&mut self) -> &mut Self {
        let folder = self.scratch.path().join("no compiler");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("libother.so"), "").unwrap();
        self.set(LOADER_PATH, folder)
    }

    /// Gives a command the script's folder and variables.
    pub fn prepare<'a>(&self, command: &'a mut Command, variant: &str) -> &'a mut Command {
        command.current_dir(&self.root).env(VARIANT, variant);
        command.env("CUDA_CORE_CACHE", self.scratch.path().join("cache"));
        command.env_remove("CUDA_PATH").env_remove("CUDA_HOME").env_remove("CARGO_MAKEFLAGS");
        command.envs(&self.variables)
    }

    /// Runs the script with an empty `OUT_DIR`, as after `cargo clean`.
    pub fn run(&self, variant: &str) -> Run {
        let (out_dir, trace) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut script = Command::new(env::current_exe().unwrap());
        script.args([
            thread::current().name().unwrap(),
            "--exact",
            "--include-ignored",
            "--nocapture",
        ]);
        script.env("OUT_DIR", out_dir.path());
        script.env("CARGO_MANIFEST_DIR", &self.root).env("CARGO_PKG_NAME", "my-crate");
        script.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", trace.path().join("trace"));
        let output = self.prepare(&mut script, variant).output().unwrap();
        let [stdout, error] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(i32::from(!error.is_empty())), "{error}");
        let traces = files_in(trace.path()).into_values();
        let trace: String =
            traces.map(|text| String::from_utf8_lossy(&text).into_owned()).collect();
        Run { stdout, error, trace, files: files_in(out_dir.path()), out_dir }
    }

    /// Runs the script, which must succeed.
    pub fn build(&self, variant: &str) -> Run {
        let run = self.run(variant);
        assert!(run.error.is_empty(), "{}", run.error);
        run
    }
}

pub struct Run {
    stdout: String,
    /// Empty if the script succeeded.
    pub error: String,
    /// What the system's loader did, in the script and the programs that it ran.
    pub trace: String,
    pub files: BTreeMap<String, Vec<u8>>,
    pub out_dir: TempDir,
}

impl Run {
    /// The values of one of Cargo's instructions.
    pub fn told(&self, instruction: &str) -> Vec<&str> {
        let start = format!("cargo::{instruction}=");
        self.stdout.lines().filter_map(|line| line.strip_prefix(&start)).collect()
    }

    /// The files of the crate's own that Cargo is to watch.
    pub fn watched(&self) -> Vec<&str> {
        self.told("rerun-if-changed").into_iter().filter(|path| !path.starts_with('/')).collect()
    }

    pub fn ran_a_compiler(&self) -> bool {
        let started = self
            .trace
            .lines()
            .filter(|line| line.contains("calling init:") || line.contains("initialize program:"));
        started.into_iter().any(|line| line.contains("/libnv") || line.ends_with("/nvcc"))
    }

    pub fn names(&self) -> Vec<&str> {
        self.files.keys().map(String::as_str).collect()
    }

    pub fn text(&self, name: &str) -> &str {
        str::from_utf8(&self.files[name]).unwrap()
    }

    /// The generated structs, fields and constants, one on a line, without their paths.
    pub fn declarations(&self) -> String {
        let lines = self.text("kernels.rs").lines().map(str::trim);
        let is_kept = |line: &&str| {
            (line.starts_with("pub ") || line.starts_with("#[repr"))
                && !["fn new", "fn load", "fn module", "MIN_DRIVER"]
                    .iter()
                    .any(|it| line.contains(it))
        };
        let text: String = lines.filter(is_kept).flat_map(|line| [line, "\n"]).collect();
        let paths = [
            "::cuda_core::embedded::",
            "::cuda_core::element::",
            "::cuda_core::",
            "::core::ffi::",
            "::core::option::",
            "pub ",
        ];
        paths.iter().fold(text, |text, path| text.replace(path, ""))
    }
}

pub fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files
        .filter(|file| !file.path().is_dir())
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect()
}

/// The folders in a variable that `cargo xtask test` sets.
pub fn folders(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).expect("run this with `cargo xtask test`")).collect()
}

/// The pinned libraries of CUDA 12, and those of CUDA 13.
pub fn pinned_libraries() -> [PathBuf; 2] {
    let (thirteen, twelve): (Vec<_>, Vec<_>) =
        folders(LOADER_PATH).into_iter().partition(|folder| folder.join("nvidia/cu13").is_dir());
    [twelve[0].clone(), thirteen[0].clone()]
}

/// A build for one architecture, which is all that most tests need.
pub fn quick() -> Build {
    Build::new().archs(["sm_80"])
}
