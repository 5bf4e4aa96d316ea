//! Memory that the device can use.

mod allocation;
mod buffer;
pub(crate) mod deferred;
mod growable;
pub(crate) mod heap;
mod host_access;
pub(crate) mod housekeeping;
mod kind;
mod location;
mod managed;
mod managed_batch;
mod pinned;
mod plain;
mod pool;
mod registered;
mod span;
pub mod storage;
mod view;
pub(crate) mod virtual_memory;

pub(crate) use allocation::{Allocation, Attachment, Backing, Placement};
pub use buffer::Buffer;
pub(crate) use buffer::{DroppedParts, PartGuard};
pub use growable::GrowableBuffer;
pub use host_access::{HostMut, HostRef};
pub use kind::{
    DeviceMemory, GrowableMemory, HostAccessible, ManagedMemory, PinnedMemory, RegisteredMemory,
    ShareableMemory,
};
pub use location::Location;
pub use managed::{Advice, ManagedBuffer};
pub use pinned::PinnedBuffer;
pub(crate) use plain::PlainMemory;
pub(crate) use pool::{ALIGNMENT, PoolHandle, RawPool, StagingBlock};
pub use pool::{Pool, PoolOptions, PoolStatistics};
pub use registered::RegisterError;
pub(crate) use span::Span;
pub use view::{View, ViewMut};
