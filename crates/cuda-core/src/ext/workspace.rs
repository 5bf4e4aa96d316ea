//! Scratch memory for a library's call.

use crate::base::error::Result;
use crate::memory::{ALIGNMENT, Buffer};
use crate::stream::Stream;

/// Scratch device memory with arbitrary contents, taken and given back in stream order.
///
/// Make one for each call, name it as an [`Operand`](super::Operand), and drop it after
/// [`submit`](super::submit). The stream's next call then gets the same memory, and no stream that
/// could overlap does. In a capture it is one of the graph's temporaries.
///
/// ```no_run
/// use cuda_core::ext::{self, Workspace};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut workspace = Workspace::new(&stream, 1000)?;
/// let address = ext::submit(&stream, (&mut workspace,), |_, (scratch,)| Ok(scratch.addr()))?;
/// assert_eq!(address % Workspace::ALIGNMENT, 0);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Workspace {
    /// `None` if it has no bytes, so that a call which needs none pays nothing.
    pub(super) memory: Option<Buffer<u8>>,
}

impl Workspace {
    /// Its address is a multiple of this, which is more than any of NVIDIA's libraries asks.
    pub const ALIGNMENT: usize = ALIGNMENT;

    /// Takes `bytes` from the device's pool. With none, its pointer is null.
    #[inline]
    pub fn new(stream: &Stream, bytes: usize) -> Result<Self> {
        Ok(Self { memory: (bytes > 0).then(|| stream.alloc(bytes)).transpose()? })
    }

    /// Its size.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.memory.as_ref().map_or(0, Buffer::len)
    }
}
