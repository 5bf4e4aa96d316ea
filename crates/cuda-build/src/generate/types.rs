//! The Rust for the structs and enums that kernels take.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use xxhash_rust::xxh3::xxh3_128;

use super::RustType;
use super::names::{Scope, quoted, squeeze};
use crate::compiled::GeneratedType;
use crate::reflect::model::{Body, Definition, Field, Type};

/// The names that a generated type must not hide.
const RESERVED: &str =
    "Module bool str f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize";

/// The types of one module, made as its kernels come to need them.
pub(super) struct Types<'a> {
    rust_types: &'a BTreeMap<String, RustType>,
    used_rust_types: BTreeSet<String>,
    scope: Scope,
    /// The Rust name of each, by its identity.
    names: HashMap<String, String>,
    generated: Vec<GeneratedType>,
}

impl<'a> Types<'a> {
    pub(super) fn new(rust_types: &'a BTreeMap<String, RustType>) -> Self {
        Self {
            rust_types,
            used_rust_types: BTreeSet::new(),
            scope: Scope::without(RESERVED),
            names: HashMap::new(),
            generated: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> (Vec<GeneratedType>, BTreeSet<String>) {
        (self.generated, self.used_rust_types)
    }

    /// How a type is written in a kernel's signature.
    pub(super) fn parameter(&mut self, of: &Type) -> String {
        match of {
            Type::Bool => "bool".to_owned(),
            _ => self.in_memory(of),
        }
    }

    /// How a type is written where the device may have stored any bytes in it.
    fn in_memory(&mut self, of: &Type) -> String {
        match of {
            Type::Opaque => "::core::ffi::c_void".to_owned(),
            Type::Bool => "::cuda_core::element::Bool".to_owned(),
            Type::Number(name, _) => (*name).to_owned(),
            Type::Pointer { to, is_const: true } => format!("*const {}", self.in_memory(to)),
            Type::Pointer { to, is_const: false } => format!("*mut {}", self.in_memory(to)),
            Type::Array(element, count) => format!("[{}; {count}]", self.in_memory(element)),
            Type::Handle(name) => format!("::cuda_core::{name}<::core::ffi::c_void>"),
            Type::Defined(definition) => self.define(definition),
        }
    }

    fn rust_type(&self, definition: &Definition) -> Option<(&'a String, &'a RustType)> {
        self.rust_types.iter().find(|(cpp, _)| squeeze(cpp) == squeeze(&definition.name))
    }

    /// Generates a type unless that is done, and gives its name.
    fn define(&mut self, definition: &Definition) -> String {
        let users = self.rust_type(definition);
        if let (None, Body::Library(name)) = (users, &definition.body) {
            return format!("::cuda_core::embedded::{name}");
        }
        let identity = format!("{:x}", xxh3_128(format!("{definition:?}").as_bytes()));
        if let Some(name) = self.names.get(&identity) {
            return name.clone();
        }
        let name = self.scope.claim(&definition.name);
        self.names.insert(identity.clone(), name.clone());
        let code = match (users, &definition.body) {
            (Some((cpp, users)), _) => {
                self.used_rust_types.insert(cpp.clone());
                self.checked_alias(&name, definition, users)
            }
            (None, Body::Enumerators(integer, values)) => {
                enumeration(&name, definition, integer, values)
            }
            (None, Body::Fields(fields)) => self.structure(&name, definition, fields),
            (None, Body::Library(_)) => String::new(),
        };
        self.generated.push(GeneratedType { identity, name: name.clone(), code });
        name
    }

    /// Whether a type has, or may have, `repr(align)` in it, which a packed struct cannot hold.
    fn is_over_aligned(&self, of: &Type) -> bool {
        of.definition().is_some_and(|definition| match &definition.body {
            _ if self.rust_type(definition).is_some() => true,
            Body::Fields(fields) => {
                definition.alignment > natural_alignment(fields)
                    || fields.iter().any(|field| self.is_over_aligned(&field.of))
            }
            _ => false,
        })
    }

    fn structure(&mut self, name: &str, definition: &Definition, fields: &[Field]) -> String {
        let Definition { size, alignment, .. } = *definition;
        let fits =
            |limit: u64| fields.iter().all(|it| it.offset % it.of.alignment().min(limit) == 0);
        let is_packed = alignment < natural_alignment(fields) || !fits(alignment);
        // A type of the user's may be less aligned than the C++ one that it stands for.
        let is_users = |it: &Field| it.of.definition().and_then(|it| self.rust_type(it)).is_some();
        let needs_align = alignment > natural_alignment(fields) || fields.iter().any(is_users);
        let repr = match is_packed {
            true => format!("C, packed({})", if fits(alignment) { alignment } else { 1 }),
            false if needs_align => format!("C, align({alignment})"),
            false => "C".to_owned(),
        };
        let mut scope = Scope::default();
        let names: Vec<_> = fields.iter().map(|field| scope.claim(&field.name)).collect();
        let (mut declared, mut parameters, mut values) = (String::new(), Vec::new(), Vec::new());
        let (mut checks, mut end) = (size_check(name, definition), 0);
        let mut must_be_pod = BTreeSet::new();
        for next in fields.iter().zip(&names).map(Some).chain([None]) {
            let start = next.map_or(size, |(field, _)| field.offset);
            if start > end {
                let (padding, count) = (scope.claim(&format!("_padding_{end}")), start - end);
                declared += &format!(
                    "    /// Padding.\n    #[doc(hidden)]\n    pub {padding}: [u8; {count}],\n"
                );
                values.push(format!("{padding}: [0; {count}]"));
            }
            let Some((field, field_name)) = next else { break };
            let of = match is_packed && self.is_over_aligned(&field.of) {
                true => Type::bytes(field.of.size()),
                false => field.of.clone(),
            };
            must_be_pod.insert(self.in_memory(innermost_element(&of)));
            let of = self.in_memory(&of);
            declared += &format!("    /// At offset {start}.\n    pub {field_name}: {of},\n");
            // A parameter cannot be named as a variant in the prelude is.
            let parameter = match ["Some", "None", "Ok", "Err"].contains(&&**field_name) {
                true => scope.claim(field_name),
                false => field_name.clone(),
            };
            parameters.push(format!("{parameter}: {of}"));
            values.push(if parameter == *field_name {
                parameter
            } else {
                format!("{field_name}: {parameter}")
            });
            checks += &offset_check(name, definition, field, field_name);
            end = start + field.of.size();
        }
        checks += "    const fn field_must_be_pod<T: ::cuda_core::embedded::Pod>() {}\n";
        must_be_pod.iter().for_each(|of| checks += &format!("    field_must_be_pod::<{of}>();\n"));
        // The braces copy a field, since one of a packed struct cannot be borrowed.
        let copy = |value: &str, field: &String| match is_packed {
            true => format!("({{ {value}.{field} }})"),
            false => format!("{value}.{field}"),
        };
        let equal: Vec<_> = names
            .iter()
            .map(|it| format!("{} == {}", copy("self", it), copy("other", it)))
            .collect();
        let equal =
            if equal.is_empty() { "let _ = other; true".to_owned() } else { equal.join(" && ") };
        let shown = names
            .iter()
            .map(|it| format!(".field({:?}, &{})", it.trim_start_matches("r#"), copy("self", it)));
        let (shown, parameters, values) =
            (shown.collect::<String>(), parameters.join(", "), values.join(", "));
        format!(
            "/// The C++ type {cpp}.
#[derive(Clone, Copy)]
#[repr({repr})]
pub struct {name} {{
{declared}}}

impl {name} {{
    /// The value with these fields, and zeros for any padding.
    pub const fn new({parameters}) -> Self {{
        Self {{ {values} }}
    }}
}}

impl ::core::cmp::PartialEq for {name} {{
    fn eq(&self, other: &Self) -> bool {{
        {equal}
    }}
}}

impl ::core::fmt::Debug for {name} {{
    fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {{
        f.debug_struct({name:?}){shown}.finish()
    }}
}}

{traits}
const _: () = {{
{checks}}};
",
            cpp = quoted(&definition.name),
            traits = plain_data_traits(name, definition),
        )
    }

    /// The user's type under the generated name, with checks that fail the build where it differs.
    fn checked_alias(&mut self, name: &str, definition: &Definition, users: &RustType) -> String {
        let (mut checks, mut typed) = (size_check(name, definition), String::new());
        match &definition.body {
            Body::Fields(fields) if users.checks_fields => {
                let mut scope = Scope::default();
                for field in fields {
                    let field_name = scope.claim(&field.name);
                    checks += &offset_check(name, definition, field, &field_name);
                    typed += &match field.of {
                        Type::Bool => format!("    let _: bool = value.{field_name}.into();\n"),
                        _ => format!(
                            "    let _: {} = value.{field_name};\n",
                            self.in_memory(&field.of)
                        ),
                    };
                }
            }
            Body::Enumerators(_, values) if users.checks_fields => {
                for (enumerator, value) in values {
                    let variant = super::names::identifier(enumerator);
                    let message = format!("in C++, `{}::{enumerator}` is {value}", definition.name);
                    checks +=
                        &assertion(&format!("{name}::{variant} as i128 == {value}"), &message);
                }
            }
            _ => {}
        }
        let (cpp, path) = (quoted(&definition.name), users.path.trim());
        let (mut code, alignment) = (format!("/// The C++ type {cpp}.\n"), definition.alignment);
        if users.checks_fields {
            checks += &assertion(
                &format!("::core::mem::align_of::<{name}>() >= {alignment}"),
                &format!("in C++, `{}` is aligned to {alignment} bytes", definition.name),
            );
        } else {
            code += &format!(
                "///\n/// A launch is safe only if each pointer to it is aligned to {alignment} bytes, \
                 which is not checked.\n"
            );
        }
        code += &format!("pub type {name} = {path};\n\n");
        if path.starts_with("crate::") {
            code += &(cpp_type(name, definition) + "\n");
        }
        code += &format!("const _: () = {{\n{checks}}};\n");
        if !typed.is_empty() {
            code += &format!(
                "\n// The types that the fields have in C++.\nconst _: fn({name}) = |value| {{\n{typed}}};\n"
            );
        }
        code
    }
}

/// bytemuck has `Pod` for arrays of only some lengths, so their elements are checked in their place.
fn innermost_element(of: &Type) -> &Type {
    match of {
        Type::Array(element, _) => innermost_element(element),
        _ => of,
    }
}

fn natural_alignment(fields: &[Field]) -> u64 {
    fields.iter().map(|field| field.of.alignment()).max().unwrap_or(1)
}

/// A struct and not a Rust enum, since a C++ enum may hold a value that has no name.
fn enumeration(
    name: &str,
    definition: &Definition,
    integer: &str,
    values: &[(String, i128)],
) -> String {
    let mut scope = Scope::default();
    let constants = values.iter().map(|(enumerator, value)| {
        let constant = scope.claim(enumerator);
        format!("    /// The value {value}.\n    pub const {constant}: Self = Self {{ value: {value} }};\n")
    });
    format!(
        "/// The C++ enum {cpp}.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct {name} {{
    /// The number, which need not be one of the constants.
    pub value: {integer},
}}

impl {name} {{
{constants}}}

{traits}",
        cpp = quoted(&definition.name),
        constants = constants.collect::<String>(),
        traits = plain_data_traits(name, definition),
    )
}

