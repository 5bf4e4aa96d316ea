//! `cargo xtask check-layers`: cuda-core's imports point down.
//!
//! A *layer* is a top-level module of cuda-core, with everything inside it. An *import* is any
//! mention of another layer outside test code: a `use`, a path written in place, or a call of a macro
//! that `#[macro_use]` has put in scope.

mod imports;
mod macro_tokens;
mod test_code;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use self::imports::{Import, Layer, Place};
use crate::workspace::Workspace;

/// The layers, lowest row first. Each may import from its own row and from those before it.
const ROWS: &[&[&str]] = &[
    &["base"],
    &["ffi"],
    &["device", "compile"],
    &["stream", "memory"],
    &["launch", "transfer"],
    &["graph", "future", "interop", "texture"],
    &["ext", "doctor", "system", "checkpoint", "manual"],
];

/// The layers that may import each other. Memory is freed in stream order, and streams order memory.
const ALLOWED_CYCLES: &[[&str; 2]] = &[["stream", "memory"]];

/// Starts the hidden names that exported macros expand to, which other crates can reach only at the root.
const EXPORTED_MACRO_PREFIX: &str = "__";

const CRATE_ROOT: &str = "crates/cuda-core/src/lib.rs";

pub fn run(workspace: &Workspace) -> Result<()> {
    let (layers, imports) = imports::read(workspace, CRATE_ROOT)?;
    let faults = faults(&layers, &imports);
    for (place, fault) in &faults {
        eprintln!("error: {place}: {fault}");
    }
    let count = faults.len();
    ensure!(count == 0, "found {count} problem{}", if count == 1 { "" } else { "s" });
    println!("The imports of cuda-core's {} top-level modules point down.", layers.len());
    Ok(())
}

fn row_of(layer: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&layer))
}

fn faults(layers: &[Layer], imports: &[Import]) -> BTreeSet<(Place, String)> {
    let mut faults = BTreeSet::new();
    for Layer { name, place } in layers.iter().filter(|layer| row_of(&layer.name).is_none()) {
        let fault = format!(
            "the module `{name}` has no row; move it into a module that has one, \
             or add it to `ROWS` in xtask/src/layers/mod.rs"
        );
        faults.insert((place.clone(), fault));
    }

    // A cycle that spans rows has an upward import, which is the one to report.
    let mut within_rows = Vec::new();
    for import in imports {
        let Import { from, to, place } = import;
        if to.starts_with(EXPORTED_MACRO_PREFIX) {
            continue;
        }
        if layers.iter().all(|layer| layer.name != *to) {
            let fault = format!(
                "`crate::{to}` goes through the crate root; name the module that defines the item"
            );
            faults.insert((place.clone(), fault));
        } else if let (Some(own_row), Some(other_row)) = (row_of(from), row_of(to)) {
            if other_row > own_row {
                let fault = format!(
                    "`{from}` (row {own_row}) imports from `{to}` (row {other_row}), \
                     which is above it"
                );
                faults.insert((place.clone(), fault));
            } else if other_row == own_row {
                within_rows.push(import);
            }
        }
    }

    for Import { from, to, place } in &within_rows {
        let is_allowed =
            ALLOWED_CYCLES.iter().any(|pair| pair.contains(&&**from) && pair.contains(&&**to));
        if !is_allowed && let Some(way_back) = shortest_route(&within_rows, to, from) {
            let fault = format!("this import is in a cycle: {from} -> {}", way_back.join(" -> "));
            faults.insert((place.clone(), fault));
        }
    }
    faults
}

/// The layers on the way from `start` to `end` along imports, both included.
fn shortest_route<'a>(imports: &[&'a Import], start: &'a str, end: &str) -> Option<Vec<&'a str>> {
    let mut reached = BTreeSet::from([start]);
    let mut routes = std::collections::VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        let last = *route.last()?;
        if last == end {
            return Some(route);
        }
        for import in imports.iter().filter(|import| import.from == last) {
            if reached.insert(&import.to) {
                routes.push_back([&route[..], &[&import.to]].concat());
            }
        }
    }
    None
}
