//! Has C compilers confirm the model, on the host and for every target.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, bail};

use super::entry_points::EntryPoints;
use super::layout;
use super::model::{Api, Constant, Type};

/// C code that compiles only where the headers agree with the model.
pub fn assertions(api: &Api, typedefs: &[&str], entry_points: &EntryPoints) -> Result<String> {
    let mut claims = Vec::new();
    for (name, record) in api.records.iter().filter(|(_, record)| !record.members.is_empty()) {
        let c_type = &record.c_type;
        let (whole, offsets) =
            layout::of_record(api, record).with_context(|| format!("in {name}"))?;
        claims.push(format!("sizeof({c_type}) == {}", whole.size));
        claims.push(format!("_Alignof({c_type}) == {}", whole.align));
        for (member, offset) in record.members.iter().zip(offsets) {
            for field in &member.fields {
                let size = layout::of_type(api, &field.ty)?.size;
                claims.push(format!("__builtin_offsetof({c_type}, {}) == {offset}", field.c_name));
                claims.push(format!("sizeof((({c_type} *)0)->{}) == {size}", field.c_name));
            }
        }
    }
    for (name, value) in api.enums.values().flat_map(|of| &of.values) {
        claims.push(format!("sizeof({name}) == 4 && (unsigned)({name}) == (unsigned)({value})"));
    }
    for (name, constant) in &api.constants {
        // To C, a pointer is not a constant expression.
        if let Constant::Number(ty, value) = constant
            && matches!(api.resolve(ty), Type::Named(_))
        {
            claims.push(format!("({name}) == {value}"));
        }
    }
    for (function, entry) in entry_points {
        let typedef = format!("PFN_{}_v{}", entry.symbol, entry.version);
        claims.push(format!("__builtin_types_compatible_p(__typeof__(&{function}), {typedef})"));
    }

    let mut source: String = typedefs.iter().map(|name| format!("#include <{name}>\n")).collect();
    for claim in claims {
        writeln!(source, "_Static_assert({claim}, \"{claim}\");")?;
    }
    Ok(source)
}

/// Fails if another target's headers declare other functions or structs.
pub fn same_declarations(api: &Api, other: &Api, target: &str) -> Result<()> {
    // Alignments may differ, and the assertions have confirmed them.
    let members = |api: &Api| {
        let records = api.records.iter();
        records.map(|(name, record)| (name.clone(), record.members.clone())).collect()
    };
    let (ours, theirs) = (members(api), members(other));
    let differing = first_difference(&api.functions, &other.functions)
        .or_else(|| first_difference(&ours, &theirs));
    match differing {
        Some(name) => bail!("{name} is declared differently for {target}; it needs a special case"),
        None => Ok(()),
    }
}

fn first_difference<'a, T: PartialEq>(
    ours: &'a BTreeMap<String, T>,
    theirs: &'a BTreeMap<String, T>,
) -> Option<&'a String> {
    ours.keys().chain(theirs.keys()).find(|name| ours.get(*name) != theirs.get(*name))
}
