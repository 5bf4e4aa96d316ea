//! Which cubins and which PTX a build makes.

use cuda_core::{Arch, ImageKind};

use crate::{Error, Result};

/// The first GPU of each major since Turing, whose cubin the rest of that major runs too, and the
/// Jetsons, which run no other's.
const DEFAULT: [Arch; 7] = [
    Arch::new(7, 5),
    Arch::new(8, 0),
    Arch::new(8, 7),
    Arch::new(9, 0),
    Arch::new(10, 0),
    Arch::new(11, 0),
    Arch::new(12, 0),
];

const THOR: Arch = Arch::new(11, 0);

/// The GPUs of Tegra chips, which share machine code with no other.
const TEGRA: [Arch; 7] = [
    Arch::new(5, 3),
    Arch::new(6, 2),
    Arch::new(7, 2),
    Arch::new(8, 7),
    Arch::new(8, 8),
    Arch::new(10, 1),
    Arch::new(11, 0),
];

/// One build of a module's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub(crate) kind: ImageKind,
    pub(crate) arch: Arch,
}

/// Sorts the user's list. An entry may hold several names, with commas, semicolons or spaces between.
pub(crate) fn parse(entries: &[String]) -> Result<Vec<Arch>> {
    let names = entries.iter().flat_map(|entry| entry.split([',', ';', ' ', '\t']));
    let archs = names.filter(|name| !name.trim().is_empty()).map(str::parse);
    let mut archs = archs.collect::<Result<Vec<Arch>, _>>()?;
    archs.sort_unstable();
    archs.dedup();
    match archs.is_empty() {
        true => Err(Error::new("`archs` is empty: name one such as sm_80, or leave the default")),
        false => Ok(archs),
    }
}

/// The default list, for a compiler that knows these.
pub(crate) fn default_among(known: &[Arch]) -> Vec<Arch> {
    DEFAULT.into_iter().filter(|arch| known.contains(arch)).collect()
}

pub(crate) fn without_suffix(arch: Arch) -> Arch {
    Arch::new(arch.compute_capability().major(), arch.compute_capability().minor())
}

/// A cubin for each of the sorted `archs`, and PTX for each that has later GPUs which no cubin suits.
///
/// PTX for an architecture with a suffix runs on no later one, so there is none.
pub(crate) fn targets(archs: &[Arch]) -> Vec<Target> {
    let plain: Vec<_> =
        archs.iter().copied().filter(|&arch| arch == without_suffix(arch)).collect();
    let major = |arch: Arch| arch.compute_capability().major();
    let needs_ptx = |&arch: &Arch| {
        if TEGRA.contains(&arch) {
            // The GPUs after a Tegra's are left to the architecture before it, if there is one.
            return plain.first() == Some(&arch);
        }
        let takes_over = |next: Arch| match TEGRA.contains(&next) {
            true => false,
            false if major(next) == major(arch) => true,
            // Major 11 has only Thor, which is a Tegra.
            false if major(arch) == 10 => next == Arch::new(12, 0) && plain.contains(&THOR),
            false => next == Arch::new(major(arch) + 1, 0),
        };
        !plain.iter().any(|&next| next > arch && takes_over(next))
    };
    let cubins = archs.iter().map(|&arch| Target { kind: ImageKind::Cubin, arch });
    let ptx = plain.iter().copied().filter(needs_ptx);
    cubins.chain(ptx.map(|arch| Target { kind: ImageKind::Ptx, arch })).collect()
}

/// PTX for each of the `archs`, and no cubin.
pub(crate) fn ptx_targets(archs: &[Arch]) -> Vec<Target> {
    archs.iter().map(|&arch| Target { kind: ImageKind::Ptx, arch }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ptx_for(list: &str) -> String {
        let targets = targets(&parse(&[list.to_owned()]).unwrap());
        let ptx = targets.iter().filter(|target| target.kind == ImageKind::Ptx);
        ptx.map(|target| target.arch.to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ptx_covers_each_later_gpu_that_no_cubin_does() {
        assert_eq!(ptx_for("sm_75 sm_80 sm_87 sm_90 sm_100 sm_110 sm_120"), "sm_120");
        assert_eq!(ptx_for("sm_75 sm_80 sm_87 sm_90 sm_100 sm_120"), "sm_100 sm_120");
        assert_eq!(ptx_for("sm_90, SM_80;sm_86"), "sm_90");
        assert_eq!(ptx_for("sm_75 sm_86"), "sm_75 sm_86");
        assert_eq!(ptx_for("sm_80 sm_90a"), "sm_80");
        assert_eq!(ptx_for("sm_80 sm_87"), "sm_80");
        assert_eq!(ptx_for("sm_87 sm_90"), "sm_87 sm_90");
        assert_eq!(ptx_for("sm_100 sm_110"), "sm_100");
        assert_eq!(ptx_for("sm_90a"), "");
    }

    #[test]
    fn a_bad_list_is_refused_with_the_way_to_write_it() {
        let refusal = |list: &str| parse(&[list.to_owned()]).unwrap_err().to_string();
        assert_eq!(
            refusal("sm_80 9.0"),
            "\"9.0\" is not an architecture: write it like sm_80, sm_90a or sm_100f"
        );
        assert_eq!(refusal(" "), "`archs` is empty: name one such as sm_80, or leave the default");
    }
}
