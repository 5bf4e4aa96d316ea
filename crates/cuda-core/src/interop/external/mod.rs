//! Memory and semaphores that Vulkan, wgpu or Direct3D 12 has exported.
//!
//! [`ExternalMemory`] gives ordinary buffers and arrays, with no copy. The two APIs take turns by a
//! [`TimelineSemaphore`] or by two [`BinarySemaphore`]s. Name the shared buffers in each wait and
//! signal, and their uses on every stream fall between the two.
//!
//! ```no_run
//! # #[cfg(unix)]
//! # fn f(stream: cuda_core::Stream, memory: std::os::fd::OwnedFd, semaphore: std::os::fd::OwnedFd) -> cuda_core::Result<()> {
//! use cuda_core::external::{ExternalMemory, MemoryHandle, SemaphoreHandle, TimelineSemaphore};
//!
//! // SAFETY: Vulkan exported these on the same GPU, and uses the memory only in its turns.
//! let (mut vertices, mut turn) = unsafe {
//!     let memory = ExternalMemory::import(stream.device(), MemoryHandle::OpaqueFd(memory), 4096)?;
//!     let turn = TimelineSemaphore::import(stream.device(), SemaphoreHandle::OpaqueFd(semaphore))?;
//!     (memory.buffer::<f32>(&stream, 0, 1024)?, turn)
//! };
//! turn.wait(&stream, 1, (&mut vertices,))?;
//! stream.fill(&mut vertices, 0.5)?;
//! turn.signal(&stream, 2, (&mut vertices,))?;
//! # Ok(())
//! # }
//! ```

mod handle;
mod memory;
mod semaphore;

pub use handle::{MemoryHandle, SemaphoreHandle};
pub use memory::{ExternalMemory, ImageLayout};
pub use semaphore::{BinarySemaphore, TimelineSemaphore};
