//! A sys crate's version, `CUDA_VERSION` and lock file against the pins.

use anyhow::{Context, Result};
use regex::Regex;
use semver::Version;

use crate::floors::problem::Problem;
use crate::floors::rules;
use crate::pins;
use crate::toolkit::{Lock, lock};
use crate::workspace::{Workspace, sys_dir};

pub fn check(workspace: &Workspace, pin: &Version, problems: &mut Vec<Problem>) {
    let Version { major, minor, .. } = *pin;
    let dir = sys_dir(major);
    let mut compare = |file: &str, what: &str, found: Result<String>, expected: String| {
        let found = found.unwrap_or_else(|error| error.to_string());
        if found != expected {
            let title = format!("{what} disagrees with the pin {pin}");
            let fix = format!("cargo xtask regen-bindings --major {major}");
            problems.push(Problem::new(file, title, found, expected, fix));
        }
    };

    let any_patch = format!("{major}.{minor}.x");
    let version = workspace.version_of(&dir).map(|version| {
        let agrees = rules::compare_minors(&version, pin).is_eq();
        if agrees { any_patch.clone() } else { version.to_string() }
    });
    compare(&format!("{dir}/Cargo.toml"), "the crate's version", version, any_patch);

    let root = format!("{dir}/src/lib.rs");
    let encoded = u128::from(major) * 1000 + u128::from(minor) * 10;
    compare(&root, "CUDA_VERSION", cuda_version(workspace, &root), encoded.to_string());

    let locked = Lock::read(workspace, major).map(|lock| lock.toolkit.to_string());
    compare(&lock::path(major), "the locked toolkit", locked, pin.to_string());
}

/// Compares the locked NCCL and cuDNN with their pins.
pub fn check_standalone(
    workspace: &Workspace,
    major: u64,
    pins_text: &str,
    problems: &mut Vec<Problem>,
) -> Result<()> {
    // A lock that cannot be read has been reported by `check`.
    let Ok(lock) = Lock::read(workspace, major) else { return Ok(()) };
    for library in pins::STANDALONE {
        let pin = library.version(pins_text)?;
        let locked = lock.components.get(library.key);
        let is_in_neither = locked.is_none() && library.pin(pins_text)?.is_none();
        if !is_in_neither && !lock.has_release(library.key, &pin) {
            let found = locked.map_or("none", |locked| &locked.version);
            let title = format!("the locked {} disagrees with the pin {pin}", library.title);
            let fix = format!("cargo xtask regen-bindings --major {major}");
            problems.push(Problem::new(lock::path(major), title, found, &pin, fix));
        }
    }
    Ok(())
}

fn cuda_version(workspace: &Workspace, file: &str) -> Result<String> {
    let text = workspace.read(file)?;
    let found = Regex::new(r"(?m)^pub const CUDA_VERSION: u32 = (\d+);")?.captures(&text);
    Ok(found.context("no such constant")?[1].to_owned())
}
