//! Everything that the generator does to one item by name.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::entry_points::EntryPoints;
use super::model::{Api, Type};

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
    /// Leaves out a macro that the header defines for its own use.
    PrivateMacro { name: &'static str },
    /// Corrects the version that a function's typedef gives.
    FirstDriver { function: &'static str, version: u32 },
    /// Leaves out a function that is declared only for Windows.
    WindowsOnly { function: &'static str },
}

const ALWAYS: [(u64, u64); 2] = [(0, 0), (u64::MAX, 0)];

/// A new major may break its dependants, so what is kept for them ends with this one.
const fn rest_of_major(major: u64, minor: u64) -> [(u64, u64); 2] {
    [(major, minor), (major, u64::MAX)]
}

const fn resource_abi(name: &'static str) -> SpecialCase {
    SpecialCase {
        module: "driver",
        toolkits: [(12, 9), (13, 0)],
        change: Change::PrivateMacro { name },
        reason: "it only builds the type CUdevResource, and from 13.1 the header withdraws it",
    }
}

const fn payload(record: &'static str) -> SpecialCase {
    SpecialCase {
        module: "driver",
        toolkits: ALWAYS,
        change: Change::RenameField { record, from: "reserved", to: "data" },
        reason: "despite its name, the field is the handle that goes to the other process",
    }
}

pub const SPECIAL_CASES: &[SpecialCase] = &[
    payload("CUipcEventHandle_st"),
    payload("CUipcMemHandle_st"),
    payload("CUmemPoolPtrExportData_st"),
    SpecialCase {
        module: "driver",
        toolkits: ALWAYS,
        change: Change::WindowsOnly { function: "cuWGLGetDevice" },
        reason: "one output serves all targets, and cuGLGetDevices does the same on each",
    },
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 0),
        change: Change::FirstDriver { function: "cuGreenCtxGetId", version: 13000 },
        reason: "its typedef says 12.9, but neither that header nor that driver has it",
    },
    resource_abi("RESOURCE_ABI_EXTERNAL_BYTES"),
    resource_abi("RESOURCE_ABI_VERSION"),
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 1),
        change: Change::KeepType {
            old: "CUdevSmResourceSplit_flags",
            new: "CUdevSmResourceSplitByCount_flags",
        },
        reason: "13.1 renamed it",
    },
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 2),
        change: Change::KeepUnsigned { of: "CUgraphChildGraphNodeOwnership_enum" },
        reason: "13.2 added a value of -1",
    },
    SpecialCase {
        module: "driver",
        toolkits: rest_of_major(13, 3),
        change: Change::KeepUnsigned { of: "CUCoredumpGenerationFlags" },
        reason: "13.3 added a flag in the sign bit",
    },
];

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
                 correct it or its toolkits in xtask/src/bindings/special_cases.rs",
                self.change, self.reason
            )
        })
    }
}

fn change(change: &Change, target: &str, api: &mut Api) -> Option<()> {
    match *change {
        Change::RenameField { record, from, to } => {
            let members = &mut api.records.get_mut(record)?.members;
            let mut fields = members.iter_mut().flat_map(|member| &mut member.fields);
            fields.find(|field| field.name == from)?.name = to.to_owned();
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
    use super::{Api, apply, payload};

    #[test]
    fn a_case_that_matches_nothing_is_an_error() {
        let error = apply(&[&payload("Gone")], "linux", &mut Api::default()).unwrap_err();
        let start =
            r#"the special case RenameField { record: "Gone", from: "reserved", to: "data" }"#;
        assert!(error.to_string().starts_with(start), "{error}");
    }
}
