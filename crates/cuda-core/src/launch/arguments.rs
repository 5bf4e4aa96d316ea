//! Arguments for a pointer that may be null, and for one buffer that is several parameters.

use std::ffi::c_void;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Arg, Fits, sealed_arg, sealed_typed};
use crate::base::element::CppType;
use crate::memory::ViewMut;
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

macro_rules! nullable_fits {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, T, B: sealed_arg::Pointer<'a> + Fits<'a, $pointer>> Fits<'a, $pointer> for Nullable<B> {}
        impl<T, B: sealed_typed::Fits<$pointer>> sealed_typed::Fits<$pointer> for Nullable<B> {}
    )*};
}

nullable_fits!(*const T, *mut T);

/// Makes one buffer both the input and the output of a launch, for a kernel that works in place.
///
/// The input is only the output's address, so the launch must be given the output too. The kernel
/// must be right when its two parameters are equal, so neither may be `__restrict__`.
///
/// ```no_run
/// # use cuda_core::{Kernel, LaunchConfig, Stream, arguments::in_place};
/// # fn f(stream: Stream, relu: Kernel<fn(*const f32, *mut f32)>) -> cuda_core::Result<()> {
/// let mut x = stream.zeros::<f32>(8)?;
/// let (input, output) = in_place(&mut x);
/// // SAFETY: each of 8 threads reads one element, and then writes the same one.
/// unsafe { stream.launch(&relu, LaunchConfig::new(1, 8), (input, output)) }
/// # }
/// ```
#[doc(alias = "alias")]
pub fn in_place<'a, T: Pod>(
    buffer: impl Into<ViewMut<'a, T>>,
) -> (InPlaceInput<'a, T>, ViewMut<'a, T>) {
    let output = buffer.into();
    (InPlaceInput { address: output.address(), _elements: PhantomData }, output)
}

/// The input of a kernel that works [`in_place`]. It fits any number of `*const T` parameters.
#[derive(Clone, Copy, Debug)]
pub struct InPlaceInput<'a, T> {
    address: u64,
    _elements: PhantomData<&'a [T]>,
}

impl<'a, T> Arg<'a> for InPlaceInput<'a, T> {}
impl<'a, T> sealed_arg::Pointer<'a> for InPlaceInput<'a, T> {}

impl<'a, T> sealed_arg::Arg<'a> for InPlaceInput<'a, T> {
    type Value = u64;

    /// It is no use of its own. Another operation could be given a copy while the output is being
    /// queued, and ordering counts on conflicting uses never overlapping on the host.
    #[inline(always)]
    fn lower(self) -> (u64, Option<Use<'a>>) {
        (self.address, None)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T: CppType> Fits<'a, *const T> for InPlaceInput<'a, T> {}
impl<T: CppType> sealed_typed::Fits<*const T> for InPlaceInput<'_, T> {}
#[diagnostic::do_not_recommend]
impl<'a, T> Fits<'a, *const c_void> for InPlaceInput<'a, T> {}
impl<T> sealed_typed::Fits<*const c_void> for InPlaceInput<'_, T> {}
