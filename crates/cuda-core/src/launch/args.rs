//! What can be passed to a kernel.

use std::ffi::c_void;

use arrayvec::ArrayVec;
use bytemuck::{NoUninit, Pod};

use super::{Fits, Untyped};
use crate::base::element::CppType;
use crate::memory::storage::SharedBuffer;
use crate::memory::{Buffer, View, ViewMut};
use crate::stream::ordering::Use;

/// One argument of a launch.
///
/// | Rust | C++ |
/// |---|---|
/// | a number, `bool`, array, or `#[repr(C)]` struct that is [`bytemuck::NoUninit`] | the same, by value |
/// | `&Buffer<T>`, `&SharedBuffer<T>`, `View<T>`, or a shared reference to a view | `const T*` |
/// | `&mut Buffer<T>`, `ViewMut<T>`, or a mutable reference to one | `T*` |
/// | [`Nullable`](crate::arguments::Nullable) of one of those | that pointer, or null |
/// | the input that [`in_place`](crate::arguments::in_place) gives | `const T*` |
/// | a reference to a [`TensorMap`](crate::TensorMap) | `CUtensorMap` |
/// | one to a [`Texture`](crate::Texture) or [`Surface`](crate::Surface) | `cudaTextureObject_t`, `cudaSurfaceObject_t` |
/// | [`Indirect`] | no parameter |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "pass a buffer as `&buffer` or `&mut buffer`, and host data after `Stream::upload`",
    note = "pass an `Option` of a buffer as `arguments::Nullable(option)`",
    note = "a struct needs `#[repr(C)]`, no padding, and `#[derive(bytemuck::NoUninit)]` or `Pod`"
)]
pub trait Arg<'a>: sealed::Arg<'a> {}

/// All the arguments of a launch: a tuple of up to 24 [`Arg`]s, or a mutable reference to an
/// [`ArgList`](crate::ArgList). For a kernel with a [`Signature`](crate::Signature) `S`, a tuple
/// whose elements [fit](Fits) it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of arguments for a `Kernel<{S}>`",
    note = "pass a tuple; one of a single argument needs a comma, as in `(&mut x,)`"
)]
pub trait Args<'a, S = Untyped>: sealed::Args<'a> {}

/// Names a buffer that the kernel reaches through an address inside another argument.
///
/// It goes anywhere among the arguments, and stands for no parameter. The launch is then ordered
/// as if it were passed the buffer.
///
/// ```no_run
/// # use cuda_core::{Indirect, LaunchConfig};
/// # fn f(stream: cuda_core::Stream, gather: cuda_core::Kernel) -> cuda_core::Result<()> {
/// let (a, mut b) = (stream.zeros::<f32>(8)?, stream.zeros::<f32>(8)?);
/// let table = [a.address(), b.address()];
/// let args = (table, Indirect(&a), Indirect(&mut b));
/// // SAFETY: the kernel reads 8 elements at the first address and writes 8 at the second.
/// unsafe { stream.launch(&gather, LaunchConfig::for_len(8), args) }
/// # }
/// ```
#[derive(Debug)]
pub struct Indirect<B>(pub B);

/// A launch's arguments as `cuLaunchKernel` takes them, with their sizes and the buffers they use.
#[derive(Debug)]
pub struct Lowered<'a> {
    pub(super) values: &'a [*const u8],
    pub(super) sizes: &'a [usize],
    pub(super) uses: &'a [Use<'a>],
}

pub(crate) mod sealed {
    use super::{Lowered, NoUninit, Use};

    pub trait Arg<'a> {
        #[doc(hidden)]
        type Value: NoUninit;
        #[doc(hidden)]
        const IS_PARAMETER: bool = true;
        #[doc(hidden)]
        fn lower(self) -> (Self::Value, Option<Use<'a>>);
    }

    /// An argument that is the address of a buffer's elements.
    pub trait Pointer<'a>: Arg<'a, Value = u64> {}

    pub trait Args<'a> {
        #[doc(hidden)]
        fn lower<R>(self, launch: impl FnOnce(Lowered<'_>) -> R) -> R;
    }
}

impl<T: NoUninit> Arg<'_> for T {}

impl<'a, T: NoUninit> sealed::Arg<'a> for T {
    type Value = T;

