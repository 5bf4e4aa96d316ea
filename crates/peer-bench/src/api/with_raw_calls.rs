//! The workloads' interface, over raw driver calls with hand-placed events.

use std::ffi::{CString, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::raw_handles::{RawBuffer, RawGraph, RawPinned, RawStream};
use super::{Api, EVENTS, PTX};
use crate::raw;
use crate::raw::sys::{self, CUmemPool_attribute};

/// Raw driver calls, allocating from a pool that keeps all its memory. Its handles live for good.
#[derive(Clone, Debug)]
pub struct RawCalls {
    context: sys::CUcontext,
    pool: sys::CUmemoryPool,
    nothing: sys::CUfunction,
    spin: sys::CUfunction,
    events: [sys::CUevent; EVENTS],
    records_after_launch: bool,
}

// SAFETY: these handles may be used on any threads at once.
unsafe impl Sync for RawCalls {}

fn new_event() -> sys::CUevent {
    // SAFETY: the call writes only its result.
    unsafe { raw!(get cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING.0)) }
}

/// A pointer to a kernel's argument or a pool's attribute, which the driver only reads.
fn pointer_to<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

/// Launches one warp.
///
/// # Safety
///
/// `values` must point at the kernel's arguments.
#[inline]
unsafe fn launch(stream: &RawStream, kernel: sys::CUfunction, values: &mut [*mut c_void]) {
    let (stream, values) = (stream.handle, values.as_mut_ptr());
    // SAFETY: by this function's contract, and since the kernels touch no memory.
    unsafe { raw!(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, values, ptr::null_mut())) };
}

impl RawCalls {
    pub(super) fn open() -> Self {
        let ptx = CString::new(PTX).unwrap();
        let mut properties = sys::CUmemPoolProps::default();
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        // SAFETY: each call writes only its result, and each attribute's value has its type.
        unsafe {
            raw!(cuInit(0));
            let context = raw!(get cuDevicePrimaryCtxRetain(0));
            raw!(cuCtxSetCurrent(context));
            let pool = raw!(get cuMemPoolCreate(&properties));
            let threshold = CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            raw!(cuMemPoolSetAttribute(pool, threshold, pointer_to(&u64::MAX)));
            // Otherwise the pool may add waits between streams that no hand placed.
            let waits = CUmemPool_attribute::CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
            raw!(cuMemPoolSetAttribute(pool, waits, pointer_to(&0_i32)));
            let module = raw!(get cuModuleLoadData(ptx.as_ptr().cast()));
            Self {
                context,
                pool,
                nothing: raw!(get cuModuleGetFunction(module, c"nothing".as_ptr())),
                spin: raw!(get cuModuleGetFunction(module, c"spin".as_ptr())),
                events: [(); EVENTS].map(|()| new_event()),
                records_after_launch: false,
            }
        }
    }

    /// The same calls with an event after each [`Api::launch`], for another stream to wait on.
    pub fn with_an_event_after_each_launch(&self) -> Self {
        Self { records_after_launch: true, ..self.clone() }
    }

    /// Waits for the device, and gives back what this pool and the default one, cudarc's, keep.
    pub fn trim_driver_pools(&self) {
        // SAFETY: only idle memory is released.
        unsafe {
            raw!(cuCtxSynchronize());
            raw!(cuMemPoolTrimTo(self.pool, 0));
            raw!(cuMemPoolTrimTo(raw!(get cuDeviceGetDefaultMemPool(0)), 0));
        }
    }

    fn spin(&self, stream: &RawStream, address: u64, time: Duration) {
        let nanoseconds = time.as_nanos() as u64;
        // SAFETY: the kernel takes these two.
        unsafe { launch(stream, self.spin, &mut [pointer_to(&address), pointer_to(&nanoseconds)]) };
    }
}

impl Api for RawCalls {
    type Stream = Arc<RawStream>;
    type Buffer = RawBuffer;
    type Pinned = RawPinned;
    type Graph = RawGraph;

