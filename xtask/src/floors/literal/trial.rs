//! Builds and tests cuda-core, and builds the crates above it, against chosen copies of the sys crates.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use semver::Version;

use crate::changes::{self, Changes};
use crate::floors::manifest::Manifest;
use crate::floors::reasons::Reason;
use crate::workspace::{ABOVE_CORE, CORE, CORE_MANIFEST, Workspace, sys_dir, sys_name};
use crate::{git, releases};

/// Tests of the compiler's messages and of Cargo's builds. Each builds cuda-core again in a folder
/// of its own, which takes minutes and shows nothing about a floor that the trial's builds do not.
const LEFT_OUT_OF_THE_COPY: [&str; 2] =
    ["crates/cuda-core/tests/compile_fail.rs", "crates/cuda-core/tests/dependants.rs"];

/// Where a trial takes a sys crate from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Release(Version),
    Tree,
}

/// The source of each sys crate, by major.
pub type Selection = BTreeMap<u64, Source>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passes,
    DoesNotBuild,
    FailsTests,
}

impl Outcome {
    /// Why a floor that fails in this way has to move.
    pub fn reason(self) -> Reason {
        if self == Self::DoesNotBuild { Reason::Api } else { Reason::Fix }
    }
}

pub fn run(workspace: &Workspace, selection: &Selection, shown: bool) -> Result<Outcome> {
    let in_place = selection.values().all(|source| *source == Source::Tree);
    let tree = if in_place { workspace.clone() } else { copy(workspace, selection)? };
    let passes = |arguments: &[&str], packages: &[&str], features: &str| {
        let mut command = tree.cargo();
        command.args(arguments).args(["--quiet", "--no-default-features", "--features", features]);
        command.args(packages.iter().flat_map(|package| ["--package", package]));
        if !in_place {
            // Cargo would mistake the copy's crates for the tree's if they shared a folder.
            command.env("CARGO_TARGET_DIR", workspace.target_dir().join("floors/target"));
        }
        let status = if shown { command.status() } else { command.output().map(|run| run.status) };
        anyhow::Ok(status.context("could not start cargo")?.success())
    };

    let features: Vec<_> = selection.keys().map(|major| format!("cuda-{major}")).collect();
    // With both majors on, shared code may take its types from only one of them.
    for feature in &features {
        if !passes(&["check"], &[CORE], feature)? {
            return Ok(Outcome::DoesNotBuild);
        }
    }
    let all = features.join(",");
    // The optional features, and the crates above, use modules of the sys crates that nothing else
    // does. What those crates do with the libraries shows only on a GPU, so they are only built.
    let users = [vec![CORE], workspace.present(&ABOVE_CORE)].concat();
    let builds = passes(&["check", "--all-features"], &users, "")?
        && passes(&["test", "--no-run"], &[CORE], &all)?;
    Ok(if !builds {
        Outcome::DoesNotBuild
    } else if !passes(&["test"], &[CORE], &all)? {
        Outcome::FailsTests
    } else {
        Outcome::Passes
    })
}

/// The working tree with the released sys crates in it. It is kept, so that Cargo rebuilds little.
///
/// cuda-loader stays the tree's: a program has one copy of it, and that must be the one cuda-core needs.
fn copy(workspace: &Workspace, selection: &Selection) -> Result<Workspace> {
    let mut files = git::working_files(workspace)?;
    files.retain(|path, _| !LEFT_OUT_OF_THE_COPY.contains(&path.as_str()));
    let mut manifest = Manifest::read(workspace)?;
    for (major, source) in selection {
        let Source::Release(version) = source else { continue };
        let release = releases::snapshot(workspace, &sys_name(*major), version)?;
        let dir = sys_dir(*major);
        files.retain(|path, _| !path.starts_with(&format!("{dir}/")));
        for (path, bytes) in changes::contents(&release.workspace.path(&dir))? {
            files.insert(format!("{dir}/{path}"), bytes);
        }
        // A trial may be of a release below the declared floor.
        manifest.require(*major, &format!("={version}"))?;
    }
    files.insert(CORE_MANIFEST.to_owned(), manifest.text().into_bytes());

    let parent = Workspace::new(Some(&workspace.target_dir().join("floors")))?;
    let mut changes = Changes::default();
    changes.replace_folder(&parent, "tree", files)?;
    changes.apply(&parent)?;
    Workspace::new(Some(&parent.path("tree")))
}
