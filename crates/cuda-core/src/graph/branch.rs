//! The streams of a capture.
//!
//! A capture and all its forks are one stream of the driver's. Before each operation the driver is
//! told what it comes after, so forks need no events and no join, and nothing is left capturing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use super::steps::{Shape, Steps};
use super::temporaries::{CapturedPages, Temporaries};
use super::{GraphId, Kind, Node, NodeResources};
use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::ffi::calls::{capture_ends, set_capture_ends};
use crate::ffi::capture_mode::CaptureModeGuard;
use crate::ffi::driver::Handle;
use crate::ffi::sys::CUgraphNode;
use crate::memory::Buffer;
use crate::stream::ordering::{Held, Use};
use crate::stream::{CaptureHook, Work};
use crate::stream::{Event, Stream};
use crate::stream::{OpaqueWork, Recorder};

/// The values of `CU_EVENT_RECORD_EXTERNAL` and `CU_EVENT_WAIT_EXTERNAL`.
const EXTERNAL: u32 = 1;

pub(crate) struct CaptureBranch {
    recording: Arc<Recording>,
    index: usize,
}

struct Recording {
    id: GraphId,
    /// The stream that `capture` was called on, which is home to what the capture allocates.
    outside: Stream,
    private: Stream,
    thread: ThreadId,
    /// `None` once it has ended, and while an operation has it.
    state: Mutex<Option<State>>,
}

#[derive(Default)]
struct State {
    steps: Steps,
    /// The last step of each branch.
    tails: Vec<Option<usize>>,
    /// The branch that was last used, whose tail is where the driver's stream stands.
    current: usize,
    /// Whether a launch that made no step has come since.
    has_skipped: bool,
    /// An operation that failed may have left nodes that the steps do not account for.
    failure: Option<Error>,
    temporaries: Temporaries,
    /// The step that records each event, by the event's handle.
    events: HashMap<usize, usize>,
}

impl CaptureBranch {
    pub(super) fn first(outside: Stream, private: Stream) -> Stream {
        let state = Mutex::new(Some(State { tails: vec![None], ..State::default() }));
        let (id, thread) = (super::next_id(), thread::current().id());
        let recording = Arc::new(Recording { id, outside, private, thread, state });
        Self { recording, index: 0 }.into_stream()
    }

    fn into_stream(self) -> Stream {
        Stream::of_capture(&self.recording.private.clone(), Arc::new(self))
    }

    /// The branch that records a stream's work.
    pub(super) fn of(recorder: &Recorder) -> Option<&Self> {
        (&**recorder as &dyn std::any::Any).downcast_ref()
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        crate::base::fork::check()?;
        let is_here = self.recording.thread == thread::current().id();
        let Some(mut state) = lock(&self.recording.state).take_if(|_| is_here) else {
            return Err(takes_no_work());
        };
        let outcome = state.failure.clone().map_or_else(|| work(&mut state), Err);
        *lock(&self.recording.state) = Some(state);
        outcome
    }

    pub(super) fn close(&self) -> Result<(GraphId, Steps, CapturedPages)> {
        crate::base::fork::check()?;
        let state = lock(&self.recording.state).take();
        let State { steps, temporaries, failure, .. } = state.ok_or_else(takes_no_work)?;
        // After a failure too, since dropping these frees what no buffer is in.
        let pages = temporaries.into_pages(&steps);
        failure.map_or(Ok((self.recording.id, steps, pages)), Err)
    }

    /// Runs `enqueue` as the branch's next step, which also comes after `also`.
    fn step(
        &self,
        state: &mut State,
        also: Option<usize>,
        (kind, mut resources): (Kind, NodeResources),
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let private = &self.recording.private;
        resources.partitions.extend(private.partition().cloned());
        let _current = private.device().enter()?;
        // SAFETY: the stream is the capture's own, and only this thread uses it.
        let capture_ends = || unsafe { capture_ends(private.raw()) };
        let mut attempt = || {
            // Other code may have queued work through the raw handle.
            let (mut ends, tail) = (capture_ends()?, Vec::from_iter(state.tails[state.current]));
            if ends != state.steps.ends_of(&tail) {
                state.push(state.current, (Kind::Foreign, NodeResources::default()), tail, &ends);
            }
            let after = state.tails[self.index].into_iter().chain(also).collect();
            let parents = state.steps.parents_for(after, &resources.held);
            let wanted = state.steps.ends_of(&parents);
            if wanted != ends {
                // SAFETY: the nodes are those of this capture's steps.
                unsafe { set_capture_ends(private.raw(), wanted) }?;
            }
            enqueue()?;
            ends = capture_ends()?;
            Ok((parents, ends))
        };
        let (parents, ends) =
            attempt().inspect_err(|error: &Error| state.failure = Some(error.clone()))?;
        state.push(self.index, (kind, resources), parents, &ends);
        Ok(())
    }

    /// The nodes from a step on that are not other code's work, and how many steps there are.
    pub(super) fn own_nodes_from(&self, first: usize) -> Result<(Vec<Node>, usize)> {
        self.with_state(|state| {
            let shapes = &state.steps.shapes;
            let own = (first..shapes.len()).filter(|step| shapes[*step].kind != Kind::Foreign);
            Ok((own.map(|step| Node { graph: self.recording.id, step }).collect(), shapes.len()))
        })
    }

