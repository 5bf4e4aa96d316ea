//! From the entries of debug information to the types of [`model`](super::model).

use std::collections::HashMap;
use std::sync::Arc;

use super::dwarf::{DebugInfo, Entry, Id};
use super::model::{Body, Definition, Field, Parameter, Type};
use super::probe::Facts;
use super::symbols;
use crate::{Error, Result};

/// The toolkit's numbers that other crates define: the C++ name, the Rust one, and the size.
const LIBRARY_TYPES: [(&str, &str, u64); 4] = [
    ("__half", "f16", 2),
    ("__nv_bfloat16", "bf16", 2),
    ("__nv_fp8_e4m3", "F8E4M3", 1),
    ("__nv_fp8_e5m2", "F8E5M2", 1),
];

/// The typedefs and structs that stand for a handle of `cuda-core`.
const HANDLES: [(&str, &str); 6] = [
    ("cudaTextureObject_t", "Texture"),
    ("CUtexObject", "Texture"),
    ("cudaSurfaceObject_t", "Surface"),
    ("CUsurfObject", "Surface"),
    ("CUtensorMap", "TensorMap"),
    ("CUtensorMap_st", "TensorMap"),
];

/// Whether a struct is one whose Rust type is known without its fields.
pub(super) fn is_library_type(entry: &Entry) -> bool {
    LIBRARY_TYPES.iter().any(|(cpp, ..)| *cpp == entry.name)
}

/// The handle that a parameter's type is, if it is one.
pub(super) fn handle(info: &DebugInfo, id: Option<Id>) -> Option<&'static str> {
    let (bare, layers) = info.peel(id);
    let is_named = |cpp: &str| layers.iter().chain(&bare).any(|entry| entry.name == cpp);
    HANDLES.iter().find(|(cpp, _)| is_named(cpp)).map(|(_, rust)| *rust)
}

/// A struct's members with their offsets. Those of its bases and its unnamed structs are among them.
pub(super) fn members<'a>(info: &'a DebugInfo, entry: &'a Entry) -> Vec<(u64, &'a Entry)> {
    let bases = info.children(entry, gimli::DW_TAG_inheritance);
    let mut all = Vec::new();
    for member in bases.chain(info.children(entry, gimli::DW_TAG_member)) {
        let Some(offset) = member.offset else { continue };
        // CUDA 12 writes a base as a member with such a name.
        let is_unnamed = member.name.is_empty() || member.name.starts_with("__b_");
        let is_spliced = |inner: &&Entry| {
            is_unnamed && inner.is_definition() && inner.tag != gimli::DW_TAG_union_type
        };
        match info.peel(member.of).0.filter(is_spliced) {
            Some(inner) => {
                all.extend(members(info, inner).into_iter().map(|(at, it)| (offset + at, it)))
            }
            None => all.push((offset, member)),
        }
    }
    all
}

/// Makes each definition once.
pub(super) struct Layouts<'a> {
    info: &'a DebugInfo,
    facts: HashMap<Id, Facts>,
    made: HashMap<Id, Arc<Definition>>,
}

impl<'a> Layouts<'a> {
    pub(super) fn new(info: &'a DebugInfo, facts: HashMap<Id, Facts>) -> Self {
        Self { info, facts, made: HashMap::new() }
    }

    pub(super) fn parameters(&mut self, function: &'a Entry) -> Result<Vec<Parameter>> {
        let parameters = self.info.children(function, gimli::DW_TAG_formal_parameter);
        parameters
            .map(|it| Ok(Parameter { name: it.name.clone(), of: self.parameter(it.of)? }))
            .collect()
    }

    /// Whether a parameter may be, or point to, a type that no probe reached.
    pub(super) fn lacks_facts(&self, parameter: &Parameter) -> bool {
        match (&parameter.of, parameter.of.definition()) {
            (_, Some(definition)) if matches!(definition.body, Body::Library(_)) => false,
            (_, Some(definition)) => {
                !self.facts.values().any(|facts| facts.name == definition.name)
            }
            (Type::Pointer { to, .. }, None) => **to == Type::Opaque,
            _ => false,
        }
    }

