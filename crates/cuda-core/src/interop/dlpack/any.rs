//! A tensor whose element type, memory and access are known only at run time.

use super::layout::Layout;
use super::{Tensor, abi};
use crate::base::element::{ElementType, TensorElement};
use crate::base::error::{Error, ErrorKind, Result};
use crate::memory::storage::{ConversionError, KnownMemory, MemoryKind};
use crate::memory::{Buffer, DeviceMemory, Span, View, ViewMut};

/// Any tensor that DLPack can describe and a device can reach: of any element type, in device,
/// pinned or managed memory, read-only or not, and with strides of either sign.
///
/// Ask it what it is, and then take a typed [`view`](Self::view) of it, or make it a buffer or a
/// [`Tensor`].
///
/// ```no_run
/// use cuda_core::dlpack::AnyTensor;
/// use cuda_core::element::{Bool, ElementType};
///
/// fn set_to_one(stream: &cuda_core::Stream, tensor: &mut AnyTensor) -> cuda_core::Result<()> {
///     match tensor.element_type() {
///         ElementType::BOOL => stream.fill(tensor.view_mut()?, Bool::TRUE),
///         ElementType::I64 => stream.fill(tensor.view_mut()?, 1_i64),
///         _ => stream.fill(tensor.view_mut()?, 1.0_f32),
///     }
/// }
/// ```
#[derive(Debug)]
pub struct AnyTensor {
    /// In the memory that the description names, whatever this type says.
    pub(super) bytes: Buffer<u8>,
    pub(super) description: Description,
}

/// All that is known of a tensor but its address.
#[derive(Debug)]
pub(super) struct Description {
    pub(super) element_type: ElementType,
    pub(super) layout: Layout,
    pub(super) memory: MemoryKind,
    /// The `DLDevice`. An import keeps its producer's, which that producer is sure to take back.
    pub(super) dlpack_device: (i32, i32),
    /// DLPack's flags.
    pub(super) flags: u64,
    /// The bytes from the start of the memory to the element whose indices are all zero.
    pub(super) origin_bytes: usize,
}

impl AnyTensor {
    /// A row-major tensor with no gaps, over device, pinned or managed memory.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the buffer is too short for the shape.
    pub fn new<T: TensorElement, M: KnownMemory>(
        buffer: Buffer<T, M>,
        shape: &[usize],
    ) -> Result<Self> {
        Self::with_layout(buffer, Layout::new(shape, None)?)
    }

    /// A tensor whose strides count elements, over device, pinned or managed memory.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the buffer is too short, or there is not one stride for each axis.
    pub fn with_strides<T: TensorElement, M: KnownMemory>(
        buffer: Buffer<T, M>,
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        Self::with_layout(buffer, Layout::new(shape, Some(strides))?)
    }

    /// The type of the tensor's elements.
    pub fn element_type(&self) -> ElementType {
        self.description.element_type
    }

    /// The kind of memory that the tensor is in.
    pub fn memory_kind(&self) -> MemoryKind {
        self.description.memory
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.description.layout.shape
    }

    /// The elements between neighbours on each axis. A reversed axis has a negative stride.
    pub fn strides(&self) -> &[isize] {
        &self.description.layout.strides
    }

    /// Where in a [`view`](Self::view) the element is whose indices are all zero. That is 0 unless
    /// a stride is negative.
    pub fn origin(&self) -> usize {
        self.description.layout.origin
    }

    /// Whether the tensor refuses to be written.
    pub fn is_read_only(&self) -> bool {
        self.description.flags & abi::READ_ONLY != 0
    }

    /// Makes the tensor refuse writes from now on, and tells any later consumer not to write it.
    pub fn make_read_only(&mut self) {
        self.description.flags |= abi::READ_ONLY;
    }

    /// The type and the number of the tensor's `DLDevice`, for Python's `__dlpack_device__`.
    pub fn dlpack_device(&self) -> (i32, i32) {
        self.description.dlpack_device
    }

