//! Typedefs, enums and structs, and the test of their layout.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;

use crate::bindings::layout;
use crate::bindings::model::{Api, Field, Record, Type};
use crate::bindings::records::HIDDEN;

/// Those that no other module declares.
fn own<'a, T>(
    api: &'a Api,
    types: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    types.iter().filter(|(name, _)| !api.imports.contains_key(*name))
}

/// One item, or one for each system where the two differ.
fn for_each_system(linux: String, windows: String) -> String {
    if linux == windows {
        return linux;
    }
    format!("#[cfg(not(windows))]\n{linux}#[cfg(windows)]\n{windows}")
}

pub fn aliases(api: &Api) -> Result<String> {
    let mut out = String::new();
    for (name, module) in api.imports.iter().filter(|(name, _)| !name.starts_with(HIDDEN)) {
        writeln!(out, "pub use crate::{module}::{name};")?;
    }
    for (name, ty) in own(api, &api.aliases) {
        // Unlike an alias, a `use` also names the constructor, as in `CUresult(5)`.
        if api.resolve(ty).name().is_some_and(|target| api.enums.contains_key(target)) {
            writeln!(out, "#[doc(inline)]\npub use super::{} as {name};", api.resolve(ty))?;
        } else {
            writeln!(out, "pub type {name} = {ty};")?;
        }
    }
    Ok(out)
}

pub fn enums(api: &Api) -> Result<String> {
    let mut out = String::new();
    for (name, of) in own(api, &api.enums) {
        writeln!(
            out,
            "#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]\n#[repr(transparent)]"
        )?;
        writeln!(out, "pub struct {name}(pub {});\nimpl {name} {{", of.integer())?;
        for (constant, value) in &of.values {
            writeln!(out, "    pub const {constant}: Self = Self({value});")?;
        }
        let values: Vec<_> = of.values.iter().map(|(constant, _)| &**constant).collect();
        writeln!(out, "}}\nenumeration!({name}: {});\n", values.join(" "))?;
    }
    Ok(out)
}

fn public_records(api: &Api) -> impl Iterator<Item = (&String, &Record)> {
    own(api, &api.records).filter(|(name, _)| !name.starts_with(HIDDEN))
}

pub fn structs(api: &Api, windows: &Api) -> Result<String> {
    let mut out = String::new();
    for (name, record) in public_records(api) {
        if record.members.is_empty() {
            writeln!(
                out,
                "#[derive(Debug)]\n#[repr(C)]\npub struct {name} {{\n    _opaque: [u8; 0],\n}}\n"
            )?;
        } else {
            let [declaration, arms, rest] = definition(api, name, record)?;
            let [on_windows, windows_arms, _] = definition(windows, name, &windows.records[name])?;
            out += &for_each_system(declaration, on_windows);
            out += &for_each_system(arms, windows_arms);
            out += &rest;
        }
    }
    Ok(out)
}

/// Only public fields are written as fields. All other bytes, padding included, are spelled out as
/// hidden ones, so that they start as zero and stay so when the struct is moved.
///
/// Gives the struct, the methods for its unions' arms, and what every struct has.
fn definition(api: &Api, name: &str, record: &Record) -> Result<[String; 3]> {
    let (whole, offsets) = layout::of_record(api, record)?;
    let (mut fields, mut arms, mut plain) = (String::new(), String::new(), String::new());
    let (mut end, mut align) = (0, 1);
    let hide = |from: usize, to: usize| match to - from {
        0 => String::new(),
        len => format!("    _hidden{from}: Hidden<{len}>,\n"),
    };
    for (member, offset) in record.members.iter().zip(offsets) {
        let Some(first) = member.public().next() else { continue };
        if let Field { name, ty: ty @ Type::Array(element, _), is_slice: true, .. } = first {
            for (suffix, borrow) in [("", "&"), ("_mut", "&mut ")] {
                writeln!(
                    arms,
                    "    #[inline]\n    pub fn {name}{suffix}({borrow}self) -> {borrow}[{element}] {{\n        \
                     let all: {borrow}{ty} = arm!({borrow}self + {offset});\n        all\n    }}"
                )?;
            }
            continue;
        }
        let layout = layout::of_type(api, &first.ty)?;
        writeln!(fields, "{}    pub {}: {},", hide(end, offset), first.name, first.ty)?;
        (end, align) = (offset + layout.size, align.max(layout.align));
        if !member.is_union {
            write!(plain, " {}", first.name)?;
            continue;
        }
        for arm in member.public() {
            let (arm, ty) = (&arm.name, &arm.ty);
            writeln!(
                arms,
                "    #[inline]\n    pub fn {arm}(&self) -> &{ty} {{ arm!(&self + {offset}) }}"
            )?;
            let mutable = format!("{}_mut", arm.trim_end_matches('_'));
            writeln!(
                arms,
                "    #[inline]\n    pub fn {mutable}(&mut self) -> &mut {ty} {{ arm!(&mut self + {offset}) }}"
            )?;
        }
    }
    fields += &hide(end, whole.size);

    let raised =
        if align < whole.align { format!(", align({})", whole.align) } else { String::new() };
    let declaration = format!(
        "#[derive(Clone, Copy)]\n#[non_exhaustive]\n#[repr(C{raised})]\npub struct {name} {{\n{fields}}}\n"
    );
    if !arms.is_empty() {
        arms = format!("impl {name} {{\n{arms}}}\n");
    }
    Ok([declaration, arms, format!("record!({name}:{plain});\n\n")])
}

/// A test that rustc lays the structs out as the C compilers did.
pub fn layout_test(api: &Api, windows: &Api) -> Result<String> {
    let claims = for_each_system(layout_claims(api)?, layout_claims(windows)?);
    Ok(format!("// A constant, so that `cargo check --tests` covers other targets.\n{claims}"))
}

fn layout_claims(api: &Api) -> Result<String> {
    let mut claims = String::new();
    for (name, record) in public_records(api).filter(|(_, record)| !record.members.is_empty()) {
        let (whole, offsets) = layout::of_record(api, record)?;
        writeln!(
            claims,
            "    assert!(size_of::<{name}>() == {} && align_of::<{name}>() == {});",
            whole.size, whole.align
        )?;
        for (member, offset) in record.members.iter().zip(offsets) {
            if let Some(first) = member.public().next().filter(|first| !first.is_slice) {
                writeln!(
                    claims,
                    "    assert!(core::mem::offset_of!({name}, {}) == {offset});",
                    first.name
                )?;
            }
        }
    }
    Ok(format!("const _: () = {{\n{claims}}};\n"))
}
