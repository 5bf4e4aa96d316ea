//! The callable functions, and the table that they are resolved through.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use cuda_loader::Version;

use crate::bindings::entry_points::EntryPoints;
use crate::bindings::libraries::{Library, Loading};
use crate::bindings::model::{Api, Type};

/// Every driver that the loader accepts has what is this old.
const OLDEST_DRIVER: Version = Version::new(12, 0);

const OPENING: &str = "/// # Safety\n///\n/// As for the C function.\n#[inline]\npub unsafe fn";

pub fn calls(api: &Api, entry_points: &EntryPoints) -> Result<String> {
    let mut out = String::new();
    for (name, signature) in &api.functions {
        let version = entry_points.get(name).map(|entry| Version::from_encoded(entry.version));
        if let Some(version) = version.filter(|version| *version > OLDEST_DRIVER) {
            writeln!(out, "/// Needs a driver for CUDA {version}.\n///")?;
        }
        let names: Vec<_> = signature.parameters.iter().map(|(name, _)| &**name).collect();
        ensure!(!names.contains(&""), "{name} has a parameter with no name");
        writeln!(
            out,
            "{OPENING} {name}({}){} {{",
            typed(&signature.parameters),
            signature.arrow()
        )?;
        let output = signature.output.as_ref().map_or("()".to_owned(), Type::to_string);
        writeln!(
            out,
            "    call!({name}, fn({}) -> {output}, {})\n}}\n",
            signature.types(),
            names.join(", ")
        )?;
    }
    for (name, inner) in &api.sized_wrappers {
        let signature = &api.functions[inner];
        let mut parameters = signature.parameters.clone();
        let mut arguments: Vec<_> = parameters.iter().map(|(name, _)| name.clone()).collect();
        let Type::Pointer { to, .. } = api.resolve(&signature.parameters[0].1) else {
            bail!("{inner} takes no pointer for {name} to give the size of");
        };
        parameters.remove(1);
        arguments[1] = format!("size_of::<{to}>()");
        writeln!(
            out,
            "{OPENING} {name}({}){} {{\n    // SAFETY: as the header's inline function does.\n    \
             unsafe {{ {inner}({}) }}\n}}\n",
            typed(&parameters),
            signature.arrow(),
            arguments.join(", ")
        )?;
    }
    Ok(out + &renames(api))
}

fn typed(parameters: &[(String, Type)]) -> String {
    parameters.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>().join(", ")
}

pub fn table(
    library: &Library,
    major: u64,
    api: &Api,
    entry_points: &EntryPoints,
) -> Result<String> {
    let mut out = String::from("use cuda_loader::Function;\n\n");
    for name in api.functions.keys() {
        let function = match &library.loading {
            Loading::Driver { .. } => {
                let entry = &entry_points[name];
                format!("driver(\"{name}\", c\"{}\", {})", entry.symbol, entry.version)
            }
            _ => {
                let early =
                    library.binary().and_then(|binary| binary.early_symbol).map(|pattern| {
                        let symbol =
                            pattern.replace("{name}", name).replace("{major}", &major.to_string());
                        format!(", c\"{symbol}\"")
                    });
                // Under its plain name, cuFFT 11 exports an older function with other parameters.
                let versioned = api.versioned_symbols.get(name).filter(|_| early.is_none());
                let symbol = versioned.unwrap_or(name);
                format!(
                    "exported(&super::LIBRARY, \"{name}\", &[c\"{symbol}\"{}])",
                    early.unwrap_or_default()
                )
            }
        };
        writeln!(out, "pub static {name}: Function = Function::{function};")?;
    }
    writeln!(
        out,
        "\n{}\n/// Every function, once.\npub static ALL: &[&Function] = &[",
        renames(api)
    )?;
    for name in api.functions.keys() {
        writeln!(out, "    &{name},")?;
    }
    Ok(out + "];\n")
}

fn renames(api: &Api) -> String {
    api.renames
        .iter()
        .map(|(name, target)| format!("#[doc(inline)]\npub use self::{target} as {name};\n"))
        .collect()
}
