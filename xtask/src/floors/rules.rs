//! The rules about version numbers alone.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use semver::{Comparator, Op, Version, VersionReq};

/// The requirement that declares a floor.
pub fn requirement(floor: &Version) -> String {
    format!(">={floor}, <{}", floor.major + 1)
}

/// The floor that a requirement declares, if it is a full lower bound capped at the next major.
pub fn floor_of(requirement: &str, major: u64) -> Option<Version> {
    let comparators = VersionReq::parse(requirement).ok()?.comparators;
    let ([lower, cap @ Comparator { op: Op::Less, .. }] | [cap, lower]) = &comparators[..] else {
        return None;
    };
    let cap_at = (cap.major, cap.minor.unwrap_or(0), cap.patch.unwrap_or(0));
    let valid = (lower.op, lower.major) == (Op::GreaterEq, major)
        && (cap.op, cap_at) == (Op::Less, (major + 1, 0, 0))
        && lower.pre.is_empty()
        && cap.pre.is_empty();
    valid.then_some(Version::new(major, lower.minor?, lower.patch?))
}

/// Compares up to the minor. A sys crate's patch counts its own releases, not the toolkit's.
pub fn compare_minors(left: &Version, right: &Version) -> Ordering {
    (left.major, left.minor).cmp(&(right.major, right.minor))
}

/// The lowest of `versions` in the pin's minor, or the one that regenerating would write.
pub fn lowest_of_minor(versions: &BTreeSet<Version>, pin: &Version) -> Version {
    let lowest = versions.iter().find(|version| compare_minors(version, pin).is_eq());
    lowest.cloned().unwrap_or(Version::new(pin.major, pin.minor, 0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Small enough that parts often tie, and large enough to tell 10 from 1.
    fn version() -> impl Strategy<Value = Version> {
        (12..15_u64, 0..12_u64, 0..12_u64).prop_map(|(a, b, c)| Version::new(a, b, c))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_floor_is_read_back_however_it_is_spaced_or_ordered(
            floor in version(), gap in " {0,2}", zeros in "(\\.0){0,2}",
        ) {
            let lower = format!(">={gap}{floor}");
            let cap = format!("<{gap}{}{zeros}", floor.major + 1);
            for text in [requirement(&floor), format!("{lower},{gap}{cap}"), format!("{cap},{lower}")] {
                prop_assert_eq!(floor_of(&text, floor.major), Some(floor.clone()));
            }
        }

        #[test]
        fn cargo_admits_exactly_the_floor_and_what_follows_in_its_major(
            floor in version(), other in version(),
        ) {
            let admitted = VersionReq::parse(&requirement(&floor)).unwrap().matches(&other);
            prop_assert_eq!(admitted, other.major == floor.major && other >= floor);
        }

        #[test]
        fn no_other_form_of_requirement_is_a_floor(v in version()) {
            let (major, minor, next) = (v.major, v.minor, v.major + 1);
            for text in [
                format!("{v}"), format!("={v}"), format!("~{v}"), format!(">={v}"), "*".into(),
                format!(">{v}, <{next}"), format!(">={v}, <={next}"), format!(">={v}, <{next}.1"),
                format!(">={v}, <{next}.0.1"), format!(">={v}, <{}", next + 1),
                format!(">={major}.{minor}, <{next}"), format!(">={v}-rc, <{next}"),
                format!(">={v}, <{next}, >={v}"), format!(">={}.0.0, <{next}", major - 1),
            ] {
                prop_assert_eq!(floor_of(&text, major), None, "{}", text);
            }
        }

        #[test]
        fn minors_compare_as_their_cuda_versions_do(left in version(), right in version()) {
            let encoded = |version: &Version| version.major * 1000 + version.minor * 10;
            prop_assert_eq!(compare_minors(&left, &right), encoded(&left).cmp(&encoded(&right)));
        }

        #[test]
        fn the_floor_for_a_pin_is_the_lowest_patch_of_its_minor(
            mut versions in prop::collection::btree_set(version(), 0..60), pin in version(),
        ) {
            let at = |patch| Version::new(pin.major, pin.minor, patch);
            let patch = (0..12).find(|patch| versions.contains(&at(*patch)));
            prop_assert_eq!(lowest_of_minor(&versions, &pin), at(patch.unwrap_or(0)));
            // A later release of the sys crate does not move it.
            versions.insert(at(12));
            prop_assert_eq!(lowest_of_minor(&versions, &pin), at(patch.unwrap_or(12)));
        }
    }
}
