//! Device memory for other processes, by file descriptor or fabric handle, and multicast memory.
//!
//! One process makes an [`IpcMemory`], and sends its [`IpcHandle`] once. Every process that has
//! imported it keeps it alive, so none depends on another's staying. An [`IpcPool`] hands out
//! parts of one as buffers, which the others then find by their offsets.
//!
//! ```no_run
//! use cuda_core::sharing::{HandleKind, IpcMemory, IpcPool};
//!
//! # let device = cuda_core::Device::new(0)?;
//! # let stream = device.stream()?;
//! let pool = IpcPool::new(&device, 1 << 30, HandleKind::FileDescriptor)?;
//! let handle = pool.export()?;
//! let mut batch = pool.alloc::<f32>(&stream, 1024)?;
//! stream.fill(&mut batch, 1.0)?;
//! stream.synchronize()?;
//! let offset = pool.offset_of(&batch)?;
//!
//! // In the other process, which was sent the handle and the offset:
//! // SAFETY: the owner has finished with the batch, and keeps it until we have.
//! let batch = unsafe {
//!     IpcMemory::import(&device, &handle, 1 << 30)?.buffer::<f32>(&stream, offset, 1024)?
//! };
//! # Ok::<(), cuda_core::Error>(())
//! ```

mod handle;
mod mapping;
mod memory;
mod multicast;
mod pool;

pub use handle::{HandleKind, IpcHandle};
pub use memory::IpcMemory;
pub use multicast::{MulticastBuffer, MulticastMemory, MulticastTeam};
pub use pool::IpcPool;
