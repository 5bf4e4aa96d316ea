//! The workloads' interface, over cuda-core.

use std::ops::Range;
use std::time::Duration;

use cuda_core::{Buffer, Device, GraphExec, Image, Kernel, LaunchConfig, PinnedBuffer, Stream};

use super::{Api, PTX};

/// cuda-core, with its defaults.
#[derive(Debug)]
pub struct CudaCore {
    /// The first device.
    pub device: Device,
    /// The kernel of [`Api::launch`].
    pub nothing: Kernel,
    spin: Kernel,
}

impl CudaCore {
    pub(super) fn open() -> Self {
        let device = Device::new(0).unwrap();
        let module = Image::from_ptx(PTX).unwrap().load(&device).unwrap();
        let [nothing, spin] = ["nothing", "spin"].map(|name| module.kernel(name).unwrap());
        Self { device, nothing, spin }
    }
}

impl Api for CudaCore {
    type Stream = Stream;
    type Buffer = Buffer<u8>;
    type Pinned = PinnedBuffer<u8>;
    type Graph = GraphExec;

    fn name(&self) -> &'static str {
        "cuda-core"
    }

    fn stream(&self) -> Stream {
        self.device.stream().unwrap()
    }

    fn synchronize(&self, stream: &Stream) {
        stream.synchronize().unwrap();
    }

    #[inline]
    fn alloc(&self, stream: &Stream, bytes: usize) -> Buffer<u8> {
        stream.alloc(bytes).unwrap()
    }

    fn alloc_pinned(&self, stream: &Stream, bytes: usize) -> PinnedBuffer<u8> {
        stream.alloc_pinned(bytes).unwrap()
    }

    fn upload(&self, stream: &Stream, from: &[u8]) -> Buffer<u8> {
        stream.upload(from).unwrap()
    }

    fn upload_into(&self, stream: &Stream, from: &[u8], to: &mut Buffer<u8>) {
        stream.upload_into(from, to).unwrap();
    }

    fn upload_pinned(&self, stream: &Stream, from: &PinnedBuffer<u8>, to: &mut Buffer<u8>) {
        stream.copy(from, to).unwrap();
    }

    fn download(&self, stream: &Stream, from: &Buffer<u8>) -> Vec<u8> {
        stream.download(from).unwrap()
    }

    fn download_into(&self, stream: &Stream, from: &Buffer<u8>, to: &mut [u8]) {
        stream.download_into(from, to).unwrap();
    }

    #[inline]
    fn launch(&self, stream: &Stream, [x, y]: [&Buffer<u8>; 2], output: &mut Buffer<u8>) {
        let args = (x, y, output, 1024_u32);
        // SAFETY: the kernel touches no memory.
        unsafe { stream.launch(&self.nothing, LaunchConfig::new(1, 32), args) }.unwrap();
    }

    fn read_for(&self, stream: &Stream, input: &Buffer<u8>, time: Duration) {
        let args = (input, time.as_nanos() as u64);
        // SAFETY: the kernel touches no memory.
        unsafe { stream.launch(&self.spin, LaunchConfig::new(1, 32), args) }.unwrap();
    }

    fn write_for(
        &self,
        stream: &Stream,
        output: &mut Buffer<u8>,
        part: Range<usize>,
        time: Duration,
    ) {
        let args = (output.slice_mut(part).unwrap(), time.as_nanos() as u64);
        // SAFETY: the kernel touches no memory.
        unsafe { stream.launch(&self.spin, LaunchConfig::new(1, 32), args) }.unwrap();
    }

    fn capture(&self, stream: &Stream, work: impl FnOnce(&Stream)) -> GraphExec {
        let graph = stream.capture(|stream| {
            work(stream);
            Ok(())
        });
        graph.unwrap().instantiate().unwrap()
    }

    #[inline]
    fn replay(&self, stream: &Stream, graph: &mut GraphExec) {
        stream.replay(graph).unwrap();
    }
}
