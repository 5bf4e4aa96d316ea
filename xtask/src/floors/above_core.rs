//! The crates that are built on cuda-core. They reach the bindings through it, so that there is one
//! set of floors, and one that lets its users choose the majors passes each choice on.

use std::collections::BTreeSet;

use anyhow::Result;
use toml_edit::{Array, DocumentMut, Item};

use super::manifest::Manifest;
use super::problem::Problem;
use crate::changes::Changes;
use crate::workspace::{ABOVE_CORE, CORE, Workspace, crate_dir};

/// Finds a dependency on a sys crate, and features that are not cuda-core's majors.
pub fn check(workspace: &Workspace, core: &Manifest, problems: &mut Vec<Problem>) -> Result<()> {
    let majors: BTreeSet<_> = core.requirements().into_keys().collect();
    for (file, manifest) in manifests(workspace)? {
        for name in keys(&manifest, "dependencies").filter(|name| name.starts_with("cuda-sys-")) {
            problems.push(Problem::new(
                &file,
                "it has a floor of its own",
                format!("a dependency on {name}"),
                format!("only the floors of {CORE}"),
                "remove it, and reach the bindings through `cuda_core::ext`",
            ));
        }
        let own = majors_of(&manifest);
        if !own.is_empty() && own != majors {
            problems.push(Problem::new(
                &file,
                format!("its features are not those of {CORE}'s majors"),
                format!("{own:?}"),
                format!("{majors:?}"),
                format!("give it `cuda-N = [\"{CORE}/cuda-N\"]` for each, and for no other"),
            ));
        }
    }
    Ok(())
}

/// Gives a new major a default feature in each crate that has one for the others.
pub fn forward_major(workspace: &Workspace, changes: &mut Changes, major: u64) -> Result<()> {
    let feature = format!("cuda-{major}");
    for (file, mut manifest) in manifests(workspace)? {
        let own = majors_of(&manifest);
        if own.is_empty() || own.contains(&major) {
            continue;
        }
        let features = &mut manifest["features"];
        features[&feature] = toml_edit::value(Array::from_iter([format!("{CORE}/{feature}")]));
        if let Some(default) = features.get_mut("default").and_then(Item::as_array_mut) {
            default.push(&feature);
        }
        changes.edit(workspace, &file, &manifest.to_string())?;
    }
    Ok(())
}

fn manifests(workspace: &Workspace) -> Result<Vec<(String, DocumentMut)>> {
    let read = |package| {
        let file = format!("{}/Cargo.toml", crate_dir(package));
        workspace.toml(&file).map(|manifest| (file, manifest))
    };
    workspace.present(&ABOVE_CORE).into_iter().map(read).collect()
}

fn majors_of(manifest: &DocumentMut) -> BTreeSet<u64> {
    keys(manifest, "features").filter_map(|name| name.strip_prefix("cuda-")?.parse().ok()).collect()
}

fn keys<'a>(manifest: &'a DocumentMut, table: &str) -> impl Iterator<Item = &'a str> {
    let table = manifest.get(table).and_then(Item::as_table_like);
    table.into_iter().flat_map(|table| table.iter().map(|(key, _)| key))
}
