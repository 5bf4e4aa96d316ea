//! How a stream hands its work to a graph capture, which `graph` implements.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::ordering::Use;
use super::{Event, Stream};
use crate::base::dim3::Dim3;
use crate::base::error::Result;
use crate::memory::Buffer;

/// An object that recorded work needs, and that the graph must keep alive.
pub(crate) type KeepAlive = Arc<dyn Any + Send + Sync>;

/// What kind of work an operation queues.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// A launch, and how to get a handle to its kernel's module.
    Kernel(KernelOptions, &'a dyn Fn() -> KeepAlive),
    /// Exactly one copy of one range.
    Copy,
    /// Exactly one fill.
    Fill,
    /// Any other copies or fills.
    Transfer,
    /// A copy between two devices that cannot use each other's memory.
    PeerCopy,
    /// Advice on where memory should be. A graph has no node for it, and leaves it out.
    Hint,
    /// A call of a function on the host.
    HostFunction(&'a KeepAlive),
    /// A wait for another API's semaphore, or a signal of one.
    Semaphore,
    /// Whatever another library queues while it is lent the stream.
    Foreign,
    /// As `Foreign`, by a wrapper whose code calls only that library, and so ends by itself.
    Library,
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
    /// The stream that the capture was begun on, as a handle whose work is done now.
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
    fn allocate(&self, bytes: usize) -> Result<Buffer<u8>>;

    /// A copy of a slice on the device, for every replay to read.
    fn keep_slice(&self, bytes: &[u8]) -> Result<Buffer<u8>>;

    /// Does the job of [`Stream::record`].
    fn record(&self) -> Result<Event>;

    /// Does the job of [`Stream::wait`].
    fn wait(&self, event: &Event) -> Result<()>;

    /// Does the job of [`Stream::fork`].
    fn fork(&self) -> Result<Stream>;

    /// Does the job of [`Stream::join`].
    fn join(&self, other: &Stream) -> Result<()>;
}

thread_local! {
    /// For each capture that this thread has under way: the [`captured_stream`] that it was begun on,
    /// and the capture's own stream, which takes that one's work.
    static REDIRECTIONS: RefCell<Vec<(Stream, Stream)>> = const { RefCell::new(Vec::new()) };
}

thread_local!(static IS_WORK_OPAQUE: Cell<bool> = const { Cell::new(false) });

/// While it lives, captures record this thread's work as another library's, whose nodes cannot be changed.
pub(crate) struct OpaqueWork {
    was_opaque: bool,
    _this_thread: PhantomData<*const ()>,
}

impl OpaqueWork {
    #[inline]
    pub(crate) fn begin() -> Self {
        Self { was_opaque: IS_WORK_OPAQUE.replace(true), _this_thread: PhantomData }
    }

    pub(crate) fn is_under_way() -> bool {
        IS_WORK_OPAQUE.get()
    }
}

impl Drop for OpaqueWork {
    #[inline]
    fn drop(&mut self) {
        IS_WORK_OPAQUE.set(self.was_opaque);
    }
}

/// The stream that a capture's first stream stands for. Any other stands for itself.
///
/// So nested captures are all of one stream, by whichever handle each was begun.
fn captured_stream<'a>(redirections: &'a [(Stream, Stream)], stream: &'a Stream) -> &'a Stream {
    redirections.iter().find(|(_, to)| to == stream).map_or(stream, |(from, _)| from)
}

/// While it lives, what this thread queues on one stream goes to a capture's stream instead.
pub(crate) struct Redirection {
    from: Stream,
    to: Stream,
    _this_thread: PhantomData<*const ()>,
}

impl Redirection {
    pub(crate) fn new(from: &Stream, to: &Stream) -> Self {
        let from = REDIRECTIONS
            .try_with(|all| captured_stream(&all.borrow(), from).clone())
            .unwrap_or_else(|_| from.clone());
        from.timeline().close_fast_path();
        from.shared.redirections.fetch_add(1, Ordering::Relaxed);
        if !from.ignores_captures {
            _ = REDIRECTIONS.try_with(|all| all.borrow_mut().push((from.clone(), to.clone())));
        }
        Self { from, to: to.clone(), _this_thread: PhantomData }
    }
}

impl Drop for Redirection {
    fn drop(&mut self) {
        _ = REDIRECTIONS.try_with(|all| all.borrow_mut().retain(|(_, to)| *to != self.to));
        self.from.shared.redirections.fetch_sub(1, Ordering::Relaxed);
        self.from.timeline().reopen_fast_path();
    }
}

/// A capture's stream, as the [`CaptureHook`] that it has.
pub(crate) struct Recorder {
    stream: Stream,
    hook: Arc<dyn CaptureHook>,
}

impl Recorder {
    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }
}

impl Deref for Recorder {
    type Target = dyn CaptureHook;

    fn deref(&self) -> &Self::Target {
        &*self.hook
    }
}

impl Stream {
    /// What records the work that this thread queues on it, if anything does.
    #[inline]
    pub(crate) fn recorder(&self) -> Option<Recorder> {
        let may_be_redirected = self.shared.redirections.load(Ordering::Relaxed) != 0;
        if may_be_redirected || self.shared.hook.is_some() { self.find_recorder() } else { None }
    }

    #[cold]
    fn find_recorder(&self) -> Option<Recorder> {
        let latest = |all: &RefCell<Vec<(Self, Self)>>| {
            let all = all.borrow();
            let captured = captured_stream(&all, self);
            all.iter().rfind(|(from, _)| from == captured).map(|(_, to)| to.clone())
        };
        let redirected = REDIRECTIONS.try_with(latest).ok().flatten();
        redirected.as_ref().filter(|_| !self.ignores_captures).unwrap_or(self).own_recorder()
    }

    /// Its own hook, if it is one of a capture's streams.
    pub(crate) fn own_recorder(&self) -> Option<Recorder> {
        Some(Recorder { hook: Arc::clone(self.shared.hook.as_ref()?), stream: self.clone() })
    }

    /// A handle whose work is done now: to this stream, or for one of a capture's own streams, to the
    /// stream that the capture was begun on.
    #[inline]
    pub(crate) fn outside(&self) -> Self {
        match &self.shared.hook {
            Some(hook) => hook.outside().clone(),
            None => Self { shared: Arc::clone(&self.shared), ignores_captures: true },
        }
    }
}
