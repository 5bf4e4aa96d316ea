//! Runs two threads on one buffer in each order, and then checks whatever could come next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::Act::*;
use crate::base::error::{Error, Result};
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::device::Device;
use crate::driver::{DRIVER, STREAMS, touch_from_host};
use crate::memory::Allocation;
use crate::stream::Stream;
use crate::stream::ordering::Access::{self, Read, Write};
use crate::stream::ordering::{Claim, GraphBuffers, Held, Role, Tracker, Use};

/// The stream that allocates the buffer, and writes it first.
pub(crate) const HOME: usize = 0;
/// The one stream of a second device. Its first work does not make the others track theirs.
pub(crate) const PEER: usize = 3;

const WHOLE: ByteRange = ByteRange { start: 0, end: 2 };
const HALVES: [ByteRange; 2] = [ByteRange { start: 0, end: 1 }, ByteRange { start: 1, end: 2 }];
/// loom's default is too small for the making of read slots in a debug build.
const STACK_WORDS: usize = 0x4000;

/// What a thread does. The numbers are streams.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Act {
    /// A read of the whole buffer, or a write of this thread's half.
    Op(Access, usize),
    /// The same, by a graph that the thread makes then, under its borrow.
    NewGraph(Access, usize),
    /// This thread's graph, which uses the whole buffer. It takes no borrow.
    Replay(Access, usize),
    DropGraph,
    HostRead,
    /// Gives a stream work that has nothing to do with the buffer.
    Start(usize),
    /// Asks whether a stream is idle, and from now on every query finds its work complete.
    Query(usize),
    DropStream(usize),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Case {
    /// What the first thread does alone.
    before: Vec<Act>,
    /// What the two then do at once. It must keep to the borrow rules.
    threads: [Vec<Act>; 2],
    /// `None` tries every order.
    preemptions: Option<usize>,
    /// How many of the two threads' driver calls succeed before one fails.
    calls_until_failure: Option<usize>,
    /// Whether the buffer is dropped just as the threads leave it, perhaps still plain.
    drops_at_once: bool,
    /// Whether a graph has each half as a use of its own, so that it can lose just one lease.
    leases_halves: bool,
}

impl Case {
    pub(crate) fn new(before: &[Act], first: &[Act], second: &[Act]) -> Self {
        let threads = [first.to_vec(), second.to_vec()];
        Self { before: before.to_vec(), threads, ..Self::default() }.preemptions(2)
    }

    pub(crate) fn preemptions(self, most: usize) -> Self {
        Self { preemptions: Some(most), ..self }
    }

    pub(crate) fn in_every_order(self) -> Self {
        Self { preemptions: None, ..self }
    }

    pub(crate) fn failing_after(self, calls: usize) -> Self {
        Self { calls_until_failure: Some(calls), ..self }
    }

    pub(crate) fn dropping_at_once(self) -> Self {
        Self { drops_at_once: true, ..self }
    }

    pub(crate) fn leasing_halves(self) -> Self {
        Self { leases_halves: true, ..self }
    }

    /// Panics if conflicting work is left unordered in any execution, or if one deadlocks.
    pub(crate) fn explore(self) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = self.preemptions.map(|own| model.preemption_bound.unwrap_or(own));
        model.max_branches = 10_000;
        model.expect_explicit_explore = true;
        println!("{self:?}");
        let executions = Arc::new(AtomicUsize::new(0));
        let (case, counter) = (Arc::new(self), Arc::clone(&executions));
        model.check(move || {
            counter.fetch_add(1, Ordering::Relaxed);
            let case = Arc::clone(&case);
            spawn(move || case.execute()).join().unwrap();
        });
        println!("{} executions", executions.load(Ordering::Relaxed));
    }

    fn execute(self: Arc<Self>) {
        DRIVER.take();
        let (device, peer) = (Device::default(), Device::default());
        let streams: [_; STREAMS] =
            std::array::from_fn(|at| Stream::new(at, if at == PEER { &peer } else { &device }));
        let buffer = written_buffer(&streams[HOME]);
        let [mut first, mut second] = HALVES.map(|half| {
            let (streams, buffer) = (streams.clone(), Arc::clone(&buffer));
            Thread { half, streams, buffer, graph: None }
        });
        let ranges = if self.leases_halves { &HALVES[..] } else { &[WHOLE] };
        first.make_graph_for(ranges, self.before.iter().chain(&self.threads[0]));
        second.make_graph_for(ranges, self.threads[1].iter());
        self.before.iter().for_each(|act| first.act(*act).unwrap());

        DRIVER.with_borrow_mut(|driver| driver.calls_until_failure = self.calls_until_failure);
        loom::explore();
        let case = Arc::clone(&self);
        let other = spawn(move || {
            case.run(1, &mut second);
            second
        });
        self.run(0, &mut first);
        let mut second = other.join().unwrap();
        DRIVER.with_borrow_mut(|driver| driver.calls_until_failure = None);

        if !self.drops_at_once {
            // A graph's next replay counts on its leases.
            for (thread, acts) in [&mut first, &mut second].into_iter().zip(&self.threads) {
                if let Some(act @ Replay(..)) = acts.last() {
                    thread.act(*act).unwrap();
                }
            }
            first.probe();
        }
        drop((first, second));
        free(Arc::into_inner(buffer).unwrap());
    }

    fn run(&self, index: usize, thread: &mut Thread) {
        let has_loan = self.threads[1 - index].iter().any(|act| matches!(act, HostRead));
        for act in &self.threads[index] {
            match thread.act(*act) {
                Err(Error::Injected) if self.calls_until_failure.is_some() => {}
                Err(Error::Refused) if has_loan && matches!(act, Replay(Write, _)) => {}
                outcome => outcome.unwrap(),
            }
        }
    }
}

fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(STACK_WORDS).spawn(work).unwrap()
}

fn written_buffer(home: &Stream) -> Arc<Allocation> {
    home.mark_used().unwrap();
    let mut tracker = Tracker::never_plain();
    tracker.start(home.timeline(), &[], false);
    let buffer = Arc::new(Allocation { tracker, home: Arc::clone(home.timeline()) });
    let used = Use { allocation: &buffer, range: WHOLE, access: Write };
    assert!(home.timeline().can_use_fast_path(&[used]));
    home.submit(used, || home.raw.touch(WHOLE, Write)).unwrap();
    buffer
}

/// The points that a dropped buffer leaves must follow all its uses.
fn free(mut buffer: Allocation) {
    for point in buffer.tracker.take_uses(&buffer.home) {
        point.wait_on_host().unwrap();
    }
    touch_from_host(WHOLE, Write);
}

struct Thread {
    half: ByteRange,
    streams: [Stream; STREAMS],
    buffer: Arc<Allocation>,
    /// Each `Held` outlives its lease.
    graph: Option<(GraphBuffers, Vec<Held>)>,
}

impl Thread {
    fn used(&self, range: ByteRange, access: Access) -> Use<'_> {
        Use { allocation: &self.buffer, range, access }
    }

    fn make_graph(&mut self, ranges: &[ByteRange], access: Access) {
        let held: Vec<_> = ranges.iter().map(|it| Held::new(&self.used(*it, access))).collect();
        let mut buffers = GraphBuffers::default();
        held.iter().for_each(|held| buffers.add(held));
        self.graph = Some((buffers, held));
    }

    fn make_graph_for<'a>(
        &mut self,
        ranges: &[ByteRange],
        mut acts: impl Iterator<Item = &'a Act>,
    ) {
        if let Some(Replay(access, _)) = acts.find(|act| matches!(act, Replay(..))) {
            self.make_graph(ranges, *access);
        }
    }

    fn replay(&mut self, on: usize) -> Result<()> {
        let stream = &self.streams[on];
        let (buffers, held) = self.graph.as_mut().unwrap();
        stream.mark_used()?;
        let touch = |held: &Held| stream.raw.touch(held.range, held.access);
        buffers.ordered(stream.timeline(), &mut || held.iter().try_for_each(touch))
    }

    fn act(&mut self, act: Act) -> Result<()> {
        let half = self.half;
        let borrowed = |access| if access == Read { WHOLE } else { half };
        match act {
            Op(access, on) => {
                let (stream, range) = (&self.streams[on], borrowed(access));
                stream.submit(self.used(range, access), || stream.raw.touch(range, access))
            }
            NewGraph(access, on) => {
                self.make_graph(&[borrowed(access)], access);
                self.replay(on)
            }
            Replay(_, on) => self.replay(on),
            DropGraph => {
                self.graph = None;
                Ok(())
            }
            HostRead => {
                let used = self.used(WHOLE, Read);
                let _loan = Claim::take(Role::Loan, std::iter::once(used))?;
                used.wait_on_host()?;
                touch_from_host(WHOLE, Read);
                Ok(())
            }
            Start(on) => self.streams[on].mark_used(),
            Query(on) => {
                DRIVER.with_borrow_mut(|driver| driver.is_prompt = true);
                self.streams[on].timeline().is_idle().map(drop)
            }
            DropStream(on) => self.streams[on].timeline().end_stream(),
        }
    }

    /// Whatever comes next, on any stream, waits for what it must. Reads go first, since a write
    /// empties the read slots, and home goes first, since the others give the buffer a history.
    fn probe(&self) {
        for access in [Read, Write] {
            for stream in self.streams.iter().filter(|stream| !stream.timeline().has_ended()) {
                self.probe_one(stream, access);
            }
        }
    }

    /// Queues an operation's waits, but leaves no note of it, which would hide a missing one from
    /// the next probe.
    fn probe_one(&self, stream: &Stream, access: Access) {
        let mut issued = None;
        _ = stream.submit(self.used(WHOLE, access), || {
            stream.raw.assert_ordered(WHOLE, access);
            issued = Some(stream.timeline().issued_so_far());
            fork::FAILS_ONCE.set(true);
            Ok(())
        });
        fork::FAILS_ONCE.set(false);
        assert_eq!(issued, Some(stream.timeline().issued_so_far()), "the probe was numbered");
    }
}
