//! The workloads' interface, over cudarc.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaSlice, CudaStream, LaunchConfig, PinnedHostSlice,
    PushKernelArg,
};

use super::{Api, PTX};

const ONE_WARP: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (32, 1, 1), shared_mem_bytes: 0 };

/// cudarc, with its event tracking on (the default) or off.
#[derive(Debug)]
pub struct Cudarc {
    context: Arc<CudaContext>,
    nothing: CudaFunction,
    spin: CudaFunction,
}

impl Cudarc {
    pub(super) fn open() -> Self {
        let context = CudaContext::new(0).unwrap();
        let module = context.load_module(PTX.into()).unwrap();
        let [nothing, spin] = ["nothing", "spin"].map(|name| module.load_function(name).unwrap());
        Self { context, nothing, spin }
    }

    /// cudarc with no ordering between streams. It cannot capture a launch otherwise.
    ///
    /// # Safety
    ///
    /// The workload must itself order each copy after a buffer's uses on other streams.
    pub unsafe fn without_tracking() -> Self {
        let cudarc = Self::open();
        // SAFETY: by this function's contract, and since the kernels touch no memory.
        unsafe { cudarc.context.disable_event_tracking() };
        cudarc
    }
}

impl Api for Cudarc {
    type Stream = Arc<CudaStream>;
    type Buffer = CudaSlice<u8>;
    type Pinned = PinnedHostSlice<u8>;
    type Graph = CudaGraph;

    fn name(&self) -> &'static str {
        if self.context.is_event_tracking() { "cudarc" } else { "cudarc, tracking off" }
    }

    fn stream(&self) -> Self::Stream {
        self.context.new_stream().unwrap()
    }

    fn synchronize(&self, stream: &Self::Stream) {
        stream.synchronize().unwrap();
    }

    #[inline]
    fn alloc(&self, stream: &Self::Stream, bytes: usize) -> Self::Buffer {
        // SAFETY: any bits are a valid byte.
        unsafe { stream.alloc(bytes) }.unwrap()
    }

    fn alloc_pinned(&self, _stream: &Self::Stream, bytes: usize) -> Self::Pinned {
        // SAFETY: any bits are a valid byte.
        unsafe { self.context.alloc_pinned(bytes) }.unwrap()
    }

    fn upload(&self, stream: &Self::Stream, from: &[u8]) -> Self::Buffer {
        stream.clone_htod(from).unwrap()
    }

    fn upload_into(&self, stream: &Self::Stream, from: &[u8], to: &mut Self::Buffer) {
        stream.memcpy_htod(from, to).unwrap();
    }

    fn upload_pinned(&self, stream: &Self::Stream, from: &Self::Pinned, to: &mut Self::Buffer) {
        stream.memcpy_htod(from, to).unwrap();
    }

    fn download(&self, stream: &Self::Stream, from: &Self::Buffer) -> Vec<u8> {
        stream.clone_dtoh(from).unwrap()
    }

    fn download_into(&self, stream: &Self::Stream, from: &Self::Buffer, to: &mut [u8]) {
        stream.memcpy_dtoh(from, to).unwrap();
    }

    #[inline]
    fn launch(&self, stream: &Self::Stream, [x, y]: [&Self::Buffer; 2], output: &mut Self::Buffer) {
        let mut builder = stream.launch_builder(&self.nothing);
        // SAFETY: the kernel touches no memory.
        unsafe { builder.arg(x).arg(y).arg(output).arg(&1024_u32).launch(ONE_WARP) }.unwrap();
    }

    fn read_for(&self, stream: &Self::Stream, input: &Self::Buffer, time: Duration) {
        let nanoseconds = time.as_nanos() as u64;
        let mut builder = stream.launch_builder(&self.spin);
        // SAFETY: the kernel touches no memory.
        unsafe { builder.arg(input).arg(&nanoseconds).launch(ONE_WARP) }.unwrap();
    }

    fn write_for(
        &self,
        stream: &Self::Stream,
        output: &mut Self::Buffer,
        part: Range<usize>,
        time: Duration,
    ) {
        let (mut part, nanoseconds) = (output.slice_mut(part), time.as_nanos() as u64);
        let mut builder = stream.launch_builder(&self.spin);
        // SAFETY: the kernel touches no memory.
        unsafe { builder.arg(&mut part).arg(&nanoseconds).launch(ONE_WARP) }.unwrap();
    }

    fn capture(&self, stream: &Self::Stream, work: impl FnOnce(&Self::Stream)) -> CudaGraph {
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
        work(stream);
        // The type has no value for "no flags", and this one changes nothing for kernel nodes.
        let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        stream.end_capture(flags).unwrap().unwrap()
    }

    #[inline]
    fn replay(&self, _stream: &Self::Stream, graph: &mut CudaGraph) {
        graph.launch().unwrap();
    }
}
