//! Graphs: work that is described once and replayed with one call.
//!
//! Captured and explicit nodes feed one list of [`steps`], which adds the edges that their buffers
//! need and keeps alive all that they refer to.

mod branch;
pub mod capture;
mod conditional;
mod exec;
pub mod listing;
mod nodes;
mod resources;
mod steps;
mod temporaries;

use std::ffi::CString;
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub use exec::GraphExec;

use self::branch::CaptureBranch;
use self::resources::NodeResources;
use self::steps::{Kind, Shape, Steps};
use self::temporaries::{CapturedPages, DeadPages};
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::sync::lock;
use crate::device::Device;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{self, CUgraph, CUgraphNode};
use crate::stream::Stream;

/// A description of work, from [`Stream::capture`] or built node by node. To run it,
/// [`instantiate`](Self::instantiate) it.
///
/// It keeps alive every buffer and kernel that it refers to. Each node comes after the nodes that
/// it names, and after the earlier ones whose use of a buffer conflicts with its own.
///
/// ```no_run
/// # let device = cuda_core::Device::new(0)?;
/// # let stream = device.stream()?;
/// let (mut x, mut y) = (stream.alloc::<u32>(4)?, stream.alloc::<u32>(4)?);
/// let mut graph = cuda_core::Graph::new(&device)?;
/// graph.add_fill(&[], &mut x, 7)?;
/// let copied = graph.add_copy(&[], &x, &mut y)?; // follows the fill by itself
/// graph.add_host(&[copied], || println!("copied"))?;
/// stream.replay(&mut graph.instantiate()?)?;
/// assert_eq!(stream.download(&y)?, [7; 4]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "CUgraph")]
pub struct Graph {
    raw: Arc<RawGraph>,
    id: GraphId,
    /// The home of what it makes for itself.
    home: Stream,
    steps: Steps,
    /// The pages that only its capture's dropped temporaries are in.
    dead_pages: Vec<Arc<DeadPages>>,
    /// Its capture's pages, and the memory that it shares, which every copy needs beside its nodes'.
    memory: NodeResources,
    /// Whether an instance or another graph has taken on its nodes. The box keeps a graph `Freeze`.
    has_copies: Box<AtomicBool>,
    /// How to make each step again in another graph, unless it began as a capture.
    recipe: Option<Vec<Emit>>,
    has_conditional: bool,
    /// What left the driver's graph with nodes that the steps do not account for.
    failure: Option<Error>,
}

/// A node of a [`Graph`], and of the [`GraphExec`]s made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    graph: GraphId,
    step: usize,
}

type GraphId = u64;

fn next_id() -> GraphId {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Adds nodes to a graph after others, and gives the last. Callers have the graph locked and its
/// context current.
type Emit = Arc<dyn Fn(CUgraph, &[CUgraphNode]) -> Result<CUgraphNode> + Send + Sync>;

/// A graph of the driver's, whose calls are not safe from several threads.
struct RawGraph {
    handle: Mutex<Handle<sys::CUgraph_st>>,
    device: Device,
}

impl RawGraph {
    fn adopt(device: &Device, handle: CUgraph) -> Arc<Self> {
        Arc::new(Self { handle: Mutex::new(Handle(handle)), device: device.clone() })
    }

    fn with<T>(&self, work: impl FnOnce(CUgraph) -> Result<T>) -> Result<T> {
        let _current = self.device.enter()?;
        work(lock(&self.handle).0)
    }
}

impl Drop for RawGraph {
    fn drop(&mut self) {
        // SAFETY: this was the last owner.
        log_failure("destroy a graph", self.with(|graph| unsafe { call!(cuGraphDestroy(graph)) }));
    }
}

impl Graph {
    /// A graph with no nodes.
    #[doc(alias = "cuGraphCreate")]
    pub fn new(device: &Device) -> Result<Self> {
        let (home, _current) = (device.stream()?.outside(), device.enter()?);
        // SAFETY: the result is all that it writes.
        let raw = RawGraph::adopt(device, unsafe { get!(cuGraphCreate(0)) }?);
        Ok(Self {
            recipe: Some(Vec::new()),
            ..Self::over(raw, next_id(), home, Steps::default(), CapturedPages::default())
        })
    }

    fn over(
        raw: Arc<RawGraph>,
        id: GraphId,
        home: Stream,
        steps: Steps,
        pages: CapturedPages,
    ) -> Self {
        let CapturedPages { dead: dead_pages, outliving: mut temporaries } = pages;
        temporaries.extend(dead_pages.iter().map(|pages| Arc::clone(pages) as _));
        Self {
            raw,
            id,
            home,
            steps,
            dead_pages,
            memory: NodeResources { temporaries, ..NodeResources::default() },
            has_copies: Box::default(),
            recipe: None,
            has_conditional: false,
            failure: None,
        }
    }

    /// All that a copy of it must hold.
    fn resources_of_a_copy(&self) -> NodeResources {
        self.has_copies.store(true, Ordering::Relaxed);
        NodeResources::merged(self.steps.resources.iter().chain([&self.memory]))
    }

    /// The device that this graph runs on.
    pub fn device(&self) -> &Device {
        &self.raw.device
    }

    /// Writes this graph's nodes and edges to a file in Graphviz's DOT language.
    #[doc(alias = "cuGraphDebugDotPrint")]
    pub fn write_dot(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        // The driver's own error does not say what is wrong with a path.
        let name = std::fs::File::create(path)
            .and_then(|_| Ok(CString::new(path.as_os_str().as_encoded_bytes())?))
            .map_err(|error| Error::invalid(format!("cannot write {}: {error}", path.display())))?;
        // SAFETY: the graph is alive, and the name is a C string.
        self.raw.with(|graph| unsafe { call!(cuGraphDebugDotPrint(graph, name.as_ptr(), 0)) })
    }

    fn add(
        &mut self,
        after: &[Node],
        kind: Kind,
        resources: NodeResources,
        emit: Emit,
    ) -> Result<Node> {
        self.check_whole()?;
        if after.iter().any(|node| node.graph != self.id) {
            return Err(foreign_node());
        }
        if self
            .memory
            .held
            .iter()
            .any(|shared| resources.held.iter().any(|it| it.conflicts_with(shared)))
        {
            return Err(temporaries::nested_in_a_sharer());
        }
        let named = after.iter().map(|node| node.step).collect();
        let parents = self.steps.parents_for(named, &resources.held);
        let end = self.raw.with(|graph| emit(graph, &self.steps.ends_of(&parents)));
        let end = end.inspect_err(|error| {
            if kind.is_opaque() || !is_clean_refusal(error) {
                self.failure = Some(error.clone());
            }
        })?;
        if let Some(recipe) = &mut self.recipe {
            recipe.push(emit);
        }
        let step = self.steps.push(Shape { kind, parents, ends: vec![Handle(end)] }, resources);
        Ok(Node { graph: self.id, step })
    }

    fn check_whole(&self) -> Result<()> {
        let Some(failure) = &self.failure else { return Ok(()) };
        Err(failure.clone().with_advice("that left the graph incomplete; make it again"))
    }
}

/// Whether a call that failed this way is known to have changed nothing.
fn is_clean_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
}

#[cold]
fn foreign_node() -> Error {
    Error::invalid("the node is not one of this graph's")
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("device", self.device()).finish_non_exhaustive()
    }
}

// Its closures are this crate's own, and change nothing that they capture.
impl std::panic::UnwindSafe for Graph {}
impl std::panic::RefUnwindSafe for Graph {}
