//! The parts of a CUDA toolkit, from NVIDIA's wheels.

pub mod lock;
mod pip;

use std::path::PathBuf;

use anyhow::{Context, Result};
use semver::Version;

pub use lock::{Component, Lock};

use crate::cache;
use crate::pins::StandaloneVersions;

/// A platform that NVIDIA builds wheels for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    LinuxX64,
    LinuxArm64,
    WindowsX64,
}

impl Platform {
    pub const ALL: [Self; 3] = [Self::LinuxX64, Self::LinuxArm64, Self::WindowsX64];
    pub const LINUX: [Self; 2] = [Self::LinuxX64, Self::LinuxArm64];
    /// Headers come from one platform's wheels, so that every host generates the same bytes.
    pub const HEADERS: Self = Self::LinuxX64;

    pub fn host() -> Result<Self> {
        let host = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        let platform = Self::ALL.into_iter().find(|platform| platform.name() == host);
        platform.with_context(|| format!("NVIDIA has no CUDA libraries for {host}"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::LinuxX64 => "linux-x86_64",
            Self::LinuxArm64 => "linux-aarch64",
            Self::WindowsX64 => "windows-x86_64",
        }
    }
}

/// A component to lock: an extra of the `cuda-toolkit` package, and the platforms it is used on.
pub type Wanted = (&'static str, &'static [Platform]);

/// Asks the package index what a toolkit release consists of. Hashes in `known` are kept.
pub fn resolve(
    toolkit: &Version,
    standalone: &StandaloneVersions,
    wanted: &[Wanted],
    known: &Lock,
) -> Result<Lock> {
    eprintln!("Looking up the components of CUDA {toolkit}");
    let requirements = pip::requirements_of(&format!("cuda-toolkit=={toolkit}"))?;
    let mut lock = Lock::new(toolkit.clone());
    for &(extra, platforms) in wanted {
        let (package, version) = match standalone.get(extra) {
            Some(release) => {
                let package = format!("nvidia-{extra}-cu{}", toolkit.major);
                let version = match known.components.get(extra) {
                    Some(locked) if locked.is_release(release) => locked.version.clone(),
                    _ => pip::version_of(&format!("{package}=={release}.*"))?,
                };
                (package, version)
            }
            None => pip::named_by_extra(&requirements, extra)
                .with_context(|| format!("cuda-toolkit {toolkit} has no component `{extra}`"))?,
        };
        let mut component = Component { package, version, sha256: Default::default() };
        let requirement = component.requirement();
        let mut seen = known.components.values().chain(lock.components.values());
        let known = seen.find(|known| known.requirement() == requirement);
        for &platform in platforms {
            let hash = known.and_then(|known| known.sha256.get(platform.name()).cloned());
            let hash = hash.map_or_else(|| pip::hash_of(&requirement, platform), Ok)?;
            component.sha256.insert(platform.name().to_owned(), hash);
        }
        lock.components.insert(extra.to_owned(), component);
    }
    Ok(lock)
}

/// A wheel that no lock names, for this host: a test's specimen of another release.
pub fn fetch_unlocked(requirement: &str) -> Result<PathBuf> {
    fetch_unlocked_for(Platform::host()?, requirement)
}

/// [`fetch_unlocked`], for any platform.
pub fn fetch_unlocked_for(platform: Platform, requirement: &str) -> Result<PathBuf> {
    let is_host = platform == Platform::host()?;
    let name = if is_host { requirement } else { &format!("{requirement}-{}", platform.name()) };
    cache::folder(name, |folder| {
        eprintln!("Downloading {requirement}");
        pip::unpack(requirement, &pip::hash_of(requirement, platform)?, platform, folder)
    })
}

/// The folder that a component's wheel is unpacked in, after downloading it if need be.
pub fn fetch(component: &Component, platform: Platform) -> Result<PathBuf> {
    let requirement = component.requirement();
    let hash = component.sha256.get(platform.name());
    let hash =
        hash.with_context(|| format!("{requirement} is not locked for {}", platform.name()))?;
    cache::folder(&format!("{}-{}-{hash}", component.package, component.version), |folder| {
        eprintln!("Downloading {requirement}");
        pip::unpack(&requirement, hash, platform, folder)
    })
}
