//! The floor policy: which release of each sys crate cuda-core requires, and when that may change.

mod above_core;
pub mod gate;
pub mod literal;
mod manifest;
pub mod move_floor;
pub mod move_pin;
pub mod notes;
mod problem;
mod reasons;
mod rules;
pub mod support;

use std::collections::BTreeSet;

use anyhow::Result;
use semver::Version;

use self::manifest::Manifest;
use crate::releases;
use crate::workspace::{CORE, Workspace, sys_dir, sys_name};

/// The versions of a sys crate that a floor can name: its releases, and the one in the tree.
fn sys_versions(workspace: &Workspace, major: u64) -> Result<BTreeSet<Version>> {
    let mut versions = releases::versions(workspace, &sys_name(major))?;
    versions.extend(workspace.version_of(&sys_dir(major)).ok());
    Ok(versions)
}

/// Where a floor goes when its pin has moved.
fn lowest_for_pin(workspace: &Workspace, pin: &Version) -> Result<Version> {
    Ok(rules::lowest_of_minor(&sys_versions(workspace, pin.major)?, pin))
}

/// cuda-core's last release, if it has had one, and the manifest that it had.
fn last_release(workspace: &Workspace) -> Result<Option<(Version, Manifest)>> {
    let Some(version) = releases::last(workspace, CORE)? else { return Ok(None) };
    let manifest = Manifest::read(&releases::snapshot(workspace, CORE, &version)?.workspace)?;
    Ok(Some((version, manifest)))
}
