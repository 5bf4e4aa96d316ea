//! Reading the checkout's git repository. Nothing here changes it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::process;
use crate::workspace::Workspace;

/// Whether the root is itself a repository: one further up has another project's history.
pub fn is_repository(workspace: &Workspace) -> bool {
    workspace.path(".git").exists()
}

fn command(workspace: &Workspace) -> Command {
    let mut command = Command::new("git");
    command.current_dir(workspace.root()).args(["-c", "core.autocrlf=false"]);
    command
}

/// What git prints when it is run with these arguments.
pub fn output(workspace: &Workspace, arguments: &[&str]) -> Result<String> {
    process::output(command(workspace).args(arguments))
}

/// Fails, and says how to get the commit, unless the repository has it.
pub fn require_commit(workspace: &Workspace, commit: &str) -> Result<()> {
    ensure!(
        is_repository(workspace),
        "this folder is not a git repository, so it has no history; work in a `git clone`"
    );
    if output(workspace, &["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_ok() {
        return Ok(());
    }
    if output(workspace, &["rev-parse", "--is-shallow-repository"])?.trim() == "true" {
        bail!("this clone is shallow and lacks that commit; run `git fetch --unshallow`");
    }
    bail!(
        "this repository has no such commit; run `git fetch origin {commit}`, \
         or correct the hash if it was mistyped or history was rewritten"
    )
}

/// Writes a commit's files into the folder `to`, through the scratch file `index`.
pub fn export(workspace: &Workspace, commit: &str, to: &Path, index: &Path) -> Result<()> {
    let prefix = format!("--prefix={}/", to.display());
    for arguments in [&["read-tree", commit][..], &["checkout-index", "--all", &prefix]] {
        process::output(command(workspace).env("GIT_INDEX_FILE", index).args(arguments))?;
    }
    Ok(())
}

/// The path and the bytes of each file in the working tree that git does not ignore.
pub fn working_files(workspace: &Workspace) -> Result<BTreeMap<String, Vec<u8>>> {
    let listing =
        output(workspace, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    let paths = listing.split('\0').filter(|path| workspace.path(path).is_file());
    paths.map(|path| Ok((path.to_owned(), std::fs::read(workspace.path(path))?))).collect()
}
