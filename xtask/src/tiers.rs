//! `cargo xtask test`: every tier of tests that this machine can run.
//!
//! A test that needs more than Rust is `#[ignore]`d and has its tier's word in its path. Plain
//! `cargo test` reports it as ignored, and this command runs it where it can.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use crate::workspace::Workspace;
use crate::{bindings, machine, pins, process, toolkit};

/// The oldest and the newest user-mode driver that conda-forge has.
const REAL_DRIVERS: [&str; 2] = ["12.9.1", "13.2.0"];

/// Releases that differ from the pinned ones in their PTX versions, or in finding their builtins.
const OTHER_NVRTCS: [&str; 3] = [
    "nvidia-cuda-nvrtc-cu12==12.4.127",
    "nvidia-cuda-nvrtc-cu12==12.6.85",
    "nvidia-cuda-nvrtc==13.0.88",
];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Fail if one of these tiers cannot run
    #[arg(long, value_name = "TIER", value_delimiter = ',')]
    require: Vec<Tier>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Tier {
    /// The generator, which needs libclang and a C compiler
    Generator,
    /// What happens on a machine that has no driver
    NoDriver,
    /// NVRTC and nvJitLink
    RealLibraries,
    /// Real drivers, with no GPU
    RealDrivers,
    /// A GPU
    Gpu,
    /// A GPU and PyTorch
    Pytorch,
}

type Variables = Vec<(&'static str, OsString)>;

impl Tier {
    /// What the paths of its tests contain.
    fn word(self) -> &'static str {
        match self {
            Self::Generator => "with_libclang::",
            Self::NoDriver => "no_driver::",
            Self::RealLibraries => "real_libraries::",
            Self::RealDrivers => "real_drivers::",
            Self::Gpu => "on_gpu",
            Self::Pytorch => "with_pytorch",
        }
    }

    /// Fetches what the tier needs, or says why it cannot run.
    fn prepare(self, workspace: &Workspace, majors: &[u64]) -> Result<Variables> {
        let compilers = || {
            let folders = majors.iter().map(|major| machine::compilers(workspace, *major));
            anyhow::Ok(vec![(machine::LOADER_PATH, machine::search_path(folders)?)])
        };
        match self {
            Self::Generator => bindings::require_tools().map(|()| Vec::new()),
            Self::NoDriver if machine::driver_major().is_some() => bail!("a driver is installed"),
            Self::NoDriver => Ok(Vec::new()),
            Self::RealLibraries => {
                let others = machine::search_path(OTHER_NVRTCS.map(toolkit::fetch_unlocked))?;
                Ok([compilers()?, vec![("TEST_NVRTCS", others)]].concat())
            }
            Self::RealDrivers => {
                let folders = machine::search_path(REAL_DRIVERS.map(machine::real_driver))?;
                Ok(vec![("TEST_REAL_DRIVERS", folders)])
            }
            Self::Pytorch => {
                machine::find_gpu()?;
                let found = process::output(Command::new("python3").args(["-c", "import torch"]));
                found.map(|_| Vec::new()).or_else(|_| bail!("python3 cannot import torch"))
            }
            Self::Gpu => machine::find_gpu().and_then(|()| compilers()),
        }
    }
}

/// The feature choices of cuda-core, each with the oldest driver major that it runs on.
pub fn feature_choices(majors: &[u64]) -> Vec<(String, u64)> {
    let alone: Vec<_> =
        majors.iter().rev().map(|major| (format!("cuda-{major}"), *major)).collect();
    let all: Vec<_> = alone.iter().map(|(feature, _)| &**feature).collect();
    // The optional features ride along with one choice, so that the others test their absence.
    let all = alone.first().map(|oldest| (all.join(",") + ",half", oldest.1));
    all.into_iter().chain(alone).collect()
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let majors: Vec<_> = pins::read(workspace)?.iter().map(|pin| pin.version.major).collect();
    let (mut ready, mut not_run) = (Vec::new(), Vec::new());
    for &tier in Tier::value_variants() {
        match tier.prepare(workspace, &majors) {
            Ok(variables) => ready.push((tier, variables)),
            Err(why) => {
                ensure!(
                    !options.require.contains(&tier),
                    "the tier {} cannot run: {why:#}",
                    name(tier)
                );
                not_run.push(format!("{}: {why:#}", name(tier)));
            }
        }
    }

    let others = ["--workspace", "--exclude", "cuda-core", "--all-features"].map(String::from);
    let mut selections = vec![(others.to_vec(), 0)];
    for (features, needs) in feature_choices(&majors) {
        let core = ["--package", "cuda-core", "--no-default-features", "--features", &features];
        selections.push((core.map(String::from).to_vec(), needs));
    }
    for (selection, needs) in &selections {
        let cargo_test = || {
            let mut command = workspace.cargo();
            command.args(["test", "--quiet"]).args(selection);
            command
        };
        eprintln!("\n== {}", selection.join(" "));
        process::run(&mut cargo_test())?;
        for (tier, variables) in &ready {
            if *tier == Tier::Gpu && machine::driver_major() < Some(*needs) {
                not_run.push(format!("gpu with only cuda-{needs}: the driver is older"));
                continue;
            }
            eprintln!("\n== {}: tier {}", selection.join(" "), name(*tier));
            let mut command = cargo_test();
            command.args(["--tests", "--", "--ignored", tier.word()]);
            process::run(command.envs(variables.iter().cloned()))?;
        }
    }

    let ran: Vec<_> = ready.iter().map(|(tier, _)| name(*tier)).collect();
    println!("\nPassed: unit, fake-driver, {}", ran.join(", "));
    println!("Tiers that could not run:{}", if not_run.is_empty() { " none" } else { "" });
    not_run.iter().for_each(|line| println!("  {line}"));
    Ok(())
}

fn name(tier: Tier) -> String {
    tier.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
