//! A crate's public API against its last release.

use anyhow::{Result, ensure};
use semver::{Version, VersionReq};

use super::public_api::{self, Listing};
use super::{Crate, rewordings};
use crate::bindings::ApiChanges;
use crate::floors::notes::{self, BREAKING, Notes};
use crate::releases::{self, Snapshot};
use crate::workspace::{CORE, Workspace, sys_name};

/// The check before a release, where the version too must announce a break.
pub fn check_release(workspace: &Workspace, package: &Crate) -> Result<()> {
    let Crate { name, version, .. } = package;
    if package.is_released() {
        println!("{name} {version} is released and has not changed.");
        return Ok(());
    }
    if name.starts_with("cuda-sys-") {
        return check_sys_crate(workspace, version.major);
    }
    let current = public_api::listing(workspace, name, &workspace.target_dir().join("public-api"))?;
    // Until the next release, `check-api` takes this file for the released API.
    if let Some(listed) = workspace.read_if_present(&public_api::file(name))? {
        public_api::require_listed(name, &listed, &current)?;
    }
    let Some(last) = &package.last_release else {
        println!("{name} {version} is the first release, so there is nothing to compare.");
        return Ok(());
    };
    let released = build_listing(&releases::snapshot(workspace, name, last)?, name)?;
    println!("{name} {version} against {last}:");
    print!("{}", public_api::difference(&released, &current));
    let lost = rewordings::lost_items(workspace, name, last, &released, &current)?;
    ensure!(
        lost.is_empty() || !VersionReq::parse(&format!("^{last}"))?.matches(version),
        "{name} has lost or changed items, yet Cargo would update {last} to {version}; \
         restore them, or give it an incompatible version"
    );
    require_release_notes(workspace, name, last, &lost)
}

/// The everyday check of a hand-written crate, whose version may wait for the release to be raised.
pub fn check_listing(workspace: &Workspace, package: &str, current: &Listing) -> Result<()> {
    let Some(last) = releases::last(workspace, package)? else {
        println!("{package} has no release to compare with.");
        return Ok(());
    };
    let release = releases::snapshot(workspace, package, &last)?;
    let listed = release.workspace.read_if_present(&public_api::file(package))?;
    // The release's own listing spares a build. Another toolchain wrote it and may have worded an
    // item differently, so a loss is confirmed by documenting the release with this one.
    let lost_from =
        |released: &Listing| rewordings::lost_items(workspace, package, &last, released, current);
    let released = match listed.map(|text| public_api::parse(package, &text)) {
        Some(listed) if lost_from(&listed)?.is_empty() => listed,
        _ => build_listing(&release, package)?,
    };
    let lost = lost_from(&released)?;
    require_release_notes(workspace, package, &last, &lost)?;
    let added = current.difference(&released).count();
    println!("{package} against {last}: {added} added, {} lost or changed.", lost.len());
    Ok(())
}

/// A sys crate's major is CUDA's, so no version number can announce a break, and none is allowed.
pub fn check_sys_crate(workspace: &Workspace, major: u64) -> Result<()> {
    let name = sys_name(major);
    let Some(last) = releases::last(workspace, &name)? else {
        println!("{name} has no release to compare with.");
        return Ok(());
    };
    let release = releases::snapshot(workspace, &name, &last)?;
    let changes = ApiChanges::between(&release.workspace, workspace, major)?;
    print!("{changes}");
    changes.require_compatible()?;
    println!("{name} has all that {last} had.");
    Ok(())
}

/// A snapshot is always newer than a kept build, so it gets a target folder that goes with it.
fn build_listing(release: &Snapshot, package: &str) -> Result<Listing> {
    public_api::listing(&release.workspace, package, &release.workspace.path("target"))
}

/// Each lost item must be named by a breaking change, so that one note cannot excuse them all.
fn require_release_notes(
    workspace: &Workspace,
    package: &str,
    last: &Version,
    lost: &Listing,
) -> Result<()> {
    let notes = Notes::read(workspace)?;
    // The changelog's sections are cuda-core's releases, whichever crate has lost the item.
    let since = releases::last(workspace, CORE)?.unwrap_or(Version::new(0, 0, 0));
    let is_announced = |line: &&String| {
        public_api::names_of(package, line).iter().any(|name| notes.lists(&since, &[name]))
    };
    let unannounced: Listing = lost.iter().filter(|line| !is_announced(line)).cloned().collect();
    ensure!(
        unannounced.is_empty(),
        "{package} has lost or changed these items since {last}:\n{}Restore them, or name each \
         (a member by its type) under \"{BREAKING}\" in {} with the step to upgrade. \
         Declare a change that breaks no program in {} (see RELEASE.md)",
        public_api::difference(&unannounced, &Listing::new()),
        notes::FILE,
        rewordings::file(package)
    );
    Ok(())
}
