//! What C++ and DLPack call Rust's element types.

use bytemuck::NoUninit;

/// A Rust type that is the same as a C++ one.
///
/// ```
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C, align(8))]
/// struct Point { x: f32, y: f32 }
///
/// impl cuda_core::CppType for Point {
///     const NAME: &str = "float2";
/// }
/// ```
pub trait CppType: NoUninit {
    /// The C++ type's own name, not a `typedef`, with any namespace and template arguments.
    const NAME: &str;
}

macro_rules! cpp_types {
    ($($rust:ty => $name:literal),*) => {$(
        impl CppType for $rust {
            const NAME: &str = $name;
        }
    )*};
}

cpp_types! {
    bool => "bool", f32 => "float", f64 => "double",
    i8 => "signed char", i16 => "short", i32 => "int", i64 => "long long", isize => "long long",
    u8 => "unsigned char", u16 => "unsigned short", u32 => "unsigned int",
    u64 => "unsigned long long", usize => "unsigned long long",
    i128 => "__int128", u128 => "unsigned __int128"
}

#[cfg(feature = "half")]
cpp_types! { half::f16 => "__half", half::bf16 => "__nv_bfloat16" }

/// `DLDataType`. It is `pub` only for the sealed trait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct DataType {
    pub(crate) code: u8,
    pub(crate) bits: u8,
    lanes: u16,
}

/// The element types that DLPack has a code for: the integers and floats, and with the feature
/// `half`, `f16` and `bf16`.
pub trait TensorElement: bytemuck::Pod + Sealed {}

pub trait Sealed {
    const DATA_TYPE: DataType;
}

macro_rules! elements {
    ($code:literal: $($ty:ty),*) => {$(
        impl TensorElement for $ty {}

        impl Sealed for $ty {
            const DATA_TYPE: DataType = DataType { code: $code, bits: 8 * size_of::<$ty>() as u8, lanes: 1 };
        }
    )*};
}

elements!(0: i8, i16, i32, i64);
elements!(1: u8, u16, u32, u64);
elements!(2: f32, f64);
#[cfg(feature = "half")]
elements!(2: half::f16);
#[cfg(feature = "half")]
elements!(4: half::bf16);
