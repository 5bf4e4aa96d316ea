//! The pages that only a graph's dropped temporaries are in, and sharing them between graphs.
//!
//! Each graph keeps its own addresses. Sharing maps the same physical pages behind them, so a buffer
//! that outlives its capture is never in a shared page.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use super::arena::Arena;
use crate::base::error::{Error, Result};
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::{lock, unshared};
use crate::device::Device;
use crate::graph::Graph;
use crate::memory::deferred::{self, Release};
use crate::memory::virtual_memory::PageHandle;
use crate::memory::{Allocation, Backing, Placement, RawPool, housekeeping};
use crate::stream::ordering::{Access, Held, Points, Use};

/// Memory for the temporaries of several graphs, whose replays then never overlap.
///
/// A server with a graph for each batch size runs one at a time. With [`Graph::share_temporaries`],
/// together they take about what the largest takes alone. Clones are the same memory, and its graphs
/// keep it alive.
///
/// ```no_run
/// # use cuda_core::{Result, Stream};
/// # fn f(stream: Stream, step: impl Fn(&Stream, usize) -> Result<()>) -> Result<()> {
/// let memory = cuda_core::capture::GraphMemory::new(stream.device())?;
/// let mut steps = Vec::new();
/// for batch in [8, 4, 2, 1] {
///     let mut graph = stream.capture(|stream| step(stream, batch))?;
///     graph.share_temporaries(&memory)?;
///     steps.push(graph.instantiate()?);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[doc(alias = "graph_pool_handle")]
pub struct GraphMemory(Arc<Allocation>);

/// It backs an allocation with no address, which each graph's replay counts as writing.
#[derive(Debug)]
struct SharedPages {
    pool: &'static Arc<RawPool>,
    state: Mutex<SharedState>,
}

#[derive(Debug, Default)]
struct SharedState {
    handles: Vec<PageHandle>,
    bytes: usize,
}

impl GraphMemory {
    /// Shared memory for graphs of this device. It starts with no bytes, and grows as they need.
    pub fn new(device: &Device) -> Result<Self> {
        let pages = SharedPages { pool: device.pool()?.raw(), state: Mutex::default() };
        let backing = Backing::Object(Box::new(pages));
        Ok(Self(Arc::new(Allocation::without_memory(&device.stream()?, backing))))
    }

    /// The device that the memory is on.
    pub fn device(&self) -> &Device {
        self.0.device()
    }

    /// How many bytes of the device's memory it has.
    pub fn bytes(&self) -> usize {
        self.0.object::<SharedPages>().map_or(0, Release::bytes)
    }
}

impl fmt::Debug for GraphMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphMemory").field("device", self.device()).finish_non_exhaustive()
    }
}

impl Graph {
    /// Moves the temporaries that were dropped during this graph's capture into shared memory.
    ///
    /// The replays of all graphs that share it are then ordered one after another, on any streams.
    /// Buffers that outlived the capture keep memory of their own, and their values.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the graph has been instantiated, nested or used for an update, shares memory
    /// already, or is of another device. After an error of the driver's, capture the graph again.
    pub fn share_temporaries(&mut self, memory: &GraphMemory) -> Result<()> {
        self.check_whole()?;
        if memory.device() != self.device() {
            let (found, own) = (memory.device().ordinal(), self.device().ordinal());
            let message =
                format!("the memory is on device {found}, but the graph is for device {own}");
            return Err(Error::invalid(message).with_advice("make a `GraphMemory` for each device"));
        }
        if self.has_copies.load(Ordering::Relaxed) || !self.memory.held.is_empty() {
            return Err(Error::invalid("the graph is in use, or shares memory already")
                .with_advice("call `share_temporaries` once, right after the capture"));
        }
        if self.steps.uses_of(&memory.0) > 0 {
            return Err(nested_in_a_sharer());
        }
        let _current = self.device().enter()?;
        let Some(shared) = memory.0.object::<SharedPages>() else { return Ok(()) };
        let dead = || self.dead_pages.iter().filter_map(|dead| Some((dead, dead.arena()?)));
        for (dead, _) in dead() {
            dead.earlier_uses()?.iter().try_for_each(|point| point.sleep_until_complete())?;
        }
        let ranges =
            || dead().flat_map(|(dead, arena)| dead.ranges.iter().map(move |it| (*it, arena)));
        let replace = || {
            // Its own pages go first, so that the device needs no room for both.
            // SAFETY: only this graph refers to the pages. It has not run, and after an error never will.
            ranges().try_for_each(|(range, arena)| unsafe { arena.unmap(range) })?;
            if let Some((_, arena)) = dead().next() {
                shared.grow_to(self.device(), arena, dead().map(|(dead, _)| dead.bytes()).sum())?;
            }
            let state = lock(&shared.state);
            let mut handles = &state.handles[..];
            ranges().try_for_each(|(range, arena)| {
                let own = handles.split_off(..range.len() / arena.page).unwrap_or_default();
                // SAFETY: the range was unmapped above, and there are handles for all the ranges.
                unsafe { arena.map_shared(range, own) }
            })
        };
        let replaced = replace();
        self.failure = replaced.clone().err();
        self.memory.held.push(Held::new(&Use::whole(&memory.0, Access::Write)));
        replaced
    }
}