    #[inline(always)]
    fn lower(self) -> (T, Option<Use<'a>>) {
        (self, None)
    }
}

macro_rules! fits {
    (View, $argument:ty $(, $memory:ident)?) => {
        fits!(*const T, $argument $(, $memory)?);
        fits!(@void *const c_void, $argument $(, $memory)?);
    };
    (ViewMut, $argument:ty $(, $memory:ident)?) => {
        fits!(View, $argument $(, $memory)?);
        fits!(*mut T, $argument $(, $memory)?);
        fits!(@void *mut c_void, $argument $(, $memory)?);
    };
    (@void $pointer:ty, $argument:ty $(, $memory:ident)?) => {
        #[diagnostic::do_not_recommend]
        impl<'a, T: Pod $(, $memory)?> Fits<'a, $pointer> for $argument {}
        impl<'a, T: Pod $(, $memory)?> super::typed::sealed::Fits<$pointer> for $argument {}
    };
    ($pointer:ty, $argument:ty $(, $memory:ident)?) => {
        #[diagnostic::do_not_recommend]
        impl<'a, T: Pod + CppType $(, $memory)?> Fits<'a, $pointer> for $argument {}
        impl<'a, T: Pod + CppType $(, $memory)?> super::typed::sealed::Fits<$pointer> for $argument {}
        #[diagnostic::do_not_recommend]
        impl<'a, T: Pod + CppType $(, $memory)?> Fits<'a, Indirect<$pointer>> for Indirect<$argument> {}
        impl<'a, T: Pod + CppType $(, $memory)?> super::typed::sealed::Fits<Indirect<$pointer>> for Indirect<$argument> {}
    };
}

macro_rules! memory {
    ($($argument:ty $(where $memory:ident)? => $view:ident),*) => {$(
        impl<'a, T: Pod $(, $memory)?> Arg<'a> for $argument {}
        impl<'a, T: Pod $(, $memory)?> sealed::Pointer<'a> for $argument {}

        fits!($view, $argument $(, $memory)?);

        impl<'a, T: Pod $(, $memory)?> sealed::Arg<'a> for $argument {
            type Value = u64;

            #[inline(always)]
            fn lower(self) -> (u64, Option<Use<'a>>) {
                let view = $view::<'a, T>::from(self);
                (view.span.address, Some(view.used()))
            }
        }

        impl<'a, T: Pod $(, $memory)?> Arg<'a> for Indirect<$argument> {}

        impl<'a, T: Pod $(, $memory)?> sealed::Arg<'a> for Indirect<$argument> {
            type Value = ();
            const IS_PARAMETER: bool = false;

            #[inline(always)]
            fn lower(self) -> ((), Option<Use<'a>>) {
                ((), self.0.lower().1)
            }
        }
    )*};
}

memory! {
    &'a Buffer<T, M> where M => View,
    &'a SharedBuffer<T, M> where M => View,
    View<'a, T> => View,
    &'a View<'_, T> => View,
    &'a ViewMut<'_, T> => View,
    &'a mut Buffer<T, M> where M => ViewMut,
    ViewMut<'a, T> => ViewMut,
    &'a mut ViewMut<'_, T> => ViewMut
}

/// A tuple's arguments. It points at their values, which must stay where they are.
struct Gathered<'a, const N: usize> {
    values: ArrayVec<*const u8, N>,
    sizes: ArrayVec<usize, N>,
    uses: ArrayVec<Use<'a>, N>,
}

impl<'a, const N: usize> Gathered<'a, N> {
    #[inline(always)]
    fn new() -> Self {
        Self { values: ArrayVec::new(), sizes: ArrayVec::new(), uses: ArrayVec::new() }
    }

    #[inline(always)]
    fn add<A: Arg<'a>>(&mut self, (value, used): &(A::Value, Option<Use<'a>>)) {
        // There is room for each argument of the tuple, so no push can fail.
        if A::IS_PARAMETER {
            self.values.push(std::ptr::from_ref(value).cast());
            self.sizes.push(size_of::<A::Value>());
        }
        if let Some(used) = used {
            self.uses.push(*used);
        }
    }

    #[inline(always)]
    fn lowered(&self) -> Lowered<'_> {
        Lowered {
            values: self.values.as_slice(),
            sizes: self.sizes.as_slice(),
            uses: self.uses.as_slice(),
        }
    }
}

macro_rules! tuple {
    ($($A:ident)*) => {
        impl<'a, $($A: Arg<'a>),*> Args<'a> for ($($A,)*) {}

        impl<'a, $($A: Arg<'a>),*> sealed::Args<'a> for ($($A,)*) {
            #[allow(non_snake_case, reason = "each value is named for its type")]
            #[allow(unused_mut, reason = "the empty tuple offers nothing")]
            #[inline(always)]
            fn lower<R>(self, launch: impl FnOnce(Lowered<'_>) -> R) -> R {
                let ($($A,)*) = self;
                // Unrolled here, because the optimizer does not see through a loop.
                let mut all = Gathered::<{ <[&str]>::len(&[$(stringify!($A)),*]) }>::new();
                $(
                    let $A = $A.lower();
                    all.add::<$A>(&$A);
                )*
                launch(all.lowered())
            }
        }
    };
}

macro_rules! tuples {
    () => { tuple!(); };
    ($first:ident $($rest:ident)*) => {
        tuple!($first $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 A11 A12 A13 A14 A15 A16 A17 A18 A19 A20 A21 A22 A23 A24);
