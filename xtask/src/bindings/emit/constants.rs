//! The macros that stand for values.

use std::fmt::Write;

use anyhow::Result;

use crate::bindings::model::{Api, Constant, Type};

pub fn constants(api: &Api) -> Result<String> {
    let mut out = String::new();
    for (name, constant) in &api.constants {
        let (ty, value) = source(api, constant);
        writeln!(out, "pub const {name}: {ty} = {value};")?;
    }
    Ok(out)
}

/// Its type and its value.
fn source(api: &Api, constant: &Constant) -> (String, String) {
    match constant {
        Constant::Enumerator { of, name } => (of.clone(), format!("{of}::{name}")),
        Constant::Text(text) => ("&CStr".to_owned(), format!("c{text:?}")),
        Constant::Float(ty, value) => (ty.to_string(), format!("{value:?}")),
        Constant::Number(ty, value) => {
            let value = match api.resolve(ty) {
                Type::Pointer { .. } => format!("core::ptr::without_provenance_mut({value})"),
                Type::Named(name) if api.enums.contains_key(name) => format!("{name}({value})"),
                _ => value.to_string(),
            };
            (ty.to_string(), value)
        }
        Constant::Initializer { of, fields } => {
            let assignments = fields
                .iter()
                .map(|(field, value)| format!("    it.{field} = {};\n", source(api, value).1));
            let value = format!(
                "{{\n    // SAFETY: as for its `Default`.\n    \
                 let mut it: {of} = unsafe {{ core::mem::zeroed() }};\n{}    it\n}}",
                assignments.collect::<String>()
            );
            (of.to_string(), value)
        }
    }
}
