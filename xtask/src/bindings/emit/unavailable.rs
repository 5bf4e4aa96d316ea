//! What a function returns when it cannot be called.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Result, bail};

use crate::bindings::libraries::Library;
use crate::bindings::model::{Api, Type};

/// `support.rs` has the answers for these.
const PLAIN: [&str; 5] = ["*const c_char", "usize", "c_uint", "c_int", "c_long"];

/// For the types that this module's functions return, and a line of documentation for the odd ones.
pub fn answers(library: &Library, api: &Api) -> Result<(String, String)> {
    let Library { status, no_library, no_function, .. } = library;
    let (mut bodies, mut notes) = (BTreeMap::new(), BTreeMap::new());
    let status_type = Type::named(status);
    let is_status = |ty: &Type| api.resolve(ty) == api.resolve(&status_type);
    if !api.imports.contains_key(*status) {
        let body = format!(
            "if matches!(error, cuda_loader::Error::NotFound {{ .. }}) {{\n            \
                 return Self::{no_library};\n        }}\n        Self::{no_function}"
        );
        bodies.insert((*status).to_owned(), body);
    }
    for (function, signature) in &api.functions {
        let Some(output) = signature.output.as_ref().filter(|ty| !is_status(ty)) else { continue };
        let name = output.to_string();
        let record = api.resolve(output).name().and_then(|name| api.records.get(name));
        let mut fields = record.iter().flat_map(|record| &record.members).flat_map(|m| &m.fields);
        let (body, note) = match fields.find(|field| is_status(&field.ty)) {
            Some(field) => (
                format!("Self {{ {}: {status}::because(error), ..Self::default() }}", field.name),
                format!("has that status in `{}`", field.name),
            ),
            None if record.is_some() => {
                ("let _ = error;\n        Self::default()".to_owned(), "is all zeros".to_owned())
            }
            None if api.resolve(output).name().is_some_and(|name| api.enums.contains_key(name)) => {
                ("let _ = error;\n        Self(!0)".to_owned(), "has every bit set".to_owned())
            }
            // A count of bytes, as cuFile returns it.
            None if name == "isize" => (
                format!("-({status}::because(error).0 as isize)"),
                "is that status, negated".into(),
            ),
            None if PLAIN.contains(&&*name) => continue,
            None => bail!("{function} has no way to say that it is missing"),
        };
        notes.insert(name.clone(), note);
        bodies.insert(name, body);
    }
    let mut out = String::new();
    for (ty, body) in bodies {
        writeln!(
            out,
            "\nimpl Unavailable for {ty} {{\n    \
                 fn because(error: cuda_loader::Error) -> Self {{\n        {body}\n    }}\n}}"
        )?;
    }
    let notes = notes.iter().map(|(ty, note)| format!("//!\n//! A returned `{ty}` then {note}.\n"));
    Ok((out, notes.collect()))
}