    /// The tensor's memory from its lowest address on, including any gaps that its strides leave.
    pub fn view_bytes(&self) -> View<'_, u8> {
        self.bytes.view()
    }

    /// The memory of [`view_bytes`](Self::view_bytes), for writing.
    ///
    /// # Errors
    ///
    /// `Unsupported` if the tensor is read-only.
    pub fn view_bytes_mut(&mut self) -> Result<ViewMut<'_, u8>> {
        self.description.check_writable()?;
        Ok(self.bytes.view_mut())
    }

    /// The memory of [`view_bytes`](Self::view_bytes) as the tensor's elements.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the elements are not of type `T`, or are not aligned for it.
    pub fn view<T: TensorElement>(&self) -> Result<View<'_, T>> {
        self.description.check_element::<T>()?;
        self.view_bytes().cast()
    }

    /// The elements of [`view`](Self::view), for writing.
    ///
    /// # Errors
    ///
    /// Those of [`view`](Self::view), and `Unsupported` if the tensor is read-only.
    pub fn view_mut<T: TensorElement>(&mut self) -> Result<ViewMut<'_, T>> {
        self.description.check_element::<T>()?;
        self.view_bytes_mut()?.cast()
    }

    /// The elements of [`view`](Self::view) as a buffer, with all the methods of its kind of memory
    /// `M`, such as the host's access to pinned memory. It keeps the producer's memory alive.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the element type or the kind of memory is another, and `Unsupported` if
    /// the tensor is read-only. The error holds the tensor.
    #[expect(clippy::result_large_err, reason = "it holds the tensor, which was as large to pass")]
    pub fn into_buffer<T: TensorElement, M: KnownMemory>(
        self,
    ) -> Result<Buffer<T, M>, ConversionError<Self>> {
        match self.description.check_buffer::<T, M>().and_then(|()| self.bytes.span.cast()) {
            Ok(span) => Ok(self.bytes.with_span(span)),
            Err(error) => Err(ConversionError::new(error, self)),
        }
    }

    /// Makes this a typed tensor in device memory.
    ///
    /// # Errors
    ///
    /// Those of [`into_buffer`](Self::into_buffer), and `Unsupported` if an axis is reversed.
    #[expect(clippy::result_large_err, reason = "it holds the tensor, which was as large to pass")]
    pub fn into_tensor<T: TensorElement>(self) -> Result<Tensor<T>, ConversionError<Self>> {
        match self.forward_layout::<T>() {
            Ok(layout) => Ok(Tensor::with_fitting_layout(self.into_buffer()?, layout)),
            Err(error) => Err(ConversionError::new(error, self)),
        }
    }

    /// The layout as a `Tensor<T>` has it, with no negative stride, if this can be one.
    fn forward_layout<T: TensorElement>(&self) -> Result<Layout> {
        self.description.check_tensor::<T>(self.bytes.address())?;
        let Layout { shape, strides, .. } = &self.description.layout;
        // Any negative stride that is left is on an axis with no second element.
        let strides: Vec<_> =
            strides.iter().map(|stride| usize::try_from(*stride).unwrap_or(0)).collect();
        let layout = Layout::new(shape, Some(&strides))?;
        layout.check_fits(self.view::<T>()?.len())?;
        Ok(layout)
    }

    pub(super) fn with_layout<T: TensorElement, M: KnownMemory>(
        buffer: Buffer<T, M>,
        layout: Layout,
    ) -> Result<Self> {
        layout.check_fits(buffer.len())?;
        let description = Description {
            element_type: T::ELEMENT_TYPE,
            layout,
            memory: M::KIND,
            dlpack_device: M::KIND.dlpack_device(buffer.device()),
            flags: 0,
            origin_bytes: 0,
        };
        Ok(Self { bytes: buffer.reinterpret()?, description })
    }
}

impl Description {
    fn check_element<T: TensorElement>(&self) -> Result<()> {
        if self.element_type == T::ELEMENT_TYPE {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the tensor holds {}, which is not {}",
            self.element_type,
            T::ELEMENT_TYPE
        )))
    }

    fn check_writable(&self) -> Result<()> {
        if self.flags & abi::READ_ONLY == 0 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, "the tensor is read-only")
            .with_advice("read it through `AnyTensor::view`, or write to a copy"))
    }

    /// Checks that the tensor's memory can be a `Buffer<T, M>`.
    fn check_buffer<T: TensorElement, M: KnownMemory>(&self) -> Result<()> {
        self.check_element::<T>()?;
        if self.memory == M::KIND {
            return self.check_writable();
        }
        let found = self.memory;
        let message = format!("the tensor is in {found:?}Memory, not {:?}Memory", M::KIND);
        Err(Error::invalid(message).with_advice(format!(
            "use it as an `AnyTensor`, or call that type's `into_buffer::<_, {found:?}Memory>`"
        )))
    }

    /// Checks that the tensor, with its memory at `address`, can be a `Tensor<T>`.
    pub(super) fn check_tensor<T: TensorElement>(&self, address: u64) -> Result<()> {
        self.check_buffer::<T, DeviceMemory>()?;
        if self.layout.origin != 0 {
            return Err(Error::new(ErrorKind::Unsupported, "the tensor has a negative stride")
                .with_advice("use it as an `AnyTensor`, or have the producer make it contiguous"));
        }
        Span::<T>::check_alignment(address)
    }
}
