//! The version at which `cuGetProcAddress` gives each declared signature.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use regex::Regex;

use super::headers::Headers;
use super::model::Api;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryPoint {
    /// The name to ask for, which has no `_vN`.
    pub symbol: String,
    pub version: u32,
}

/// By the function's declared name.
pub type EntryPoints = BTreeMap<String, EntryPoint>;

pub fn read(headers: &Headers<'_>, typedefs: &[&str], api: &Api) -> Result<EntryPoints> {
    let mut text = String::new();
    for name in typedefs {
        text += &String::from_utf8_lossy(&std::fs::read(headers.find(name)?)?);
    }
    assign(&text, api.functions.keys())
}

/// A name's typedefs, oldest first, belong to `name`, `name_v2`, `name_v3` and so on.
///
/// The text is read unprocessed, since the oldest typedefs are behind an `#if` and still count.
/// `verify` checks each choice against the function's type.
fn assign<'a>(typedefs: &str, functions: impl Iterator<Item = &'a String>) -> Result<EntryPoints> {
    // Any mention counts: in 12.9 a few typedefs get their version from a macro.
    let typedef = Regex::new(r"(?-u)\bPFN_(\w+)_v(\d{4,})\b")?;
    let mut versions: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
    for found in typedef.captures_iter(typedefs) {
        versions.entry(found[1].to_owned()).or_default().insert(found[2].parse()?);
    }
    let entry_point = |function: &String| {
        let suffixed =
            function.rsplit_once("_v").and_then(|(base, n)| Some((base, n.parse().ok()?)));
        let (symbol, generation): (_, usize) = suffixed.unwrap_or((function, 1));
        let version =
            versions.get(symbol).and_then(|all| all.iter().nth(generation.checked_sub(1)?));
        let version =
            *version.with_context(|| format!("no typedef gives the version of {function}"))?;
        Ok((function.clone(), EntryPoint { symbol: symbol.to_owned(), version }))
    };
    functions.map(entry_point).collect()
}

#[cfg(test)]
mod tests {
    use super::assign;

    const TYPEDEFS: &str = "typedef int (API *PFN_cuA_v13000)(int, int);\n\
                            typedef int (API *PFN_cuA_v7000_ptsz)(int);\n\
                            #if OLD\ntypedef int (API *PFN_cuA_v2000)(int);\n#endif\n";

    #[test]
    fn a_name_keeps_its_own_version_when_a_newer_signature_exists() {
        let names = ["cuA".to_owned(), "cuA_v2".to_owned()];
        let found = assign(TYPEDEFS, names.iter()).unwrap();
        let found: Vec<_> = found.values().map(|entry| (&*entry.symbol, entry.version)).collect();
        assert_eq!(found, [("cuA", 2000), ("cuA", 13000)]);
    }

    #[test]
    fn a_function_with_no_typedef_is_an_error() {
        let error = assign(TYPEDEFS, ["cuA_v3".to_owned()].iter()).unwrap_err();
        assert_eq!(error.to_string(), "no typedef gives the version of cuA_v3");
    }
}
