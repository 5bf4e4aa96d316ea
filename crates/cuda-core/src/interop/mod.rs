//! Living with other libraries and other processes.

mod default_streams;
pub(crate) mod dlpack;
pub mod external;
mod ipc;
mod modules;
pub mod opengl;
mod raw;
mod shared_object;
pub mod sharing;

pub use dlpack::Tensor;
pub use ipc::{BufferHandle, EventHandle};
