//! `cargo xtask check-api`: each crate's public API against its last release, and a hand-written
//! crate's against its listing in the tree too.

use std::fs;

use anyhow::{Context, Result};

use crate::pins;
use crate::release::compatibility;
use crate::release::public_api::{self, HAND_WRITTEN_CRATES};
use crate::workspace::Workspace;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Write the listings, in place of comparing with them. The last release is still compared
    #[arg(long)]
    update: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    for pin in pins::read(workspace)? {
        compatibility::check_sys_crate(workspace, pin.version.major)?;
    }
    let mut listings = Vec::new();
    for package in workspace.present(&HAND_WRITTEN_CRATES) {
        let listing = public_api::listing(workspace, package, &workspace.target_dir())?;
        compatibility::check_listing(workspace, package, &listing)?;
        listings.push((package, listing));
    }
    for (package, listing) in listings {
        let file = public_api::file(package);
        if options.update {
            let text: String = listing.iter().flat_map(|line| [line, "\n"]).collect();
            fs::write(workspace.path(&file), text)
                .with_context(|| format!("could not write {file}"))?;
        } else {
            public_api::require_listed(package, &workspace.read(&file)?, &listing)?;
        }
        println!("{file} lists {} items.", listing.len());
    }
    Ok(())
}
