//! cuda-core's manifest, the one place that declares the floors.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use semver::Version;
use toml_edit::{Array, DocumentMut, Item, Value};

use super::rules;
use crate::workspace::{CORE_MANIFEST, Workspace, sys_name};

#[derive(Clone, Debug)]
pub struct Manifest(DocumentMut);

impl Manifest {
    pub fn read(workspace: &Workspace) -> Result<Self> {
        workspace.toml(CORE_MANIFEST).map(Self)
    }

    /// The requirement on each sys crate, by major. It is empty if there is only a path.
    pub fn requirements(&self) -> BTreeMap<u64, &str> {
        let dependencies = self.0.get("dependencies").and_then(Item::as_table_like);
        let entries = dependencies.into_iter().flat_map(|table| table.iter());
        entries
            .filter_map(|(name, item)| {
                let major = name.strip_prefix("cuda-sys-")?.parse().ok()?;
                Some((major, item.get("version").unwrap_or(item).as_str().unwrap_or_default()))
            })
            .collect()
    }

    /// The floor of each major whose requirement is well formed.
    pub fn floors(&self) -> BTreeMap<u64, Version> {
        let floor = |(major, text)| Some((major, rules::floor_of(text, major)?));
        self.requirements().into_iter().filter_map(floor).collect()
    }

    /// Sets a requirement, and keeps what is written around it.
    pub fn require(&mut self, major: u64, requirement: &str) -> Result<()> {
        if !self.requirements().contains_key(&major) {
            self.add_major(major)?;
        }
        let mut item = &mut self.0["dependencies"][&sys_name(major)];
        if item.is_table_like() {
            item = &mut item["version"];
        }
        let mut value = Value::from(requirement);
        if let Some(old) = item.as_value() {
            *value.decor_mut() = old.decor().clone();
        }
        *item = Item::Value(value);
        Ok(())
    }

    /// Gives a major a dependency like the newest one's, and a default feature.
    fn add_major(&mut self, major: u64) -> Result<()> {
        let (name, feature) = (sys_name(major), format!("cuda-{major}"));
        let newest = self.requirements().into_keys().max().map(sys_name);
        let model = newest.and_then(|newest| {
            self.0["dependencies"][&newest].as_table_like().map(|table| {
                let values = table.iter().filter_map(|(key, item)| Some((key, item.as_value()?)));
                values.map(|(key, value)| (key, value.clone())).collect::<toml_edit::InlineTable>()
            })
        });
        let mut dependency = model.with_context(|| {
            format!("{CORE_MANIFEST} has no sys crate to model {name} on; add it by hand")
        })?;
        dependency.insert("path", format!("../{name}").into());
        dependency.fmt();
        self.0["dependencies"][&name] = toml_edit::value(dependency);
        self.0["features"][&feature] = toml_edit::value(Array::from_iter([format!("dep:{name}")]));
        if let Some(default) = self.0["features"].get_mut("default").and_then(Item::as_array_mut) {
            default.push(feature);
        }
        Ok(())
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }
}
