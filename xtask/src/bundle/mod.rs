//! `cargo xtask gpu-bundle`: the GPU tests, examples and benchmarks, for a machine with no Rust.

mod older_drivers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace::Workspace;
use crate::{pins, process, tiers};

/// The test programs that have GPU tests in them.
const GPU_TESTS: [&str; 8] = [
    "suite",
    "server",
    "tensor_libraries",
    "whole_device",
    "sharing",
    "cuda_core",
    "interop",
    "proof",
];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The folder to write [default: target/gpu-bundle]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the bundle is for Linux, and must be built there");
    let staging = tempfile::tempdir()?;
    let majors: Vec<_> = pins::read(workspace)?.iter().map(|pin| pin.version.major).collect();
    for choice in tiers::feature_choices(&majors) {
        let selection = choice.selection.iter().map(String::as_str);
        let selection: Vec<_> = selection.chain(["--tests", "--examples", "--bins"]).collect();
        build(workspace, &selection, &staging.path().join("core").join(&choice.name))?;
    }
    let peers = ["--package", "peer-bench", "--bench", "*", "--test", "interop", "--examples"];
    build(workspace, &peers, &staging.path().join("peers"))?;
    let proof = ["--package", "proof", "--bench", "*", "--test", "proof"];
    build(workspace, &proof, &staging.path().join("proof"))?;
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

/// Builds targets and copies each program to `folder/KIND/NAME`.
fn build(workspace: &Workspace, selection: &[&str], folder: &Path) -> Result<()> {
    let mut command = workspace.cargo();
    command.args(["build", "--profile", "bundle", "--message-format", "json-render-diagnostics"]);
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
        fs::create_dir_all(folder.join(kind))?;
        fs::copy(program, folder.join(kind).join(name))?;
    }
    Ok(())
}
