//! Finding out at run time which kind of memory a buffer is in.

use bytemuck::Pod;

use super::{AnyMemory, ConversionError, SharedBuffer};
use crate::base::error::Error;
use crate::memory::{Buffer, DeviceMemory, ManagedMemory, PinnedMemory, Placement, View};

/// The kind of memory that a buffer or a tensor is in, as a run-time value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// A device's own memory, as [`DeviceMemory`] stands for.
    Device,
    /// Page-locked host memory, as [`PinnedMemory`] stands for.
    Pinned,
    /// Memory that moves to whoever uses it, as [`ManagedMemory`] stands for.
    Managed,
}

/// A [`MemoryKind`] as a type: [`DeviceMemory`], [`PinnedMemory`] or [`ManagedMemory`].
pub trait KnownMemory: Sealed {
    /// This kind of memory as a run-time value.
    const KIND: MemoryKind;
}

pub trait Sealed {}

macro_rules! known_memory {
    ($($memory:ty => $kind:ident),*) => {$(
        impl Sealed for $memory {}

        impl KnownMemory for $memory {
            const KIND: MemoryKind = MemoryKind::$kind;
        }
    )*};
}

known_memory!(DeviceMemory => Device, PinnedMemory => Pinned, ManagedMemory => Managed);

fn kind_of<T>(view: View<'_, T>) -> MemoryKind {
    match view.allocation.placement {
        Placement::Device => MemoryKind::Device,
        Placement::Pinned => MemoryKind::Pinned,
        Placement::Managed => MemoryKind::Managed,
    }
}

impl<T: Pod> Buffer<T, AnyMemory> {
    /// Whether the buffer is in device, pinned or managed memory. Registered memory is pinned.
    pub fn memory_kind(&self) -> MemoryKind {
        kind_of(self.view())
    }

    /// Makes this a buffer of the kind of memory that it is in, with that kind's methods.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if `M` is not its [`memory_kind`](Self::memory_kind).
    pub fn downcast<M: KnownMemory>(self) -> Result<Buffer<T, M>, ConversionError<Self>> {
        let (kind, span) = (self.memory_kind(), self.span);
        if kind == M::KIND {
            return Ok(self.with_span(span));
        }
        let error = Error::invalid(format!("the buffer's memory is {kind:?}, not {:?}", M::KIND));
        Err(ConversionError::new(error.with_advice("`copy` it into a buffer of that kind"), self))
    }
}

impl<T: Pod> SharedBuffer<T, AnyMemory> {
    /// Whether the buffer is in device, pinned or managed memory. Registered memory is pinned.
    pub fn memory_kind(&self) -> MemoryKind {
        kind_of(self.view())
    }
}
