//! `releases.toml`: the commit of each release, and the crates that it released.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::Deserialize;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use crate::changes::Changes;
use crate::git;
use crate::workspace::{Workspace, crate_dir};

pub const FILE: &str = "releases.toml";
const FORMAT: u32 = 1;
/// The digits of a full SHA-1 and of a full SHA-256. A short hash can become ambiguous.
const HASH_LENGTHS: [usize; 2] = [40, 64];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    format: u32,
    /// Has no default, so that a file that has lost its entries is not taken for `release = []`.
    #[serde(rename = "release")]
    releases: Vec<Release>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub commit: String,
    /// The version of each crate that was released at that commit.
    crates: BTreeMap<String, Version>,
}

fn damaged() -> String {
    format!(
        "{FILE}, the record of releases, is missing or damaged; correct it, or restore it with git"
    )
}

impl Record {
    /// Reads the record, and verifies the last release of each crate against git's history.
    pub fn read(workspace: &Workspace) -> Result<Self> {
        let record =
            workspace.read(FILE).and_then(|text| Self::parse(&text)).with_context(damaged)?;
        for release in &record.releases {
            let is_last = |(package, version): (&String, &Version)| {
                record.versions(package).last() == Some(version)
            };
            if release.crates.iter().any(is_last) {
                record.verify(workspace, release)?;
            }
        }
        Ok(record)
    }

    fn parse(text: &str) -> Result<Self> {
        let record: Self = toml_edit::de::from_str(text)?;
        ensure!(record.format == FORMAT, "its format is {}, and not {FORMAT}", record.format);
        let mut seen = BTreeSet::new();
        for Release { commit, crates } in &record.releases {
            ensure!(
                HASH_LENGTHS.contains(&commit.len())
                    && commit.chars().all(|digit| digit.is_ascii_hexdigit()),
                "{commit:?} is not a commit's full hash"
            );
            ensure!(!crates.is_empty(), "the release at {commit} has no crates");
            for (package, version) in crates {
                ensure!(seen.insert((package, version)), "{package} {version} is listed twice");
            }
        }
        Ok(record)
    }

    pub fn versions(&self, package: &str) -> BTreeSet<Version> {
        self.releases.iter().filter_map(|release| release.crates.get(package)).cloned().collect()
    }

    pub fn release_of(&self, package: &str, version: &Version) -> Option<&Release> {
        self.releases.iter().find(|release| release.crates.get(package) == Some(version))
    }

    /// Checks that git has a release's commit, and that the commit agrees with the record.
    pub fn verify(&self, workspace: &Workspace, release: &Release) -> Result<()> {
        let Release { commit, crates } = release;
        git::require_commit(workspace, commit).with_context(|| {
            format!("this command needs commit {commit}, which {FILE} lists as a release")
        })?;
        let verify_crate = |(package, version): (&String, &Version)| {
            self.verify_crate(workspace, commit, package, version)
        };
        crates.iter().try_for_each(verify_crate).with_context(damaged)
    }

    /// A crate is released with or after the crates that it needs, so those are on record too.
    fn verify_crate(
        &self,
        workspace: &Workspace,
        commit: &str,
        package: &str,
        version: &Version,
    ) -> Result<()> {
        let (found, dependencies) = crate_at(workspace, commit, package)?;
        ensure!(found == *version, "it lists {package} {version}, but {commit} has {found}");
        for dependency in dependencies {
            let (needed, _) = crate_at(workspace, commit, &dependency)?;
            ensure!(
                self.release_of(&dependency, &needed).is_some(),
                "it lists {package} {version}, but not its dependency {dependency} {needed}"
            );
        }
        Ok(())
    }
}

/// A crate's version at a commit, and the crates of this workspace that it depended on.
fn crate_at(workspace: &Workspace, commit: &str, package: &str) -> Result<(Version, Vec<String>)> {
    let object = format!("{commit}:{}/Cargo.toml", crate_dir(package));
    let manifest: DocumentMut = git::output(workspace, &["cat-file", "blob", &object])
        .with_context(|| format!("{commit} has no crate {package}"))?
        .parse()?;
    let version = manifest.get("package").and_then(|table| table.get("version")?.as_str());
    let version = version.with_context(|| format!("{object} has no package.version"))?.parse()?;
    let dependencies = manifest.get("dependencies").and_then(Item::as_table_like);
    let dependencies = dependencies.into_iter().flat_map(|table| table.iter());
    let by_path = dependencies.filter(|(_, dependency)| dependency.get("path").is_some());
    Ok((version, by_path.map(|(name, _)| name.to_owned()).collect()))
}

/// Puts on record that these versions of these crates are released at `commit`.
pub fn add(workspace: &Workspace, commit: &str, crates: &[(&str, &Version)]) -> Result<()> {
    let mut versions = Table::new();
    versions.set_dotted(true);
    versions.extend(crates.iter().map(|(package, version)| (*package, version.to_string())));
    let mut release = Table::new();
    release["commit"] = value(commit);
    release["crates"] = Item::Table(versions);

    let mut document = workspace.toml(FILE)?;
    let earlier = document.remove("release").unwrap_or_default();
    // `release = []` is the one well-formed value that does not convert.
    let mut releases = earlier.into_array_of_tables().unwrap_or_else(|_| ArrayOfTables::new());
    releases.push(release);
    document["release"] = Item::ArrayOfTables(releases);

    let mut changes = Changes::default();
    changes.edit(workspace, FILE, &document.to_string())?;
    changes.apply(workspace)
}