    fn name(&self) -> &'static str {
        if self.records_after_launch { "raw, with an event after each" } else { "raw" }
    }

    fn make_context_current(&self) {
        // SAFETY: the context lives for good.
        unsafe { raw!(cuCtxSetCurrent(self.context)) };
    }

    fn stream(&self) -> Self::Stream {
        Arc::new(RawStream { handle: raw::stream(), event: new_event() })
    }

    fn synchronize(&self, stream: &Self::Stream) {
        // SAFETY: the stream is alive.
        unsafe { raw!(cuStreamSynchronize(stream.handle)) };
    }

    fn record(&self, stream: &Self::Stream, event: usize) {
        // SAFETY: both are alive.
        unsafe { raw!(cuEventRecord(self.events[event], stream.handle)) };
    }

    fn wait(&self, stream: &Self::Stream, event: usize) {
        // SAFETY: both are alive.
        unsafe { raw!(cuStreamWaitEvent(stream.handle, self.events[event], 0)) };
    }

    #[inline]
    fn alloc(&self, stream: &Self::Stream, bytes: usize) -> RawBuffer {
        // SAFETY: the call writes only its result.
        let address = unsafe { raw!(get cuMemAllocFromPoolAsync(bytes, self.pool, stream.handle)) };
        RawBuffer { address, bytes, stream: Arc::clone(stream) }
    }

    fn alloc_pinned(&self, _stream: &Self::Stream, bytes: usize) -> RawPinned {
        // SAFETY: the call writes only its result.
        RawPinned { pointer: unsafe { raw!(get cuMemHostAlloc(bytes, 0)) }, bytes }
    }

    fn drop_after(&self, stream: &Self::Stream, mut buffer: RawBuffer) {
        buffer.stream = Arc::clone(stream);
    }

    fn upload(&self, stream: &Self::Stream, from: &[u8]) -> RawBuffer {
        let mut buffer = self.alloc(stream, from.len());
        self.upload_into(stream, from, &mut buffer);
        buffer
    }

    fn upload_into(&self, stream: &Self::Stream, from: &[u8], to: &mut RawBuffer) {
        assert_eq!(from.len(), to.bytes);
        let from = from.as_ptr().cast();
        // SAFETY: both are this long, and the driver has read pageable memory when it returns.
        unsafe { raw!(cuMemcpyHtoDAsync(to.address, from, to.bytes, stream.handle)) };
    }

    fn upload_pinned(&self, stream: &Self::Stream, from: &RawPinned, to: &mut RawBuffer) {
        assert_eq!(from.bytes, to.bytes);
        // SAFETY: both are this long, and freeing the pinned memory waits for the device.
        unsafe { raw!(cuMemcpyHtoDAsync(to.address, from.pointer, to.bytes, stream.handle)) };
    }

    fn download(&self, stream: &Self::Stream, from: &RawBuffer) -> Vec<u8> {
        let mut values = Vec::<u8>::with_capacity(from.bytes);
        let to = values.as_mut_ptr().cast();
        // SAFETY: there is room, and the driver has written pageable memory when it returns.
        unsafe {
            raw!(cuMemcpyDtoHAsync(to, from.address, from.bytes, stream.handle));
            values.set_len(from.bytes);
        }
        values
    }

    fn download_into(&self, stream: &Self::Stream, from: &RawBuffer, to: &mut [u8]) {
        assert_eq!(from.bytes, to.len());
        let to = to.as_mut_ptr().cast();
        // SAFETY: both are this long, and the driver has written pageable memory when it returns.
        unsafe { raw!(cuMemcpyDtoHAsync(to, from.address, from.bytes, stream.handle)) };
    }

    #[inline]
    fn launch(&self, stream: &Self::Stream, [x, y]: [&RawBuffer; 2], output: &mut RawBuffer) {
        let [x, y, z] = [x, y, &*output].map(|buffer| pointer_to(&buffer.address));
        // SAFETY: the kernel takes these four, and the event is alive.
        unsafe {
            launch(stream, self.nothing, &mut [x, y, z, pointer_to(&1024_u32)]);
            if self.records_after_launch {
                raw!(cuEventRecord(stream.event, stream.handle));
            }
        }
    }

    fn read_for(&self, stream: &Self::Stream, input: &RawBuffer, time: Duration) {
        self.spin(stream, input.address, time);
    }

    fn write_for(
        &self,
        stream: &Self::Stream,
        output: &mut RawBuffer,
        part: Range<usize>,
        time: Duration,
    ) {
        self.spin(stream, output.address + part.start as u64, time);
    }

    fn capture(&self, stream: &Self::Stream, work: impl FnOnce(&Self::Stream)) -> RawGraph {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the stream is alive.
        unsafe { raw!(cuStreamBeginCapture(stream.handle, mode)) };
        work(stream);
        let mut graph = ptr::null_mut();
        // SAFETY: each call writes only its result, and an instance does not need its graph.
        unsafe {
            raw!(cuStreamEndCapture(stream.handle, &mut graph));
            let instance = raw!(get cuGraphInstantiateWithFlags(graph, 0));
            raw!(cuGraphDestroy(graph));
            RawGraph(instance)
        }
    }

    #[inline]
    fn replay(&self, stream: &Self::Stream, graph: &mut RawGraph) {
        // SAFETY: both are alive, and the kernels touch no memory.
        unsafe { raw!(cuGraphLaunch(graph.0, stream.handle)) };
    }
}