    fn parameter(&mut self, id: Option<Id>) -> Result<Type> {
        if let Some(handle) = handle(self.info, id) {
            return Ok(Type::Handle(handle));
        }
        let Some(pointer) = self.info.peel(id).0.filter(|entry| entry.is_pointer()) else {
            return self.value(id);
        };
        // A pointer to rows is given a buffer of their elements.
        let (mut pointee, mut is_const) = (pointer.of, false);
        loop {
            let (bare, layers) = self.info.peel(pointee);
            is_const |= layers.iter().any(|layer| layer.tag == gimli::DW_TAG_const_type);
            match bare.filter(|entry| entry.tag == gimli::DW_TAG_array_type) {
                Some(array) => pointee = array.of,
                None => return Ok(Type::Pointer { to: Box::new(self.value(pointee)?), is_const }),
            }
        }
    }

    fn value(&mut self, id: Option<Id>) -> Result<Type> {
        let (Some(entry), layers) = self.info.peel(id) else { return Ok(Type::Opaque) };
        match entry.tag {
            gimli::DW_TAG_base_type => number(entry, &layers),
            gimli::DW_TAG_array_type => {
                let dimensions: Vec<_> =
                    self.info.children(entry, gimli::DW_TAG_subrange_type).collect();
                let wrap =
                    |element, it: &&Entry| Type::Array(Box::new(element), it.value.max(0) as u64);
                Ok(dimensions.iter().rev().fold(self.value(entry.of)?, wrap))
            }
            _ if entry.is_pointer() => Ok(Type::ADDRESS),
            _ if entry.is_definition() && (entry.size > 0 || is_library_type(entry)) => {
                if !self.made.contains_key(&entry.id) {
                    let definition = self.define(entry)?;
                    self.made.insert(entry.id, Arc::new(definition));
                }
                Ok(Type::Defined(Arc::clone(&self.made[&entry.id])))
            }
            _ => Ok(Type::Opaque),
        }
    }

    fn define(&mut self, entry: &'a Entry) -> Result<Definition> {
        if let Some(&(name, rust, size)) = LIBRARY_TYPES.iter().find(|(cpp, ..)| *cpp == entry.name)
        {
            return Ok(Definition {
                name: name.to_owned(),
                size,
                alignment: size,
                body: Body::Library(rust),
            });
        }
        let (facts, size) = (self.facts.get(&entry.id).cloned(), entry.size);
        let name =
            facts.as_ref().map_or_else(|| symbols::signature(&entry.name), |it| it.name.clone());
        if entry.tag == gimli::DW_TAG_enumeration_type {
            let body = self.enumerators(entry, facts.map(|facts| facts.is_signed))?;
            return Ok(Definition { name, size, alignment: size, body });
        }
        let fields = self.fields(entry)?;
        let natural = fields.iter().map(|field| field.of.alignment()).max().unwrap_or(1);
        let alignment =
            facts.map_or(natural.min(1 << size.trailing_zeros()), |facts| facts.alignment);
        let is_apart = |pair: &[Field]| pair[0].offset + pair[0].of.size() <= pair[1].offset;
        let fields = match entry.tag != gimli::DW_TAG_union_type && fields.windows(2).all(is_apart)
        {
            true => fields,
            false => vec![Field { name: "bytes".to_owned(), offset: 0, of: Type::bytes(size) }],
        };
        Ok(Definition { name, size, alignment, body: Body::Fields(fields) })
    }

