//! A stream's numbered operations, and the events that mark their ends.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
use crate::base::sync::{Mutex, lock};
use crate::device::RawEvent;
use crate::stream::RawStream;

/// The most events that a stream has for work not known to be complete. Past it the oldest goes,
/// and the next stands for its operation too. The driver's own queue holds about 1,000 operations.
const MOST_EVENTS: usize = 4096;
/// After this many records, an old event is queried, so that complete ones can be used again.
const RECORDS_PER_QUERY: u32 = 64;
/// How many events that query looks past. It is more than were added, so a backlog shrinks.
const EVENTS_PER_QUERY: usize = 96;
/// How many other streams a stream remembers waiting for. Forgetting one only repeats a wait.
const REMEMBERED_WAITS: usize = 32;
/// The number of the event that a dropped stream ends with.
const END_OF_STREAM: u64 = u64::MAX;

/// Every operation is noted, and its event is recorded before the next work.
const TRACKING: u32 = 1;
/// Other code can queue work on the stream, so each event is recorded at once.
const SHARED_WITH_OTHER_CODE: u32 = 2;
/// The stream has had no operation or allocation yet.
const UNUSED: u32 = 4;
/// The flags from this one up count the stream's own reasons to avoid the fast path.
const OTHER_REASON: u32 = 8;

/// Unlike a handle or an address, it is never used again. None is 0.
pub(crate) type StreamId = u64;

/// An operation, and all that was queued on its stream before it.
#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) number: u64,
}

pub(crate) type Points = SmallVec<[Point; 1]>;

impl Point {
    /// Whether it is known to be complete. This makes no driver call.
    #[inline]
    pub(crate) fn is_known_complete(&self) -> bool {
        self.number <= self.timeline.completed()
    }

    /// Asks the driver whether it is complete.
    pub(crate) fn poll(&self) -> Result<bool> {
        self.timeline.poll(self.number)
    }

    /// The event that stands for it, unless it is known to be complete.
    pub(crate) fn event(&self) -> Result<Option<Arc<RawEvent>>> {
        Ok(self.timeline.event_for(self.number)?.map(|(_, event)| event))
    }

    /// Blocks until it is complete, in `cuEventSynchronize`.
    // remove-waits: wait
    pub(crate) fn wait_on_host(&self) -> Result<()> {
        if let Some((number, event)) = self.timeline.event_for(self.number)? {
            event.synchronize()?;
            self.timeline.mark_complete(number);
        }
        Ok(())
    }
}

/// It outlives its stream for as long as any point names it.
pub(crate) struct Timeline {
    id: StreamId,
    /// The fast path is open while this is 0.
    flags: AtomicU32,
    /// The last number given out. Work is in the stream before it gets its number.
    issued: AtomicU64,
    /// The highest number that has an event.
    recorded: AtomicU64,
    /// The highest number known to be complete.
    completed: AtomicU64,
    /// The number that stands for all work from before tracking started, or 0 until then.
    untracked_end: AtomicU64,
    state: Mutex<State>,
}

struct State {
    /// `None` once the stream was dropped, and has its last event.
    stream: Option<Arc<RawStream>>,
    /// Events and the numbers that they follow, in order. One that a thread has cloned is never
    /// recorded again.
    events: VecDeque<(u64, Arc<RawEvent>)>,
    spare_events: Vec<Arc<RawEvent>>,
    records_since_query: u32,
    /// The highest number waited for on another stream, in the place that its id picks.
    waited: [(StreamId, u64); REMEMBERED_WAITS],
}

impl Timeline {
    pub(crate) fn new(id: StreamId, stream: Arc<RawStream>) -> Arc<Self> {
        Arc::new(Self {
            id,
            flags: AtomicU32::new(UNUSED),
            issued: AtomicU64::new(0),
            recorded: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            untracked_end: AtomicU64::new(0),
            state: Mutex::new(State {
                stream: Some(stream),
                events: VecDeque::new(),
                spare_events: Vec::new(),
                records_since_query: 0,
                waited: [(0, 0); REMEMBERED_WAITS],
            }),
        })
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> StreamId {
        self.id
    }

    #[inline(always)]
    pub(crate) fn needs_slow_path(&self) -> bool {
        self.flags.load(Ordering::Relaxed) != 0
    }

    #[inline(always)]
    pub(crate) fn is_tracking(&self) -> bool {
        self.flags.load(Ordering::Relaxed) & TRACKING != 0
    }

    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        self.flags.load(Ordering::Acquire) & UNUSED != 0
    }

    pub(crate) fn mark_used(&self) {
        self.flags.fetch_and(!UNUSED, Ordering::Release);
    }

    /// Closes the fast path until a matching [`reopen_fast_path`](Self::reopen_fast_path).
    pub(crate) fn close_fast_path(&self) {
        self.flags.fetch_add(OTHER_REASON, Ordering::Relaxed);
    }

    pub(crate) fn reopen_fast_path(&self) {
        self.flags.fetch_sub(OTHER_REASON, Ordering::Relaxed);
    }

