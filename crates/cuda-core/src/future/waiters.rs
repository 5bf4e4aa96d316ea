//! The threads that sleep in the driver until an event happens.
//!
//! A stream's events happen in order, so one thread can wait for them in turn and be late for none.
//! docs/async.md says why this is not done by callbacks.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex};

use super::Then;
use super::sleep::{Permit, by_relay};
use crate::base::error::{Error, ErrorKind};
use crate::base::log::report;
use crate::base::sync::{lock, spawn};
use crate::memory::housekeeping;
use crate::stream::{Event, Stream, StreamId};
use crate::stream::{EventPosition, tick};

/// More threads than this end when they run out of work.
const MOST_IDLE: usize = 16;
/// A stream with this many waiters behind its first leaves the permits to other streams.
const CROWD: usize = 4;

static WAITERS: Mutex<Waiters> =
    Mutex::new(Waiters { queues: Vec::new(), unclaimed: Vec::new(), idle: 0 });
static NEW_QUEUE: Condvar = Condvar::new();

struct Waiters {
    /// Sorted by key.
    queues: Vec<Queue>,
    /// Queues that no thread has taken yet, and their first jobs.
    unclaimed: Vec<(Key, Job)>,
    /// The threads that are waiting for a queue.
    idle: usize,
}

/// A queue's stream, and when it began.
type Key = (StreamId, u64);

struct Queue {
    key: Key,
    /// What its thread is waiting for, and cannot be called away from.
    current: EventPosition,
    later: VecDeque<Job>,
}

struct Job {
    event: Event,
    position: EventPosition,
    permit: Option<Permit>,
    then: Then,
}

impl Queue {
    /// Where an event can be put without being late or making another so.
    fn room_for(&self, position: EventPosition) -> Option<usize> {
        let at = self.later.partition_point(|job| job.position.is_no_later_than(position));
        let fits = self.later.get(at).is_none_or(|next| position.is_no_later_than(next.position));
        (fits && self.current.is_no_later_than(position)).then_some(at)
    }
}

pub(super) fn is_crowded(stream: &Stream) -> bool {
    let queues = &lock(&WAITERS).queues;
    let first = queues.get(queues.partition_point(|queue| queue.key.0 < stream.id()));
    first.is_some_and(|queue| queue.key.0 == stream.id() && queue.later.len() >= CROWD)
}

/// Calls `then` once an event has happened: here if that is already so, or else on a thread that
/// waited. There is a permit if the event can be slept on.
pub(super) fn watch(event: Event, permit: Option<Permit>, then: Then) {
    match event.is_complete() {
        Ok(false) => {}
        outcome => return then(outcome.map(drop)),
    }
    let position = event.position();
    let (job, stream) = (Job { event, position, permit, then }, position.stream);
    let mut waiters = lock(&WAITERS);
    let mut index = waiters.queues.partition_point(|queue| queue.key.0 < stream);
    while let Some(queue) = waiters.queues.get_mut(index).filter(|queue| queue.key.0 == stream) {
        if let Some(at) = queue.room_for(position) {
            queue.later.insert(at, job);
            return;
        }
        index += 1;
    }
    let is_one_free = waiters.idle > waiters.unclaimed.len();
    if !is_one_free && let Err(error) = spawn("cuda waiter", serve) {
        drop(waiters);
        let error = Error::new(ErrorKind::Other, format!("no thread could start to wait: {error}"));
        return (job.then)(Err(
            error.with_advice("await fewer streams at once, or allow more threads")
        ));
    }
    let key = (stream, tick());
    waiters.queues.insert(index, Queue { key, current: position, later: VecDeque::new() });
    waiters.unclaimed.push((key, job));
    drop(waiters);
    if is_one_free {
        NEW_QUEUE.notify_one();
    }
}

fn serve() {
    while let Some((key, first)) = claim() {
        run(first);
        while let Some(job) = next_in(key) {
            run(job);
        }
    }
}

fn claim() -> Option<(Key, Job)> {
    let mut waiters = lock(&WAITERS);
    while waiters.unclaimed.is_empty() && waiters.idle < MOST_IDLE {
        waiters.idle += 1;
        waiters = waiters.wait(&NEW_QUEUE);
        waiters.idle -= 1;
    }
    waiters.unclaimed.pop()
}

/// Ends the queue if it has no more.
fn next_in(key: Key) -> Option<Job> {
    let queues = &mut lock(&WAITERS).queues;
    let index = queues.partition_point(|queue| queue.key < key);
    let job = queues[index].later.pop_front();
    match &job {
        Some(job) => queues[index].current = job.position,
        None => drop(queues.remove(index)),
    }
    job
}

fn run(Job { event, permit, then, .. }: Job) {
    let outcome = if permit.is_some() { event.raw().synchronize() } else { by_relay(&event) };
    let outcome = outcome.and_then(|()| event.raw().device.check_no_failure());
    // First, since whoever is woken may end the process.
    let dropped = catch_unwind(AssertUnwindSafe(|| {
        housekeeping::after_waiting(&event.raw().device);
        drop((event, permit));
    }))
    .map_err(std::mem::forget);
    if catch_unwind(AssertUnwindSafe(|| then(outcome)))
        .map_err(std::mem::forget)
        .and(dropped)
        .is_err()
    {
        report(
            log::Level::Error,
            "a waker or an event's owner panicked, and the others were woken all the same"
                .to_owned(),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_whose_recording_overlapped_have_no_order() {
        let [first, overlapping, last] = [(0, 2), (1, 4), (3, 5)]
            .map(|(before, after)| EventPosition { stream: 1, before, after });
        let queue = |current| Queue { key: (1, 0), current, later: VecDeque::new() };
        let rooms =
            |current| [first, overlapping, last].map(|position| queue(current).room_for(position));
        assert_eq!(rooms(first), [Some(0), None, Some(0)]);
        assert_eq!(rooms(overlapping), [None, Some(0), None]);
        assert_eq!(rooms(last), [None, None, Some(0)]);
    }
}
