//! The attributes' values that are neither numbers nor flags.

/// Who may use a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ComputeMode {
    /// Any number of processes may use the device.
    Default,
    /// No process may use the device.
    Prohibited,
    /// One process at a time may use the device.
    ExclusiveProcess,
}

/// Which devices see writes made by GPUDirect RDMA without a flush.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RdmaOrdering {
    /// No device sees the writes without a flush.
    None,
    /// The device that owns the memory sees the writes.
    Owner,
    /// Every device sees the writes.
    AllDevices,
}

/// Where the memory at an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryType {
    /// The memory is the host's.
    Host,
    /// The memory is a device's. Managed memory counts as this.
    Device,
    /// The memory is a CUDA array's.
    Array,
    /// The memory may be the host's or a device's.
    Unified,
}

/// What a device may do with the memory at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PointerAccess {
    /// The device may not use the memory.
    None,
    /// The device may only read the memory.
    Read,
    /// The device may read and write the memory.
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
    /// Whether `cuFlushGPUDirectRDMAWrites` on the host can flush the writes.
    pub host: bool,
    /// Whether a memory operation in a stream can flush the writes.
    pub stream: bool,
}

/// The formats that a device decompresses in hardware.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Decompression {
    /// Whether the device decompresses Deflate.
    pub deflate: bool,
    /// Whether the device decompresses Snappy.
    pub snappy: bool,
    /// Whether the device decompresses LZ4.
    pub lz4: bool,
}
