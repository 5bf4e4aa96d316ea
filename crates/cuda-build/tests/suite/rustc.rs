//! Checking generated code with rustc, against the `cuda-core` that was built for these tests. Cargo
//! would build that again.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use crate::script::Run;

/// The latest build of `cuda-core` that this rustc can read and that has the feature `half`.
static CUDA_CORE: LazyLock<PathBuf> = LazyLock::new(|| {
    let files =
        fs::read_dir(env::current_exe().unwrap().parent().unwrap()).unwrap().map(Result::unwrap);
    let is_core = |name: &str| name.starts_with("libcuda_core-") && name.ends_with(".rlib");
    let mut builds: Vec<_> =
        files.filter(|file| is_core(file.file_name().to_str().unwrap())).collect();
    builds.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    let scratch = tempfile::tempdir().unwrap();
    let has_half = |build: &PathBuf| {
        check(build, scratch.path(), "2024", "//! A.\npub use cuda_core::embedded::f16;").is_empty()
    };
    builds.iter().rev().map(fs::DirEntry::path).find(has_half).unwrap()
});

/// The errors and warnings for a library that includes the generated file and then has this source.
pub fn messages(run: &Run, edition: &str, source: &str) -> Vec<String> {
    let source =
        format!("//! A crate.\ninclude!(concat!(env!(\"OUT_DIR\"), \"/kernels.rs\"));\n{source}");
    check(&CUDA_CORE, run.out_dir.path(), edition, &source)
}

/// Each message is on one line, after its place: `3: error…` in the source, or `kernels.rs: error…`.
fn check(cuda_core: &Path, out_dir: &Path, edition: &str, source: &str) -> Vec<String> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args([
        "-",
        "--crate-type=lib",
        "--emit=metadata",
        "--error-format=short",
        "--edition",
        edition,
    ]);
    rustc
        .args(["-Wmissing-docs", "-Wmissing-debug-implementations", "-Wunused", "--out-dir"])
        .arg(out_dir);
    rustc.arg("-L").arg(cuda_core.parent().unwrap());
    rustc.arg("--extern").arg(format!("cuda_core={}", cuda_core.display())).env("OUT_DIR", out_dir);
    let mut rustc = rustc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    rustc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let stderr = String::from_utf8(rustc.wait_with_output().unwrap().stderr).unwrap();
    let messages = stderr.lines().filter(|line| !line.starts_with("error: aborting"));
    let placed = messages.map(|line| match line.splitn(4, ':').collect::<Vec<_>>()[..] {
        ["<anon>", line, _, message] => format!("{}:{message}", line.parse::<i32>().unwrap() - 2),
        [file, _, _, message] if file.ends_with("/kernels.rs") => format!("kernels.rs:{message}"),
        _ => line.to_owned(),
    });
    placed.collect()
}
