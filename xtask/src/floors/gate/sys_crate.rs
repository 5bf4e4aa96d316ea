//! A sys crate's version, `CUDA_VERSION` and lock file against the pins.

use anyhow::{Context, Result};
use regex::Regex;
use semver::Version;

use crate::bindings::libraries::NCCL;
use crate::floors::problem::Problem;
use crate::floors::rules;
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

/// A lock that cannot be read has been reported by [`check`].
pub fn check_nccl(workspace: &Workspace, major: u64, pin: &Version) -> Option<Problem> {
    let lock = Lock::read(workspace, major).ok()?;
    let found = lock.component(NCCL).map_or("none", |nccl| &nccl.version);
    let title = format!("the locked NCCL disagrees with the pin {pin}");
    let fix = format!("cargo xtask regen-bindings --major {major}");
    (found != pin.to_string()).then(|| Problem::new(lock::path(major), title, found, pin, fix))
}

fn cuda_version(workspace: &Workspace, file: &str) -> Result<String> {
    let text = workspace.read(file)?;
    let found = Regex::new(r"(?m)^pub const CUDA_VERSION: u32 = (\d+);")?.captures(&text);
    Ok(found.context("no such constant")?[1].to_owned())
}
