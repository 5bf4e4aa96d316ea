//! Owned, typed memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Allocation, Backing, DeviceMemory, Span, View, ViewMut};
use crate::base::error::Result;
use crate::device::Device;
use crate::stream::Stream;

/// Elements that a device can use: the device's `Box<[T]>`. `M` is the kind of memory.
///
/// It may be used on any stream and thread, and dropped at any time: its memory is freed once the
/// work that uses it is done. It is cheapest on the stream that made it, where ordering is free.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut numbers = stream.zeros::<u32>(4)?;
/// stream.fill(numbers.slice_mut(1..3)?, 9)?;
/// assert_eq!(stream.download(&numbers)?, [0, 9, 9, 0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub struct Buffer<T, M = DeviceMemory> {
    pub(crate) span: Span<T>,
    pub(crate) allocation: Arc<Allocation>,
    _memory: PhantomData<fn() -> M>,
}

impl Stream {
    /// A buffer of `len` elements with arbitrary values, such as an earlier buffer left.
    #[doc(alias = "cuMemAllocAsync", alias = "cuMemAlloc")]
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        let allocation = match self.capture_hook() {
            None => Arc::new(Allocation::on_device(self, bytes)?),
            Some(capture) => capture.allocate(bytes)?,
        };
        Span::<T>::check_alignment(allocation.address)?;
        Ok(Buffer { span: Span::new(allocation.address, len), allocation, _memory: PhantomData })
    }

    /// A buffer of `len` elements whose bytes are all zero.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill(buffer.view_mut().cast::<u8>()?, 0)?;
        Ok(buffer)
    }
}

impl<T: Pod, M> Buffer<T, M> {
    /// The first `len` elements of an allocation, if it is aligned for them.
    #[inline]
    pub(crate) fn over(allocation: Allocation, len: usize) -> Result<Self> {
        Span::<T>::check_alignment(allocation.address)?;
        Ok(Self::assemble(allocation, len))
    }

    #[inline]
    pub(super) fn assemble(allocation: Allocation, len: usize) -> Self {
        Self {
            span: Span::new(allocation.address, len),
            allocation: Arc::new(allocation),
            _memory: PhantomData,
        }
    }

    /// One with no bytes.
    pub(super) fn empty(home: &Stream, len: usize) -> Self {
        Self::assemble(Allocation::new(home, 0, Backing::Nothing), len)
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.span.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.span.len == 0
    }

    /// The device that it was made on.
    pub fn device(&self) -> &Device {
        self.allocation.device()
    }

    /// The address of the first element, as a kernel sees it.
    ///
    /// A launch that gets the address this way must name the buffer as [`Indirect`](crate::Indirect).
    pub fn address(&self) -> u64 {
        self.span.address
    }

    /// All of it, for reading.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.into()
    }

    /// All of it, for writing.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.into()
    }

    /// A range of its elements, for reading.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// A range of its elements, for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().slice(range)
    }
}

impl<'a, T, M> From<&'a Buffer<T, M>> for View<'a, T> {
    #[inline(always)]
    fn from(buffer: &'a Buffer<T, M>) -> Self {
        Self { span: buffer.span, allocation: &buffer.allocation }
    }
}

impl<'a, T, M> From<&'a mut Buffer<T, M>> for ViewMut<'a, T> {
    #[inline(always)]
    fn from(buffer: &'a mut Buffer<T, M>) -> Self {
        Self { span: buffer.span, allocation: &buffer.allocation }
    }
}

impl<T, M> fmt::Debug for Buffer<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.span.describe(f, "Buffer", &self.allocation)
    }
}
