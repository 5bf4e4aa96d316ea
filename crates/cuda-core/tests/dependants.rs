//! Programs outside the workspace that depend on this crate.

// They choose their own features, so one run of these is enough: the one with every feature.
#![cfg(all(feature = "cuda-12", feature = "cuda-13", feature = "system", target_os = "linux"))]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use fake_driver::LOADER_PATH;

const CORE: &str = env!("CARGO_MANIFEST_DIR");

/// Writes a crate with one source file.
fn package(name: &str, file: &str, source: &str, manifest: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dependants").join(name);
    fs::create_dir_all(folder.join("src")).unwrap();
    fs::write(folder.join("src").join(file), source).unwrap();
    let head =
        format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n");
    fs::write(folder.join("Cargo.toml"), head + manifest).unwrap();
    fs::copy(Path::new(CORE).join("../../Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    folder
}

fn core_with(features: &str) -> String {
    format!(
        "cuda-core = {{ path = {CORE:?}, default-features = false, features = [{features}] }}\n"
    )
}

/// Cargo, on what looks like a machine with no network, toolkit, libclang or C compiler.
fn cargo(folder: &Path, subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(folder).args([subcommand, "--offline", "--quiet"]);
    command.env("CARGO_TARGET_DIR", folder.with_file_name("target")).env_remove(LOADER_PATH);
    command.envs(["CUDA_PATH", "CUDA_HOME", "LIBCLANG_PATH", "CC"].map(|name| (name, "/nothing")));
    command
}

fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert_eq!((status.code(), &*String::from_utf8_lossy(&stderr)), (Some(0), ""));
    String::from_utf8(stdout).unwrap()
}

#[test]
fn one_checks_documents_and_tests_with_nothing_installed() {
    let source = "#[test] fn parses() { assert!(\"sm_90\".parse::<cuda_core::Arch>().is_ok()); }";
    let folder = package("plain", "lib.rs", source, &format!("cuda-core = {{ path = {CORE:?} }}"));
    stdout_of(&mut cargo(&folder, "check"));
    stdout_of(cargo(&folder, "doc").arg("--no-deps"));
    assert!(stdout_of(&mut cargo(&folder, "test")).contains("ok. 1 passed"));
}

#[test]
fn two_crates_that_ask_for_different_majors_run_on_either_driver() {
    let source = "pub fn make(s: &cuda_core::Stream) -> cuda_core::Buffer<u32> {
        s.upload(&[cuda_core::sys_12::CUDA_VERSION / 1000]).unwrap()
    }";
    let twelve = package("twelve", "lib.rs", source, &core_with("\"cuda-12\""));
    let source = "#[test] fn runs() {
        fake_driver::run_each([12, 13].map(|major| fake_driver::Config::cuda(major, 0)), |_| {
            let stream = cuda_core::Device::new(0).unwrap().stream().unwrap();
            let expected = cuda_core::sys_13::CUDA_VERSION / 1000 - 1;
            assert_eq!(stream.download(&twelve::make(&stream)).unwrap(), [expected]);
        });
    }";
    let others = format!("twelve.path = {twelve:?}\nfake-driver.path = \"{CORE}/../fake-driver\"");
    let thirteen = package("thirteen", "lib.rs", source, &(core_with("\"cuda-13\"") + &others));
    assert!(stdout_of(cargo(&thirteen, "test").arg("--lib")).contains("ok. 1 passed"));
}

#[test]
fn asking_for_neither_major_names_both_features() {
    let output =
        cargo(&package("neither", "lib.rs", "", &core_with("")), "check").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr).lines().next().unwrap(),
        "error: cuda-core needs the feature `cuda-12`, the feature `cuda-13`, or both"
    );
}

mod no_driver {
    use super::*;

    #[test]
    #[ignore = "needs a machine with no driver"]
    fn a_program_that_aborts_on_panic_gets_an_error_and_a_silent_stderr() {
        let source = "fn main() { print!(\"{:?}\", cuda_core::Device::new(0).unwrap_err()); }";
        let manifest = core_with("\"cuda-13\"") + "[profile.dev]\npanic = \"abort\"";
        let report =
            stdout_of(&mut cargo(&package("aborting", "main.rs", source, &manifest), "run"));
        let lines: Vec<_> = report.lines().collect();
        assert_eq!(
            lines[..3],
            [
                "Unavailable: could not load the CUDA driver (libcuda.so.1 or libcuda.so). Tried:",
                "  libcuda.so.1 (already in this process): not there",
                "  libcuda.so.1 (the system's library path): libcuda.so.1: \
                 cannot open shared object file: No such file or directory",
            ]
        );
        assert_eq!(lines[4], "  /usr/lib/wsl/lib (a usual place): no such folder");
        assert!(report.ends_with(
            "Install an NVIDIA driver for CUDA 12 or later; in a container, give it the GPU."
        ));
    }
}

/// Installs from a repository of this tree as it is now, committed or not.
#[test]
fn cargo_install_from_git_gives_a_doctor_that_finds_the_stub() {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dependants");
    let (repository, root) = (scratch.join("repository"), scratch.join("installed"));
    fs::create_dir_all(&repository).unwrap();
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", repository.join(".git"))
            .env("GIT_WORK_TREE", Path::new(CORE).join("../.."));
        stdout_of(
            git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]).args(arguments),
        );
    };
    git(&["-c", "init.defaultBranch=main", "init", "--quiet"]);
    git(&["add", "--all", ":/"]);
    git(&["commit", "--quiet", "--allow-empty", "--message=tree"]);

    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--debug", "--force", "--locked", "cuda-core", "--git"]);
    install.arg(format!("file://{}", repository.display())).arg("--root").arg(&root);
    let installed = install.env("CARGO_TARGET_DIR", scratch.join("target")).output().unwrap();
    assert!(installed.status.success(), "{}", String::from_utf8_lossy(&installed.stderr));

    let stub = fake_driver::Shim::Stub.write_to(&scratch.join("stubs"));
    let doctor = |arguments: &[&str]| {
        let mut doctor = Command::new(root.join("bin/cuda-doctor"));
        let output =
            doctor.args(arguments).env(LOADER_PATH, scratch.join("stubs")).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let cause = format!("{} (CUDA_LOADER_PATH): this is the toolkit's stub", stub.display());
    let (code, text) = doctor(&[]);
    assert!(code == 1 && text.contains(&cause), "{code}: {text}");
    let (code, json) = doctor(&["--json"]);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert!(code == 1 && json["problem"].as_str().unwrap().contains(&cause), "{code}: {json}");
    assert_eq!([doctor(&["--help"]).0, doctor(&["--jsno"]).0], [0, 2]);
}
