//! What a build, a driver, its libraries and a device can do together.

mod table;

use std::fmt;
use std::sync::OnceLock;

use cuda_loader::Function;
pub use table::Ability;

use crate::base::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::device::Device;
use crate::device::attribute::AttributeKey;
use crate::ffi::NEWEST_MAJOR;
use crate::ffi::major::{Major, library_of};
use cuda_loader::Version;

/// What stands in the way of an [`Ability`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The program was built without one of this crate's features.
    #[non_exhaustive]
    Feature {
        /// The feature to add.
        name: &'static str,
    },
    /// The driver is too old.
    #[non_exhaustive]
    Driver {
        /// The first CUDA version that has the ability.
        needs: Version,
        /// This driver's CUDA version.
        found: Version,
    },
    /// A library is not installed, or lacks a function.
    #[non_exhaustive]
    Library {
        /// The library's name.
        name: &'static str,
    },
    /// The device or its platform cannot do what the ability names.
    #[non_exhaustive]
    Device,
}

/// One condition of an ability.
#[derive(Clone, Copy)]
enum Requirement {
    /// A driver function. It is `None` where it takes CUDA 13's bindings, and the build lacks them.
    Function(Option<&'static Function>),
    /// A driver that takes new values in a function that it already had.
    Driver(Version),
    /// CUDA 13's bindings, for their types.
    Cuda13,
    /// A device attribute, which must not be zero.
    Attribute(AttributeKey),
    /// A device of this architecture or a later one.
    Arch(Arch),
    /// A library's name, and a function that tells whether it is installed.
    Library(&'static str, fn() -> bool),
}

fn has_nvrtc() -> bool {
    Major::usable().any(|major| library_of!(major, nvrtc).load().is_ok())
}

fn has_nvjitlink() -> bool {
    Major::usable().any(|major| library_of!(major, nvjitlink).load().is_ok())
}

/// For each ability, whether one device has it, once that has been asked.
pub(crate) struct Answers([OnceLock<Result<(), Obstacle>>; Ability::ALL.len()]);

impl Default for Answers {
    fn default() -> Self {
        Self([const { OnceLock::new() }; Ability::ALL.len()])
    }
}

impl Device {
    /// Whether an ability is available here and, if not, why. Only the first call asks the driver.
    ///
    /// ```no_run
    /// use cuda_core::{Ability, Device, Obstacle};
    ///
    /// match Device::new(0)?.supports(Ability::NativeCopyOptions) {
    ///     Ok(()) => println!("native"),
    ///     Err(Obstacle::Driver { needs, .. }) => println!("emulated until the driver is {needs}"),
    ///     Err(other) => println!("emulated: {other}"),
    /// }
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    #[inline]
    pub fn supports(&self, ability: Ability) -> Result<(), Obstacle> {
        self.cached_support(ability).unwrap_or(Err(Obstacle::Device))
    }

    /// Whether an ability is available. Unlike in [`supports`](Self::supports), a driver that fails
    /// to answer is an error.
    #[inline]
    pub(crate) fn has(&self, ability: Ability) -> Result<bool> {
        Ok(self.cached_support(ability)?.is_ok())
    }

    /// Gives an `Unsupported` error that names the obstacle, unless an ability is available.
    pub(crate) fn require(&self, ability: Ability) -> Result<()> {
        self.cached_support(ability)?.map_err(|obstacle| {
            Error::new(ErrorKind::Unsupported, format!("Ability::{ability:?} is missing"))
                .with_advice(obstacle.to_string())
        })
    }

    /// The outer error is that the driver failed to answer, which is not remembered.
    #[inline]
    fn cached_support(&self, ability: Ability) -> Result<Result<(), Obstacle>> {
        self.0.abilities.0[ability as usize]
            .get()
            .map_or_else(|| self.check_requirements(ability), |answer| Ok(*answer))
    }

    #[cold]
    fn check_requirements(&self, ability: Ability) -> Result<Result<(), Obstacle>> {
        let mut answer = Ok(());
        for requirement in ability.requirements() {
            if let Some(obstacle) = self.obstacle_to(requirement)? {
                answer = Err(obstacle);
                break;
            }
        }
        Ok(*self.0.abilities.0[ability as usize].get_or_init(|| answer))
    }

    fn obstacle_to(&self, requirement: Requirement) -> Result<Option<Obstacle>> {
        let feature = Obstacle::Feature { name: "cuda-13" };
        let found = self.0.driver;
        if let Some(needs) = requirement.min_driver().filter(|needs| *needs > found) {
            return Ok(Some(Obstacle::Driver { needs, found }));
        }
        Ok(match requirement {
            Requirement::Function(None) => Some(feature),
            Requirement::Function(Some(function)) => {
                function.address().is_err().then_some(Obstacle::Library { name: "the CUDA driver" })
            }
            Requirement::Driver(_) => None,
            Requirement::Cuda13 => (NEWEST_MAJOR < 13).then_some(feature),
            Requirement::Attribute(key) => match self.device_value(key) {
                Err(error) if error.kind() == ErrorKind::Unsupported => Some(Obstacle::Device),
                value => (value?[0] == 0).then_some(Obstacle::Device),
            },
            Requirement::Arch(first) => (self.arch() < first).then_some(Obstacle::Device),
            Requirement::Library(name, is_installed) => {
                (!is_installed()).then_some(Obstacle::Library { name })
            }
        })
    }
}

impl Requirement {
    fn min_driver(self) -> Option<Version> {
        match self {
            Self::Function(function) => function?.min_driver(),
            Self::Attribute(key) => Some(key.since),
            Self::Driver(version) => Some(version),
            Self::Cuda13 | Self::Arch(_) | Self::Library(..) => None,
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feature { name } => write!(f, "it needs cuda-core's feature `{name}`"),
            Self::Driver { needs, found } => {
                write!(f, "it needs a driver for CUDA {needs}, found {found}")
            }
            Self::Library { name } => write!(f, "{name} is missing or incomplete; run cuda-doctor"),
            Self::Device => f.write_str("this device or platform cannot do it"),
        }
    }
}

impl std::error::Error for Obstacle {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ffi::{OLDEST_MAJOR, sys};

    fn row(ability: Ability) -> String {
        let requirements = ability.requirements();
        let driver = requirements
            .iter()
            .filter_map(|requirement| requirement.min_driver())
            .fold(Version::new(12, 0), Version::max);
        let mut others = Vec::new();
        for requirement in requirements {
            match requirement {
                Requirement::Function(Some(own))
                    if sys::functions::ALL.iter().any(|old| old.name() == own.name()) => {}
                Requirement::Function(_) | Requirement::Cuda13 => others.push("feature `cuda-13`"),
                Requirement::Driver(_) => {}
                Requirement::Attribute(_) | Requirement::Arch(_) => others.push("the device"),
                Requirement::Library(name, _) => others.push(name),
            }
        }
        others.dedup();
        format!(
            "| `{ability:?}` | {} | {driver} | {} |\n",
            ability.description(),
            others.join(", ")
        )
    }

    /// Only a build with every major knows every version, so only there can the page differ.
    #[test]
    fn the_table_in_the_docs_is_the_one_that_the_checks_use() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/abilities.md");
        let text = std::fs::read_to_string(page).unwrap();
        let rows: String = Ability::ALL.iter().map(|ability| row(*ability)).collect();
        let (before, table) = text.split_once("|---|---|---|---|\n").unwrap();
        let (table, after) = table.split_at(table.find("\n\n").map_or(table.len(), |end| end + 1));
        if OLDEST_MAJOR == NEWEST_MAJOR {
            assert_eq!(table.lines().count(), Ability::ALL.len());
        } else if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(page, format!("{before}|---|---|---|---|\n{rows}{after}")).unwrap();
        } else {
            assert_eq!(table, rows, "run this test with UPDATE_DOCS=1");
        }
    }
}
