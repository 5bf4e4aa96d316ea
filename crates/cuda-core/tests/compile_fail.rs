//! What the type system refuses.

#[test]
#[cfg_attr(not(feature = "system"), ignore = "it runs once, with --all-features")]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}
