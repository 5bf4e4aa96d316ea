//! The floors against the pins and the sys crates in the tree.

use std::cmp::Ordering;

use anyhow::Result;
use semver::{Version, VersionReq};

use crate::floors::manifest::Manifest;
use crate::floors::problem::Problem;
use crate::floors::reasons::Reason;
use crate::floors::{lowest_for_pin, rules};
use crate::pins::{self, Pin};
use crate::workspace::{CORE_MANIFEST, Workspace, sys_dir, sys_name};

pub fn distinct_majors(pins: &[Pin]) -> Option<Problem> {
    let [build, previous] = pins else { return None };
    let major = build.version.major;
    let title = match previous.version.major.cmp(&major) {
        Ordering::Less => return None,
        Ordering::Equal => format!("CUDA {major} has two pins"),
        Ordering::Greater => "the previous major is newer than the current one".to_owned(),
    };
    Some(Problem::new(
        format!("{}:{}", pins::FILE, previous.line),
        title,
        format!("build {} and prev_build {}", build.version, previous.version),
        "an earlier major in prev_build",
        format!("correct or remove prev_build, or `git restore {}`", pins::FILE),
    ))
}

pub fn check(
    workspace: &Workspace,
    pins: &[Pin],
    manifest: &Manifest,
    problems: &mut Vec<Problem>,
) -> Result<()> {
    let requirements = manifest.requirements();
    for Pin { version: pin, .. } in pins {
        let (name, lowest) = (sys_name(pin.major), lowest_for_pin(workspace, pin)?);
        let problem = |title: String, found: &str, expected: &str| {
            Problem::new(CORE_MANIFEST, title, found, expected, Reason::Pin.command(&lowest))
        };
        let wanted = format!("\"{}\"", rules::requirement(&lowest));
        let Some(requirement) = requirements.get(&pin.major) else {
            let found = format!("no dependency on {name}");
            problems.push(problem(format!("the pin {pin} has no floor"), &found, &wanted));
            continue;
        };
        let Some(floor) = rules::floor_of(requirement, pin.major) else {
            let title = format!("{name} needs a full lower bound, capped at the next major");
            problems.push(problem(title, &format!("\"{requirement}\""), &wanted));
            continue;
        };
        let expected = format!("{}.{}.x, as the pin is {pin}", pin.major, pin.minor);
        let outside = |title| problem(title, &floor.to_string(), &expected);
        match rules::compare_minors(&floor, pin) {
            Ordering::Less => {
                let mut open =
                    outside(format!("the floor of {name} is below its pin: the window is open"));
                open.is_open_window = true;
                problems.push(open);
            }
            Ordering::Greater => {
                problems.push(outside(format!("the floor of {name} is above its pin")));
            }
            Ordering::Equal => {}
        }
        // A crate that cannot be read is reported with the other faults of sys crates.
        if let Ok(version) = workspace.version_of(&sys_dir(pin.major))
            && !meets(&version, requirement)
        {
            let title = format!("the {name} in the tree does not meet its requirement");
            let expected = format!("a requirement that {version} meets");
            problems.push(problem(title, &format!("\"{requirement}\""), &expected));
        }
    }
    for (major, requirement) in requirements {
        if pins::of_major(pins, major).is_err() {
            problems.push(Problem::new(
                CORE_MANIFEST,
                format!("the floor of {} has no pin", sys_name(major)),
                format!("\"{requirement}\""),
                format!("a CUDA {major} pin in {}, or no such dependency", pins::FILE),
                format!("`cargo remove --package cuda-core {}` (see RELEASE.md)", sys_name(major)),
            ));
        }
    }
    Ok(())
}

fn meets(version: &Version, requirement: &str) -> bool {
    VersionReq::parse(requirement).is_ok_and(|requirement| requirement.matches(version))
}
