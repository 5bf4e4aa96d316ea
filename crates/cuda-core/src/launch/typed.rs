//! Rust signatures for kernels, and checking one against the C++ declaration.

use std::any::type_name;
use std::ffi::{c_long, c_void};

use self::sealed::Shape;
use super::{Arg, Args, Indirect};
use crate::base::element::CppType;
use crate::base::error::{Error, Result};
use crate::compile::{Declaration, squeeze};

/// Stands for the signature of a [`Kernel`](crate::Kernel) that takes any arguments.
#[derive(Debug)]
pub enum Untyped {}

/// A kernel's parameters, written as `fn(f32, *const f32, *mut f32, usize)`, of up to 24
/// [`Parameter`]s.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel's signature",
    note = "write it like `fn(f32, *const f32, *mut f32)`, and implement `CppType` for a struct"
)]
pub trait Signature: sealed::Signature {}

/// One parameter of a [`Signature`], where `T` is a [`CppType`].
///
/// | Parameter | C++ | Argument |
/// |---|---|---|
/// | `T` | `T` | a `T` |
/// | `*const T` | `const T*`, `const void*` | any borrow or view of a buffer of `T` |
/// | `*mut T` | those, `T*`, `void*` | a mutable one |
/// | `*const c_void`, `*mut c_void` | `const void*`, `void*` | the same, of a buffer of any type |
/// | `TensorMap<*const T>`, `TensorMap<*mut T>` | `CUtensorMap` | `&map`, `&mut map` |
/// | `Texture<*const T>` | `cudaTextureObject_t` | `&texture` |
/// | `Surface<*const T>`, `Surface<*mut T>` | `cudaSurfaceObject_t` | `&surface`, `&mut surface` |
/// | `TensorMap<c_void>`, `Texture<c_void>`, `Surface<c_void>` | the same | either reference, for any element type |
/// | `Indirect<*const T>`, `Indirect<*mut T>` | no parameter | the same, in an [`Indirect`] |
pub trait Parameter: sealed::Parameter {}

/// A [`Signature`] that [`Kernel::indirect`](crate::Kernel::indirect) can add an `Indirect<P>` to.
pub trait WithIndirect<P>: Signature {
    /// The signature with that at its end.
    type Extended;
}

/// An argument that can be passed for the [`Parameter`] `P`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for a kernel's parameter of type `{P}`",
    note = "`*const T` takes a borrow of a buffer of `T`, and `*mut T` a mutable one"
)]
pub trait Fits<'a, P>: Arg<'a> + sealed::Fits<P> {}

#[diagnostic::do_not_recommend]
impl<T: CppType> Fits<'_, T> for T {}
impl<T: CppType> sealed::Fits<T> for T {}

pub(crate) mod sealed {
    pub trait Fits<P> {}