    pub(super) fn last_launch(&self) -> Result<Node> {
        self.with_state(|state| {
            let is_launch =
                |step: &usize| matches!(state.steps.shapes[*step].kind, Kind::Kernel(_));
            let is_latest = state.current == self.index && !state.has_skipped;
            let step = state.tails[self.index]
                .filter(|step| is_latest && is_launch(step))
                .ok_or_else(|| {
                    Error::invalid("the last work in the capture is not a launch on this stream")
                        .with_advice("ask right after `launch`, of a grid that has blocks")
                })?;
            Ok(Node { graph: self.recording.id, step })
        })
    }
}

#[cold]
fn takes_no_work() -> Error {
    Error::invalid("a capture's stream takes no work here")
        .with_advice("use it only during the capture, on that thread, and not within `lend`")
}

impl CaptureHook for CaptureBranch {
    fn outside(&self) -> &Stream {
        &self.recording.outside
    }

    fn queue(
        &self,
        work: Work<'_>,
        uses: &[Use<'_>],
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let held = || Held::all(uses);
        let step = match work {
            Work::Kernel(options, module) => {
                (Kind::Kernel(options), NodeResources::of_launch(held(), module(), options))
            }
            Work::Copy => (Kind::Copy, NodeResources::of_transfer(held())),
            Work::Fill => (Kind::Fill, NodeResources::of_transfer(held())),
            Work::Transfer => (Kind::OtherTransfer, NodeResources::of_transfer(held())),
            Work::HostFunction(owner) => {
                (Kind::Host, NodeResources::of_host_function(self.outside(), Arc::clone(owner)))
            }
            Work::Semaphore => (
                Kind::Semaphore,
                NodeResources { has_event: true, ..NodeResources::holding(held()) },
            ),
            Work::Foreign | Work::Library => (Kind::Foreign, NodeResources::holding(held())),
            Work::Hint => return Ok(()),
            Work::PeerCopy => {
                let message = "a capture cannot record a copy from or to memory that its device \
                               has no access to";
                return Err(Error::invalid(message).with_advice(
                    "call `enable_peer_access` on that buffer's pool, or copy outside the capture",
                ));
            }
        };
        let step = if OpaqueWork::is_under_way() { (Kind::Foreign, step.1) } else { step };
        let is_foreign = matches!(work, Work::Foreign | Work::Library);
        let mut enqueue = || {
            // The driver then refuses another library's calls that a replay would miss.
            let _strict = is_foreign.then(CaptureModeGuard::strict).transpose()?;
            enqueue()
        };
        self.with_state(|state| self.step(state, None, step, &mut enqueue))
    }

    fn fork(&self) -> Result<Stream> {
        self.with_state(|state| {
            state.tails.push(state.tails[self.index]);
            Ok(Self { recording: Arc::clone(&self.recording), index: state.tails.len() - 1 }
                .into_stream())
        })
    }

    fn join(&self, other: &Stream) -> Result<()> {
        let other = other.recorder();
        let other = other
            .as_ref()
            .and_then(Self::of)
            .filter(|other| Arc::ptr_eq(&other.recording, &self.recording));
        let other = other.ok_or_else(|| {
            Error::invalid("a capture can join only its own forks")
                .with_advice("have the stream that replays it join the other one")
        })?;
        let nothing = (Kind::Empty, NodeResources::default());
        self.with_state(|state| self.step(state, state.tails[other.index], nothing, &mut || Ok(())))
    }

    fn record(&self) -> Result<Event> {
        let private = &self.recording.private;
        let event = Event::unrecorded(private.device())?;
        let step = (Kind::Record, NodeResources::of_event(self.outside(), event.clone()));
        self.with_state(|state| {
            // SAFETY: the stream is alive, and the event is held.
            self.step(state, None, step, &mut || unsafe {
                call!(cuEventRecordWithFlags(event.raw().handle(), private.raw(), EXTERNAL))
            })?;
            state.events.insert(event.raw().handle().addr(), state.steps.shapes.len() - 1);
            Ok(event)
        })
    }

    fn wait(&self, event: &Event) -> Result<()> {
        let (handle, stream) = (event.raw().handle(), self.recording.private.raw());
        self.with_state(|state| {
            match state.events.get(&handle.addr()) {
                Some(&step) => self.step(
                    state,
                    Some(step),
                    (Kind::Empty, NodeResources::default()),
                    &mut || Ok(()),
                ),
                None => {
                    let step = (Kind::Wait, NodeResources::of_event(self.outside(), event.clone()));
                    // SAFETY: the stream is alive, and the event is held.
                    self.step(state, None, step, &mut || unsafe {
                        call!(cuStreamWaitEvent(stream, handle, EXTERNAL))
                    })
                }
            }
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer<u8>> {
        self.with_state(|state| state.temporaries.allocate(self.outside(), &state.steps, bytes))
    }

    fn keep_slice(&self, bytes: &[u8]) -> Result<Buffer<u8>> {
        self.outside().upload(bytes)
    }

    /// Notes a launch that was refused, or had no blocks.
    #[cold]
    fn skip_launch(&self) {
        _ = self.with_state(|state| Ok(std::mem::replace(&mut state.has_skipped, true)));
    }
}

impl State {
    fn push(
        &mut self,
        branch: usize,
        (kind, resources): (Kind, NodeResources),
        parents: Vec<usize>,
        ends: &[CUgraphNode],
    ) {
        let ends = ends.iter().map(|node| Handle(*node)).collect();
        self.tails[branch] = Some(self.steps.push(Shape { kind, parents, ends }, resources));
        (self.current, self.has_skipped) = (branch, false);
    }
}
