//! Telling the fake driver what a program asks for, so that it can find needless waits, and accesses
//! outside a view. On a real driver, none of this does anything.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use cuda_core::{Device, Stream};
use fake_driver::{
    BufferKind, DeclaredBuffer, HostWait, OpenRequest, ProgramStream, Request, Scratch, Use,
};

use super::model::Cells;
use super::{Outcome, World};

/// A stream, and the fake's name for it. A capture's stream has the name of its origin.
#[derive(Clone)]
pub struct DeclaredStream {
    pub stream: Stream,
    pub declared: Option<ProgramStream>,
}

impl Deref for DeclaredStream {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

/// Where a buffer's cells are.
#[derive(Clone, Debug)]
pub struct Layout {
    pub first_cell: u64,
    pub bytes_per_cell: u64,
    pub kind: BufferKind,
    /// The buffer counts as live for as long as the program, or a graph's effect, has its cells.
    #[allow(dead_code, reason = "it is there to be dropped")]
    pub declaration: Option<Arc<DeclaredBuffer>>,
}

/// A write of something that is not memory, but that orders all who write it.
pub fn new_exclusive_use() -> Use {
    static NEXT_ADDRESS: AtomicU64 = AtomicU64::new(1 << 63);
    let address = NEXT_ADDRESS.fetch_add(1, Ordering::Relaxed);
    Use { range: address..address + 1, writes: true }
}

/// An operation whose views are all on the host may go by way of device memory.
pub fn scratch_among(views: &[&Cells], otherwise: Scratch) -> Scratch {
    if views.iter().all(|cells| cells.is_on_host()) { Scratch::Device } else { otherwise }
}

impl World<'_> {
    pub(super) fn new_stream(&self, device: &Device) -> Outcome<DeclaredStream> {
        let stream = self.insist(|| device.stream())?;
        let declared = self.machine.fake.as_ref().map(|fake| fake.declare_new_stream());
        Ok(DeclaredStream { stream, declared })
    }

    /// Declares a new buffer of `words`, whose cells start at `first_word`.
    pub(super) fn declare(
        &self,
        stream: &DeclaredStream,
        kind: BufferKind,
        (address, words): (u64, usize),
        first_word: usize,
    ) -> Cells {
        let bytes = |words: usize| (words * size_of::<u32>()) as u64;
        let declaration = self.machine.fake.as_ref().zip(stream.declared).map(|(fake, stream)| {
            Arc::new(fake.declare_buffer(address..address + bytes(words), kind, stream))
        });
        let first_cell = address + bytes(first_word);
        Cells::arbitrary(Layout {
            first_cell,
            bytes_per_cell: bytes(self.words_per_cell),
            kind,
            declaration,
        })
    }

    pub(super) fn open(&self, request: Request) -> Option<OpenRequest> {
        self.machine.fake.as_ref().map(|fake| fake.request(request))
    }

    /// A request on no stream. With `Never`, it is for allocations and drops.
    pub(super) fn on_host(&self, host_wait: HostWait, uses: Vec<Use>) -> Option<OpenRequest> {
        self.open(Request { uses, host_wait, ..Request::default() })
    }

    /// A request for work on a stream. In a capture, its uses are left to the replays.
    pub(super) fn on_stream(
        &self,
        stream: &DeclaredStream,
        mut uses: Vec<Use>,
        host_wait: HostWait,
        scratch: Scratch,
    ) -> Option<OpenRequest> {
        if let Some(recording) = self.recording_of(stream) {
            uses.clear();
            recording.has_scratch.fetch_or(scratch == Scratch::Device, Ordering::Relaxed);
        }
        self.open(Request { stream: stream.declared, uses, after: None, host_wait, scratch })
    }
}