    /// Has every later operation noted, and ends the work before it with an event.
    #[inline]
    // remove-waits: note
    pub(crate) fn start_tracking(&self) -> Result<()> {
        if self.untracked_end.load(Ordering::Acquire) != 0 {
            return Ok(());
        }
        let is_unused = self.flags.fetch_or(TRACKING, Ordering::AcqRel) & UNUSED != 0;
        // An unused stream has no plain allocations, so nothing will ask for this number.
        let end = if is_unused { 1 } else { self.next_number() };
        _ = self.untracked_end.compare_exchange(0, end, Ordering::AcqRel, Ordering::Acquire);
        if is_unused { Ok(()) } else { self.record_pending() }
    }

    /// From now on records each event at once, since other code's work may come next.
    // remove-waits: note
    pub(crate) fn share_with_other_code(&self) -> Result<()> {
        if self.flags.load(Ordering::Relaxed) & SHARED_WITH_OTHER_CODE != 0 {
            return Ok(());
        }
        self.flags.fetch_or(SHARED_WITH_OTHER_CODE, Ordering::Relaxed);
        self.before_new_work()
    }

    /// A number for all that is in the stream now.
    #[inline]
    pub(crate) fn next_number(&self) -> u64 {
        self.issued.fetch_add(1, Ordering::AcqRel) + 1
    }

    /// The point after all that is in the stream now.
    pub(crate) fn now(self: &Arc<Self>) -> Point {
        Point { timeline: Arc::clone(self), number: self.next_number() }
    }

    /// A number that follows every use of a plain allocation, bar those that note themselves.
    #[inline]
    pub(super) fn end_of_untracked_work(&self) -> u64 {
        match self.untracked_end.load(Ordering::Acquire) {
            0 => self.next_number(),
            end => end,
        }
    }

    /// The highest number that a driver call made from now on comes after.
    #[inline]
    pub(crate) fn issued_so_far(&self) -> u64 {
        let issued = self.issued.load(Ordering::Acquire);
        // Pairs with the fence in `look_again`, through the driver's queue for this stream.
        fence(Ordering::Release);
        issued
    }

