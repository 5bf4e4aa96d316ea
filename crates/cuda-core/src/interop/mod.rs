//! Living with other libraries and other processes.

mod dlpack;
mod ipc;
mod raw;

pub use dlpack::Tensor;
pub use ipc::{BufferHandle, EventHandle};
