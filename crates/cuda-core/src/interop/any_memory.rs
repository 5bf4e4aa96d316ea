//! Finding out which kind of memory a buffer is in, by the kinds that DLPack has too.

use bytemuck::Pod;

use super::dlpack::{MemoryKind, TensorMemory};
use crate::base::error::Error;
use crate::memory::storage::{AnyMemory, Refusal, SharedBuffer};
use crate::memory::{Buffer, Placement, View};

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
    pub fn downcast<M: TensorMemory>(self) -> Result<Buffer<T, M>, Refusal<Self>> {
        let (kind, span) = (self.memory_kind(), self.span);
        if kind == M::KIND {
            return Ok(self.with_span(span));
        }
        let error = Error::invalid(format!("the buffer's memory is {kind:?}, not {:?}", M::KIND));
        Err(Refusal::new(error.advise("`copy` it into a buffer of that kind"), self))
    }
}

impl<T: Pod> SharedBuffer<T, AnyMemory> {
    /// Whether the buffer is in device, pinned or managed memory. Registered memory is pinned.
    pub fn memory_kind(&self) -> MemoryKind {
        kind_of(self.view())
    }
}
