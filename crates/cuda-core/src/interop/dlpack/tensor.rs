//! A tensor in device memory whose element type is known at compile time.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::AnyTensor;
use super::abi::{Unversioned, Versioned};
use super::any::Description;
use super::import::import;
use super::layout::Layout;
use crate::base::element::TensorElement;
use crate::base::error::Result;
use crate::memory::{Buffer, ViewMut};
use crate::stream::Stream;

/// A buffer with a shape and strides, which DLPack carries to and from PyTorch, JAX and CuPy.
///
/// In Python, a capsule named `dltensor_versioned` holds the pointer of [`from_dlpack`] and
/// [`into_dlpack`], and one named `dltensor` holds that of their `_unversioned` forms. For a tensor
/// that is read-only, pinned or managed, or whose type is known only at run time, use [`AnyTensor`].
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let matrix = cuda_core::Tensor::new(stream.zeros::<f32>(6)?, &[2, 3])?;
/// assert_eq!(matrix.strides(), [3, 1]);
/// // SAFETY: the consumer uses it only on the legacy default stream, and then calls its deleter.
/// let pointer = unsafe { matrix.into_dlpack(std::ptr::null_mut()) }?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
///
/// [`from_dlpack`]: Self::from_dlpack
/// [`into_dlpack`]: Self::into_dlpack
#[derive(Debug)]
pub struct Tensor<T> {
    buffer: Buffer<T>,
    layout: Layout,
    /// The layout's strides, none of which is negative.
    strides: Vec<usize>,
}

impl<T: TensorElement> Tensor<T> {
    /// A row-major tensor with no gaps.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the buffer is too short for the shape.
    pub fn new(buffer: Buffer<T>, shape: &[usize]) -> Result<Self> {
        Self::with_layout(buffer, Layout::new(shape, None)?)
    }

    /// A tensor whose strides count elements.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the buffer is too short, or there is not one stride for each axis.
    pub fn with_strides(buffer: Buffer<T>, shape: &[usize], strides: &[usize]) -> Result<Self> {
        Self::with_layout(buffer, Layout::new(shape, Some(strides))?)
    }

    fn with_layout(buffer: Buffer<T>, layout: Layout) -> Result<Self> {
        layout.check_fits(buffer.len())?;
        Ok(Self::with_fitting_layout(buffer, layout))
    }

    /// `layout` must have passed `check_fits` for the buffer, and have no negative stride.
    pub(super) fn with_fitting_layout(buffer: Buffer<T>, layout: Layout) -> Self {
        let strides = layout.strides.iter().map(|stride| stride.unsigned_abs()).collect();
        Self { buffer, layout, strides }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The elements between neighbours on each axis.
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The tensor's memory from its first element on, including any gaps that its strides leave.
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// The whole of the tensor's [`buffer`](Self::buffer), for writing.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer.view_mut()
    }

    /// The tensor's buffer, which for an imported tensor keeps the producer's memory alive.
    pub fn into_buffer(self) -> Buffer<T> {
        self.buffer
    }

    /// Makes this a tensor whose element type is a run-time value.
    pub fn into_any(self) -> Result<AnyTensor> {
        AnyTensor::with_layout(self.buffer, self.layout)
    }

    /// Hands the tensor, as a `DLManagedTensorVersioned`, to a consumer that will use it on `stream`
    /// and must call its deleter. [`AnyTensor::into_dlpack`] says what `stream` may be.
    ///
    /// # Safety
    ///
    /// As for [`AnyTensor::into_dlpack`].
    pub unsafe fn into_dlpack(self, stream: *mut c_void) -> Result<NonNull<c_void>> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.into_any()?.into_dlpack(stream) }
    }

    /// Hands the tensor over as DLPack's unversioned `DLManagedTensor`, which is all that JAX takes.
    ///
    /// # Safety
    ///
    /// As for [`AnyTensor::into_dlpack`].
    pub unsafe fn into_dlpack_unversioned(self, stream: *mut c_void) -> Result<NonNull<c_void>> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.into_any()?.into_dlpack_unversioned(stream) }
    }

    /// Takes a `DLManagedTensorVersioned` in device memory, from a producer that was told to make it
    /// ready on `stream`. Its deleter is called once the buffer is dropped and idle.
    ///
    /// # Errors
    ///
    /// Those of [`AnyTensor::from_dlpack`] and [`AnyTensor::into_tensor`]. The tensor is then still
    /// the caller's, who may take it as an [`AnyTensor`].
    ///
    /// # Safety
    ///
    /// As for [`AnyTensor::from_dlpack`].
    pub unsafe fn from_dlpack(tensor: NonNull<c_void>, stream: &Stream) -> Result<Self> {
        let check = Description::check_tensor::<T>;
        // SAFETY: the caller's contract is the same.
        Ok(unsafe { import::<Versioned>(tensor, stream, check) }?.into_tensor()?)
    }

    /// Takes DLPack's unversioned `DLManagedTensor`, which is all that JAX exports.
    ///
    /// Otherwise this is [`from_dlpack`](Self::from_dlpack), with the same errors.
    ///
    /// # Safety
    ///
    /// As for [`AnyTensor::from_dlpack`].
    pub unsafe fn from_dlpack_unversioned(
        tensor: NonNull<c_void>,
        stream: &Stream,
    ) -> Result<Self> {
        let check = Description::check_tensor::<T>;
        // SAFETY: the caller's contract is the same.
        Ok(unsafe { import::<Unversioned>(tensor, stream, check) }?.into_tensor()?)
    }
}
