//! A library's API, between the parser and the emitters.

use std::collections::BTreeMap;
use std::fmt;

/// Everything is sorted by name, so that the output does not depend on the order of parsing.
#[derive(Clone, Debug, Default)]
pub struct Api {
    pub aliases: BTreeMap<String, Type>,
    pub enums: BTreeMap<String, Enum>,
    pub records: BTreeMap<String, Record>,
    pub functions: BTreeMap<String, Signature>,
    /// From the name that a C programmer writes to the function that it stands for.
    pub renames: BTreeMap<String, String>,
    /// From an inline function to the one that it calls, which takes a size as second argument.
    pub sized_wrappers: BTreeMap<String, String>,
    /// For a function that the header declares as `__name_12_7`, that symbol.
    pub versioned_symbols: BTreeMap<String, String>,
    pub constants: BTreeMap<String, Constant>,
    /// The types that another module declares, with that module.
    pub imports: BTreeMap<String, &'static str>,
    /// Whether a `long` has 32 bits, as on Windows.
    pub has_short_long: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Named(String),
    Pointer {
        mutable: bool,
        to: Box<Type>,
    },
    Array(Box<Type>, usize),
    /// A function pointer that may be null.
    Callback(Box<Signature>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub parameters: Vec<(String, Type)>,
    pub output: Option<Type>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enum {
    pub values: Vec<(String, i64)>,
}

/// A struct. A C union is a struct whose only member has all the arms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// How C code names this type.
    pub c_type: String,
    pub min_align: usize,
    /// Empty if the header never defines the type.
    pub members: Vec<Member>,
}

/// Fields that share an offset: one, or the arms of a union.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub fields: Vec<Field>,
    pub is_union: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub c_name: String,
    pub ty: Type,
    /// Whether it is an array that is given only as a slice.
    pub is_slice: bool,
}

#[derive(Clone, Debug)]
pub enum Constant {
    /// A number, as an integer or pointer type.
    Number(Type, i128),
    Float(Type, f64),
    Text(String),
    /// Another name for a value of this enum.
    Enumerator {
        of: String,
        name: String,
    },
    /// A struct, by its fields.
    Initializer {
        of: Type,
        fields: Vec<(String, Constant)>,
    },
}

impl Api {
    pub fn has_type(&self, name: &str) -> bool {
        self.aliases.contains_key(name)
            || self.enums.contains_key(name)
            || self.records.contains_key(name)
    }

    /// The type behind any typedefs.
    pub fn resolve<'a>(&'a self, mut ty: &'a Type) -> &'a Type {
        while let Some(target) = ty.name().and_then(|name| self.aliases.get(name)) {
            ty = target;
        }
        ty
    }
}

impl Type {
    pub fn named(name: &str) -> Self {
        Self::Named(name.to_owned())
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            _ => None,
        }
    }
}

impl Enum {
    /// C leaves the choice to the compiler. Both are passed alike, so one serves every target.
    pub fn integer(&self) -> &'static str {
        if self.values.iter().any(|(_, value)| *value < 0) { "i32" } else { "u32" }
    }
}

impl Field {
    /// Whether the header keeps it for later, in which case a later minor may take it away.
    pub fn is_reserved(&self) -> bool {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit()).to_ascii_lowercase();
        stem.starts_with('_') || matches!(&*stem, "reserved" | "pad" | "padding" | "unused")
    }
}

impl Member {
    pub fn public(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !field.is_reserved())
    }
}

impl Signature {
    /// ` -> T`, or nothing.
    pub fn arrow(&self) -> String {
        self.output.as_ref().map(|ty| format!(" -> {ty}")).unwrap_or_default()
    }

    pub fn types(&self) -> String {
        self.parameters.iter().map(|(_, ty)| ty.to_string()).collect::<Vec<_>>().join(", ")
    }
}

/// As Rust source.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Pointer { mutable: true, to } => write!(f, "*mut {to}"),
            Self::Pointer { mutable: false, to } => write!(f, "*const {to}"),
            Self::Array(element, len) => write!(f, "[{element}; {len}]"),
            Self::Callback(signature) => {
                write!(
                    f,
                    "Option<unsafe extern \"C\" fn({}){}>",
                    signature.types(),
                    signature.arrow()
                )
            }
        }
    }
}
