//! Lets a module use the types of those that it builds on, so that a handle has one type.

use anyhow::{Result, ensure};

use super::model::Api;

/// Marks each type that `lower`, the API of `module`, has too. The first module to have it wins.
pub fn import(api: &mut Api, module: &'static str, lower: &Api) -> Result<()> {
    let names = api.aliases.keys().chain(api.enums.keys()).chain(api.records.keys());
    for name in names.filter(|name| lower.has_type(name)) {
        let is_same = api.aliases.get(name) == lower.aliases.get(name)
            && api.records.get(name) == lower.records.get(name)
            && api.enums.get(name) == lower.enums.get(name);
        ensure!(is_same, "{name} differs from the type of that name in `{module}`");
        api.imports.entry(name.clone()).or_insert(module);
    }
    Ok(())
}
