//! Kernel arguments that describe memory to the hardware: tensor maps, textures and surfaces.
//!
//! Each wraps a borrow of its memory, so it is ordered as that borrow would be.

/// Returns an `InvalidInput` with this message unless a rule of the hardware's holds.
macro_rules! rule {
    ($holds:expr, $($broken:tt)*) => {
        if !$holds {
            return Err($crate::base::error::Error::invalid(format!($($broken)*)));
        }
    };
}

mod arguments;
mod array;
mod copy;
mod foreign;
mod im2col;
mod map_options;
pub mod map_public;
pub mod mipmap;
mod objects;
mod sampling;
mod template;
mod tensor_map;
mod texel;
mod tiling;

pub use arguments::{Surface, Texture};
pub use array::{Array, ArrayShape};
pub use sampling::{EdgeMode, Sampling};
pub use tensor_map::TensorMap;
pub use texel::Texel;
pub use tiling::{Swizzle, Tiling};

use crate::base::element::CppType;
use crate::launch::sealed_typed::Shape;
use crate::launch::{Arg, Fits, Parameter, sealed_arg, sealed_typed};
use crate::memory::{View, ViewMut};
use crate::stream::ordering::{Access, Use};

/// A borrow of memory. It is `pub` only for the bounds of the impls below.
pub trait Borrowed {
    type Element;

    #[doc(hidden)]
    fn read(&self) -> Use<'_>;
}

/// A mutable borrow of memory.
pub trait BorrowedMut: Borrowed {}

macro_rules! borrows {
    ($($borrow:ty: |$it:ident| $used:expr),*) => {$(
        impl<T> Borrowed for $borrow {
            type Element = T;

            #[inline(always)]
            fn read(&self) -> Use<'_> {
                let $it = self;
                $used
            }
        }
    )*};
}

borrows! {
    View<'_, T>: |view| view.span.used(view.allocation, Access::Read),
    ViewMut<'_, T>: |view| view.span.used(view.allocation, Access::Read),
    &Array<T>: |array| array.used(Access::Read),
    &mut Array<T>: |array| array.used(Access::Read),
    mipmap::Level<'_, T>: |level| level.used(Access::Read),
    mipmap::LevelMut<'_, T>: |level| level.view().used(Access::Read)
}
impl<T> BorrowedMut for mipmap::LevelMut<'_, T> {}
impl<T> BorrowedMut for &mut Array<T> {}
impl<T> BorrowedMut for ViewMut<'_, T> {}

/// Makes references to a wrapper arguments, and the wrapper of a pointer type a parameter.
macro_rules! argument {
    ($wrapper:ident, $value:ty, $cpp:expr, mut) => {
        argument!($wrapper, $value, $cpp);
        argument!(@parameter <T> $wrapper<*mut T>, $value, $cpp);
        argument!(@any_element &'a mut $wrapper<B>, BorrowedMut, $wrapper);
        argument!(@arg &'a mut $wrapper<B>, BorrowedMut, Write, $value, $wrapper<*const T>, $wrapper<*mut T>);
    };
    ($wrapper:ident, $value:ty, $cpp:expr) => {
        argument!(@parameter <T> $wrapper<*const T>, $value, $cpp);
        argument!(@parameter <> $wrapper<std::ffi::c_void>, $value, $cpp);
        argument!(@any_element &'a $wrapper<B>, Borrowed, $wrapper);
        argument!(@arg &'a $wrapper<B>, Borrowed, Read, $value, $wrapper<*const T>);
    };
    (@any_element $argument:ty, $bound:ident, $wrapper:ident) => {
        #[diagnostic::do_not_recommend]
        impl<'a, B: $bound> Fits<'a, $wrapper<std::ffi::c_void>> for $argument {}
        impl<'a, B: $bound> sealed_typed::Fits<$wrapper<std::ffi::c_void>> for $argument {}
    };
    (@parameter <$($element:ident)?> $parameter:ty, $value:ty, $cpp:expr) => {
        impl<$($element)?> Parameter for $parameter {}

        impl<$($element)?> sealed_typed::Parameter for $parameter {
            const SHAPE: Option<Shape> = Some(Shape::Value { name: $cpp, size: size_of::<$value>() });
        }
    };
    (@arg $argument:ty, $bound:ident, $access:ident, $value:ty, $($parameter:ty),*) => {
        impl<'a, B: $bound> Arg<'a> for $argument {}

        impl<'a, B: $bound> sealed_arg::Arg<'a> for $argument {
            type Value = $value;

            #[inline(always)]
            fn lower(self) -> ($value, Option<Use<'a>>) {
                (self.raw, Some(Use { access: Access::$access, ..self.memory.read() }))
            }
        }

        $(
            #[diagnostic::do_not_recommend]
            impl<'a, T, B: $bound<Element = T>> Fits<'a, $parameter> for $argument {}
            impl<'a, T, B: $bound<Element = T>> sealed_typed::Fits<$parameter> for $argument {}
        )*
    };
}

argument!(TensorMap, [u64; 16], "CUtensorMap_st", mut);
argument!(Texture, u64, u64::NAME);
argument!(Surface, u64, u64::NAME, mut);
