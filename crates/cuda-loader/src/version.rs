//! CUDA version numbers.

use std::fmt;

/// A major and a minor version, such as CUDA 12.4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// Creates the version `major.minor`.
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Reads the encoding of `CUDA_VERSION` and `cuDriverGetVersion`, where 12040 is 12.4.
    pub const fn from_encoded(encoded: u32) -> Self {
        Self::new(encoded / 1000, encoded % 1000 / 10)
    }

    /// The major version: 12 for CUDA 12.4.
    pub const fn major(self) -> u32 {
        self.major
    }

    /// The minor version: 4 for CUDA 12.4.
    pub const fn minor(self) -> u32 {
        self.minor
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

#[cfg(test)]
mod tests {
    use super::Version;

    #[test]
    fn a_two_digit_minor_decodes_and_sorts_as_a_number() {
        assert_eq!(Version::from_encoded(13100).to_string(), "13.10");
        assert!(Version::from_encoded(13100) > Version::from_encoded(13090));
    }
}
