//! Living with other libraries and other processes.

mod dlpack;
mod ipc;
mod raw;

pub(crate) use dlpack::DataType;
pub use dlpack::{Tensor, TensorElement};
pub use ipc::{BufferHandle, EventHandle};
