//! What has been released. A version of a crate is *released* once `releases.toml` lists it, and
//! its source is then that of the commit named there. Git tags play no part, as a clone may lack them.

pub mod record;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use semver::Version;
use tempfile::TempDir;

use self::record::{FILE, Record};
use crate::workspace::{Workspace, crate_dir};
use crate::{changes, git};

/// Every released version of a crate.
pub fn versions(workspace: &Workspace, package: &str) -> Result<BTreeSet<Version>> {
    Ok(Record::read(workspace)?.versions(package))
}

/// The highest release of a crate, which the one in the tree must not be below.
pub fn last(workspace: &Workspace, package: &str) -> Result<Option<Version>> {
    let Some(last) = versions(workspace, package)?.pop_last() else { return Ok(None) };
    let dir = crate_dir(package);
    let in_tree = workspace.version_of(&dir)?;
    ensure!(
        in_tree >= last,
        "{package} {last} is released, and {dir}/Cargo.toml has the lower version {in_tree}; raise it"
    );
    Ok(Some(last))
}

/// The whole checkout as it was at a release, for as long as this value lives.
pub struct Snapshot {
    pub workspace: Workspace,
    _folder: TempDir,
}

impl Snapshot {
    /// Whether a crate has the same files here as in `tree`.
    pub fn has_same_crate(&self, tree: &Workspace, package: &str) -> Result<bool> {
        let dir = crate_dir(package);
        Ok(changes::contents(&self.workspace.path(&dir))? == changes::contents(&tree.path(&dir))?)
    }
}

pub fn snapshot(workspace: &Workspace, package: &str, version: &Version) -> Result<Snapshot> {
    let record = Record::read(workspace)?;
    let release = record.release_of(package, version);
    let release = release.with_context(|| format!("{FILE} does not list {package} {version}"))?;
    record.verify(workspace, release)?;

    let folder = tempfile::tempdir()?;
    let root = folder.path().join("tree");
    git::export(workspace, &release.commit, &root, &folder.path().join("index"))
        .with_context(|| format!("could not read {package} {version} from git's history"))?;
    Ok(Snapshot { workspace: Workspace::new(Some(&root))?, _folder: folder })
}
