//! Living with other libraries and other processes.

pub(crate) mod dlpack;
mod ipc;
mod raw;

pub use dlpack::Tensor;
pub use ipc::{BufferHandle, EventHandle};
