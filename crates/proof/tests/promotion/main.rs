//! The interleavings of two threads on one buffer, in cuda-core's own ordering code, under loom.
//!
//! `LOOM_MAX_PREEMPTIONS` deepens the cases that are not explored whole.

include!(concat!(env!("OUT_DIR"), "/module.rs"));

mod driver;
mod surroundings;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use self::Act::*;
use self::driver::{Device, STATE, STREAMS, Stream};
use self::ordering::Access::{self, Read, Write};
use self::ordering::{Claim, GraphBuffers, Held, Role, Tracker, Use};
use self::surroundings::*;

const HOME: usize = 0;
const WHOLE: Range<usize> = 0..2;

/// What a thread does. The numbers are streams.
#[derive(Clone, Copy, Debug)]
enum Act {
    /// A read of the whole buffer, or a write of this thread's half.
    Op(Access, usize),
    /// The same, by a graph that the thread makes then, under its borrow.
    NewGraph(Access, usize),
    /// This thread's graph, which uses the whole buffer. It takes no borrow.
    Replay(Access, usize),
    HostRead,
}

struct Thread {
    half: usize,
    streams: [Stream; STREAMS],
    buffer: Arc<memory::Allocation>,
    graph: Option<GraphBuffers>,
}

impl Thread {
    fn used(&self, access: Access) -> Use<'_> {
        Use { allocation: &self.buffer, access }
    }

    fn new_graph(&self, access: Access) -> GraphBuffers {
        GraphBuffers::new(vec![Held::new(&self.used(access))])
    }

    fn act(&mut self, act: Act) {
        let part = |access| if access == Read { WHOLE } else { self.half..self.half + 1 };
        match act {
            Op(access, on) => {
                let stream = &self.streams[on];
                stream
                    .ordered(&[self.used(access)], || stream.touch(part(access), access))
                    .unwrap();
            }
            NewGraph(access, on) => {
                let (stream, part, graph) =
                    (&self.streams[on], part(access), self.new_graph(access));
                self.graph.insert(graph).ordered(stream, || stream.touch(part, access)).unwrap();
            }
            // It is refused while the host has the buffer.
            Replay(access, on) => {
                let (stream, graph) = (&self.streams[on], self.graph.as_mut().unwrap());
                _ = graph.ordered(stream, || stream.touch(WHOLE, access));
            }
            HostRead => {
                let _loan = Claim::take(Role::Loan, std::iter::once(self.used(Read))).unwrap();
                self.buffer.tracker.wait(Read).unwrap();
                driver::touch_from_host(WHOLE, Read);
            }
        }
    }

    /// Whatever comes next, on any stream, waits for what it must. Home goes first, since the others
    /// would promote the buffer.
    fn probe(&self) {
        let state = STATE.with_borrow(Clone::clone);
        for (stream, access) in self.streams.iter().flat_map(|it| [(it, Read), (it, Write)]) {
            self.buffer.tracker.make_stream_wait(stream, access).unwrap();
            stream.touch(WHOLE, access).unwrap();
            STATE.set(state.clone());
        }
    }
}

/// Tries every order of a promotion by plain operations, if that is quick. Others have too many.
fn explore(before: &[Act], acts: [Act; 2]) {
    let is_quick = match acts {
        [Op(_, a), Op(_, b)] => a != b || a == HOME,
        [Op(..), HostRead] => true,
        _ => false,
    };
    explore_orders(before, acts, before.is_empty() && is_quick);
}

/// The first thread does `before` alone. Then both act at once.
fn explore_orders(before: &[Act], acts: [Act; 2], is_whole: bool) {
    static EXECUTIONS: AtomicUsize = AtomicUsize::new(0);
    let mut model = loom::model::Builder::new();
    model.preemption_bound = model.preemption_bound.or(Some(2)).filter(|_| !is_whole);
    let before = before.to_vec();
    println!("{before:?}, then {acts:?}");
    model.check(move || {
        EXECUTIONS.fetch_add(1, Ordering::Relaxed);
        let streams = Stream::all();
        let buffer = Arc::new(memory::Allocation { tracker: Tracker::new(&streams[HOME]) });
        streams[HOME].touch(WHOLE, Write).unwrap();
        let [mut first, mut second] = [0, 1].map(|half| {
            let (streams, buffer) = (streams.clone(), Arc::clone(&buffer));
            let mut thread = Thread { half, streams, buffer, graph: None };
            if let Replay(access, _) = acts[half] {
                thread.graph = Some(thread.new_graph(access));
            }
            thread
        });
        before.iter().for_each(|act| first.act(*act));
        let other = loom::thread::spawn(move || {
            second.act(acts[1]);
            second
        });
        first.act(acts[0]);
        let mut second = other.join().unwrap();
        // A graph's next replay may count on its last note.
        for (thread, act) in [&mut first, &mut second].into_iter().zip(acts) {
            if let Replay(..) = act {
                thread.act(act);
            }
        }
        first.probe();
    });
    println!("{} executions so far", EXECUTIONS.load(Ordering::Relaxed));
}

/// The ways in which two threads' streams can relate to each other and to home.
const PAIRS: [(usize, usize); 5] = [(HOME, HOME), (HOME, 1), (1, HOME), (1, 1), (1, 2)];

#[test]
fn two_readers_or_the_writers_of_two_halves() {
    for before in [&[][..], &[Op(Read, 1)], &[Op(Write, 2)]] {
        for (access, (a, b)) in [Read, Write].into_iter().flat_map(|it| PAIRS.map(|on| (it, on))) {
            explore(before, [Op(access, a), Op(access, b)]);
        }
    }
}

#[test]
#[ignore = "takes five minutes with --release"]
fn every_order_of_two_promotions_to_one_stream() {
    for access in [Read, Write] {
        explore_orders(&[], [Op(access, 1); 2], true);
    }
}

#[test]
fn a_reader_beside_the_host() {
    for on in [HOME, 1] {
        explore(&[], [Op(Read, on), HostRead]);
        explore(&[Op(Write, 2)], [Op(Read, on), HostRead]);
    }
}

#[test]
fn an_operation_beside_the_making_of_a_graph() {
    for (access, (a, b)) in [Read, Write].into_iter().flat_map(|it| PAIRS.map(|on| (it, on))) {
        explore(&[], [Op(access, a), NewGraph(access, b)]);
    }
}

fn beside_a_replay(access: Access) {
    for (a, b) in PAIRS {
        let replay = Replay(access, a);
        for before in [&[][..], &[replay, replay], &[Op(Read, 2), replay, replay]] {
            for other in [Op(Read, b), Op(Write, b), Replay(Read, b), Replay(Write, b), HostRead] {
                explore(before, [replay, other]);
            }
        }
    }
}

#[test]
fn anything_beside_a_replay_that_reads() {
    beside_a_replay(Read);
}

#[test]
fn anything_beside_a_replay_that_writes() {
    beside_a_replay(Write);
}

#[test]
#[should_panic = "races with"]
fn without_the_fence_of_a_promotion_there_is_a_race() {
    sync::atomic::LEFT_OUT.set(Some(Ordering::Release));
    explore(&[], [Op(Write, HOME), Op(Write, 1)]);
}

#[test]
#[should_panic = "races with"]
fn without_the_fence_of_the_second_look_there_is_a_race() {
    sync::atomic::LEFT_OUT.set(Some(Ordering::Acquire));
    explore(&[], [Op(Write, HOME), Op(Write, 1)]);
}
