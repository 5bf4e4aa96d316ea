//! The callable functions, and the table that they are resolved through.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use cuda_loader::Version;

use crate::bindings::entry_points::EntryPoints;
use crate::bindings::libraries::{Library, Loading};
use crate::bindings::model::{Api, Type};

/// Every driver that the loader accepts has what is this old.
const OLDEST_DRIVER: Version = Version::new(12, 0);

pub fn calls(library: &Library, api: &Api, entry_points: &EntryPoints) -> Result<String> {
    let mut out = String::new();
    let status = Type::named(library.status);
    for (name, signature) in &api.functions {
        let output = signature.output.as_ref().filter(|output| {
            api.resolve(output) == api.resolve(&status) || output.to_string() == "*const c_char"
        });
        let output =
            output.with_context(|| format!("{name} has no way to say that it is missing"))?;
        let version = entry_points.get(name).map(|entry| Version::from_encoded(entry.version));
        if let Some(version) = version.filter(|version| *version > OLDEST_DRIVER) {
            writeln!(out, "/// Needs a driver for CUDA {version}.\n///")?;
        }
        let names: Vec<_> = signature.parameters.iter().map(|(name, _)| &**name).collect();
        ensure!(!names.contains(&""), "{name} has a parameter with no name");
        let typed: Vec<_> =
            signature.parameters.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        writeln!(out, "/// # Safety\n///\n/// As for the C function.\n#[inline]")?;
        writeln!(out, "pub unsafe fn {name}({}) -> {output} {{", typed.join(", "))?;
        writeln!(
            out,
            "    call!({name}, fn({}) -> {output}, {})\n}}\n",
            signature.types(),
            names.join(", ")
        )?;
    }
    Ok(out + &renames(api))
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
            Loading::Toolkit(binary) => {
                let early = binary.early_symbol.map(|pattern| {
                    let symbol =
                        pattern.replace("{name}", name).replace("{major}", &major.to_string());
                    format!(", c\"{symbol}\"")
                });
                format!(
                    "exported(&super::LIBRARY, \"{name}\", &[c\"{name}\"{}])",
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