    fn enumerators(&self, entry: &Entry, is_signed: Option<bool>) -> Result<Body> {
        let enumerators = || self.info.children(entry, gimli::DW_TAG_enumerator);
        let is_signed = is_signed.unwrap_or_else(|| enumerators().any(|it| it.value < 0));
        // The compiler writes a large unsigned value as a negative one.
        let unused_bits = 128 - 8 * entry.size.min(16);
        let wrapped = |value: i128| match is_signed {
            true => value << unused_bits >> unused_bits,
            false => ((value << unused_bits) as u128 >> unused_bits) as i128,
        };
        let named = enumerators().map(|it| {
            let name = symbols::signature(&it.name);
            (name.rsplit("::").next().unwrap_or_default().to_owned(), wrapped(it.value))
        });
        Ok(Body::Enumerators(
            integer(entry.size, is_signed).ok_or_else(|| unknown(entry))?,
            named.collect(),
        ))
    }

    /// The members of an unnamed union become one field of bytes, and so do neighbouring bit-fields.
    ///
    /// The compilers count a bit-field's position from different ends of its word. So that field has
    /// every byte from their first word to the next member.
    fn fields(&mut self, entry: &'a Entry) -> Result<Vec<Field>> {
        let members = members(self.info, entry);
        let mut groups =
            members.chunk_by(|(_, a), (_, b)| a.is_bit_field && b.is_bit_field).peekable();
        let mut fields = Vec::<Field>::new();
        while let Some(group) = groups.next() {
            let (offset, member) = group[0];
            let of = self.value(member.of)?;
            let field = if member.is_bit_field {
                let offset =
                    offset.max(fields.last().map_or(0, |last| last.offset + last.of.size()));
                let end = groups.peek().map_or(entry.size, |next| next[0].0);
                Field {
                    name: joined_names(group, "_and_"),
                    offset,
                    of: Type::bytes(end.saturating_sub(offset)),
                }
            } else if let Some(union) =
                self.info.peel(member.of).0.filter(|_| member.name.is_empty())
            {
                let name = joined_names(&self::members(self.info, union), "_or_");
                Field { name, offset, of: Type::bytes(of.size()) }
            } else {
                Field { name: member.name.clone(), offset, of }
            };
            if field.of.size() > 0 && !field.name.is_empty() {
                fields.push(field);
            }
        }
        fields.sort_by_key(|field| field.offset);
        Ok(fields)
    }
}

fn joined_names(members: &[(u64, &Entry)], separator: &str) -> String {
    let names = members.iter().map(|(_, member)| &*member.name).filter(|name| !name.is_empty());
    names.collect::<Vec<_>>().join(separator)
}

fn number(entry: &Entry, typedefs: &[&Entry]) -> Result<Type> {
    let is_any_of = |names: &[&str]| {
        let is_it = |typedef: &&Entry| {
            names.contains(
                &symbols::signature(&typedef.name).rsplit("::").next().unwrap_or_default(),
            )
        };
        entry.size == 8 && typedefs.iter().any(is_it)
    };
    let name = match (entry.encoding, entry.size) {
        (Some(gimli::DW_ATE_boolean), 1) => return Ok(Type::Bool),
        (Some(gimli::DW_ATE_float), 4) => Some("f32"),
        (Some(gimli::DW_ATE_float), 8) => Some("f64"),
        (Some(gimli::DW_ATE_unsigned), _) if is_any_of(&["size_t"]) => Some("usize"),
        (Some(gimli::DW_ATE_signed), _) if is_any_of(&["ptrdiff_t", "ssize_t"]) => Some("isize"),
        (Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char), size) => integer(size, true),
        (Some(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF), size) => {
            integer(size, false)
        }
        _ => None,
    };
    Ok(Type::Number(name.ok_or_else(|| unknown(entry))?, entry.size))
}

fn integer(size: u64, is_signed: bool) -> Option<&'static str> {
    let names = [
        (1, "i8", "u8"),
        (2, "i16", "u16"),
        (4, "i32", "u32"),
        (8, "i64", "u64"),
        (16, "i128", "u128"),
    ];
    let (_, signed, unsigned) = names.into_iter().find(|(bytes, ..)| *bytes == size)?;
    Some(if is_signed { signed } else { unsigned })
}

fn unknown(entry: &Entry) -> Error {
    Error::new(format!(
        "Rust has no type for `{}`, of {} bytes: pass it as another type",
        entry.name, entry.size
    ))
}
