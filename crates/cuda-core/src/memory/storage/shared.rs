//! A range of a buffer with any number of owners, which only read it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

use super::{AnyMemory, ConversionError, Divisible};
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::memory::{Buffer, DeviceMemory, HostAccessible, HostRef, Span, View, ViewMut};

/// A handle to a range of a buffer, which can be read and is cheap to clone: the device's `Arc<[T]>`.
///
/// A reference to one goes wherever a reference to a [`Buffer`] does. Its clones and slices keep all
/// of the buffer alive.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let weights = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?.into_shared();
/// let second_row = weights.slice(2..)?;
/// drop(weights);
/// assert_eq!(stream.download(&second_row)?, [3.0, 4.0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub struct SharedBuffer<T, M = DeviceMemory> {
    span: Span<T>,
    storage: Arc<Storage>,
    _memory: PhantomData<fn() -> M>,
}

/// What the handles share. An allocation's own count would not do: other parts and graphs have it too.
struct Storage {
    bytes: Buffer<u8, AnyMemory>,
    is_writable: bool,
}

impl<T: Pod, M> Buffer<T, M> {
    /// Makes this buffer read-only, in return for handles that are cheap to clone and to slice.
    pub fn into_shared(self) -> SharedBuffer<T, M> {
        SharedBuffer::new(self, true)
    }
}

impl<T: Pod, M> SharedBuffer<T, M> {
    /// Unless `is_writable`, not even the only handle can write.
    pub(in crate::memory) fn new(buffer: Buffer<T, M>, is_writable: bool) -> Self {
        let span = buffer.span;
        let bytes = buffer.with_span(Span::new(span.address, span.bytes()));
        Self { span, storage: Arc::new(Storage { bytes, is_writable }), _memory: PhantomData }
    }

    fn handle_to<U, N>(&self, span: Span<U>) -> SharedBuffer<U, N> {
        SharedBuffer { span, storage: Arc::clone(&self.storage), _memory: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.span.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.span.len == 0
    }

    /// The device that the buffer was made on.
    pub fn device(&self) -> &Device {
        self.storage.bytes.device()
    }

    /// The address of the first element; see [`Buffer::address`].
    pub fn address(&self) -> u64 {
        self.span.address
    }

    /// A view of this handle's elements, for reading.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.into()
    }

    /// Another handle, to a range of this one's elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(self.handle_to(self.span.slice(range)?))
    }

    /// Forgets the kind of the memory, as [`Buffer::into_any`] does.
    pub fn into_any(self) -> SharedBuffer<T, AnyMemory> {
        self.handle_to(self.span)
    }

    /// A view for writing, if no other handle shares the buffer and its memory is not read-only.
    ///
    /// Work that other handles queued may still be running. A write is ordered after it.
    pub fn get_mut(&mut self) -> Option<ViewMut<'_, T>> {
        let storage = Arc::get_mut(&mut self.storage).filter(|storage| storage.is_writable)?;
        Some(ViewMut { span: self.span, allocation: &storage.bytes.allocation })
    }
}

impl<T: Pod, M: Divisible> SharedBuffer<T, M> {
    /// Another handle to the same bytes, as another type, if their size and alignment allow.
    pub fn cast<U: Pod>(&self) -> Result<SharedBuffer<U, M>> {
        Ok(self.handle_to(self.span.cast()?))
    }

    /// This handle's elements as an owned buffer again.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if another handle shares the buffer, or its memory is read-only.
    #[doc(alias = "try_unwrap")]
    pub fn into_buffer(self) -> Result<Buffer<T, M>, ConversionError<Self>> {
        let refusal = |message, shared| {
            let error = Error::invalid(message).with_advice("make a copy with `Stream::duplicate`");
            ConversionError::new(error, shared)
        };
        if !self.storage.is_writable {
            return Err(refusal("the buffer's memory is read-only", self));
        }
        let Self { span, storage, _memory } = self;
        match Arc::try_unwrap(storage) {
            Ok(storage) => Ok(storage.bytes.with_span(span)),
            Err(storage) => {
                Err(refusal("another handle shares the buffer", Self { span, storage, _memory }))
            }
        }
    }
}

impl<T: Pod, M: HostAccessible> SharedBuffer<T, M> {
    /// Waits for the work that writes these elements, and lends them to the host.
    pub fn read(&self) -> Result<HostRef<'_, T>> {
        HostRef::new(self.span, self.view().used())
    }
}

impl<T: Pod, M> Clone for SharedBuffer<T, M> {
    fn clone(&self) -> Self {
        self.handle_to(self.span)
    }
}

impl<'a, T, M> From<&'a SharedBuffer<T, M>> for View<'a, T> {
    #[inline(always)]
    fn from(shared: &'a SharedBuffer<T, M>) -> Self {
        Self { span: shared.span, allocation: &shared.storage.bytes.allocation }
    }
}

impl<T, M> fmt::Debug for SharedBuffer<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.span.describe(f, "SharedBuffer", &self.storage.bytes.allocation)
    }
}
