//! What C++ calls Rust's element types.

use bytemuck::NoUninit;

use super::Bool;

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
    bool => "bool", Bool => "bool", f32 => "float", f64 => "double",
    i8 => "signed char", i16 => "short", i32 => "int", i64 => "long long", isize => "long long",
    u8 => "unsigned char", u16 => "unsigned short", u32 => "unsigned int",
    u64 => "unsigned long long", usize => "unsigned long long",
    i128 => "__int128", u128 => "unsigned __int128"
}

#[cfg(feature = "half")]
cpp_types! { half::f16 => "__half", half::bf16 => "__nv_bfloat16" }

#[cfg(feature = "float8")]
cpp_types! { float8::F8E4M3 => "__nv_fp8_e4m3", float8::F8E5M2 => "__nv_fp8_e5m2" }

// `cuComplex` and `cuDoubleComplex` are typedefs of these two.
#[cfg(feature = "num-complex")]
cpp_types! { num_complex::Complex<f32> => "float2", num_complex::Complex<f64> => "double2" }

#[cfg(all(feature = "num-complex", feature = "half"))]
cpp_types! { num_complex::Complex<half::f16> => "__half2" }
