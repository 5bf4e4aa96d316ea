//! Changes that alter an item's line in the listing and break no program, such as a new type
//! parameter with a default. Text cannot tell them from breaks, so each is declared with its reason.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use semver::Version;
use serde::Deserialize;

use super::public_api::{self, Listing};
use crate::workspace::{Workspace, crate_dir};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declarations {
    #[serde(default)]
    change: Vec<Rewording>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rewording {
    /// The type or free function whose lines changed.
    item: String,
    /// The release that it is compatible with. Against a later one it excuses nothing.
    since: Version,
    #[expect(dead_code, reason = "required, and read by reviewers")]
    reason: String,
}

pub fn file(package: &str) -> String {
    format!("{}/compatible-changes.toml", crate_dir(package))
}

/// The lines of the release `last` that `current` lacks, less those that are declared as reworded.
/// An item that is gone altogether is lost whatever is declared.
pub fn lost_items(
    workspace: &Workspace,
    package: &str,
    last: &Version,
    released: &Listing,
    current: &Listing,
) -> Result<Listing> {
    let file = file(package);
    let declared: Declarations =
        toml_edit::de::from_str(&workspace.read_if_present(&file)?.unwrap_or_default())
            .with_context(|| format!("{file} is not a list of changes"))?;
    let remaining: BTreeSet<_> = current.iter().map(|line| without_signature(line)).collect();
    let is_reworded = |line: &String| {
        let names = public_api::names_of(package, line);
        declared.change.iter().any(|change| change.since == *last && names.contains(&change.item))
            && remaining.contains(&without_signature(line))
    };
    Ok(released.difference(current).filter(|line| !is_reworded(line)).cloned().collect())
}

/// What a line declares, with no generics, bounds, arguments or type.
fn without_signature(line: &str) -> String {
    let line = public_api::without_generics(line);
    let ends = ["(", ": ", " = ", " where "].into_iter().filter_map(|start| line.find(start));
    line[..ends.min().unwrap_or(line.len())].to_owned()
}
