//! `cargo xtask test`: every tier of tests that this machine can run.
//!
//! A test that needs more than Rust is `#[ignore]`d and has its tier's word in its path. Plain
//! `cargo test` reports it as ignored, and this command runs it where it can.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use crate::bindings::libraries::Scope;
use crate::tally::Tally;
use crate::workspace::Workspace;
use crate::{bindings, machine, nvcc, pins, process, toolkit};

/// The crate that tests the sys crates.
pub const SYS_TESTS: &str = "sys-tests";

/// The oldest and the newest user-mode driver that conda-forge has.
const REAL_DRIVERS: [&str; 2] = ["12.9.1", "13.2.0"];

/// For each major, a toolkit that both conda-forge and pip have.
const INSTALLED_TOOLKITS: [&str; 2] = ["12.9", "13.2"];

/// Releases that differ from the pinned ones in their PTX versions, or in finding their builtins.
pub const OTHER_NVRTCS: [&str; 3] = [
    "nvidia-cuda-nvrtc-cu12==12.4.127",
    "nvidia-cuda-nvrtc-cu12==12.6.85",
    "nvidia-cuda-nvrtc==13.0.88",
];

/// The libcu++ of CUDA 12.4, whose files include each other by the standard headers' names.
pub const EARLY_LIBCUDACXX: &str = "nvidia-cuda-cccl-cu12==12.4.127.post1";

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
    /// The pinned libraries with small wheels, such as NVRTC
    RealLibraries,
    /// Binaries that a real nvcc makes, with no GPU
    Nvcc,
    /// cuBLAS, cuDNN and the other large libraries, which are downloaded only if this tier is required
    LargeLibraries,
    /// A crate outside the checkout that uses cuda-build. It takes minutes, so it runs only if required
    SlowDependants,
    /// Real drivers, with no GPU
    RealDrivers,
    /// NVRTC and its headers, as conda-forge and pip install them
    RealInstallations,
    /// A GPU
    Gpu,
    /// A GPU, and the loaders of Vulkan and EGL
    Graphics,
    /// A GPU, and udev's records of the disks, without which cuFile takes no file
    Cufile,
    /// A GPU and Nsight Compute
    Ncu,
    /// A GPU and PyTorch
    Pytorch,
    /// A GPU and CuPy
    Cupy,
    /// A GPU and JAX
    Jax,
}

