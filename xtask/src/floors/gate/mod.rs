//! `cargo xtask check-floors`: the release gate. It reads only files and git's history.

mod declared;
mod history;
mod sys_crate;

use anyhow::{Result, ensure};

use super::manifest::Manifest;
use super::problem::Problem;
use super::{above_core, support};
use crate::pins;
use crate::releases::record::Record;
use crate::workspace::{CORE_MANIFEST, Workspace, sys_dir};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Only warn of a floor whose minor is below its pin's
    #[arg(long)]
    pub allow_open_window: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    // No check means anything without the record and the history that it names.
    Record::read(workspace)?;
    let mut errors = 0;
    for problem in problems(workspace)? {
        let allowed = problem.is_open_window && options.allow_open_window;
        errors += usize::from(!allowed);
        eprintln!("{}: {problem}", if allowed { "warning" } else { "error" });
    }
    ensure!(errors == 0, "found {errors} problem{}", if errors == 1 { "" } else { "s" });

    let floors = Manifest::read(workspace)?.floors();
    println!("major  pin       sys version  floor");
    for pin in pins::read(workspace)? {
        let major = pin.version.major;
        let sys = workspace.version_of(&sys_dir(major))?;
        println!("{major:<6} {:<9} {sys:<12} {}", pin.version, floors[&major]);
    }
    let text = workspace.read(pins::FILE)?;
    for library in pins::STANDALONE {
        println!("{:<6} {}", library.title, library.version(&text)?);
    }
    Ok(())
}

/// A file that cannot be read rules out only the checks that need it.
fn problems(workspace: &Workspace) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    let pins = readable(pins::FILE, pins::read(workspace), &mut problems);
    let manifest = readable(CORE_MANIFEST, Manifest::read(workspace), &mut problems);
    if let Some(pins) = &pins {
        problems.extend(declared::distinct_majors(pins));
        let text = workspace.read(pins::FILE)?;
        let standalone = readable(pins::FILE, pins::standalone_versions(&text), &mut problems);
        let mut majors = pins.clone();
        majors.dedup_by_key(|pin| pin.version.major);
        for pin in &majors {
            sys_crate::check(workspace, &pin.version, &mut problems);
            if standalone.is_some() {
                sys_crate::check_standalone(workspace, pin.version.major, &text, &mut problems)?;
            }
        }
        if let Some(manifest) = &manifest {
            declared::check(workspace, &majors, manifest, &mut problems)?;
            problems.extend(support::check(workspace, pins, manifest));
        }
    }
    if let Some(manifest) = &manifest {
        history::check(workspace, manifest, &mut problems)?;
        above_core::check(workspace, manifest, &mut problems)?;
    }
    Ok(problems)
}

fn readable<T>(file: &str, read: Result<T>, problems: &mut Vec<Problem>) -> Option<T> {
    read.inspect_err(|error| problems.push(Problem::unreadable(file, error))).ok()
}
