//! The driver's objects, each released by the obvious call when it is dropped.

use std::ffi::c_void;
use std::sync::Arc;

use crate::raw;
use crate::raw::sys;

/// A stream, and an event for it to record after launches.
#[derive(Debug)]
pub struct RawStream {
    /// The driver's handle.
    pub handle: sys::CUstream,
    pub(super) event: sys::CUevent,
}

// SAFETY: the driver's streams and events may be used on any threads at once.
unsafe impl Send for RawStream {}
// SAFETY: as for `Send`.
unsafe impl Sync for RawStream {}

impl Drop for RawStream {
    fn drop(&mut self) {
        // SAFETY: this owns both, and the driver keeps them until their work is done.
        unsafe {
            raw!(cuEventDestroy(self.event));
            raw!(cuStreamDestroy(self.handle));
        }
    }
}

/// Memory from a pool, and the stream that will free it.
#[derive(Debug)]
pub struct RawBuffer {
    /// Its address on the device.
    pub address: u64,
    pub(super) bytes: usize,
    pub(super) stream: Arc<RawStream>,
}

impl Drop for RawBuffer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this owns the memory, and the workload has ordered its uses before the stream.
        unsafe { raw!(cuMemFreeAsync(self.address, self.stream.handle)) };
    }
}

/// Memory from `cuMemHostAlloc`.
#[derive(Debug)]
pub struct RawPinned {
    pub(super) pointer: *mut c_void,
    pub(super) bytes: usize,
}

impl Drop for RawPinned {
    fn drop(&mut self) {
        // SAFETY: this owns the memory, and the call waits for the device.
        unsafe { raw!(cuMemFreeHost(self.pointer)) };
    }
}

/// An instantiated graph.
#[derive(Debug)]
pub struct RawGraph(pub(super) sys::CUgraphExec);

impl Drop for RawGraph {
    fn drop(&mut self) {
        // SAFETY: this owns the graph, and the driver keeps it until its replays are done.
        unsafe { raw!(cuGraphExecDestroy(self.0)) };
    }
}
