//! `cargo xtask check-release`: all that must hold before a tag is made. It publishes nothing.

mod compatibility;
mod packages;
pub mod public_api;

use anyhow::{Context, Result, ensure};
use semver::Version;

use crate::floors::notes::{self, Notes};
use crate::floors::{gate, literal};
use crate::workspace::{CORE, Workspace, crate_dir};
use crate::{bindings, changes, process, tags, tiers};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The crate to release. Only cuda-core has to wait for the window to close
    #[arg(long, value_name = "CRATE", default_value = CORE)]
    package: String,
}

/// A crate that has releases.
#[derive(Debug)]
struct Crate {
    name: String,
    version: Version,
    /// The crates of this workspace that it needs.
    dependencies: Vec<String>,
    last_release: Option<Version>,
}

impl Crate {
    fn is_released(&self) -> bool {
        self.last_release.as_ref() == Some(&self.version)
    }
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let all = crates(workspace)?;
    let mut needed = Vec::new();
    dependencies_first(&all, &options.package, &mut needed)?;
    let is_core = options.package == CORE;

    // First, so that nobody prepares a release that an open window rules out.
    println!("== The gate");
    gate::run(workspace, &gate::Options { allow_open_window: !is_core })?;
    println!("== The tree");
    require_committed(workspace)?;
    needed.iter().try_for_each(|package| require_new_version(workspace, package))?;
    if is_core {
        require_notes(workspace)?;
    }
    if is_core {
        println!("== The literal floors");
        literal::run(workspace)?;
    }
    println!("== Fresh bindings");
    bindings::require_fresh(workspace)?;
    if workspace.path(crate_dir(tiers::SYS_TESTS)).is_dir() {
        println!("== Every library");
        tiers::every_library(workspace)?;
    }
    println!("== The public API");
    needed.iter().try_for_each(|package| compatibility::check(workspace, package))?;
    println!("== The packages");
    packages::check(workspace, &needed)?;

    let untagged: Vec<_> = needed.iter().filter(|package| !package.is_released()).collect();
    if untagged.is_empty() {
        println!("\nAll checks pass, and {} is already released as it is.", options.package);
    } else {
        println!("\nAll checks pass. Nothing was published. To release:");
    }
    for package in untagged {
        println!("  git tag {}", tags::name(&package.name, &package.version));
    }
    Ok(())
}

fn crates(workspace: &Workspace) -> Result<Vec<Crate>> {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let metadata: serde_json::Value =
        serde_json::from_str(&process::output(workspace.cargo().args(arguments))?)?;
    let list = |value: &serde_json::Value| value.as_array().cloned().unwrap_or_default();
    let name = |value: &serde_json::Value| value["name"].as_str().unwrap_or_default().to_owned();
    let mut crates = Vec::new();
    // `publish = false` shows as an empty list of registries.
    for package in list(&metadata["packages"]).iter().filter(|package| package["publish"].is_null())
    {
        let mut dependencies = list(&package["dependencies"]);
        dependencies.retain(|other| other["path"].is_string() && other["kind"] != "dev");
        crates.push(Crate {
            name: name(package),
            version: serde_json::from_value(package["version"].clone())?,
            dependencies: dependencies.iter().map(name).collect(),
            last_release: tags::last(workspace, &name(package))?,
        });
    }
    Ok(crates)
}

fn dependencies_first<'a>(all: &'a [Crate], name: &str, order: &mut Vec<&'a Crate>) -> Result<()> {
    let package = all.iter().find(|package| package.name == name).with_context(|| {
        let names: Vec<_> = all.iter().map(|package| &*package.name).collect();
        format!("{name} is not a crate that has releases; those are {}", names.join(", "))
    })?;
    if order.iter().all(|package| package.name != name) {
        package.dependencies.iter().try_for_each(|name| dependencies_first(all, name, order))?;
        order.push(package);
    }
    Ok(())
}

fn require_committed(workspace: &Workspace) -> Result<()> {
    ensure!(tags::in_git(workspace), "a release is a tag, so it is checked in a git checkout");
    let status = process::output(tags::git(workspace).args(["status", "--porcelain"]))?;
    ensure!(
        status.is_empty(),
        "a tag would not hold these changes; commit them:\n{}",
        status.trim_end()
    );
    Ok(())
}

fn require_new_version(workspace: &Workspace, package: &Crate) -> Result<()> {
    if package.is_released() {
        let Crate { name, version, .. } = package;
        let (release, dir) = (tags::snapshot(workspace, name, version)?, crate_dir(name));
        ensure!(
            changes::contents(&release.workspace.path(&dir))?
                == changes::contents(&workspace.path(&dir))?,
            "{name} has changed since {version} was released; raise the version in {dir}/Cargo.toml"
        );
    }
    Ok(())
}

fn require_notes(workspace: &Workspace) -> Result<()> {
    let version = workspace.version_of(&crate_dir(CORE))?;
    ensure!(
        Notes::read(workspace)?.newest() == Some(&version),
        "the first section of {} must be this release's; head it `## {version}`",
        notes::FILE
    );
    Ok(())
}
