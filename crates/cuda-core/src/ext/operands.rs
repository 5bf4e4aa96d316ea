//! What a library's call can be given, and the pointers that stand for each.

use std::ffi::c_void;
use std::fmt;
use std::ptr;

use arrayvec::ArrayVec;
use bytemuck::Pod;

use super::{Destroy, Object, Workspace};
use crate::memory::storage::SharedBuffer;
use crate::memory::{Buffer, View, ViewMut};
use crate::stream::ordering::{Access, Use};

/// One thing that a library's work uses, for [`submit`](super::submit).
///
/// | Operand | The work may | It gets |
/// |---|---|---|
/// | `&Buffer<T>`, `&SharedBuffer<T>`, `View<T>`, or a shared reference to a view | read it | `*const T` |
/// | `&mut Buffer<T>`, `ViewMut<T>`, or a mutable reference to one | read and write it | `*mut T` |
/// | `&mut Workspace` | read and write it | `*mut c_void` |
/// | an `Option` of one of those | | that pointer, or null |
/// | `&Object<T>` | read its state on the device | `&T` |
/// | `&mut Object<T>` | change that state | `&T` |
///
/// The pointers are the device's addresses, which the host must not follow.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of a library's call",
    note = "name buffers, views, workspaces and objects; the closure can capture other values"
)]
pub trait Operand<'a>: sealed::Operand<'a> {}

/// All that a library's work uses: a tuple of up to 16 [`Operand`]s, or a mutable reference to an
/// [`OperandList`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of operands",
    note = "pass a tuple; one of a single operand needs a comma, as in `(&mut x,)`"
)]
pub trait Operands<'a>: sealed::Operands<'a> {}

mod sealed {
    use super::Use;

    pub trait Operand<'a> {
        /// What the library's call is given for it.
        type Pointer;
        #[doc(hidden)]
        fn lower(self) -> (Self::Pointer, Option<Use<'a>>);
    }

    pub trait Operands<'a> {
        /// A tuple of each operand's pointer, or `()` for a list.
        type Pointers;
        #[doc(hidden)]
        fn lower<R>(self, work: impl FnOnce(Self::Pointers, &[Use<'_>]) -> R) -> R;
    }

    pub trait Nullable {
        const NULL: Self;
    }
}

impl<T> sealed::Nullable for *const T {
    const NULL: Self = ptr::null();
}

impl<T> sealed::Nullable for *mut T {
    const NULL: Self = ptr::null_mut();
}

macro_rules! memory {
    ($($operand:ty $(where $memory:ident)? => $view:ident as $pointer:ty),*) => {$(
        impl<'a, T: Pod $(, $memory)?> Operand<'a> for $operand {}

        impl<'a, T: Pod $(, $memory)?> sealed::Operand<'a> for $operand {
            type Pointer = $pointer;

            #[inline(always)]
            fn lower(self) -> ($pointer, Option<Use<'a>>) {
                let view = $view::<'a, T>::from(self);
                (view.address() as $pointer, Some(view.used()))
            }
        }
    )*};
}

memory! {
    &'a Buffer<T, M> where M => View as *const T,
    &'a SharedBuffer<T, M> where M => View as *const T,
    View<'a, T> => View as *const T,
    &'a View<'_, T> => View as *const T,
    &'a ViewMut<'_, T> => View as *const T,
    &'a mut Buffer<T, M> where M => ViewMut as *mut T,
    ViewMut<'a, T> => ViewMut as *mut T,
    &'a mut ViewMut<'_, T> => ViewMut as *mut T
}

impl<'a> Operand<'a> for &'a mut Workspace {}

impl<'a> sealed::Operand<'a> for &'a mut Workspace {
    type Pointer = *mut c_void;

    #[inline(always)]
    fn lower(self) -> (*mut c_void, Option<Use<'a>>) {
        let (pointer, used) = self.memory.as_mut().lower();
        (pointer.cast(), used)
    }
}

impl<'a, O: Operand<'a, Pointer: sealed::Nullable>> Operand<'a> for Option<O> {}

impl<'a, O: Operand<'a, Pointer: sealed::Nullable>> sealed::Operand<'a> for Option<O> {
    type Pointer = O::Pointer;

    #[inline(always)]
    fn lower(self) -> (O::Pointer, Option<Use<'a>>) {
        self.map_or((sealed::Nullable::NULL, None), O::lower)
    }
}

macro_rules! objects {
    ($($operand:ty => $access:expr),*) => {$(
        impl<'a, T: Destroy> Operand<'a> for $operand {}

        impl<'a, T: Destroy> sealed::Operand<'a> for $operand {
            type Pointer = &'a T;

            #[inline(always)]
            fn lower(self) -> (&'a T, Option<Use<'a>>) {
                let object: &'a Object<T> = self;
                (object, Some(object.used($access)))
            }
        }
    )*};
}

objects!(&'a Object<T> => Access::Read, &'a mut Object<T> => Access::Write);

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($O:ident)*) => {
        impl<'a, $($O: Operand<'a>),*> Operands<'a> for ($($O,)*) {}

        impl<'a, $($O: Operand<'a>),*> sealed::Operands<'a> for ($($O,)*) {
            type Pointers = ($($O::Pointer,)*);

            #[allow(non_snake_case, reason = "each value is named for its type")]
            #[allow(unused_mut, reason = "the empty tuple uses nothing")]
            #[inline(always)]
            fn lower<R>(self, work: impl FnOnce(Self::Pointers, &[Use<'_>]) -> R) -> R {
                let ($($O,)*) = self;
                let mut uses = ArrayVec::<Use<'a>, { <[&str]>::len(&[$(stringify!($O)),*]) }>::new();
                $(
                    let $O = $O.lower();
                    uses.extend($O.1);
                )*
                work(($($O.0,)*), &uses)
            }
        }
    };
}

tuples!(O1 O2 O3 O4 O5 O6 O7 O8 O9 O10 O11 O12 O13 O14 O15 O16);

/// Operands whose number is known only at run time, such as those of a group of collectives.
///
/// It holds their borrows. The pointers are for the [`submit`](super::submit) that is given the list.
#[derive(Default)]
pub struct OperandList<'a> {
    uses: Vec<Use<'a>>,
}

impl<'a> OperandList<'a> {
    /// A list with no operands.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an operand, and gives its pointer.
    pub fn push<O: Operand<'a>>(&mut self, operand: O) -> O::Pointer {
        let (pointer, used) = operand.lower();
        self.uses.extend(used);
        pointer
    }
}

// A mutable reference, or two threads could submit a write to one buffer at once.
impl<'a> Operands<'a> for &'a mut OperandList<'_> {}

impl<'a> sealed::Operands<'a> for &'a mut OperandList<'_> {
    type Pointers = ();

    fn lower<R>(self, work: impl FnOnce((), &[Use<'_>]) -> R) -> R {
        work((), &self.uses)
    }
}

impl fmt::Debug for OperandList<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OperandList").field("len", &self.uses.len()).finish_non_exhaustive()
    }
}
