//! From one library's headers to its checked model.

use anyhow::{Context, Result};

use super::entry_points::{self, EntryPoints};
use super::headers::{Headers, TARGETS};
use super::libraries::Loading;
use super::model::Api;
use super::special_cases::{self, SpecialCase};
use super::{layout, macros, parse, verify};

pub fn library(headers: &Headers<'_>, cases: &[&SpecialCase]) -> Result<(Api, EntryPoints)> {
    let preprocessed = headers.compile("", &["-E", "-P"])?;
    let parse_for = |target| {
        let mut api = parse::api(&headers.bindgen(target, "")?, &preprocessed)?;
        special_cases::apply(cases, target, &mut api)?;
        anyhow::Ok(api)
    };
    let mut api = parse_for(TARGETS[0])?;
    let mut expansions = macros::expansions(headers)?;
    special_cases::apply_to_macros(cases, &mut expansions)?;
    macros::translate(headers, &expansions, &mut api)?;
    layout::check_by_value(&api)?;

    let (typedefs, mut entry_points) = match headers.library.loading {
        Loading::Driver { typedefs } => (typedefs, entry_points::read(headers, typedefs, &api)?),
        Loading::Toolkit(_) => (&[][..], EntryPoints::new()),
    };
    let assertions = verify::assertions(&api, typedefs, &entry_points)?;
    let disagrees = "a C compiler disagrees with the generated declarations";
    headers.compile(&assertions, &["-fsyntax-only"]).context(disagrees)?;
    for target in &TARGETS[1..] {
        headers.bindgen(target, &assertions).context(disagrees)?;
        verify::same_declarations(&api, &parse_for(target)?, target)?;
    }
    special_cases::apply_to_entry_points(cases, &mut entry_points)?;
    Ok((api, entry_points))
}
