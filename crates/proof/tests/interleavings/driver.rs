//! Streams and events with vector clocks, which panic on a race.
//!
//! A call takes its place in a stream by a relaxed operation. So loom tries each order of the calls,
//! and the driver orders no other memory than by the library's own fences.

use std::cell::RefCell;
use std::sync::Mutex;

use loom::sync::atomic::{AtomicU64, Ordering};

use crate::base::error::{Error, Result};
use crate::base::range_map::ByteRange;
use crate::stream::ordering::Access;

pub(crate) const STREAMS: usize = 4;

/// For each stream, how many of its operations come before.
type Clock = [u32; STREAMS];

#[derive(Default)]
pub(crate) struct Driver {
    streams: [Clock; STREAMS],
    /// The work that the host has seen complete.
    host: Clock,
    touches: Vec<Touch>,
    /// Whether a query finds its work complete. If not, only a wait of the host's completes any.
    pub(crate) is_prompt: bool,
    /// How many launches, records and waits succeed before one fails.
    pub(crate) calls_until_failure: Option<usize>,
}

/// Work on the one buffer.
struct Touch {
    range: ByteRange,
    access: Access,
    stream: usize,
    count: u32,
}

// loom runs all of an execution's threads on one of the system's, one at a time.
thread_local! {
    pub(crate) static DRIVER: RefCell<Driver> = RefCell::default();
}

fn join(own: &mut Clock, other: Clock) {
    *own = std::array::from_fn(|stream| own[stream].max(other[stream]));
}

impl Driver {
    fn assert_ordered(&self, mut clock: Clock, range: ByteRange, access: Access) {
        join(&mut clock, self.host);
        for Touch { range: other, access: how, stream, count } in &self.touches {
            let overlaps = other.start < range.end && range.start < other.end;
            let conflicts = overlaps && [access, *how].contains(&Access::Write);
            let follows = clock[*stream] >= *count;
            assert!(!conflicts || follows, "{access:?} races with {how:?} on stream {stream}");
        }
    }

    fn count_call(&mut self) -> Result<()> {
        let fails = self.calls_until_failure == Some(0);
        self.calls_until_failure = self.calls_until_failure.and_then(|left| left.checked_sub(1));
        if fails { Err(Error::Injected) } else { Ok(()) }
    }

    fn query(&mut self, clock: Clock) -> bool {
        if self.is_prompt {
            join(&mut self.host, clock);
        }
        self.is_prompt
    }
}

/// Panics unless the host has seen all conflicting work complete.
pub(crate) fn touch_from_host(range: ByteRange, access: Access) {
    DRIVER.with_borrow(|driver| driver.assert_ordered(driver.host, range, access));
}

pub(crate) struct RawStream {
    number: usize,
    queue: AtomicU64,
}

impl RawStream {
    pub(crate) fn new(number: usize) -> Self {
        Self { number, queue: AtomicU64::new(0) }
    }

    fn call<T>(&self, work: impl FnOnce(&mut Driver) -> T) -> T {
        self.queue.fetch_add(1, Ordering::Relaxed);
        DRIVER.with_borrow_mut(work)
    }

    /// Panics unless work that was queued now would follow all that it conflicts with.
    pub(crate) fn assert_ordered(&self, range: ByteRange, access: Access) {
        DRIVER.with_borrow(|it| it.assert_ordered(it.streams[self.number], range, access));
    }

    /// Queues work on a range of the buffer. The work is queued even if the call fails.
    pub(crate) fn touch(&self, range: ByteRange, access: Access) -> Result<()> {
        self.call(|driver| {
            let stream = self.number;
            driver.assert_ordered(driver.streams[stream], range, access);
            driver.streams[stream][stream] += 1;
            let count = driver.streams[stream][stream];
            driver.touches.push(Touch { range, access, stream, count });
            driver.count_call()
        })
    }

    pub(crate) fn is_adopted(&self) -> bool {
        false
    }

    pub(crate) fn create_event(&self) -> Result<RawEvent> {
        Ok(RawEvent(Mutex::default()))
    }

    pub(crate) fn record(&self, event: &RawEvent) -> Result<()> {
        self.call(|driver| {
            driver.count_call()?;
            *event.0.lock().unwrap() = driver.streams[self.number];
            Ok(())
        })
    }

    pub(crate) fn wait_for_event(&self, event: &RawEvent) -> Result<()> {
        self.call(|driver| {
            driver.count_call()?;
            join(&mut driver.streams[self.number], event.clock());
            Ok(())
        })
    }

    pub(crate) fn is_idle(&self) -> Result<bool> {
        Ok(self.call(|driver| driver.query(driver.streams[self.number])))
    }
}

pub(crate) struct RawEvent(Mutex<Clock>);

impl RawEvent {
    fn clock(&self) -> Clock {
        *self.0.lock().unwrap()
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        DRIVER.with_borrow_mut(|driver| join(&mut driver.host, self.clock()));
        Ok(())
    }

    pub(crate) fn is_complete(&self) -> Result<bool> {
        Ok(DRIVER.with_borrow_mut(|driver| driver.query(self.clock())))
    }
}
