//! What a copy can be told.

use bytemuck::Pod;

use crate::base::error::Result;
use crate::device::Device;
use crate::ffi::newest::{CUmemcpyAttributes, CUmemcpyFlags, CUmemcpySrcAccessOrder as Order};
use crate::memory::storage::SharedBuffer;
use crate::memory::{Buffer, Location, View, ViewMut};

/// When a copy may read its source.
///
/// Each leaves the driver more or less freedom. Under none does a copy miss an earlier write to a
/// buffer, or read a slice after the call has returned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SourceOrder {
    /// In its turn in the stream.
    #[default]
    Stream,
    /// Before the call returns.
    DuringCall,
    /// At any time.
    Any,
}

/// Options for [`Stream::copy_with`](crate::Stream::copy_with) and
/// [`Stream::copy_batch`](crate::Stream::copy_batch).
///
/// The order is a guarantee, and is kept on every driver. The rest are hints, which a driver that
/// predates them does not get.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CopyOptions {
    pub(super) order: SourceOrder,
    source_hint: Option<Location>,
    destination_hint: Option<Location>,
    overlap: bool,
}

impl CopyOptions {
    /// Stream order, and no hints.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets when the source may be read.
    pub fn source_order(self, order: SourceOrder) -> Self {
        Self { order, ..self }
    }

    /// Says where a source that can move, such as managed memory, probably is.
    pub fn source_hint(self, location: impl Into<Location>) -> Self {
        Self { source_hint: Some(location.into()), ..self }
    }

    /// Says where a destination that can move probably is.
    pub fn destination_hint(self, location: impl Into<Location>) -> Self {
        Self { destination_hint: Some(location.into()), ..self }
    }

    /// Asks for a way of copying that leaves the multiprocessors to kernels.
    pub fn overlap_with_compute(self, overlap: bool) -> Self {
        Self { overlap, ..self }
    }

    /// The attributes for a source that is a buffer, and for one that is a slice.
    pub(super) fn to_raw(&self, device: &Device) -> Result<[CUmemcpyAttributes; 2]> {
        let hint = |location: &Option<Location>| {
            location
                .as_ref()
                .map_or(Ok(None), |location| location.to_hint(device))
                .map(Option::unwrap_or_default)
        };
        let mut buffer = CUmemcpyAttributes::default();
        (buffer.srcLocHint, buffer.dstLocHint) =
            (hint(&self.source_hint)?, hint(&self.destination_hint)?);
        buffer.flags = if self.overlap {
            CUmemcpyFlags::CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE.0
        } else {
            0
        };
        // A buffer may have writes queued, which only stream order waits for.
        buffer.srcAccessOrder = Order::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
        let mut slice = buffer;
        slice.srcAccessOrder = match self.order {
            // Told "during the call", the 13.0 driver writes pinned memory ahead of the stream's
            // earlier work. The call waits for a slice's copy, which keeps that promise too.
            SourceOrder::Stream | SourceOrder::DuringCall => {
                Order::CU_MEMCPY_SRC_ACCESS_ORDER_STREAM
            }
            SourceOrder::Any => Order::CU_MEMCPY_SRC_ACCESS_ORDER_ANY,
        };
        Ok([buffer, slice])
    }
}

/// What a copy with options reads: a buffer, a view, or a slice of ordinary host memory.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Source<'a, T> {
    /// A part of a buffer.
    View(View<'a, T>),
    /// A slice, which the copy is done with when the call returns.
    Slice(&'a [T]),
}

impl<'a, T: Pod> Source<'a, T> {
    pub(crate) fn len(self) -> usize {
        match self {
            Self::View(view) => view.len(),
            Self::Slice(slice) => slice.len(),
        }
    }

    /// `T` must have a size.
    pub(super) fn bytes(self) -> Result<Source<'a, u8>> {
        Ok(match self {
            Self::View(view) => Source::View(view.cast()?),
            Self::Slice(slice) => Source::Slice(bytemuck::cast_slice(slice)),
        })
    }
}

impl<'a, T> From<View<'a, T>> for Source<'a, T> {
    fn from(view: View<'a, T>) -> Self {
        Self::View(view)
    }
}

impl<'a, T> From<&'a View<'_, T>> for Source<'a, T> {
    fn from(view: &'a View<'_, T>) -> Self {
        Self::View(view.into())
    }
}

impl<'a, T> From<ViewMut<'a, T>> for Source<'a, T> {
    fn from(view: ViewMut<'a, T>) -> Self {
        Self::View(view.into())
    }
}

impl<'a, T> From<&'a ViewMut<'_, T>> for Source<'a, T> {
    fn from(view: &'a ViewMut<'_, T>) -> Self {
        Self::View(view.into())
    }
}

impl<'a, T, M> From<&'a Buffer<T, M>> for Source<'a, T> {
    fn from(buffer: &'a Buffer<T, M>) -> Self {
        Self::View(buffer.into())
    }
}

impl<'a, T, M> From<&'a SharedBuffer<T, M>> for Source<'a, T> {
    fn from(shared: &'a SharedBuffer<T, M>) -> Self {
        Self::View(shared.into())
    }
}

impl<'a, T> From<&'a [T]> for Source<'a, T> {
    fn from(slice: &'a [T]) -> Self {
        Self::Slice(slice)
    }
}

impl<'a, T> From<&'a Vec<T>> for Source<'a, T> {
    fn from(vector: &'a Vec<T>) -> Self {
        Self::Slice(vector)
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for Source<'a, T> {
    fn from(array: &'a [T; N]) -> Self {
        Self::Slice(array)
    }
}
