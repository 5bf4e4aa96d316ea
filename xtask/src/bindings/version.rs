//! A sys crate's version: the toolkit's major and minor, and a patch that counts its own releases.

use anyhow::Result;
use semver::Version;

use super::{api_changes, emit};
use crate::changes::Files;
use crate::releases;
use crate::workspace::{Workspace, sys_dir, sys_name};

/// Completes a crate. It keeps its version unless that has been released with other contents.
pub fn add_manifest(workspace: &Workspace, toolkit: &Version, files: &mut Files) -> Result<()> {
    let Version { major, minor, .. } = *toolkit;
    let same_minor = |version: &Version| (version.major, version.minor) == (major, minor);
    let current = workspace.version_of(&sys_dir(major)).ok().filter(same_minor);
    let version = current.unwrap_or(Version::new(major, minor, 0));
    files.insert("Cargo.toml".to_owned(), emit::package::manifest(workspace, &version)?);

    let released = releases::versions(workspace, &sys_name(major))?;
    if released.contains(&version) {
        let release = releases::snapshot(workspace, &sys_name(major), &version)?;
        if api_changes::files_in(&release.workspace, major)? != *files {
            let last = released.into_iter().rfind(same_minor).unwrap_or(version);
            let next = Version::new(major, minor, last.patch + 1);
            files.insert("Cargo.toml".to_owned(), emit::package::manifest(workspace, &next)?);
        }
    }
    Ok(())
}