fn plain_data_traits(name: &str, definition: &Definition) -> String {
    format!(
        "// SAFETY: its fields are plain data, and they fill it with no gap.
unsafe impl ::cuda_core::embedded::Zeroable for {name} {{}}
// SAFETY: as for `Zeroable`.
unsafe impl ::cuda_core::embedded::Pod for {name} {{}}

impl ::core::default::Default for {name} {{
    fn default() -> Self {{
        ::cuda_core::embedded::Zeroable::zeroed()
    }}
}}

{}",
        cpp_type(name, definition)
    )
}

fn cpp_type(name: &str, definition: &Definition) -> String {
    format!(
        "impl ::cuda_core::CppType for {name} {{\n    const NAME: &'static str = {:?};\n}}\n",
        definition.name
    )
}

fn size_check(name: &str, Definition { name: cpp, size, .. }: &Definition) -> String {
    assertion(
        &format!("::core::mem::size_of::<{name}>() == {size}"),
        &format!("in C++, `{cpp}` has {size} bytes"),
    )
}

fn offset_check(name: &str, definition: &Definition, field: &Field, field_name: &str) -> String {
    let message =
        format!("in C++, `{}::{}` is at offset {}", definition.name, field.name, field.offset);
    assertion(
        &format!("::core::mem::offset_of!({name}, {field_name}) == {}", field.offset),
        &message,
    )
}

fn assertion(condition: &str, message: &str) -> String {
    format!("    assert!({condition}, \"{{}}\", {message:?});\n")
}