type Variables = Vec<(&'static str, OsString)>;

impl Tier {
    /// What the paths of its tests contain.
    fn word(self) -> &'static str {
        match self {
            Self::Generator => "with_libclang::",
            Self::NoDriver => "no_driver::",
            Self::RealLibraries => "real_libraries::",
            Self::Nvcc => "with_nvcc::",
            Self::LargeLibraries => "large_libraries::",
            Self::SlowDependants => "slow_dependants::",
            Self::RealDrivers => "real_drivers::",
            Self::RealInstallations => "real_installations::",
            Self::Gpu => "on_gpu",
            Self::Graphics => "real_graphics::",
            Self::Cufile => "with_cufile::",
            Self::Ncu => "with_ncu",
            Self::Pytorch => "with_pytorch",
            Self::Cupy => "with_cupy",
            Self::Jax => "with_jax",
        }
    }

    /// Fetches what the tier needs, or says why it cannot run.
    fn prepare(self, workspace: &Workspace, majors: &[u64]) -> Result<Variables> {
        let libraries = |scope| {
            let folders = majors.iter().map(|major| machine::libraries(workspace, *major, scope));
            anyhow::Ok(vec![(machine::LOADER_PATH, machine::search_path(folders)?)])
        };
        let with_nvcc = || {
            let nvcc = ("TEST_NVCC", nvcc::fetch()?.into());
            anyhow::Ok([libraries(Scope::Small)?, vec![nvcc]].concat())
        };
        match self {
            Self::Generator => bindings::require_tools().map(|()| Vec::new()),
            Self::NoDriver if machine::driver_major().is_some() => bail!("a driver is installed"),
            Self::NoDriver => Ok(Vec::new()),
            Self::RealLibraries => {
                let others = machine::search_path(OTHER_NVRTCS.map(toolkit::fetch_unlocked))?;
                let early = toolkit::fetch_unlocked(EARLY_LIBCUDACXX)?.into();
                let specimens = vec![("TEST_NVRTCS", others), ("TEST_EARLY_LIBCUDACXX", early)];
                Ok([libraries(Scope::Small)?, specimens].concat())
            }
            Self::Nvcc => with_nvcc(),
            Self::LargeLibraries => libraries(Scope::All),
            Self::SlowDependants => {
                let nvrtcs = machine::search_path(OTHER_NVRTCS.map(toolkit::fetch_unlocked))?;
                Ok(vec![
                    ("TEST_NVRTCS", nvrtcs),
                    (
                        "TEST_CROSS_RUSTC",
                        crate::platforms::oldest_rust(workspace)?.join("rustc").into(),
                    ),
                ])
            }
            Self::RealDrivers => {
                let folders = machine::search_path(REAL_DRIVERS.map(machine::real_driver))?;
                // conda-forge lags behind the newest toolkit.
                let oldest = majors.iter().min().context("no toolkit is pinned")?;
                let stub = machine::nvml_stub(workspace, *oldest)?;
                Ok(vec![("TEST_REAL_DRIVERS", folders), ("TEST_NVML_STUB", stub.into())])
            }
            Self::RealInstallations => {
                let conda = INSTALLED_TOOLKITS.map(machine::conda_compiler);
                let pip = INSTALLED_TOOLKITS.map(machine::virtualenv_compiler);
                Ok(vec![(
                    "TEST_INSTALLATIONS",
                    machine::search_path(conda.into_iter().chain(pip))?,
                )])
            }
            Self::Graphics => find_gpu_and_graphics(),
            Self::Cufile => {
                machine::find_gpu()?;
                ensure!(std::path::Path::new("/run/udev/data").is_dir(), "there is no /run/udev");
                libraries(Scope::Small)
            }
            Self::Ncu => {
                machine::find_gpu()?;
                process::output(Command::new("ncu").arg("--version")).map(|_| Vec::new())
            }
            Self::Pytorch => find_gpu_and_import("torch"),
            Self::Cupy => find_gpu_and_import("cupy, ml_dtypes"),
            Self::Jax => find_gpu_and_import("jax"),
            Self::Gpu => {
                machine::find_gpu()?;
                with_nvcc().or_else(|_| libraries(Scope::Small))
            }
        }
    }
}

/// Prepares the tier whose tests load Vulkan and EGL.
fn find_gpu_and_graphics() -> Result<Variables> {
    machine::find_gpu()?;
    let load = "import ctypes; ctypes.CDLL('libvulkan.so.1'); ctypes.CDLL('libEGL.so.1')";
    let found = process::output(Command::new("python3").args(["-c", load]));
    found.map(|_| Vec::new()).or_else(|_| bail!("libvulkan.so.1 or libEGL.so.1 is not installed"))
}

/// Prepares a tier that needs a GPU and some modules of Python's.
fn find_gpu_and_import(modules: &str) -> Result<Variables> {
    machine::find_gpu()?;
    let found = process::output(Command::new("python3").arg("-c").arg(format!("import {modules}")));
    found.map(|_| Vec::new()).or_else(|_| bail!("python3 cannot import {modules}"))
}

/// A way to build cuda-core.
#[derive(Debug)]
pub struct Choice {
    pub name: String,
    /// Cargo's arguments.
    pub selection: Vec<String>,
    /// The oldest driver major that it runs on.
    pub needs: u64,
}

