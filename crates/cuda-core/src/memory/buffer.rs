//! Owned, typed memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;

use super::{Allocation, Backing, DeviceMemory, Placement, Span, View, ViewMut};
use crate::base::error::Result;
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::lock;
use crate::device::Device;
use crate::memory::pool::PoolHandle;
use crate::stream::{KeepAlive, Stream};

/// Elements that a device can use: the device's `Box<[T]>`. `M` is the kind of memory.
///
/// It may be used on any stream and thread, and dropped at any time: its memory is freed once the
/// work that uses it is done.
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
    /// Present if the buffer is a capture's temporary, or was split from one.
    pub(super) part: Option<Arc<PartGuard>>,
    _memory: PhantomData<fn() -> M>,
}

/// The parts of shared allocations whose buffers have been dropped.
pub(crate) type DroppedParts = Mutex<Vec<ByteRange>>;

/// Adds a part to a list when its last buffer is dropped, if the list is still wanted.
#[derive(Debug)]
pub(crate) struct PartGuard {
    pub(crate) range: ByteRange,
    pub(crate) dropped: Weak<DroppedParts>,
    /// What keeps the part's whole pages mapped.
    pub(crate) _pages: Option<KeepAlive>,
}

// What it keeps alive is only ever dropped.
impl std::panic::RefUnwindSafe for PartGuard {}

impl Drop for PartGuard {
    fn drop(&mut self) {
        if let Some(dropped) = self.dropped.upgrade().filter(|_| !fork::is_child()) {
            lock(&dropped).push(self.range);
        }
    }
}

impl Stream {
    /// A buffer of `len` elements with arbitrary values, such as an earlier buffer left.
    #[doc(alias = "cuMemAllocAsync", alias = "cuMemAlloc")]
    #[inline]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        if bytes == 0 {
            return Ok(Buffer::empty(self, Placement::Device, len));
        }
        match self.recorder() {
            None => {
                let pool = PoolHandle::Own(self.device().pool()?.raw());
                Buffer::over(pool.allocate(self, bytes)?, len)
            }
            Some(recorder) => recorder.allocate(bytes)?.into_elements(len),
        }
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
    pub(crate) fn over(allocation: impl Into<Arc<Allocation>>, len: usize) -> Result<Self> {
        let allocation = allocation.into();
        Span::<T>::check_alignment(allocation.address)?;
        Ok(Self::assemble(allocation, len))
    }

    #[inline]
    pub(super) fn assemble(allocation: impl Into<Arc<Allocation>>, len: usize) -> Self {
        let allocation = allocation.into();
        Self {
            span: Span::new(allocation.address, len),
            allocation,
            part: None,
            _memory: PhantomData,
        }
    }

    /// The same memory as `len` elements of another type, which it has room for.
    fn into_elements<U>(self, len: usize) -> Result<Buffer<U, M>> {
        Span::<U>::check_alignment(self.span.address)?;
        let span = Span::new(self.span.address, len);
        Ok(self.with_span(span))
    }

    /// The same bytes as another element type and kind of memory, which the caller knows them to be.
    pub(crate) fn reinterpret<U, N>(self) -> Result<Buffer<U, N>> {
        self.span.cast().map(|span| self.with_span(span))
    }

    /// Some of the same bytes, in a kind of memory that the caller knows them to be.
    #[inline]
    pub(crate) fn with_span<U, N>(self, span: Span<U>) -> Buffer<U, N> {
        Buffer { span, allocation: self.allocation, part: self.part, _memory: PhantomData }
    }

    /// A second buffer in the same allocation, over elements that this one has just given up.
    pub(super) fn another_over(&self, span: Span<T>) -> Self {
        let allocation = Arc::clone(&self.allocation);
        Self { span, allocation, part: self.part.clone(), _memory: PhantomData }
    }

    /// A buffer with no bytes.
    pub(super) fn empty(home: &Stream, placement: Placement, len: usize) -> Self {
        Self::assemble(Allocation::new(home, 0, placement, Backing::Nothing, &[]), len)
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

    /// The device that this buffer was made on.
    pub fn device(&self) -> &Device {
        self.allocation.device()
    }

    /// The address of the first element, as a kernel sees it.
    ///
    /// A launch that gets the address this way must name the buffer as [`Indirect`](crate::Indirect).
    pub fn address(&self) -> u64 {
        self.span.address
    }

    /// A view of the whole buffer, for reading.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.into()
    }

    /// A view of the whole buffer, for writing.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.into()
    }

    /// A view of a range of elements, for reading.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// A view of a range of elements, for writing.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().slice(range)
    }
}

impl Buffer<u8> {
    /// A buffer over a part of an allocation that no other buffer has.
    pub(crate) fn of_part(allocation: Arc<Allocation>, part: PartGuard) -> Self {
        let span = Span::new(part.range.start, part.range.len());
        Self { span, allocation, part: Some(Arc::new(part)), _memory: PhantomData }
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
