//! `cargo xtask test-floors`: cuda-core against exactly its floors, which Cargo would never pick.

mod trial;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

use self::trial::{Outcome, Selection, Source};
use super::manifest::Manifest;
use super::reasons::{self, Reason};
use super::{rules, sys_versions};
use crate::pins;
use crate::releases::{self, record};
use crate::workspace::{Workspace, sys_dir, sys_name};

#[derive(Debug, Default, clap::Args)]
pub struct Options {
    /// Take it that the tests pass with the tree's own sys crates, as CI has shown already
    #[arg(long)]
    tree_is_tested: bool,
}

/// One major's floor, and the releases that could be the floor instead.
struct Floor {
    version: Version,
    /// Those of the pin's minor.
    candidates: BTreeSet<Version>,
    released: BTreeSet<Version>,
    in_tree: Version,
}

impl Floor {
    fn source(&self, version: &Version) -> Source {
        if self.released.contains(version) {
            Source::Release(version.clone())
        } else {
            Source::Tree
        }
    }
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let floors = floors(workspace)?;
    let at_floors: Selection =
        floors.iter().map(|floor| (floor.version.major, floor.source(&floor.version))).collect();
    floors.iter().for_each(|floor| println!("{}", describe(floor)));

    let mut findings = Vec::new();
    let is_tested = options.tree_is_tested && at_floors.values().all(|it| *it == Source::Tree);
    if is_tested || trial::run(workspace, &at_floors, true)? == Outcome::Passes {
        for floor in &floors {
            findings.extend(too_high(workspace, floor, &at_floors)?);
        }
    } else {
        let in_tree: Selection = at_floors.keys().map(|major| (*major, Source::Tree)).collect();
        ensure!(
            in_tree != at_floors && trial::run(workspace, &in_tree, false)? == Outcome::Passes,
            "cuda-core fails with the sys crates in the tree, so no floor is to blame"
        );
        for floor in &floors {
            findings.extend(too_low(workspace, floor, &in_tree)?);
        }
        ensure!(!findings.is_empty(), "cuda-core passes with each floor, but not with all at once");
    }
    if !findings.is_empty() {
        bail!("{}", findings.join("\nerror: "));
    }
    println!("cuda-core builds and passes its tests at its floors.");
    Ok(())
}

fn floors(workspace: &Workspace) -> Result<Vec<Floor>> {
    let (manifest, pins) = (Manifest::read(workspace)?, pins::read(workspace)?);
    let mut floors = Vec::new();
    for (major, requirement) in manifest.requirements().into_iter().rev() {
        let name = sys_name(major);
        let version = rules::floor_of(requirement, major)
            .with_context(|| format!("{name} has no floor; run `cargo xtask check-floors`"))?;
        let pin = &pins::of_major(&pins, major)?.version;
        let mut candidates = sys_versions(workspace, major)?;
        // A pin can move on before its sys crate was ever released, and work must go on then too.
        ensure!(
            candidates.contains(&version) || rules::compare_minors(&version, pin).is_lt(),
            "the floor {name} {version} is neither the tree's version nor a release in {}; \
             move the floor to a version that exists",
            record::FILE
        );
        let in_tree = workspace.version_of(&sys_dir(major))?;
        candidates.retain(|other| rules::compare_minors(other, pin).is_eq() && *other <= in_tree);
        let released = releases::versions(workspace, &name)?;
        floors.push(Floor { version, candidates, released, in_tree });
    }
    Ok(floors)
}

fn describe(floor: &Floor) -> String {
    let Floor { version, in_tree, .. } = floor;
    let name = sys_name(version.major);
    match floor.source(version) {
        Source::Release(_) => {
            format!("Using {name} {version}, as it was released")
        }
        Source::Tree => format!("Using {name} {in_tree}, from the tree: {version} is unreleased"),
    }
}

fn attempt(
    workspace: &Workspace,
    others: &Selection,
    floor: &Floor,
    version: &Version,
) -> Result<Outcome> {
    eprintln!("Trying {} {version}", sys_name(version.major));
    let mut selection = others.clone();
    selection.insert(version.major, floor.source(version));
    trial::run(workspace, &selection, false)
}

fn too_low(workspace: &Workspace, floor: &Floor, others: &Selection) -> Result<Option<String>> {
    let Floor { version, .. } = floor;
    let name = sys_name(version.major);
    let mut reason = match attempt(workspace, others, floor, version)? {
        Outcome::Passes => return Ok(None),
        outcome => outcome.reason(),
    };
    let needs = |reason| match reason {
        Reason::Api => format!("cuda-core uses an API that its floor, {name} {version}, lacks"),
        _ => format!("cuda-core relies on a fix that its floor, {name} {version}, lacks"),
    };
    for higher in floor.candidates.iter().filter(|other| *other > version) {
        match attempt(workspace, others, floor, higher)? {
            Outcome::Passes => {
                let command = reason.command(higher);
                return Ok(Some(format!("{}; move the floor: {command}", needs(reason))));
            }
            outcome => reason = outcome.reason(),
        }
    }
    Ok(Some(format!(
        "{}, and so does every release; run `cargo xtask regen-bindings` to give the tree's \
         {name} a new version, then move the floor to it",
        needs(reason)
    )))
}

fn too_high(workspace: &Workspace, floor: &Floor, others: &Selection) -> Result<Option<String>> {
    let Floor { version, .. } = floor;
    let moves = reasons::read(workspace)?;
    // The tests need not show a fix, so no release from before one counts as enough.
    let fixes = moves.iter().filter(|entry| entry.reason == Reason::Fix).map(|entry| &entry.to);
    let fix = fixes.filter(|fix| *fix <= version).max();
    for lower in floor.candidates.range(..version).filter(|lower| Some(*lower) >= fix) {
        if attempt(workspace, others, floor, lower)? == Outcome::Passes {
            let reason = if Some(lower) == fix {
                Reason::Fix
            } else if Some(lower) == floor.candidates.first() {
                Reason::Pin
            } else {
                Reason::Api
            };
            return Ok(Some(format!(
                "the floor {} {version} is higher than it has to be, since {lower} passes too; \
                 lower it: {}\n  or, if it is there for a fix, record that: {}",
                sys_name(version.major),
                reason.command(lower),
                Reason::Fix.command(version)
            )));
        }
    }
    Ok(None)
}