/// Every feature at once, and then each major alone, which tests the absence of the rest.
pub fn feature_choices(majors: &[u64]) -> Vec<Choice> {
    let choice = |name: &str, features: &[&str], needs| {
        let selection = ["--package", "cuda-core"].iter().chain(features);
        Choice {
            name: name.to_owned(),
            selection: selection.map(ToString::to_string).collect(),
            needs,
        }
    };
    let all = majors.iter().min().map(|oldest| choice("all", &["--all-features"], *oldest));
    let alone = majors.iter().rev().map(|major| {
        let feature = format!("cuda-{major}");
        choice(&feature, &["--no-default-features", "--features", &feature], *major)
    });
    all.into_iter().chain(alone).collect()
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let majors: Vec<_> = pins::read(workspace)?.iter().map(|pin| pin.version.major).collect();
    let (mut ready, mut not_run) = (Vec::new(), Vec::new());
    for &tier in Tier::value_variants() {
        if tier == Tier::LargeLibraries && !options.require.contains(&tier) {
            not_run
                .push(format!("{}: it downloads 4.2 GB, so it runs only if required", name(tier)));
            continue;
        }
        if tier == Tier::SlowDependants && !options.require.contains(&tier) {
            not_run.push(format!("{}: it takes minutes, so it runs only if required", name(tier)));
            continue;
        }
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
    selections.extend(
        feature_choices(&majors).into_iter().map(|choice| (choice.selection, choice.needs)),
    );
    let mut tally = Tally::default();
    for (selection, needs) in &selections {
        let cargo_test = || {
            let mut command = workspace.cargo();
            command.arg("test").args(selection);
            command
        };
        eprintln!("\n== {}", selection.join(" "));
        tally.run(cargo_test(), &[])?;
        for (tier, variables) in &ready {
            if *tier == Tier::Gpu && machine::driver_major() < Some(*needs) {
                not_run.push(format!("gpu with only cuda-{needs}: the driver is older"));
                continue;
            }
            eprintln!("\n== {}: tier {}", selection.join(" "), name(*tier));
            let mut command = cargo_test();
            command.arg("--tests").envs(variables.iter().cloned());
            let mut filters = vec![tier.word()];
            let has_nvcc = variables.iter().any(|(name, _)| *name == "TEST_NVCC");
            if *tier == Tier::Gpu && !(has_nvcc && machine::driver_major() >= Some(nvcc::MAJOR)) {
                filters.extend(["--skip", "nvcc::"]);
                not_run.push("gpu with nvcc: there is no nvcc, or the driver is older".to_owned());
            }
            tally.run_ignored(command, &filters)?;
        }
    }

    let ran: Vec<_> = ready.iter().map(|(tier, _)| name(*tier)).collect();
    println!("\nTiers that ran: unit, fake-driver, {}", ran.join(", "));
    not_run.dedup();
    println!("Tiers that could not run:{}", if not_run.is_empty() { " none" } else { "" });
    not_run.iter().for_each(|line| println!("  {line}"));
    tally.finish()
}

/// Checks that every pinned library, the large ones too, has the functions of its bindings.
pub fn every_library(workspace: &Workspace) -> Result<()> {
    let majors: Vec<_> = pins::read(workspace)?.iter().map(|pin| pin.version.major).collect();
    let mut command = workspace.cargo();
    command.args([
        "test",
        "--quiet",
        "--package",
        SYS_TESTS,
        "--test",
        "libraries",
        "--",
        "--ignored",
    ]);
    command.args([Tier::RealLibraries.word(), Tier::LargeLibraries.word()]);
    process::run(command.envs(Tier::LargeLibraries.prepare(workspace, &majors)?))
        .context("a pinned library disagrees with its bindings")
}

/// Checks that a crate outside the checkout builds its kernels with cuda-build.
pub fn slow_dependants(workspace: &Workspace) -> Result<()> {
    let mut command = workspace.cargo();
    command.args(["test", "--quiet", "--package", "cuda-build", "--test", "suite", "--"]);
    command.args(["--ignored", Tier::SlowDependants.word()]);
    process::run(command.envs(Tier::SlowDependants.prepare(workspace, &[])?))
        .context("a crate outside the checkout does not build its kernels as it should")
}

fn name(tier: Tier) -> String {
    tier.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
