//! The attributes' values that are neither numbers nor flags.

/// Who may use a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ComputeMode {
    /// Any number of processes.
    Default,
    /// None.
    Prohibited,
    /// One process at a time.
    ExclusiveProcess,
}

/// Which devices see writes made by GPUDirect RDMA without a flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RdmaOrdering {
    /// None.
    None,
    /// The one that owns the memory.
    Owner,
    /// All of them.
    AllDevices,
}

/// Where the memory at an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryType {
    /// On the host.
    Host,
    /// On a device. Managed memory counts as this.
    Device,
    /// In an array.
    Array,
    /// On either.
    Unified,
}

/// What a device may do with the memory at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PointerAccess {
    /// Nothing.
    None,
    /// Read it.
    Read,
    /// Read and write it.
    ReadWrite,
}

/// The kinds of handle that memory can be shared with another process by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct HandleTypes {
    /// A POSIX file descriptor.
    pub file_descriptor: bool,
    /// A Windows NT handle.
    pub win32: bool,
    /// A Windows KMT handle.
    pub win32_kmt: bool,
    /// A fabric handle, which can go to another machine.
    pub fabric: bool,
}

/// The ways to flush writes made by GPUDirect RDMA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RdmaFlush {
    /// By a call on the host.
    pub host: bool,
    /// By a memory operation in a stream.
    pub stream: bool,
}

/// The formats that a device decompresses in hardware.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Decompression {
    /// Deflate.
    pub deflate: bool,
    /// Snappy.
    pub snappy: bool,
    /// LZ4.
    pub lz4: bool,
}
