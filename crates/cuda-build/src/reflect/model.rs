//! C++ types, reduced to what their Rust counterparts need.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parameter {
    /// Empty if the C++ has none.
    pub(crate) name: String,
    pub(crate) of: Type,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// `void`, a function, or a struct that is only declared. It can only be pointed to.
    Opaque,
    Bool,
    /// An integer or a float, by its Rust name and its size.
    Number(&'static str, u64),
    /// A pointer or a reference, as a kernel's parameter. Anywhere else those are the number `u64`.
    Pointer {
        to: Box<Type>,
        is_const: bool,
    },
    Array(Box<Type>, u64),
    /// A texture, surface or tensor map as a kernel's parameter, by its name in `cuda-core`.
    Handle(&'static str),
    Defined(Arc<Definition>),
}

/// A struct, class, union or enum.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Definition {
    /// With its namespace and template arguments.
    pub(crate) name: String,
    pub(crate) size: u64,
    pub(crate) alignment: u64,
    pub(crate) body: Body,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Body {
    /// In order of offset, and not overlapping. Those of base classes are among them.
    Fields(Vec<Field>),
    /// The Rust name of the underlying type, and each enumerator's name and value.
    Enumerators(&'static str, Vec<(String, i128)>),
    /// A number that another crate defines, by its name in `cuda_core::embedded`.
    Library(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) offset: u64,
    pub(crate) of: Type,
}

impl Type {
    pub(crate) const ADDRESS: Self = Self::Number("u64", 8);

    pub(crate) fn bytes(count: u64) -> Self {
        Self::Array(Box::new(Self::Number("u8", 1)), count)
    }

    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Opaque => 0,
            Self::Bool => 1,
            Self::Number(_, size) => *size,
            Self::Pointer { .. } | Self::Handle(_) => Self::ADDRESS.size(),
            Self::Array(element, count) => element.size() * count,
            Self::Defined(definition) => definition.size,
        }
    }

    pub(crate) fn alignment(&self) -> u64 {
        match self {
            Self::Array(element, _) => element.alignment(),
            Self::Defined(definition) => definition.alignment,
            _ => self.size().max(1),
        }
    }

    /// The struct or enum that this is, points to or is an array of.
    pub(crate) fn definition(&self) -> Option<&Arc<Definition>> {
        match self {
            Self::Pointer { to: inner, .. } | Self::Array(inner, _) => inner.definition(),
            Self::Defined(definition) => Some(definition),
            _ => None,
        }
    }
}
