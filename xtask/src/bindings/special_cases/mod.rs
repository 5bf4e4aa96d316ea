//! Everything that the generator does to one item by name.

mod table;

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use self::table::SPECIAL_CASES;
use super::entry_points::EntryPoints;
use super::model::{Api, Field, Record, Type};

#[derive(Debug)]
pub struct SpecialCase {
    pub module: &'static str,
    /// The first and last toolkit it is for, as major and minor. It must match in each of them.
    pub toolkits: [(u64, u64); 2],
    pub change: Change,
    pub reason: &'static str,
}

#[derive(Debug)]
pub enum Change {
    /// Gives a field another name in Rust.
    RenameField { record: &'static str, from: &'static str, to: &'static str },
    /// Keeps a type's former name.
    KeepType { old: &'static str, new: &'static str },
    /// Keeps an enum a `u32` after it has gained a negative value. The bits stay the same.
    KeepUnsigned { of: &'static str },
    /// Keeps `*mut` where a struct's callbacks now take one of these types by `*const`.
    KeepMutable { record: &'static str, pointees: &'static [&'static str] },
    /// Gives an array as a slice, through methods, so that its length is no part of the API.
    AsSlice { record: &'static str, field: &'static str },
    /// Hides the fields of each struct whose name ends so.
    HideFields { suffix: &'static str },
    /// Leaves out a macro that the header defines for its own use, or that is no value.
    PrivateMacro { name: &'static str },
    /// Corrects the version that a function's typedef gives.
    FirstDriver { function: &'static str, version: u32 },
    /// Leaves out a function that is declared only for Windows.
    WindowsOnly { function: &'static str },
}

/// The cases for one library of one toolkit.
pub fn select(module: &str, toolkit: (u64, u64)) -> Vec<&'static SpecialCase> {
    let applies = |case: &&SpecialCase| {
        case.module == module && (case.toolkits[0]..=case.toolkits[1]).contains(&toolkit)
    };
    SPECIAL_CASES.iter().filter(applies).collect()
}

/// Changes the API as parsed for `target`.
pub fn apply(cases: &[&SpecialCase], target: &str, api: &mut Api) -> Result<()> {
    cases.iter().try_for_each(|case| case.must_match(change(&case.change, target, api)))
}

pub fn apply_to_macros(
    cases: &[&SpecialCase],
    macros: &mut BTreeMap<String, String>,
) -> Result<()> {
    cases.iter().try_for_each(|case| match case.change {
        Change::PrivateMacro { name } => case.must_match(macros.remove(name).map(drop)),
        _ => Ok(()),
    })
}

pub fn apply_to_entry_points(cases: &[&SpecialCase], entry_points: &mut EntryPoints) -> Result<()> {
    cases.iter().try_for_each(|case| match case.change {
        Change::FirstDriver { function, version } => {
            let entry = entry_points.get_mut(function).filter(|entry| entry.version < version);
            case.must_match(entry.map(|entry| entry.version = version))
        }
        _ => Ok(()),
    })
}

impl SpecialCase {
    fn must_match(&self, matched: Option<()>) -> Result<()> {
        matched.with_context(|| {
            format!(
                "the special case {:?} ({}) matches nothing; \
                 correct it or its toolkits in xtask/src/bindings/special_cases/table.rs",
                self.change, self.reason
            )
        })
    }
}

fn fields(record: &mut Record) -> impl Iterator<Item = &mut Field> {
    record.members.iter_mut().flat_map(|member| &mut member.fields)
}

fn change(change: &Change, target: &str, api: &mut Api) -> Option<()> {
    match *change {
        Change::RenameField { record, from, to } => {
            fields(api.records.get_mut(record)?).find(|field| field.name == from)?.name =
                to.to_owned();
        }
        Change::AsSlice { record, field: name } => {
            let is_it =
                |field: &&mut Field| field.name == name && matches!(field.ty, Type::Array(..));
            fields(api.records.get_mut(record)?).find(is_it)?.is_slice = true;
        }
        Change::HideFields { suffix } => {
            let records = api.records.iter_mut().filter(|(name, _)| name.ends_with(suffix));
            let fields = records.flat_map(|(_, record)| fields(record));
            (fields.map(|field| field.name.insert(0, '_')).count() > 0).then_some(())?;
        }
        Change::KeepMutable { record, pointees } => {
            let mut matched = None;
            for field in fields(api.records.get_mut(record)?) {
                let Type::Callback(signature) = &mut field.ty else { continue };
                for (_, ty) in &mut signature.parameters {
                    if let Type::Pointer { mutable: mutable @ false, to } = ty
                        && to.name().is_some_and(|name| pointees.contains(&name))
                    {
                        (*mutable, matched) = (true, Some(()));
                    }
                }
            }
            matched?;
        }
        Change::KeepType { old, new } => {
            (api.has_type(new) && !api.has_type(old)).then_some(())?;
            api.aliases.insert(old.to_owned(), Type::named(new));
        }
        Change::KeepUnsigned { of } => {
            let of = api.enums.get_mut(of).filter(|of| of.integer() == "i32")?;
            of.values.iter_mut().for_each(|(_, value)| *value = (*value as u32).into());
        }
        Change::WindowsOnly { function } if target.contains("windows") => {
            api.functions.remove(function)?;
        }
        Change::FirstDriver { .. } | Change::WindowsOnly { .. } | Change::PrivateMacro { .. } => {}
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::table::payload;
    use super::{Api, apply};

    #[test]
    fn a_case_that_matches_nothing_is_an_error() {
        let error = apply(&[&payload("driver", "Gone")], "linux", &mut Api::default()).unwrap_err();
        let start =
            r#"the special case RenameField { record: "Gone", from: "reserved", to: "data" }"#;
        assert!(error.to_string().starts_with(start), "{error}");
    }
}
