use super::ApiChanges;

/// The lines that are printed, and whether the change is refused.
fn compare(old: &str, new: &str) -> (Vec<String>, bool) {
    let files = |text: &str| [("src/m/structs.rs".to_owned(), text.to_owned())].into();
    let changes = ApiChanges::new(&files(old), &files(new), 13).unwrap();
    let lines = changes.to_string().lines().skip(1).map(|line| line.trim().to_owned()).collect();
    (lines, changes.require_compatible().is_err())
}

#[test]
fn what_a_dependant_survives_is_printed_and_accepted() {
    for (old, new, lines) in [
        ("pub fn f(a: u8) -> R {}", "pub fn f(b: u8) -> R {}", &[][..]),
        ("pub struct S { _hidden0: u8 }", "pub struct S { pub a: u8 }", &["added    m::S.a"]),
        ("", "pub struct E(pub u32); impl E { pub const A: Self = Self(1); }", &["added    m::E"]),
        ("pub const N: u32 = 1;", "pub const N: u32 = 2;", &["changed  m::N: `1` is now `2`"]),
        ("pub type T = c_uint;", "pub type T = u32;", &["changed  m::T: `c_uint` is now `u32`"]),
        (
            "pub struct A { pub x: u8 } pub fn f(a: *mut A) -> R {}",
            "pub struct B { pub x: u8 } pub type A = B; pub fn f(a: *mut A) -> R {}",
            &["added    m::B", "changed  m::A: `A` is now `B`"],
        ),
    ] {
        let (printed, refused) = compare(old, new);
        assert_eq!(printed, lines);
        assert!(!refused, "{new}");
    }
}

#[test]
fn what_would_stop_a_dependant_compiling_is_refused() {
    let both = "pub fn f_v2(a: u8) -> R {} pub fn f_v3(a: u16) -> R {}";
    let [second, third] = [2, 3].map(|n| format!("{both} pub use self::f_v{n} as f;"));
    for (old, new, line) in [
        ("pub const N: u32 = 1;", "", "removed  m::N"),
        ("pub struct S { pub a: u8 }", "pub struct S { a: u8 }", "removed  m::S.a"),
        ("pub struct S; impl S { pub fn a(&self) -> &u8 {} }", "pub struct S;", "removed  m::S::a"),
        ("pub struct E(pub u32);", "pub struct E(pub i32);", "changed  m::E.0: `u32` is now `i32`"),
        (
            "pub type T = [u8; 1];",
            "pub type T = [u8; 2];",
            "changed  m::T: `[u8; 1]` is now `[u8; 2]`",
        ),
        (
            "pub fn f(a: *const u8) -> R {}",
            "pub fn f(a: *mut u8) -> R {}",
            "changed  m::f: `fn(*const u8) -> R` is now `fn(*mut u8) -> R`",
        ),
        (&second, &third, "changed  m::f: `f_v2` is now `f_v3`"),
    ] {
        assert_eq!(compare(old, new), (vec![line.to_owned()], true));
    }
}
