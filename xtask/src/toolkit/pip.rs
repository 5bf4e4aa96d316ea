//! Talking to pip, which knows the user's index, proxy and certificates.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;

use super::Platform;
use crate::process;

const REMEDY: &str = "check that Python 3 with pip 22.2 or later is installed \
                      and that pip can reach its package index";

fn install(platform: Platform, target: &Path) -> Command {
    let mut command = Command::new(if cfg!(windows) { "python" } else { "python3" });
    command.args(["-m", "pip", "install", "--quiet", "--no-input", "--no-deps", "--no-compile"]);
    command
        .args(["--no-user", "--ignore-installed", "--only-binary=:all:", "--target"])
        .arg(target);
    for tag in tags(platform) {
        command.arg(format!("--platform={tag}"));
    }
    command
}

/// pip matches a given tag exactly, so each glibc that NVIDIA may build against is named.
fn tags(platform: Platform) -> Vec<String> {
    let arch = match platform {
        Platform::LinuxX64 => "x86_64",
        Platform::LinuxArm64 => "aarch64",
        Platform::WindowsX64 => return vec!["win_amd64".to_owned()],
    };
    let glibcs = (17..=39).map(|minor| format!("manylinux_2_{minor}_{arch}"));
    std::iter::once(format!("manylinux2014_{arch}")).chain(glibcs).collect()
}

/// What pip would install for a requirement.
fn report(requirement: &str, platform: Platform) -> Result<Value> {
    let unused = tempfile::tempdir()?;
    let mut command = install(platform, unused.path());
    let json = process::output(command.args(["--dry-run", "--report", "-", requirement]))
        .with_context(|| {
            format!("could not look up {requirement}; check that this release exists, and {REMEDY}")
        })?;
    Ok(serde_json::from_str::<Value>(&json)?["install"][0].take())
}

pub fn requirements_of(requirement: &str) -> Result<Vec<String>> {
    let mut report = report(requirement, Platform::HEADERS)?;
    serde_json::from_value(report["metadata"]["requires_dist"].take())
        .with_context(|| format!("{requirement} names no components"))
}

/// The exact version that pip would take for a requirement.
pub fn version_of(requirement: &str) -> Result<String> {
    let mut report = report(requirement, Platform::HEADERS)?;
    serde_json::from_value(report["metadata"]["version"].take())
        .with_context(|| format!("pip gave no version for {requirement}"))
}

pub fn hash_of(requirement: &str, platform: Platform) -> Result<String> {
    let report = report(requirement, platform)?;
    let hash = report["download_info"]["archive_info"]["hash"].as_str();
    let hash = hash.and_then(|hash| hash.strip_prefix("sha256="));
    Ok(hash.with_context(|| format!("pip gave no SHA-256 for {requirement}"))?.to_owned())
}

/// The package that an extra stands for, and its version. Of a range that is the lower bound,
/// which is the one that shipped in the toolkit.
pub fn named_by_extra(requirements: &[String], extra: &str) -> Option<(String, String)> {
    let pattern = r#"^([\w.-]+)[^;]*?[=>]=\s*(\d+(?:\.\d+)*)[^;]*;.*extra == ['"]([\w-]+)['"]"#;
    let pattern = Regex::new(pattern).ok()?;
    let named: Vec<_> = requirements.iter().filter_map(|line| pattern.captures(line)).collect();
    let packages: Vec<_> = named.iter().filter(|found| &found[3] == extra).collect();
    // An extra also lists what its package depends on.
    let own = packages.iter().find(|found| found[1].contains(extra)).or(packages.first())?;
    Some((own[1].to_owned(), own[2].to_owned()))
}

pub fn unpack(requirement: &str, hash: &str, platform: Platform, folder: &Path) -> Result<()> {
    let list = tempfile::tempdir()?;
    let list = list.path().join("requirements.txt");
    std::fs::write(&list, format!("{requirement} --hash=sha256:{hash}\n"))?;
    let outcome =
        process::output(install(platform, folder).args(["--require-hashes", "-r"]).arg(list));
    outcome.map(drop).map_err(|error| {
        let advice = if error.to_string().contains("DO NOT MATCH THE HASHES") {
            format!(
                "{requirement} does not have the hash in toolkit.lock. If that file was edited, \
                 restore it; if not, run `pip cache purge` and check which index pip uses"
            )
        } else {
            format!("could not download {requirement}; {REMEDY}")
        };
        error.context(advice)
    })
}

#[cfg(test)]
mod tests {
    use super::named_by_extra;

    #[test]
    fn an_extra_names_its_own_package_at_the_lowest_version() {
        let lines = [
            "nvidia-nvjitlink<14,>=13.5.79; sys_platform == 'linux' and extra == 'cufft'",
            "nvidia-cufft==12.1.0.3.*; sys_platform == 'linux' and extra == 'cufft'",
            "nvidia-cuda-runtime-cu12==12.9.79.*; extra == \"cudart\"",
            "nvidia-nvjitlink<14,>=13.5.79; extra == 'nvjitlink'",
        ]
        .map(String::from);
        let named = |extra| named_by_extra(&lines, extra).map(|(p, v)| format!("{p} {v}"));
        assert_eq!(named("cufft").unwrap(), "nvidia-cufft 12.1.0.3");
        assert_eq!(named("cudart").unwrap(), "nvidia-cuda-runtime-cu12 12.9.79");
        assert_eq!(named("nvjitlink").unwrap(), "nvidia-nvjitlink 13.5.79");
        assert_eq!(named("nvml"), None);
    }
}
