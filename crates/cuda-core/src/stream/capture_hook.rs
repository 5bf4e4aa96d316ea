//! How a stream hands its work to a graph capture, which `graph` implements.

use std::any::Any;
use std::sync::Arc;

use super::ordering::Use;
use super::{Event, Stream};
use crate::base::dim3::Dim3;
use crate::base::error::Result;
use crate::memory::Allocation;

/// An object that recorded work needs, and that the graph must keep alive.
pub(crate) type KeepAlive = Arc<dyn Any + Send + Sync>;

/// What kind of work an operation queues.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// A launch, and how to get a handle to its kernel's module.
    Kernel(KernelOptions, &'a dyn Fn() -> KeepAlive),
    /// Copies or fills.
    Transfer,
    /// A call of a function on the host.
    HostFunction(&'a KeepAlive),
    /// Whatever another library queues while it is lent the stream.
    Foreign,
}

/// The options of a launch that the driver fixes when it makes a kernel node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KernelOptions {
    pub(crate) cluster: Option<Dim3>,
    pub(crate) cooperative: bool,
    pub(crate) priority: Option<i32>,
    /// Whether it may start before the kernels that it follows have finished.
    pub(crate) starts_early: bool,
}

impl KernelOptions {
    /// The options without a programmatic dependency, which a kernel allows but never needs.
    pub(crate) fn with_plain_edges(self) -> Self {
        Self { starts_early: false, ..self }
    }
}

/// Takes the place of the device for one stream of a capture.
pub(crate) trait CaptureHook: Any + Send + Sync {
    /// The stream that the capture was begun on, for work that is done now and not recorded.
    fn outside(&self) -> &Stream;

    /// Records what `enqueue` queues.
    fn queue(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()>;

    /// Notes a launch that queued nothing, because it was refused or had no blocks.
    fn skip_launch(&self);

    /// Device memory for [`Stream::alloc`].
    fn allocate(&self, bytes: usize) -> Result<Arc<Allocation>>;

    /// Does the job of [`Stream::record`].
    fn record(&self) -> Result<Event>;

    /// Does the job of [`Stream::wait`].
    fn wait(&self, event: &Event) -> Result<()>;

    /// Does the job of [`Stream::fork`].
    fn fork(&self) -> Result<Stream>;

    /// Does the job of [`Stream::join`].
    fn join(&self, other: &Stream) -> Result<()>;
}