/// Nothing would keep the inner graph's nodes apart from the outer one's own.
#[cold]
pub(in crate::graph) fn nested_in_a_sharer() -> Error {
    Error::invalid("a graph cannot share memory with a graph that is nested in it")
        .with_advice("add both as children of a new graph")
}

impl SharedPages {
    fn grow_to(&self, device: &Device, arena: &Arena, bytes: usize) -> Result<()> {
        let missing = bytes.saturating_sub(self.bytes());
        housekeeping::allocate_with_room(device, Placement::Device, missing, || {
            let mut state = lock(&self.state);
            housekeeping::check_room(device, bytes.saturating_sub(state.bytes))?;
            while state.bytes < bytes {
                state.handles.push(arena.create_page()?);
                state.bytes += arena.page;
                self.pool.add_outside_bytes(arena.page);
            }
            Ok(())
        })
    }
}

impl Release for SharedPages {
    fn bytes(&self) -> usize {
        if fork::is_child() { 0 } else { lock(&self.state).bytes }
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        let state = std::mem::take(unshared(&mut self.state));
        self.pool.remove_outside_bytes(state.bytes);
        Ok(())
    }
}

/// Pages of an arena that no buffer is in by the time this is dropped. They go once their uses are
/// complete, even if a buffer that outlived the capture keeps the rest of the arena.
#[derive(Debug)]
pub(in crate::graph) struct DeadPages {
    allocation: Arc<Allocation>,
    ranges: Vec<ByteRange>,
}

impl DeadPages {
    /// The whole pages in an allocation's free ranges, if it is an arena and there are any.
    pub(super) fn among(allocation: &Arc<Allocation>, free: &[ByteRange]) -> Option<Self> {
        let arena = allocation.object::<Arena>()?;
        let pages = free.iter().map(|range| arena.pages_within(*range));
        let ranges: Vec<_> = pages.filter(|range| !range.is_empty()).collect();
        (!ranges.is_empty()).then(|| Self { allocation: Arc::clone(allocation), ranges })
    }

    fn arena(&self) -> Option<&Arena> {
        self.allocation.object()
    }

    fn bytes(&self) -> usize {
        self.ranges.iter().map(|range| range.len()).sum()
    }

    fn earlier_uses(&self) -> Result<Points> {
        let mut uses = Points::new();
        for range in &self.ranges {
            let used = Use { allocation: &self.allocation, range: *range, access: Access::Write };
            uses.extend(used.earlier_conflicts()?);
        }
        Ok(uses)
    }
}

impl Drop for DeadPages {
    fn drop(&mut self) {
        // That fails only in a child made by fork, which frees nothing.
        if let Ok(uses) = self.earlier_uses() {
            let ranges = std::mem::take(&mut self.ranges);
            let unmapping = Unmapping { allocation: Arc::clone(&self.allocation), ranges };
            deferred::release_after(self.allocation.device(), uses, Box::new(unmapping));
        }
    }
}

/// Dead pages whose graph is gone.
#[derive(Debug)]
struct Unmapping {
    allocation: Arc<Allocation>,
    ranges: Vec<ByteRange>,
}

impl Release for Unmapping {
    fn bytes(&self) -> usize {
        self.ranges.iter().map(|range| range.len()).sum()
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        let Some(arena) = self.allocation.object::<Arena>() else { return Ok(()) };
        // SAFETY: the caller vouches that the last replay is complete, and nothing else has them.
        self.ranges.iter().try_for_each(|range| unsafe { arena.unmap(*range) })
    }
}
