//! The macros that stand for values.

use std::fmt::Write;

use anyhow::Result;

use crate::bindings::model::{Api, Constant, Type};

pub fn constants(api: &Api) -> Result<String> {
    let mut out = String::new();
    for (name, constant) in &api.constants {
        let (ty, value) = match constant {
            Constant::Enumerator { of, name } => (of.clone(), format!("{of}::{name}")),
            Constant::Number(ty, value) => match api.resolve(ty) {
                Type::Pointer { .. } => {
                    (ty.to_string(), format!("core::ptr::without_provenance_mut({value})"))
                }
                _ => (ty.to_string(), value.to_string()),
            },
        };
        writeln!(out, "pub const {name}: {ty} = {value};")?;
    }
    Ok(out)
}