    #[derive(Clone, Copy, Debug)]
    pub enum Shape {
        Value { name: &'static str, size: usize },
        Pointer { element: &'static str, writes: bool },
    }

    pub trait Parameter {
        const SHAPE: Option<Shape>;
    }

    pub trait Signature {
        const SHAPES: &[Option<Shape>];
    }
}

macro_rules! parameters {
    ($($parameter:ty => $shape:expr),*) => {$(
        impl<T: CppType> Parameter for $parameter {}

        impl<T: CppType> sealed::Parameter for $parameter {
            const SHAPE: Option<Shape> = $shape;
        }
    )*};
}

parameters! {
    T => Some(Shape::Value { name: T::NAME, size: size_of::<T>() }),
    *const T => Some(Shape::Pointer { element: T::NAME, writes: false }),
    *mut T => Some(Shape::Pointer { element: T::NAME, writes: true }),
    Indirect<*const T> => None,
    Indirect<*mut T> => None
}

macro_rules! void_pointers {
    ($($pointer:ty => $writes:literal),*) => {$(
        impl Parameter for $pointer {}

        impl sealed::Parameter for $pointer {
            const SHAPE: Option<Shape> = Some(Shape::Pointer { element: "void", writes: $writes });
        }
    )*};
}

void_pointers!(*const c_void => false, *mut c_void => true);

macro_rules! signatures {
    (@one $($A:ident $P:ident)*) => {
        impl<$($P: Parameter),*> Signature for fn($($P),*) {}

        impl<$($P: Parameter),*> sealed::Signature for fn($($P),*) {
            const SHAPES: &[Option<Shape>] = &[$($P::SHAPE),*];
        }

        impl<Pointer, $($P: Parameter),*> WithIndirect<Pointer> for fn($($P),*) {
            type Extended = fn($($P,)* Indirect<Pointer>);
        }

        impl<'a, $($P, $A: Fits<'a, $P>),*> Args<'a, fn($($P),*)> for ($($A,)*) {}
    };
    () => { signatures!(@one); };
    ($A:ident $P:ident $($rest:ident)*) => {
        signatures!(@one $A $P $($rest)*);
        signatures!($($rest)*);
    };
}

signatures!(
    A1 P1 A2 P2 A3 P3 A4 P4 A5 P5 A6 P6 A7 P7 A8 P8 A9 P9 A10 P10 A11 P11 A12 P12 A13 P13 A14 P14
    A15 P15 A16 P16 A17 P17 A18 P18 A19 P19 A20 P20 A21 P21 A22 P22 A23 P23 A24 P24
);

/// Checks that `S` matches a kernel's C++ declaration.
///
/// `sizes` are those of the kernel's parameters, where the driver can tell.
pub(crate) fn check_signature<S: Signature>(
    kernel: &str,
    cpp: &Declaration,
    sizes: Option<&[usize]>,
) -> Result<()> {
    let shapes: Vec<_> = S::SHAPES.iter().flatten().copied().collect();
    first_difference(&shapes, &cpp.parameters, sizes.unwrap_or_default()).map_or(Ok(()), |why| {
        Err(Error::invalid(format!(
            "kernel `{kernel}` is `void({})` in C++, but `{}` in Rust",
            cpp.parameters.join(", "),
            type_name::<S>()
        ))
        .with_advice(why))
    })
}

/// The first way in which a Rust signature differs from the C++ parameters.
fn first_difference(shapes: &[Shape], parameters: &[String], sizes: &[usize]) -> Option<String> {
    if shapes.len() != parameters.len() {
        return Some(format!("it has {} parameters, not {}", parameters.len(), shapes.len()));
    }
    shapes.iter().zip(parameters).enumerate().find_map(|(index, (shape, cpp))| {
        let (bare, _) = unqualified(cpp);
        let why = match (*shape, bare.strip_suffix('*').map(unqualified)) {
            (Shape::Value { name, size }, None) if is_same_type(name, bare) => {
                let wanted = sizes.get(index).filter(|wanted| **wanted != size)?;
                format!("is {wanted} bytes, not {size}")
            }
            (Shape::Value { name, .. }, _) => format!("is `{cpp}`, not `{name}`"),
            (Shape::Pointer { .. }, None) => format!("is `{cpp}`, not a pointer"),
            (Shape::Pointer { element, .. }, Some((to, _))) if !fits_pointee(element, to) => {
                format!("points to `{to}`, not `{element}`")
            }
            (Shape::Pointer { writes: false, .. }, Some((_, false))) => {
                "may be written through; make it `*mut` in Rust, or `const` in C++".to_owned()
            }
            (Shape::Pointer { .. }, Some(_)) => return None,
        };
        Some(format!("parameter {} {why}", index + 1))
    })
}

/// A type without its outermost qualifiers, and whether `const` was one.
fn unqualified(mut cpp: &str) -> (&str, bool) {
    let mut is_const = false;
    while let Some((rest, word @ ("const" | "volatile" | "restrict"))) = cpp.rsplit_once(' ') {
        (cpp, is_const) = (rest, is_const || word == "const");
    }
    (cpp, is_const)
}

/// Whether a buffer of `element` may be passed for a C++ pointer to `pointee`. A buffer of `u64`
/// addresses stands for one of pointers.
fn fits_pointee(element: &str, pointee: &str) -> bool {
    pointee == "void"
        || is_same_type(element, if pointee.ends_with('*') { u64::NAME } else { pointee })
}

/// Whether a [`CppType::NAME`] and a demangled C++ type are the same type.
fn is_same_type(rust: &str, cpp: &str) -> bool {
    // Device code takes the size of `long` from the host.
    let is_wide = size_of::<c_long>() == size_of::<i64>();
    let alike: &[&str] = match cpp {
        // Source that does not include `cuda.h` may declare the struct under its typedef's name.
        "CUtensorMap" => &["CUtensorMap_st"],
        "char" => &[i8::NAME, u8::NAME],
        "long" if is_wide => &[i64::NAME],
        "long" => &[i32::NAME],
        "unsigned long" if is_wide => &[u64::NAME],
        "unsigned long" => &[u32::NAME],
        _ => &[],
    };
    alike.contains(&rust) || vector_of_complex(cpp) == Some(rust) || squeeze(rust) == squeeze(cpp)
}

/// The CUDA vector type with the layout of a `complex<T>`, such as libcu++'s, Thrust's or PyTorch's.
/// Their namespaces hold version numbers, so any namespace will do.
fn vector_of_complex(cpp: &str) -> Option<&'static str> {
    let (template, argument) = cpp.strip_suffix('>')?.split_once('<')?;
    match (template.rsplit("::").next()?, argument.trim()) {
        ("complex", "__half") => Some("__half2"),
        ("complex", "float") => Some("float2"),
        ("complex", "double") => Some("double2"),
        _ => None,
    }
}
