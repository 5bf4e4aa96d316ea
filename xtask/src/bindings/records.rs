//! Gives structs and unions a shape and names that survive the next minor.
//!
//! bindgen numbers what C leaves unnamed, and the numbers shift when a header adds a union. Here an
//! anonymous union dissolves into its struct, and an unnamed type is named after its field.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use regex::Regex;

use super::model::{Api, Field, Member, Record, Type};

/// Starts the name of a reserved field's unnamed type, which only lends its size.
pub const HIDDEN: &str = "hidden_";

/// A struct or union as bindgen wrote it.
#[derive(Debug)]
pub struct Parsed {
    pub is_union: bool,
    pub min_align: usize,
    pub fields: Vec<(String, Type)>,
}

pub fn flatten(
    parsed: &BTreeMap<String, Parsed>,
    preprocessed: &str,
) -> Result<BTreeMap<String, Record>> {
    let tag = Regex::new(r"(?-u)\b(?:struct|union)\s+(\w+)")?;
    let tags: BTreeSet<_> =
        tag.captures_iter(preprocessed).map(|found| found[1].to_owned()).collect();
    let mut flattener = Flattener { parsed, records: BTreeMap::new() };
    for (name, record) in parsed.iter().filter(|(name, _)| !is_unnamed(name)) {
        let keyword = if record.is_union { "union" } else { "struct" };
        let c_type = if tags.contains(name) { format!("{keyword} {name}") } else { name.clone() };
        flattener.add(name, c_type, record)?;
    }
    Ok(flattener.records)
}

/// NCCL tags a struct with the release that last changed it, as in `ncclConfig_v23100`. No program
/// can rely on that name, so the struct takes its typedef's.
pub fn drop_release_tags(api: &mut Api) -> Result<()> {
    let tagged = Regex::new(r"(?-u)_v\d{5,}$")?;
    for (name, ty) in api.aliases.clone() {
        let tag = ty.name().filter(|tag| tagged.is_match(tag));
        if let Some(record) = tag.and_then(|tag| api.records.remove(tag)) {
            api.aliases.remove(&name);
            api.records.insert(name, record);
        }
    }
    Ok(())
}

fn is_unnamed(name: &str) -> bool {
    name.contains("bindgen_ty_")
}

fn is_anonymous(field: &str) -> bool {
    field.starts_with("__bindgen_anon_")
}

struct Flattener<'a> {
    parsed: &'a BTreeMap<String, Parsed>,
    records: BTreeMap<String, Record>,
}

impl Flattener<'_> {
    fn add(&mut self, name: &str, c_type: String, parsed: &Parsed) -> Result<()> {
        let mut members = Vec::new();
        if parsed.is_union {
            members.push(self.member(name, &c_type, &parsed.fields, true)?);
        } else {
            // `_unused` marks a type with no definition, and bindgen's own padding is recomputed.
            let real = |(field, _): &&(String, Type)| {
                field != "_unused" && !field.starts_with("__bindgen_padding")
            };
            for field in parsed.fields.iter().filter(real) {
                let inner = field.1.name().and_then(|name| self.parsed.get(name));
                members.push(
                    match inner.filter(|inner| inner.is_union && is_anonymous(&field.0)) {
                        Some(union) => self.member(name, &c_type, &union.fields, true)?,
                        None => self.member(name, &c_type, std::slice::from_ref(field), false)?,
                    },
                );
            }
        }
        let record = Record { c_type, min_align: parsed.min_align, members };
        ensure!(
            self.records.insert(name.to_owned(), record).is_none(),
            "two types are named {name}"
        );
        Ok(())
    }

    fn member(
        &mut self,
        owner: &str,
        c_type: &str,
        fields: &[(String, Type)],
        is_union: bool,
    ) -> Result<Member> {
        let mut member = Member { fields: Vec::new(), is_union };
        for (name, ty) in fields {
            ensure!(
                !is_anonymous(name),
                "{owner} has an anonymous struct or nested anonymous unions, which the generator cannot translate"
            );
            // bindgen also escapes `str`, which a field may be named.
            let name = if name == "str_" { "str" } else { name };
            let mut field = Field {
                name: name.to_owned(),
                c_name: c_name(name),
                ty: ty.clone(),
                is_slice: false,
            };
            let hidden = if field.is_reserved() { HIDDEN } else { "" };
            let (mut element, mut path) = (&mut field.ty, c_name(name));
            while let Type::Array(inner, _) = element {
                (element, path) = (inner, path + "[0]");
            }
            if let Some(inner) =
                element.name().filter(|name| is_unnamed(name)).map(|name| &self.parsed[name])
            {
                let inner_name = format!("{hidden}{owner}_{}", field.c_name);
                self.add(&inner_name, format!("__typeof__((({c_type} *)0)->{path})"), inner)?;
                *element = Type::Named(inner_name);
            }
            member.fields.push(field);
        }
        Ok(member)
    }
}

/// Undoes the underscore that bindgen adds to a Rust keyword.
fn c_name(name: &str) -> String {
    let keyword = name.strip_suffix('_').filter(|stem| syn::parse_str::<syn::Ident>(stem).is_err());
    keyword.unwrap_or(name).to_owned()
}
