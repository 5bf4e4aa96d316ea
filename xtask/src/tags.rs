//! Releases. A crate's version is released once the tag `<crate>-v<version>` exists.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use semver::Version;
use tempfile::TempDir;

use crate::process;
use crate::workspace::{Workspace, crate_dir};

pub fn name(package: &str, version: &Version) -> String {
    format!("{package}-v{version}")
}

/// Whether the root is itself a repository: one further up has another project's tags.
pub fn in_git(workspace: &Workspace) -> bool {
    workspace.path(".git").exists()
}

pub fn git(workspace: &Workspace) -> Command {
    let mut command = Command::new("git");
    command.current_dir(workspace.root()).args(["-c", "core.autocrlf=false"]);
    command
}

/// Every released version of a crate.
pub fn released(workspace: &Workspace, package: &str) -> Result<BTreeSet<Version>> {
    if !in_git(workspace) {
        return Ok(BTreeSet::new());
    }
    let tags = process::output(git(workspace).args(["tag", "--list", "--no-column"]))?;
    let prefix = format!("{package}-v");
    Ok(tags.lines().filter_map(|tag| tag.strip_prefix(&prefix)?.parse().ok()).collect())
}

/// The release that the tree's crate follows. Higher ones belong to a later branch.
pub fn last(workspace: &Workspace, package: &str) -> Result<Option<Version>> {
    let current = workspace.version_of(&crate_dir(package))?;
    Ok(released(workspace, package)?.range(..=current).next_back().cloned())
}

/// The whole checkout as it was at a release, for as long as this value lives.
pub struct Snapshot {
    pub workspace: Workspace,
    _folder: TempDir,
}

pub fn snapshot(workspace: &Workspace, package: &str, version: &Version) -> Result<Snapshot> {
    let folder = tempfile::tempdir()?;
    let (tag, root) = (name(package, version), folder.path().join("tree"));
    export(workspace, &tag, &root, &folder.path().join("index"))
        .with_context(|| format!("could not read the tag {tag}"))?;
    Ok(Snapshot { workspace: Workspace::new(Some(&root))?, _folder: folder })
}

/// Goes through an index of its own, so that nothing in the user's repository changes.
fn export(workspace: &Workspace, tag: &str, to: &Path, index: &Path) -> Result<()> {
    let (tag, prefix) = (format!("refs/tags/{tag}"), format!("--prefix={}/", to.display()));
    for arguments in [&["read-tree", &tag][..], &["checkout-index", "--all", &prefix]] {
        process::output(git(workspace).env("GIT_INDEX_FILE", index).args(arguments))?;
    }
    Ok(())
}

/// The path and the bytes of each file in the working tree that git does not ignore.
pub fn working_files(workspace: &Workspace) -> Result<BTreeMap<String, Vec<u8>>> {
    let listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let listing = process::output(git(workspace).args(listing))?;
    let paths = listing.split('\0').filter(|path| workspace.path(path).is_file());
    paths.map(|path| Ok((path.to_owned(), std::fs::read(workspace.path(path))?))).collect()
}
