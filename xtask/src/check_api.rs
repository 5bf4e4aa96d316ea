//! `cargo xtask check-api`: the hand-written crates' public API against the listings in the tree.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::release::public_api;
use crate::workspace::{CORE, Workspace, crate_dir};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Write the listings, in place of comparing with them
    #[arg(long)]
    update: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    for package in ["cuda-loader", CORE] {
        let name = format!("{}/public-api.txt", crate_dir(package));
        let found = public_api::listing(workspace, package, &workspace.target_dir())?;
        if options.update {
            let text: String = found.iter().flat_map(|line| [line, "\n"]).collect();
            fs::write(workspace.path(&name), text)
                .with_context(|| format!("could not write {name}"))?;
        } else {
            compare(&name, &workspace.read(&name)?, &found)?;
        }
        println!("{name} lists {} items.", found.len());
    }
    Ok(())
}

fn compare(name: &str, listed: &str, found: &BTreeSet<String>) -> Result<()> {
    let listed: BTreeSet<_> = listed.lines().map(str::to_owned).collect();
    let removed = listed.difference(found).map(|line| format!("  removed  {line}\n"));
    let added = found.difference(&listed).map(|line| format!("  added    {line}\n"));
    let changes: String = removed.chain(added).collect();
    ensure!(
        changes.is_empty(),
        "the API differs from {name}:\n{changes}A released item must stay as it is. \
         If the change is meant, run `cargo xtask check-api --update`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_named_and_line_ends_are_none() {
        let found = BTreeSet::from(["pub fn a()", "pub fn c()"].map(str::to_owned));
        compare("list", "pub fn a()\r\npub fn c()\r\n", &found).unwrap();
        let error = compare("list", "pub fn a()\npub fn b()\n", &found).unwrap_err().to_string();
        assert!(error.starts_with(
            "the API differs from list:\n  removed  pub fn b()\n  added    pub fn c()\nA rel"
        ));
    }
}
