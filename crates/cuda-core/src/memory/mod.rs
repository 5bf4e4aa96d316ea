//! Memory that the device can use.

mod allocation;
mod buffer;
mod location;
mod span;
mod view;

pub(crate) use allocation::Allocation;
pub use buffer::Buffer;
pub use location::Location;
pub(crate) use span::Span;
pub use view::{View, ViewMut};
