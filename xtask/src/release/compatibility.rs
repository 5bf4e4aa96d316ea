//! A crate's public API against its last release.

use anyhow::{Result, ensure};
use semver::{Version, VersionReq};

use super::{Crate, public_api};
use crate::bindings::ApiChanges;
use crate::floors::notes::{self, BREAKING, Notes};
use crate::tags;
use crate::workspace::{CORE, Workspace};

pub fn check(workspace: &Workspace, package: &Crate) -> Result<()> {
    let Crate { name, version, .. } = package;
    let Some(last) = &package.last_release else {
        println!("{name} {version} is the first release, so there is nothing to compare.");
        return Ok(());
    };
    if package.is_released() {
        println!("{name} {version} is released and has not changed.");
        return Ok(());
    }
    let release = tags::snapshot(workspace, name, last)?;
    println!("{name} {version} against {last}:");
    if name.starts_with("cuda-sys-") {
        // Its major is CUDA's, so no version number can announce a break.
        let changes = ApiChanges::between(&release.workspace, workspace, version.major)?;
        print!("{changes}");
        return changes.require_compatible();
    }

    // The snapshot is always newer than a kept build, so it gets a folder that goes with it.
    let old = public_api::listing(&release.workspace, name, &release.workspace.path("target"))?;
    let new = public_api::listing(workspace, name, &workspace.target_dir().join("public-api"))?;
    old.difference(&new).for_each(|line| println!("  removed  {line}"));
    new.difference(&old).for_each(|line| println!("  added    {line}"));
    if !old.is_subset(&new) {
        ensure!(
            !updates_to(last, version)?,
            "{name} has lost or changed items, yet Cargo would update {last} to {version}; \
             restore them, or give it an incompatible version"
        );
        ensure!(
            name != CORE || Notes::read(workspace)?.breaking_since(last).next().is_some(),
            "{name} has lost or changed items; list them under \"{BREAKING}\" in {}",
            notes::FILE
        );
    }
    Ok(())
}

fn updates_to(old: &Version, new: &Version) -> Result<bool> {
    Ok(VersionReq::parse(&format!("^{old}"))?.matches(new))
}
