//! Arguments for a pointer that may be null, and for one buffer that is several parameters.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Arg, Fits, sealed_arg, sealed_typed};
use crate::base::element::CppType;
use crate::memory::{View, ViewMut};
use crate::stream::ordering::Use;

/// An `Option` of a buffer as an argument, where `None` is a null pointer.
///
/// It holds any borrow or view of a buffer, and fits the parameters that those do. A bare `Option`
/// cannot be an argument: for all that rustc knows, it may one day be plain data too.
///
/// ```no_run
/// # use cuda_core::{Buffer, Kernel, LaunchConfig, Stream, arguments::Nullable};
/// # fn f(stream: Stream, add_bias: Kernel, bias: Option<Buffer<f32>>) -> cuda_core::Result<()> {
/// let mut x = stream.zeros::<f32>(8)?;
/// // SAFETY: the kernel updates 8 elements, and reads 8 of the bias unless that is null.
/// unsafe { stream.launch(&add_bias, LaunchConfig::new(1, 8), (&mut x, Nullable(bias.as_ref()))) }
/// # }
/// ```
#[derive(Debug)]
#[doc(alias = "Option")]
pub struct Nullable<B>(pub Option<B>);

impl<'a, B: sealed_arg::Pointer<'a>> Arg<'a> for Nullable<B> {}

impl<'a, B: sealed_arg::Pointer<'a>> sealed_arg::Arg<'a> for Nullable<B> {
    type Value = u64;

    #[inline(always)]
    fn lower(self) -> (u64, Option<Use<'a>>) {
        self.0.map_or((0, None), B::lower)
    }
}

/// A mutable view that can be given for several of a launch's parameters, as both the input and the
/// output of a kernel that works in place.
///
/// Like a `&Cell`, it is `Copy` and stays on its thread. Each copy counts as a write. The kernel must
/// be right when those parameters are equal, so none of them may be `__restrict__`.
///
/// ```no_run
/// # use cuda_core::{Kernel, LaunchConfig, Stream, arguments::InPlace};
/// # fn f(stream: Stream, relu: Kernel<fn(*const f32, *mut f32)>) -> cuda_core::Result<()> {
/// let mut x = stream.zeros::<f32>(8)?;
/// let both = InPlace::new(&mut x);
/// // SAFETY: each of 8 threads reads one element, and then writes the same one.
/// unsafe { stream.launch(&relu, LaunchConfig::new(1, 8), (both, both)) }
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct InPlace<'a, T> {
    /// It stands for the mutable borrow that it was made from.
    view: View<'a, T>,
    /// Ordering counts on writes of the same bytes never being queued by two threads at once.
    _this_thread: PhantomData<*const ()>,
}

impl<'a, T: Pod> InPlace<'a, T> {
    /// Borrows a buffer or a view mutably, for as long as any copy of the result is in use.
    pub fn new(buffer: impl Into<ViewMut<'a, T>>) -> Self {
        Self { view: buffer.into().into(), _this_thread: PhantomData }
    }
}

impl<'a, T: Pod> Arg<'a> for InPlace<'a, T> {}
impl<'a, T: Pod> sealed_arg::Pointer<'a> for InPlace<'a, T> {}

impl<'a, T: Pod> sealed_arg::Arg<'a> for InPlace<'a, T> {
    type Value = u64;

    #[inline(always)]
    fn lower(self) -> (u64, Option<Use<'a>>) {
        let View { span, allocation } = self.view;
        sealed_arg::Arg::lower(ViewMut { span, allocation })
    }
}

macro_rules! fit {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, T, B: sealed_arg::Pointer<'a> + Fits<'a, $pointer>> Fits<'a, $pointer> for Nullable<B> {}
        impl<T, B: sealed_typed::Fits<$pointer>> sealed_typed::Fits<$pointer> for Nullable<B> {}
        #[diagnostic::do_not_recommend]
        impl<'a, T: Pod + CppType> Fits<'a, $pointer> for InPlace<'a, T> {}
        impl<T: Pod + CppType> sealed_typed::Fits<$pointer> for InPlace<'_, T> {}
    )*};
}

fit!(*const T, *mut T);
