//! Element types as run-time values, numbered as DLPack numbers them.

use std::fmt;

use super::Bool;

// The values of `DLDataTypeCode`.
const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;
const BFLOAT: u8 = 4;
const COMPLEX: u8 = 5;
const BOOL: u8 = 6;
const FLOAT8_E4M3FN: u8 = 10;
const FLOAT8_E5M2: u8 = 12;

/// The type of a tensor's elements, as a value to compare or match on.
///
/// Every constant is there whatever the features. A type with no constant, such as a 4-bit float,
/// is told by [`code`](Self::code), [`bits`](Self::bits) and [`lanes`](Self::lanes).
///
/// ```
/// use cuda_core::TensorElement;
/// use cuda_core::element::ElementType;
///
/// assert_eq!(f32::ELEMENT_TYPE, ElementType::F32);
/// assert_eq!(ElementType::COMPLEX_F32.to_string(), "Complex<f32>");
/// ```
#[doc(alias = "DLDataType", alias = "dtype")]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct ElementType {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// A Rust type that DLPack has a code for: an integer, a float, or a type of
/// [`element`](crate::element).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of a tensor",
    note = "use an integer, a float, or a type that `cuda_core::element` lists, with its feature"
)]
pub trait TensorElement: bytemuck::Pod + Sealed {
    /// This type as a run-time value.
    const ELEMENT_TYPE: ElementType;
}

pub trait Sealed {}

macro_rules! element_types {
    ($($name:ident = $code:ident $bits:literal, $text:literal, $(#[$feature:meta])? $rust:ty;)*) => {
        impl ElementType {
            $(
                #[doc = concat!("The element type `", $text, "`.")]
                pub const $name: Self = Self { code: $code, bits: $bits, lanes: 1 };
            )*

            fn rust_name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some($text),)*
                    _ => None,
                }
            }
        }

        $(
            $(#[$feature])?
            impl Sealed for $rust {}

            $(#[$feature])?
            impl TensorElement for $rust {
                const ELEMENT_TYPE: ElementType = ElementType::$name;
            }
        )*
    };
}

element_types! {
    BOOL = BOOL 8, "Bool", Bool;
    I8 = INT 8, "i8", i8;
    I16 = INT 16, "i16", i16;
    I32 = INT 32, "i32", i32;
    I64 = INT 64, "i64", i64;
    U8 = UINT 8, "u8", u8;
    U16 = UINT 16, "u16", u16;
    U32 = UINT 32, "u32", u32;
    U64 = UINT 64, "u64", u64;
    F8E4M3 = FLOAT8_E4M3FN 8, "F8E4M3", #[cfg(feature = "float8")] float8::F8E4M3;
    F8E5M2 = FLOAT8_E5M2 8, "F8E5M2", #[cfg(feature = "float8")] float8::F8E5M2;
    F16 = FLOAT 16, "f16", #[cfg(feature = "half")] half::f16;
    BF16 = BFLOAT 16, "bf16", #[cfg(feature = "half")] half::bf16;
    F32 = FLOAT 32, "f32", f32;
    F64 = FLOAT 64, "f64", f64;
    COMPLEX_F16 = COMPLEX 32, "Complex<f16>",
        #[cfg(all(feature = "num-complex", feature = "half"))] num_complex::Complex<half::f16>;
    COMPLEX_F32 = COMPLEX 64, "Complex<f32>", #[cfg(feature = "num-complex")] num_complex::Complex<f32>;
    COMPLEX_F64 = COMPLEX 128, "Complex<f64>", #[cfg(feature = "num-complex")] num_complex::Complex<f64>;
}

impl ElementType {
    /// The kind of number, as a value of DLPack's `DLDataTypeCode`.
    pub const fn code(self) -> u8 {
        self.code
    }

    /// The bits in each lane of an element. Both parts of a complex number are one lane.
    pub const fn bits(self) -> u8 {
        self.bits
    }

    /// How many numbers an element holds: 1, except in a vector type such as a pair of 4-bit floats.
    pub const fn lanes(self) -> u16 {
        self.lanes
    }
}

/// The Rust type's name, or DLPack's three numbers for a type that has none.
impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = self;
        match self.rust_name() {
            Some(name) => f.pad(name),
            None => write!(f, "DLDataType {{ code: {code}, bits: {bits}, lanes: {lanes} }}"),
        }
    }
}

impl fmt::Debug for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
