//! `cargo xtask gpu-bundle`: the GPU tests, examples and benchmarks, for a machine with no Rust.

mod older_drivers;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace::Workspace;
use crate::{pins, process, tiers};

/// The test programs that have GPU tests in them.
const GPU_TESTS: [&str; 9] = [
    "suite",
    "server",
    "tensor_libraries",
    "whole_device",
    "sharing",
    "cuda_core",
    "interop",
    "proof",
    "doc_examples",
];

/// The packages besides cuda-core and cuda-build. They are built at once with all their features, so
/// that what they share is built once.
const OTHER_PACKAGES: [&str; 6] =
    ["cuda-libs", "llama", "build-example", "doc-examples", "peer-bench", "proof"];
const OTHER_TESTS: [&str; 4] = ["suite", "doc_examples", "interop", "proof"];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The folder to write [default: target/gpu-bundle]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Build cuda-core's own programs only with these choices of features, such as `all` or `cuda-12`
    #[arg(long, value_name = "CHOICE", value_delimiter = ',')]
    features: Vec<String>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the bundle is for Linux, and must be built there");
    let staging = tempfile::tempdir()?;
    let majors: Vec<_> = pins::read(workspace)?.iter().map(|pin| pin.version.major).collect();
    let mut choices = tiers::feature_choices(&majors);
    let names: Vec<_> = choices.iter().map(|choice| choice.name.clone()).collect();
    for wanted in &options.features {
        ensure!(names.contains(wanted), "there is no choice {wanted}, only {}", names.join(", "));
    }
    choices.retain(|choice| options.features.is_empty() || options.features.contains(&choice.name));
    for choice in choices {
        let selection = choice.selection.iter().map(String::as_str);
        let selection: Vec<_> = selection.chain(["--tests", "--examples", "--bins"]).collect();
        build(workspace, "bundle", &selection, |_| staging.path().join("core").join(&choice.name))?;
    }
    let mut others = vec!["--all-features", "--bins", "--examples", "--bench", "*"];
    others.extend(OTHER_PACKAGES.iter().flat_map(|package| ["--package", package]));
    others.extend(OTHER_TESTS.iter().flat_map(|test| ["--test", test]));
    build(workspace, "bundle", &others, |package| staging.path().join(package))?;
    let scripts = ["--package", "cuda-build", "--test", "suite", "--bench", "*"];
    build(workspace, "bundle-script", &scripts, |package| staging.path().join(package))?;
    fs::copy(workspace.path("crates/llama/speed.py"), staging.path().join("llama/speed.py"))?;
    older_drivers::build_shims(&staging.path().join("older-drivers"))?;

    let out = options.out.clone().unwrap_or_else(|| workspace.target_dir().join("gpu-bundle"));
    fs::create_dir_all(&out)?;
    let archive = out.join("programs.tar.xz");
    let mut tar = Command::new("tar");
    tar.env("XZ_OPT", "-2 -T0").arg("-cJf").arg(&archive).arg("-C").arg(staging.path()).arg(".");
    process::run(&mut tar)?;
    let compiler = fs::copy(older_drivers::compiler_archive()?, out.join("cuda-12.tar.xz"))?;
    // Copied rather than written, so that it keeps its permission to execute.
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/src/bundle/run"), out.join("run"))?;
    let mebibytes = (archive.metadata()?.len() + compiler) as f64 / f64::from(1 << 20);
    println!("Wrote {} ({mebibytes:.1} MiB). On the GPU machine, start its `run`.", out.display());
    Ok(())
}

/// Builds targets, and copies each program to `KIND/NAME` in the folder for its package.
fn build(
    workspace: &Workspace,
    profile: &str,
    selection: &[&str],
    folder_of: impl Fn(&OsStr) -> PathBuf,
) -> Result<()> {
    let mut command = workspace.cargo();
    command.args(["build", "--profile", profile, "--message-format", "json-render-diagnostics"]);
    for line in process::output(command.args(selection).stderr(Stdio::inherit()))?.lines() {
        let message: Value = serde_json::from_str(line)?;
        let is_example = message["target"]["kind"][0] == "example";
        let library = message["filenames"][0].as_str().filter(|_| is_example);
        let Some(program) = message["executable"].as_str().or(library) else { continue };
        let (kind, name) = (&message["target"]["kind"][0], &message["target"]["name"]);
        let (kind, name) = kind.as_str().zip(name.as_str()).context("cargo named no target")?;
        let kind = match (message["profile"]["test"] == true, kind) {
            // As in cargo's own folder, where a test looks for a library that is an example.
            (_, "example") => "examples",
            (true, "bench") | (false, _) => kind,
            (true, _) if GPU_TESTS.contains(&name) => "test",
            (true, _) => continue,
        };
        let name = Path::new(program).file_name().filter(|_| is_example).unwrap_or(name.as_ref());
        let manifest = Path::new(message["manifest_path"].as_str().unwrap_or_default());
        let package =
            manifest.parent().and_then(Path::file_name).context("cargo named no package")?;
        let folder = folder_of(package);
        fs::create_dir_all(folder.join(kind))?;
        fs::copy(program, folder.join(kind).join(name))?;
    }
    Ok(())
}
