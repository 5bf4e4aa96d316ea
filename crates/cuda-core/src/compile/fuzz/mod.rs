//! Random input for each parser. `PROPTEST_CASES` makes a run longer.
//!
//! Each is given well-formed input, whose meaning it must give back exactly, and the same input
//! damaged, on which it must not panic or hang.

mod cubins;
mod entries;
mod symbols;
mod texts;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

#[derive(Clone, Debug)]
enum Damage {
    Overwrite(Index, Vec<u8>),
    Insert(Index, Vec<u8>),
    Remove(Index, usize),
    Repeat(Index, usize),
    Cut(Index),
}

/// A few changes, made of these pieces.
fn damage(piece: impl Strategy<Value = Vec<u8>> + Clone) -> impl Strategy<Value = Vec<Damage>> {
    let at = any::<Index>;
    let one = prop_oneof![
        6 => (at(), piece.clone()).prop_map(|(at, bytes)| Damage::Overwrite(at, bytes)),
        2 => (at(), piece).prop_map(|(at, bytes)| Damage::Insert(at, bytes)),
        1 => (at(), 1..9_usize).prop_map(|(at, len)| Damage::Remove(at, len)),
        1 => (at(), 1..17_usize).prop_map(|(at, len)| Damage::Repeat(at, len)),
        1 => at().prop_map(Damage::Cut),
    ];
    vec(one, 1..5)
}

/// Any bytes, and the numbers that overflow a length or an offset.
fn binary_damage() -> impl Strategy<Value = Vec<Damage>> {
    let edge = proptest::sample::select(&[0, 1, 0xffff, 1 << 31, 1 << 63, u64::MAX - 7, u64::MAX]);
    damage(prop_oneof![
        vec(any::<u8>(), 1..3),
        edge.prop_map(|edge: u64| edge.to_le_bytes().into())
    ])
}

/// Any character, and these words.
fn text_damage(words: &'static [&'static str]) -> impl Strategy<Value = Vec<Damage>> {
    damage(prop_oneof![
        1 => any::<char>().prop_map(|c| c.to_string().into_bytes()),
        4 => proptest::sample::select(words).prop_map(|word| word.into()),
    ])
}

fn damaged(whole: impl Into<Vec<u8>>, damage: &[Damage]) -> Vec<u8> {
    let mut bytes = whole.into();
    for one in damage {
        let end = bytes.len();
        let range = |at: &Index, len: usize| at.index(end + 1)..end.min(at.index(end + 1) + len);
        let (old, new) = match one {
            Damage::Overwrite(at, new) => (range(at, new.len()), new.clone()),
            Damage::Insert(at, new) => (range(at, 0), new.clone()),
            Damage::Remove(at, len) => (range(at, *len), Vec::new()),
            Damage::Repeat(at, len) => (range(at, *len), bytes[range(at, *len)].repeat(5)),
            Damage::Cut(at) => (range(at, end), Vec::new()),
        };
        bytes.splice(old, new);
    }
    bytes
}

fn damaged_text(whole: &str, damage: &[Damage]) -> String {
    String::from_utf8_lossy(&damaged(whole, damage)).into_owned()
}
