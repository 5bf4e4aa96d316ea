//! Mangled names, and checking a signature against one.

use super::*;
use crate::compile::{Declaration, Image};
use crate::launch::check_signature;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "_Z", "N", "E", "I", "P", "K", "V", "r", "R", "F", "A3_", "M", "S_", "S0_", "S1_", "T_", "T0_", "L",
    "Li1E", "X", "gt", "lt", "cl", "ix", "pt", "Dp", "DT", "J", "Ul", "Z", "St", "1a", "99", "v", "f",
];

/// A type as it is mangled, and as it is spelt.
fn cpp_type() -> impl Strategy<Value = (String, String)> {
    let simple = [("f", "float"), ("i", "int"), ("y", "unsigned long long"), ("3Vec", "Vec")];
    let simple = proptest::sample::select(simple.to_vec()).prop_map(|(m, s)| (m.into(), s.into()));
    simple.prop_recursive(3, 8, 2, |inner: BoxedStrategy<(String, String)>| {
        prop_oneof![
            inner.clone().prop_map(|(m, s)| (format!("P{m}"), format!("{s}*"))),
            inner.clone().prop_map(|(m, s)| (format!("PK{m}"), format!("{s} const*"))),
            inner.prop_map(|(m, s)| (format!("4PairI{m}Li2EE"), format!("Pair<{s}, 2>"))),
        ]
    })
}

fn fits(declaration: &Declaration) -> bool {
    check_signature::<fn(*const f32)>("k", declaration, None).is_ok()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn parameters_are_read_back_and_only_the_right_ones_fit(types in vec(cpp_type(), 1..3)) {
        let (mangled, spelt): (String, Vec<_>) = types.into_iter().unzip();
        let found = Declaration::of_symbol(&format!("_ZN1n1kE{mangled}")).unwrap();
        prop_assert_eq!((&*found.name, &found.parameters), ("n::k", &spelt));
        prop_assert_eq!(&Declaration::of_probe(&format!("_Z1pIFv{mangled}EEvv")).unwrap().parameters, &spelt);
        prop_assert_eq!(fits(&found), mangled == "PKf");
    }

    #[test]
    fn a_damaged_name_still_finds_its_own_kernel(
        types in vec(cpp_type(), 1..4),
        start in proptest::sample::select(&["_Z1k", "_ZN1n1rIfLi256EEEvPKT_PS1_", "_Z1pIFv"]),
        damage in text_damage(PIECES),
    ) {
        let whole = types.into_iter().fold(start.to_owned(), |symbol, (more, _)| symbol + &more);
        let mut symbol = damaged_text(&whole, &damage);
        symbol.retain(|c| c.is_alphanumeric() || c == '_');
        for found in [Declaration::of_symbol(&symbol), Declaration::of_probe(&symbol)].iter().flatten() {
            prop_assert!(!fits(found) || found.parameters.len() == 1);
        }
        let image = Image::from_ptx(&format!(".version 8.0 .target sm_80 .entry {symbol}()")).unwrap();
        let found: Vec<_> = image.kernel_names().iter().map(|name| image.kernel_symbol(name).ok()).collect();
        prop_assert!(symbol.is_empty() || found == [Some(symbol)], "{:?}", found);
    }
}

/// Each parameter is a pair of the one before, so 300 bytes spell out to terabytes.
#[test]
fn a_name_that_doubles_with_each_parameter_is_left_mangled() {
    let back = |index| format!("S{}_", char::from_digit(index, 36).unwrap()).to_uppercase();
    let pairs: String = (0..36).map(|index| format!("S_I{0}{0}E", back(index))).collect();
    let symbol = format!("_Z1k4PairIiiE{pairs}");
    let image = Image::from_ptx(&format!(".version 8.0 .target sm_80 .entry {symbol}()")).unwrap();
    assert_eq!(image.kernel_names(), [symbol]);
}

#[test]
fn a_name_that_is_nested_too_deeply_is_left_mangled() {
    for (open, close) in
        [("1AI", "E"), ("N1n1AIi", "EE"), ("1AIJ", "EE"), ("PFv", "E"), ("1AIL", "0EE")]
    {
        let nested = |depth| format!("_Z1k{}i{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(Declaration::of_symbol(&nested(3)).unwrap().name, "k", "{open}");
        assert_eq!(Declaration::of_symbol(&nested(300)), None, "{open}");
        (4..40).for_each(|depth| _ = Declaration::of_symbol(&nested(depth)));
    }
}
