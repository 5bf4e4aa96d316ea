//! GPU architectures.

use std::fmt;
use std::str::FromStr;

use crate::base::error::{Error, Result};
use cuda_loader::Version;

/// An architecture to compile for, such as `sm_90` or `sm_90a`.
///
/// ```
/// use cuda_core::Arch;
///
/// assert_eq!("sm_90a".parse::<Arch>()?, Arch::new(9, 0).specific());
/// assert_eq!(Arch::new(10, 0).family().to_string(), "sm_100f");
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    capability: Version,
    pub(crate) suffix: Suffix,
}

/// In order of how much of a device the code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Suffix {
    None,
    Family,
    Specific,
}

impl Arch {
    /// The architecture with this compute capability: 9 and 0 make `sm_90`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { capability: Version::new(major, minor), suffix: Suffix::None }
    }

    /// With the suffix `a`: all of this architecture's features, on no other.
    #[must_use]
    pub const fn specific(self) -> Self {
        Self { suffix: Suffix::Specific, ..self }
    }

    /// With the suffix `f`: its family's features, on this and later minors of its major.
    #[must_use]
    pub const fn family(self) -> Self {
        Self { suffix: Suffix::Family, ..self }
    }

    /// Its compute capability.
    pub const fn compute_capability(self) -> Version {
        self.capability
    }

    /// From the 90 of `sm_90`.
    pub(crate) const fn from_number(number: u32) -> Self {
        Self::new(number / 10, number % 10)
    }

    pub(crate) const fn plain(self) -> Self {
        Self { suffix: Suffix::None, ..self }
    }

    /// What follows `sm_` or `compute_`.
    pub(crate) fn tail(self) -> String {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Family => "f",
            Suffix::Specific => "a",
        };
        format!("{}{}{suffix}", self.capability.major(), self.capability.minor())
    }
}

/// Reads `sm_90a` or `compute_90a`, in either case.
impl FromStr for Arch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let parsed =
            lower.strip_prefix("sm_").or(lower.strip_prefix("compute_")).and_then(|tail| {
                let digits = tail.trim_end_matches(|c: char| !c.is_ascii_digit());
                let suffix = match &tail[digits.len()..] {
                    "" => Suffix::None,
                    "f" => Suffix::Family,
                    "a" => Suffix::Specific,
                    _ => return None,
                };
                let number = digits
                    .parse()
                    .ok()
                    .filter(|number| *number >= 10 && !digits.starts_with('+'))?;
                Some(Self { suffix, ..Self::from_number(number) })
            });
        parsed.ok_or_else(|| {
            Error::invalid(format!("{text:?} is not an architecture"))
                .with_advice("write it like sm_80, sm_90a or sm_100f")
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("sm_{}", self.tail()))
    }
}

impl fmt::Debug for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
