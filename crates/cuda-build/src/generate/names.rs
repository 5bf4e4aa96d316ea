//! From C++ names and file names to Rust identifiers, and from any text to a comment.

use std::collections::HashSet;

use crate::{Error, Result};

/// Rust's keywords in every edition, which are identifiers after `r#`.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return static struct trait true try type typeof unsafe unsized use virtual where while yield";

/// The words that are not identifiers even after `r#`.
const NEVER_RAW: [&str; 5] = ["_", "crate", "self", "Self", "super"];

/// An identifier for any text: `sums::reduce<float*, -1>` gives `sums_reduce_float_ptr_neg_1`.
///
/// Each run of characters other than ASCII's letters, digits and `_` becomes one `_`, or nothing at
/// either end.
pub(crate) fn identifier(text: &str) -> String {
    let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let text = text
        .replace('*', " ptr ")
        .replace("<-", "<neg ")
        .replace(", -", ", neg ")
        .replace(",-", ",neg ");
    let words: Vec<_> = text.split(|c| !is_kept(c)).filter(|word| !word.is_empty()).collect();
    match words.join("_") {
        name if name.is_empty() => "unnamed".to_owned(),
        name if name.starts_with(|c: char| c.is_ascii_digit()) => format!("_{name}"),
        name if NEVER_RAW.contains(&&*name) => format!("{name}_"),
        name if KEYWORDS.split(' ').any(|keyword| keyword == name) => format!("r#{name}"),
        name => name,
    }
}

/// A name that the user chose, which is not changed to make it an identifier.
pub(crate) fn checked(name: &str) -> Result<String> {
    let made = identifier(name.trim_start_matches("r#"));
    match made.trim_start_matches("r#") == name.trim_start_matches("r#") {
        true => Ok(made),
        false => {
            Err(Error::new(format!("{name:?} cannot be a name in Rust: write it like `{made}`")))
        }
    }
}

/// The identifiers that are taken in one scope.
#[derive(Default)]
pub(super) struct Scope(HashSet<String>);

impl Scope {
    pub(super) fn without(reserved: &str) -> Self {
        Self(reserved.split(' ').map(str::to_owned).collect())
    }

    /// The [`identifier`] for a text, with `_` after it until it is new.
    pub(super) fn claim(&mut self, text: &str) -> String {
        let mut name = identifier(text);
        while !self.0.insert(name.clone()) {
            name = format!("{}_", name.trim_start_matches("r#"));
        }
        name
    }
}

/// Text as inline code that stays within one line of a comment. rustc refuses a comment with a
/// character that changes the direction of text.
pub(super) fn quoted(text: &str) -> String {
    let is_shown = |c: char| c.is_alphanumeric() || c == ' ' || c.is_ascii_graphic() && c != '`';
    format!("`{}`", text.replace(|c| !is_shown(c), "?"))
}

/// C++ without its spaces, in which people and compilers differ.
pub(super) fn squeeze(text: &str) -> String {
    text.trim().trim_start_matches("::").split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_an_identifier() {
        for (text, name) in [
            ("sums::reduce<float*, -1>", "sums_reduce_float_ptr_neg_1"),
            ("flash-attention", "flash_attention"),
            ("2d blur", "_2d_blur"),
            ("type", "r#type"),
            ("self", "self_"),
            ("_", "__"),
            ("é", "unnamed"),
            ("a$b\n}", "a_b"),
        ] {
            assert_eq!(identifier(text), name);
        }
        let mut scope = Scope::without("u8");
        assert_eq!(["u8", "in", "in"].map(|text| scope.claim(text)), ["u8_", "r#in", "in_"]);
    }

    #[test]
    fn a_chosen_name_is_kept_or_refused() {
        assert_eq!([checked("loop").unwrap(), checked("r#loop").unwrap()], ["r#loop"; 2]);
        assert_eq!(
            checked("my kernels").unwrap_err().to_string(),
            "\"my kernels\" cannot be a name in Rust: write it like `my_kernels`"
        );
        assert_eq!(quoted("é`\n\u{202e}x"), "`é???x`");
    }
}
