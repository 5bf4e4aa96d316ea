//! Where things are in a checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use toml_edit::DocumentMut;

pub const CORE: &str = "cuda-core";
pub const LOADER: &str = "cuda-loader";
/// The published crates that are built on cuda-core, and reach the bindings only through it.
pub const ABOVE_CORE: [&str; 2] = ["cuda-libs", "cuda-build"];
pub const CORE_MANIFEST: &str = "crates/cuda-core/Cargo.toml";

pub fn sys_name(major: u64) -> String {
    format!("cuda-sys-{major}")
}

pub fn crate_dir(name: &str) -> String {
    format!("crates/{name}")
}

pub fn sys_dir(major: u64) -> String {
    crate_dir(&sys_name(major))
}

/// A checkout. Its methods take paths relative to the root.
#[derive(Clone, Debug)]
pub struct Workspace {
    root: PathBuf,
}

impl Workspace {
    /// The checkout at `root`, or the one that this program was built in.
    pub fn new(root: Option<&Path>) -> Result<Self> {
        let own = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
        let root = std::path::absolute(root.or(own).context("xtask is not in a workspace")?)?;
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// A file's text, with Unix line ends and no byte order mark.
    pub fn read(&self, relative: &str) -> Result<String> {
        let text = std::fs::read_to_string(self.path(relative));
        let text = text.with_context(|| format!("could not read {relative} as UTF-8 text"))?;
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    pub fn read_if_present(&self, relative: &str) -> Result<Option<String>> {
        self.path(relative).exists().then(|| self.read(relative)).transpose()
    }

    pub fn toml(&self, relative: &str) -> Result<DocumentMut> {
        self.read(relative)?.parse().with_context(|| format!("{relative} is not valid TOML"))
    }

    /// The `package.version` of the crate in a folder.
    pub fn version_of(&self, dir: &str) -> Result<semver::Version> {
        let manifest = format!("{dir}/Cargo.toml");
        let document = self.toml(&manifest)?;
        let version = document.get("package").and_then(|package| package.get("version")?.as_str());
        let version = version.with_context(|| format!("{manifest} has no package.version"))?;
        version.parse().with_context(|| format!("{manifest} has the version \"{version}\""))
    }

    /// Those of these crates that this checkout has. An older commit lacks the newer ones.
    pub fn present<'a>(&self, packages: &[&'a str]) -> Vec<&'a str> {
        packages.iter().copied().filter(|name| self.path(crate_dir(name)).is_dir()).collect()
    }

    pub fn cargo(&self) -> Command {
        let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        command.current_dir(&self.root);
        command
    }

    pub fn target_dir(&self) -> PathBuf {
        self.path(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
    }
}
