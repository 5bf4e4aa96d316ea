//! Living with other libraries and other processes.

mod any_memory;
mod default_streams;
pub(crate) mod dlpack;
mod ipc;
mod modules;
mod raw;

pub use dlpack::Tensor;
pub use ipc::{BufferHandle, EventHandle};
