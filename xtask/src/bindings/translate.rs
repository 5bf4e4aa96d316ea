//! From one library's headers to its checked model.

use anyhow::{Context, Result};
use regex::Regex;

use super::entry_points::{self, EntryPoints};
use super::headers::{Headers, TARGETS};
use super::libraries::Loading;
use super::model::Api;
use super::special_cases::{self, SpecialCase};
use super::{layout, macros, parse, sharing, verify};

#[derive(Debug)]
pub struct Translation {
    pub api: Api,
    /// The same with Windows' layouts, which differ where a struct has a `long`.
    pub windows: Api,
    pub entry_points: EntryPoints,
}

/// `foundations` are the modules that it builds on, the lowest first.
pub fn library(
    headers: &Headers<'_>,
    cases: &[&SpecialCase],
    foundations: &[(&'static str, &Api)],
) -> Result<Translation> {
    let preprocessed = headers.compile("", &["-E", "-P"])?;
    let parse_for = |target| {
        let mut api = parse::api(&headers.bindgen(target)?, &preprocessed)?;
        special_cases::apply(cases, target, &mut api)?;
        anyhow::Ok(api)
    };
    let mut api = parse_for(TARGETS[0])?;
    let others = [parse_for(TARGETS[1])?, parse_for(TARGETS[2])?];
    let declared = api.clone();
    let mut expansions = macros::expansions(headers)?;
    special_cases::apply_to_macros(cases, &mut expansions)?;
    macros::translate(headers, &expansions, &mut api)?;
    add_sized_wrappers(&mut api, &preprocessed)?;
    layout::check_by_value(&api)?;
    foundations.iter().try_for_each(|(module, lower)| sharing::import(&mut api, module, lower))?;
    let windows = layout::for_windows(&api, &others[1]);

    let (typedefs, mut entry_points) = match headers.library.loading {
        Loading::Driver { typedefs } => (typedefs, entry_points::read(headers, typedefs, &api)?),
        _ => (&[][..], EntryPoints::new()),
    };
    let assertions = |api| verify::assertions(api, typedefs, &entry_points);
    let disagrees = "a C compiler disagrees with the generated declarations";
    headers.compile(&assertions(&api)?, &["-fsyntax-only"]).context(disagrees)?;
    for ((target, model), other) in TARGETS[1..].iter().zip([&api, &windows]).zip(&others) {
        headers.check(target, &assertions(model)?).context(disagrees)?;
        verify::same_declarations(&declared, other, target)?;
    }
    special_cases::apply_to_entry_points(cases, &mut entry_points)?;
    Ok(Translation { api, windows, entry_points })
}

/// cuBLASLt's `...Init` functions are inline, and only tell `..._internal` the size of their struct.
fn add_sized_wrappers(api: &mut Api, preprocessed: &str) -> Result<()> {
    let body =
        Regex::new(r"(?-u)\{\s*return (\w+)_internal\(\s*\w+,\s*sizeof\(\*\w+\)[\w\s,]*\);\s*\}")?;
    for found in body.captures_iter(preprocessed) {
        let inner = format!("{}_internal", &found[1]);
        if api.functions.contains_key(&inner) {
            api.sized_wrappers.insert(found[1].to_owned(), inner);
        }
    }
    Ok(())
}
