//! One interface over raw driver calls, cuda-core and cudarc, so that a workload is written once.
//!
//! A workload places events as a careful author of raw calls would. The two libraries order work by
//! themselves, and ignore them. Every method panics on a failure.

mod raw_handles;
mod with_cuda_core;
mod with_cudarc;
mod with_raw_calls;

use std::ops::Range;
use std::time::Duration;

pub use with_cuda_core::CudaCore;
pub use with_cudarc::Cudarc;
pub use with_raw_calls::RawCalls;

/// The kernels `nothing` and `spin`, neither of which touches memory.
pub const PTX: &str = include_str!("kernels.ptx");

/// How many events a workload may place at once.
pub const EVENTS: usize = 32;

/// A way to use the first device.
pub trait Api: Sync {
    /// A stream, which is destroyed when it and its buffers are dropped.
    type Stream: Send + Sync;
    /// Bytes of device memory, freed in the order of the stream that allocated them.
    type Buffer: Send + Sync;
    /// Bytes of pinned host memory.
    type Pinned;
    /// An instantiated graph.
    type Graph;

    /// The contender's name in results.
    fn name(&self) -> &'static str;

    /// Readies a thread that uses another thread's streams.
    fn make_context_current(&self) {}

    /// Makes a stream, and readies the calling thread.
    fn stream(&self) -> Self::Stream;

    /// Waits for a stream.
    fn synchronize(&self, stream: &Self::Stream);

    /// Records the hand-placed event with a number below [`EVENTS`].
    fn record(&self, _stream: &Self::Stream, _event: usize) {}

    /// Makes a stream wait for a hand-placed event.
    fn wait(&self, _stream: &Self::Stream, _event: usize) {}

    /// Allocates device memory in a stream's order.
    fn alloc(&self, stream: &Self::Stream, bytes: usize) -> Self::Buffer;

    /// Allocates pinned memory.
    fn alloc_pinned(&self, stream: &Self::Stream, bytes: usize) -> Self::Pinned;

    /// Drops a buffer whose last use is queued on `stream`, which need not have allocated it.
    fn drop_after(&self, _stream: &Self::Stream, buffer: Self::Buffer) {
        drop(buffer);
    }

    /// Copies a slice to a new buffer.
    fn upload(&self, stream: &Self::Stream, from: &[u8]) -> Self::Buffer;

    /// Copies a slice to a buffer of its length.
    fn upload_into(&self, stream: &Self::Stream, from: &[u8], to: &mut Self::Buffer);

    /// Copies pinned memory to a buffer of its length.
    fn upload_pinned(&self, stream: &Self::Stream, from: &Self::Pinned, to: &mut Self::Buffer);

    /// Copies a buffer to a new `Vec`.
    fn download(&self, stream: &Self::Stream, from: &Self::Buffer) -> Vec<u8>;

    /// Copies a buffer to a slice of its length.
    fn download_into(&self, stream: &Self::Stream, from: &Self::Buffer, to: &mut [u8]);

    /// Launches a kernel that ends at once, with two inputs, an output and a scalar.
    fn launch(&self, stream: &Self::Stream, inputs: [&Self::Buffer; 2], output: &mut Self::Buffer);

    /// Launches a kernel that takes `time`, with a buffer as its input.
    fn read_for(&self, stream: &Self::Stream, input: &Self::Buffer, time: Duration);

    /// Launches a kernel that takes `time`, with part of a buffer as its output.
    fn write_for(
        &self,
        stream: &Self::Stream,
        output: &mut Self::Buffer,
        part: Range<usize>,
        time: Duration,
    );

    /// Captures and instantiates what `work` launches on the stream that it is given.
    fn capture(&self, stream: &Self::Stream, work: impl FnOnce(&Self::Stream)) -> Self::Graph;

    /// Replays a graph on the stream that captured it.
    fn replay(&self, stream: &Self::Stream, graph: &mut Self::Graph);
}

/// The three contenders, with their kernels loaded and no stream made.
#[derive(Debug)]
pub struct Peers {
    /// Raw driver calls.
    pub raw: RawCalls,
    /// This workspace's library.
    pub ours: CudaCore,
    /// cudarc with its defaults.
    pub cudarc: Cudarc,
}

impl Peers {
    /// Opens the first device in each way.
    pub fn open() -> Self {
        Self { raw: RawCalls::open(), ours: CudaCore::open(), cudarc: Cudarc::open() }
    }
}
