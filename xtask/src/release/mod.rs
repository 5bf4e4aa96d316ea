//! `cargo xtask check-release`: all that must hold before a release goes on record. It publishes nothing.

pub mod compatibility;
mod packages;
pub mod public_api;
pub mod released_docs;
mod rewordings;

use anyhow::{Context, Result, ensure};
use semver::Version;

use crate::floors::notes::{self, Notes};
use crate::floors::{gate, literal};
use crate::releases::{self, record};
use crate::workspace::{ABOVE_CORE, CORE, LOADER, Workspace, crate_dir};
use crate::{bindings, git, platforms, process, tiers};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A crate to release, with those that it needs [default: every crate]. Only cuda-core and the
    /// crates above it have to wait for the window to close
    #[arg(long, value_name = "CRATE")]
    package: Vec<String>,
    /// If all checks pass, add the release to releases.toml
    #[arg(long)]
    record: bool,
    #[command(flatten)]
    released_docs: released_docs::Options,
}

/// A crate that has releases.
#[derive(Debug)]
pub struct Crate {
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
    let wanted = match options.package.is_empty() {
        true => all.iter().map(|package| &package.name).collect(),
        false => Vec::from_iter(&options.package),
    };
    wanted.iter().try_for_each(|name| dependencies_first(&all, name, &mut needed))?;
    let is_core = needed.iter().any(|package| package.name == CORE);

    // First, so that nobody prepares a release that an open window rules out.
    println!("== The gate");
    gate::run(workspace, &gate::Options { allow_open_window: !is_core })?;
    println!("== The tree");
    let commit = committed_head(workspace)?;
    needed.iter().try_for_each(|package| require_new_version(workspace, package))?;
    needed.iter().try_for_each(|package| require_tested_core(workspace, package))?;
    if is_core {
        require_notes(workspace)?;
        println!("== The literal floors");
        literal::run(workspace, &literal::Options::default())?;
    }
    println!("== Fresh bindings");
    bindings::require_fresh(workspace)?;
    if workspace.path(crate_dir(tiers::SYS_TESTS)).is_dir() {
        println!("== The last release's docs");
        released_docs::run(workspace, &options.released_docs)?;
        println!("== Every library");
        tiers::every_library(workspace)?;
        println!("== A dependant of cuda-build");
        tiers::slow_dependants(workspace)?;
        println!("== The other platforms");
        platforms::test_all(workspace)?;
    }
    println!("== The public API");
    needed.iter().try_for_each(|package| compatibility::check_release(workspace, package))?;
    println!("== The packages");
    packages::check(workspace, &needed)?;

    let unreleased = needed.iter().filter(|package| !package.is_released());
    let unreleased: Vec<_> = unreleased.map(|package| (&*package.name, &package.version)).collect();
    if unreleased.is_empty() {
        println!("\nAll checks pass, and every crate is already released as it is.");
        return Ok(());
    }
    if options.record {
        // The checks take minutes, in which the tree may have been worked on.
        ensure!(
            committed_head(workspace)? == commit,
            "HEAD moved during the checks; run them again"
        );
        record::add(workspace, &commit, &unreleased)?;
        println!("\nAll checks pass. Commit {}, which now lists as released:", record::FILE);
    } else {
        println!("\nAll checks pass. Nothing was changed. Run this with `--record` to release:");
    }
    for (name, version) in unreleased {
        println!("  {name} {version}");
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
            last_release: releases::last(workspace, &name(package))?,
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

/// The hash of `HEAD`, provided that the tree has nothing that it lacks.
fn committed_head(workspace: &Workspace) -> Result<String> {
    ensure!(
        git::is_repository(workspace),
        "a release is a commit, so it is checked in a git checkout"
    );
    let status = git::output(workspace, &["status", "--porcelain"])?;
    ensure!(
        status.is_empty(),
        "a release would not hold these changes; commit them:\n{}",
        status.trim_end()
    );
    Ok(git::output(workspace, &["rev-parse", "HEAD"])?.trim().to_owned())
}

/// Between releases a crate's source may run ahead of its version. A release must not.
fn require_new_version(workspace: &Workspace, package: &Crate) -> Result<()> {
    if package.is_released() {
        let Crate { name, version, .. } = package;
        // The sys crates' manifests name the loader's version.
        let next_step = if name == LOADER { ", then run `cargo xtask regen-bindings`" } else { "" };
        ensure!(
            releases::snapshot(workspace, name, version)?.has_same_crate(workspace, name)?,
            "{name} has changed since {version} was released; \
             raise the version in {}/Cargo.toml{next_step}",
            crate_dir(name)
        );
    }
    Ok(())
}

/// A crate above cuda-core is tested only with the tree's, so a new release must ask for no older one.
fn require_tested_core(workspace: &Workspace, package: &Crate) -> Result<()> {
    if package.is_released() || !ABOVE_CORE.contains(&package.name.as_str()) {
        return Ok(());
    }
    let core = workspace.version_of(&crate_dir(CORE))?.to_string();
    let file = format!("{}/Cargo.toml", crate_dir(&package.name));
    let manifest = workspace.toml(&file)?;
    let dependency = manifest.get("dependencies").and_then(|table| table.get(CORE));
    ensure!(
        dependency.and_then(|it| it.get("version")?.as_str()) == Some(&core),
        "{} is tested only with {CORE} {core}; require that version in {file}",
        package.name
    );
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
