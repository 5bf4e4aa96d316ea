//! Memory that the device can use.

mod allocation;
mod buffer;
mod span;
mod view;

pub(crate) use allocation::Allocation;
pub use buffer::Buffer;
pub(crate) use span::Span;
pub use view::{View, ViewMut};