    #[inline]
    pub(super) fn recorded(&self) -> u64 {
        self.recorded.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn completed(&self) -> u64 {
        self.completed.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn mark_complete(&self, number: u64) {
        self.completed.fetch_max(number, Ordering::AcqRel);
    }

    /// Whether its stream was dropped, so that no operation can be under way on it.
    pub(crate) fn has_ended(&self) -> bool {
        self.recorded.load(Ordering::Acquire) == END_OF_STREAM
    }

    /// Whether its stream was dropped, and all its work is known to be complete.
    pub(crate) fn is_finished(&self) -> bool {
        self.completed() == END_OF_STREAM
    }

    /// Records the last operation's event, which must not come to follow new work or a new wait.
    #[inline]
    // remove-waits: note
    pub(crate) fn before_new_work(&self) -> Result<()> {
        if self.is_tracking() { self.record_pending() } else { Ok(()) }
    }

    /// Records the event of the operation that was just numbered, if the next work on the stream
    /// might not do so.
    #[inline]
    // remove-waits: note
    pub(super) fn after_new_work(&self, is_awaited_by_host: bool) -> Result<()> {
        let flags = self.flags.load(Ordering::Relaxed);
        let is_due = match flags & TRACKING {
            0 => is_awaited_by_host,
            _ => flags & SHARED_WITH_OTHER_CODE != 0,
        };
        if is_due { self.record_pending() } else { Ok(()) }
    }

    /// Gives every number so far an event.
    #[inline]
    // remove-waits: note
    pub(crate) fn record_pending(&self) -> Result<()> {
        let issued = self.issued_so_far();
        let has_event = issued <= self.recorded.load(Ordering::Acquire).max(self.completed());
        if has_event { Ok(()) } else { self.record(issued) }
    }

    fn record(&self, number: u64) -> Result<()> {
        let mut state = lock(&self.state);
        let Some(stream) = state.stream.clone() else { return Ok(()) };
        state.recycle_events(self.completed());
        let spare = state.spare_events.pop();
        drop(state);

        let event = spare.map_or_else(|| stream.create_event().map(Arc::new), Ok)?;
        stream.record(&event)?;

        let mut state = lock(&self.state);
        // Another thread may have recorded an event that stands for this number too.
        if number <= self.recorded.load(Ordering::Relaxed) {
            state.spare_events.push(event);
            return Ok(());
        }
        state.events.push_back((number, event));
        self.recorded.store(number, Ordering::Release);
        state.records_since_query = (state.records_since_query + 1) % RECORDS_PER_QUERY;
        let is_query_due = state.records_since_query == 0;
        let old = state.events.get(EVENTS_PER_QUERY - 1).filter(|_| is_query_due).map(|it| it.0);
        drop(state);
        old.map_or(Ok(()), |number| self.poll(number).map(drop))
    }

    /// The first event at or after a number, and its own number. It is `None` if the number is
    /// known to be complete.
    fn event_for(&self, number: u64) -> Result<Option<(u64, Arc<RawEvent>)>> {
        crate::base::fork::check()?;
        if number > self.recorded.load(Ordering::Acquire).max(self.completed()) {
            self.record(self.issued_so_far())?;
        }
        let state = lock(&self.state);
        if number <= self.completed() {
            return Ok(None);
        }
        let found = state.events.get(state.events.partition_point(|(own, _)| *own < number));
        let no_event = || Error::new(ErrorKind::Other, "a stream's work has no event");
        found.cloned().map(Some).ok_or_else(no_event)
    }

    fn poll(&self, number: u64) -> Result<bool> {
        if number <= self.completed() {
            return Ok(true);
        }
        // An event that is recorded now would take a moment to happen, even on an idle stream.
        if number > self.recorded.load(Ordering::Acquire) && self.is_idle()? {
            return Ok(true);
        }
        let Some((number, event)) = self.event_for(number)? else { return Ok(true) };
        let is_complete = event.is_complete()?;
        if is_complete {
            self.mark_complete(number);
        }
        Ok(is_complete)
    }

    /// The point after all of this crate's work on the stream.
    pub(crate) fn end(self: &Arc<Self>) -> Point {
        // An adopted stream may be capturing, when nothing can be recorded on it. But all our work
        // on it has its event already.
        let is_adopted = lock(&self.state).stream.as_ref().is_some_and(|it| it.is_adopted());
        let number = if is_adopted { self.issued_so_far() } else { self.next_number() };
        Point { timeline: Arc::clone(self), number }
    }

    /// Asks the driver whether all of this crate's work on the stream is complete.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        crate::base::fork::check()?;
        let state = lock(&self.state);
        let issued = self.issued_so_far();
        let stream = state.stream.clone().filter(|stream| !stream.is_adopted());
        let last = state.events.back().cloned();
        drop(state);
        let (is_idle, number) = match (stream, last) {
            (Some(stream), _) => (stream.is_idle()?, issued),
            (None, Some((number, event))) if number >= issued => (event.is_complete()?, number),
            (None, _) => return Ok(issued <= self.completed()),
        };
        if is_idle {
            self.mark_complete(number);
        }
        Ok(is_idle)
    }

    /// Makes this stream's later work wait for a point, unless it does already.
    // remove-waits: wait
    pub(crate) fn make_stream_wait(&self, point: &Point) -> Result<()> {
        let other = point.timeline.id;
        if other == self.id || point.is_known_complete() {
            return Ok(());
        }
        let place = other as usize % REMEMBERED_WAITS;
        let state = lock(&self.state);
        let (waited_on, waited_for) = state.waited[place];
        if waited_on == other && waited_for >= point.number {
            return Ok(());
        }
        let stream = state.stream.clone();
        drop(state);
        let stream = stream.ok_or_else(|| Error::new(ErrorKind::Other, "the stream is gone"))?;
        if let Some((number, event)) = point.timeline.event_for(point.number)? {
            stream.wait_for_event(&event)?;
            lock(&self.state).waited[place] = (other, number);
        }
        Ok(())
    }

    /// The highest number of another stream's that this one remembers waiting for.
    pub(crate) fn waited_for(&self, other: &Self) -> Option<u64> {
        let (id, number) = lock(&self.state).waited[other.id as usize % REMEMBERED_WAITS];
        (id == other.id).then_some(number)
    }

    /// Ends a stream that was dropped with one last event, and lets go of the stream. On an error
    /// it keeps the stream, so that a later wait can try again.
    pub(crate) fn end_stream(self: &Arc<Self>) -> Result<()> {
        let end = if self.is_unused() { self.issued_so_far() } else { self.end().number };
        if end > self.recorded.load(Ordering::Acquire) {
            self.poll(end)?;
        }
        // Its plain allocations' uses end there too.
        _ = self.untracked_end.compare_exchange(0, end.max(1), Ordering::AcqRel, Ordering::Acquire);
        let mut state = lock(&self.state);
        match state.events.back_mut().filter(|_| end > self.completed()) {
            Some((number, _)) => *number = END_OF_STREAM,
            None => self.mark_complete(END_OF_STREAM),
        }
        self.recorded.store(END_OF_STREAM, Ordering::Release);
        let stream = state.stream.take();
        drop(state);
        self.release_complete_events();
        drop(stream);
        Ok(())
    }

    /// Destroys the events that a dropped stream no longer needs.
    pub(crate) fn release_complete_events(&self) {
        let mut state = lock(&self.state);
        let complete = state.events.partition_point(|(number, _)| *number <= self.completed());
        let complete: Vec<_> = state.events.drain(..complete).collect();
        let spare = std::mem::take(&mut state.spare_events);
        drop(state);
        drop((complete, spare));
    }
}

impl State {
    /// Makes spares of the events that no wait needs any more.
    fn recycle_events(&mut self, completed: u64) {
        while let Some((number, _)) = self.events.front()
            && (*number <= completed || self.events.len() >= MOST_EVENTS)
            && let Some((_, mut event)) = self.events.pop_front()
        {
            if Arc::get_mut(&mut event).is_some() {
                self.spare_events.push(event);
            }
        }
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timeline").field(&self.id).finish()
    }
}
