//! The platforms that CI does not run on, and the oldest Rust that the crates promise.
//!
//! `cargo xtask check-platforms` builds for this machine and type-checks for them, and `cargo xtask
//! test-platform` runs their tests under an emulator. Both use that oldest Rust, from conda-forge.

mod qemu;
mod windows;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::bindings::libraries::Scope;
use crate::tally::Tally;
use crate::toolkit::{self, Platform};
use crate::workspace::{CORE, LOADER, Workspace};
use crate::{machine, pins, process, tiers};

/// The crates whose tests run under an emulator.
const TESTED_PACKAGES: [&str; 3] = [LOADER, tiers::SYS_TESTS, CORE];

/// Test programs that start Cargo, which an emulated program cannot.
const PROGRAMS_THAT_NEED_CARGO: [&str; 2] = ["compile_fail", "dependants"];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The platform to run the tests for
    platform: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Target {
    /// aarch64 Linux, under qemu
    Aarch64,
    /// x86-64 Windows, under Wine
    Windows,
}

impl Target {
    fn triple(self) -> &'static str {
        match self {
            Self::Aarch64 => "aarch64-unknown-linux-gnu",
            Self::Windows => "x86_64-pc-windows-msvc",
        }
    }

    fn wheel_platform(self) -> Platform {
        match self {
            Self::Aarch64 => Platform::LinuxArm64,
            Self::Windows => Platform::WindowsX64,
        }
    }

    /// A list of this machine's folders, as a program of the target reads it from a variable.
    fn search_path(self, folders: impl Iterator<Item = Result<PathBuf>>) -> Result<OsString> {
        match self {
            Self::Aarch64 => machine::search_path(folders),
            Self::Windows => Ok(windows::search_path(&folders.collect::<Result<Vec<_>>>()?)),
        }
    }
}

/// The environment in which Cargo links and runs a target's programs.
type Variables = Vec<(&'static str, OsString)>;

/// `cargo xtask check-platforms`: builds the published crates, and type-checks them for each target.
pub fn check(workspace: &Workspace) -> Result<()> {
    let rust = oldest_rust(workspace)?;
    let mut published = vec!["--lib".to_owned()];
    for package in packages(workspace)?.iter().filter(|package| package["publish"].is_null()) {
        published.push(format!("--package={}", package["name"].as_str().unwrap_or_default()));
    }
    let mut build = cargo(workspace, &rust, "build");
    process::run(
        build.env("RUSTFLAGS", "-Dwarnings").args(["--quiet", "--bins"]).args(&published),
    )?;
    // The sys crates' tests assert their layouts at compile time.
    let layouts = vec!["--tests".to_owned(), "--package=cuda-sys-*".to_owned()];
    for target in Target::value_variants() {
        for selection in [&published, &layouts] {
            let mut cargo = cargo(workspace, &rust, "check");
            cargo.args(["--target", target.triple()]);
            process::run(cargo.env("RUSTFLAGS", "-Dwarnings").arg("--quiet").args(selection))?;
        }
    }
    Ok(())
}

/// `cargo xtask test-platform`: the tests that need no GPU, with the target's own NVRTC.
pub fn test(workspace: &Workspace, options: &Options) -> Result<()> {
    let target = options.platform;
    let emulation = match target {
        Target::Aarch64 => qemu::prepare()?,
        Target::Windows => windows::prepare(&target_dir(workspace))?,
    };
    let rust = oldest_rust(workspace)?;
    let pins = pins::read(workspace)?;
    let wheels = target.wheel_platform();
    let pinned = pins
        .iter()
        .map(|pin| machine::libraries_for(wheels, workspace, pin.version.major, Scope::Small));
    let others = tiers::OTHER_NVRTCS.iter().map(|nvrtc| toolkit::fetch_unlocked_for(wheels, nvrtc));
    let early_headers = toolkit::fetch_unlocked(tiers::EARLY_LIBCUDACXX);
    let libraries = [
        (machine::LOADER_PATH, target.search_path(pinned)?),
        ("TEST_NVRTCS", target.search_path(others)?),
        ("TEST_EARLY_LIBCUDACXX", target.search_path([early_headers].into_iter())?),
    ];

    let selection = test_selection(workspace)?;
    let cargo_test = || {
        let mut command = cargo(workspace, &rust, "test");
        command.args(["--target", target.triple()]);
        command.args(&selection).envs(emulation.iter().cloned()).env("TEST_FEW_DRIVERS", "1");
        command
    };
    let mut tally = Tally::default();
    let mut with_libraries = cargo_test();
    with_libraries.envs(libraries);
    tally.run(cargo_test(), &[])?;
    tally.run_ignored(cargo_test(), &["no_driver::"])?;
    tally.run_ignored(with_libraries, &["real_libraries::"])?;
    tally.finish()
}

/// Runs the tests of every target, for the release check.
pub fn test_all(workspace: &Workspace) -> Result<()> {
    Target::value_variants().iter().try_for_each(|&platform| {
        test(workspace, &Options { platform })
            .with_context(|| format!("the tests for {} did not pass", platform.triple()))
    })
}

/// Cargo's arguments for the test programs that can run under an emulator.
fn test_selection(workspace: &Workspace) -> Result<Vec<String>> {
    let mut selection = vec!["--lib".to_owned()];
    for package in packages(workspace)? {
        let Some(name) = TESTED_PACKAGES.iter().find(|name| package["name"] == **name) else {
            continue;
        };
        selection.push(format!("--package={name}"));
        let targets = package["targets"].as_array().into_iter().flatten();
        let programs = targets.filter(|target| target["kind"][0] == "test");
        let names = programs.filter_map(|program| program["name"].as_str());
        let names = names.filter(|name| !PROGRAMS_THAT_NEED_CARGO.contains(name));
        selection.extend(names.map(|name| format!("--test={name}")));
    }
    Ok(selection)
}

/// The workspace's packages, as `cargo metadata` describes them.
fn packages(workspace: &Workspace) -> Result<Vec<serde_json::Value>> {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let mut metadata: serde_json::Value =
        serde_json::from_str(&process::output(workspace.cargo().args(arguments))?)?;
    Ok(serde_json::from_value(metadata["packages"].take())?)
}

/// The `bin` folder of the workspace's `rust-version`, which has each target's standard library.
pub fn oldest_rust(workspace: &Workspace) -> Result<PathBuf> {
    let manifest = workspace.toml("Cargo.toml")?;
    let version = manifest.get("workspace").and_then(|it| it.get("package")?.get("rust-version"));
    let version = version.and_then(|it| it.as_str()).context("Cargo.toml has no rust-version")?;
    let targets = Target::value_variants().iter();
    let mut packages: Vec<_> = targets.map(|it| format!("rust-std-{}", it.triple())).collect();
    packages.push(format!("rust={version}.*"));
    Ok(machine::conda_prefix(&format!("rust-{version}"), &packages)?.join("bin"))
}

fn cargo(workspace: &Workspace, rust: &Path, action: &str) -> Command {
    let mut command = Command::new(rust.join("cargo"));
    command.current_dir(workspace.root()).env("RUSTC", rust.join("rustc"));
    command.env("CARGO_TARGET_DIR", target_dir(workspace));
    command.args([action, "--locked", "--all-features"]);
    command
}

fn target_dir(workspace: &Workspace) -> PathBuf {
    workspace.target_dir().join("platforms")
}
