//! Memory that the device can use.

mod allocation;
mod buffer;
mod growable;
mod host_access;
mod kind;
mod location;
mod managed;
mod pinned;
mod pool;
mod registered;
mod span;
mod view;

pub(crate) use allocation::{Allocation, Attachment, Backing, Placement};
pub use buffer::Buffer;
pub use growable::GrowableBuffer;
pub use host_access::{HostMut, HostRef};
pub use kind::{
    DeviceMemory, GrowableMemory, HostAccessible, ManagedMemory, PinnedMemory, RegisteredMemory,
    ShareableMemory,
};
pub use location::Location;
pub use managed::{Advice, ManagedBuffer};
pub use pinned::PinnedBuffer;
pub use pool::{Pool, PoolOptions, PoolStatistics};
pub(crate) use pool::{StreamCache, after_trimming, with_room};
pub use registered::RegisterError;
pub(crate) use span::Span;
pub use view::{View, ViewMut};
