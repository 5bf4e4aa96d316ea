//! Everything that the generator does to one item by name.

use anyhow::{Result, bail};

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
    /// Keeps a value that an enum has lost.
    KeepEnumerator { of: &'static str, name: &'static str, value: i64 },
    /// Leaves out a function that is declared only for Windows.
    WindowsOnly { function: &'static str },
}

const ALWAYS: [(u64, u64); 2] = [(0, 0), (u64::MAX, 0)];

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
    for case in cases {
        if change(&case.change, target, api).is_none() {
            bail!(
                "the special case {:?} ({}) matches nothing; \
                 correct it or its toolkits in xtask/src/bindings/special_cases.rs",
                case.change,
                case.reason
            );
        }
    }
    Ok(())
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
        Change::KeepEnumerator { of, name, value } => {
            let of = api.resolve(&Type::named(of)).to_string();
            let of = api.enums.get_mut(&of)?;
            of.values.iter().all(|(other, _)| other != name).then_some(())?;
            of.retired.push((name.to_owned(), value));
        }
        Change::WindowsOnly { function } if target.contains("windows") => {
            api.functions.remove(function)?;
        }
        Change::WindowsOnly { .. } => {}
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
