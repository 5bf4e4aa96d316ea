//! Streams and events with vector clocks, which panic on a race.
//!
//! A call takes its place in a stream by a relaxed operation. So loom tries each order of the calls,
//! and the driver orders no other memory than by the library's own fences.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use loom::sync::atomic::{AtomicU64, Ordering};

use crate::ordering::Access;
use crate::{CaptureHook, Result};

pub const STREAMS: usize = 3;

/// For each stream, how many of its operations are known to have finished.
type Clock = [u32; STREAMS];

#[derive(Clone, Default)]
pub struct State {
    streams: [Clock; STREAMS],
    host: Clock,
    /// The part of the buffer, the access, and the stream's number and count.
    touches: Vec<(Range<usize>, Access, usize, u32)>,
}

// loom runs all of an execution's threads on one of the system's, one at a time.
thread_local! {
    pub static STATE: RefCell<State> = RefCell::default();
}

fn join(own: &mut Clock, other: Clock) {
    *own = std::array::from_fn(|stream| own[stream].max(other[stream]));
}

impl State {
    fn check(&self, clock: Clock, part: &Range<usize>, access: Access) {
        for (other, how, stream, count) in &self.touches {
            let overlaps = other.start < part.end && part.start < other.end;
            let conflicts = overlaps && [access, *how].contains(&Access::Write);
            assert!(
                !conflicts || clock[*stream] >= *count,
                "{access:?} races with {how:?} on {stream}"
            );
        }
    }
}

pub fn touch_from_host(part: Range<usize>, access: Access) {
    STATE.with_borrow(|state| state.check(state.host, &part, access));
}

#[derive(Clone)]
pub struct Device;

/// A value that loom's executions share, which is harmless for idle events.
pub struct PerDevice<T>(std::marker::PhantomData<fn() -> T>);

impl<T: Default + 'static> PerDevice<T> {
    pub const fn new() -> Self {
        Self(std::marker::PhantomData)
    }

    pub fn get(&self, _: &Device) -> &'static T {
        thread_local!(static VALUE: std::cell::OnceCell<&'static dyn std::any::Any> = const { std::cell::OnceCell::new() });
        let value = VALUE.with(|cell| *cell.get_or_init(|| Box::leak(Box::new(T::default()))));
        value.downcast_ref().unwrap()
    }
}

#[derive(Clone)]
pub struct Stream {
    number: usize,
    device: Device,
    queue: Arc<AtomicU64>,
}

impl Stream {
    /// Starts an execution.
    pub fn all() -> [Self; STREAMS] {
        STATE.take();
        let device = Device;
        std::array::from_fn(|number| Self { number, device: device.clone(), queue: Arc::default() })
    }

    fn call<T>(&self, work: impl FnOnce(&mut State) -> T) -> Result<T> {
        self.queue.fetch_add(1, Ordering::Relaxed);
        Ok(STATE.with_borrow_mut(work))
    }

    /// Queues work on a part of the one buffer.
    pub fn touch(&self, part: Range<usize>, access: Access) -> Result<()> {
        self.call(|state| {
            let own = &mut state.streams[self.number];
            join(own, state.host);
            own[self.number] += 1;
            let clock = *own;
            state.check(clock, &part, access);
            state.touches.push((part, access, self.number, clock[self.number]));
        })
    }

    pub fn synchronize(&self) -> Result<()> {
        self.call(|state| join(&mut state.host, state.streams[self.number]))
    }

    pub fn id(&self) -> u64 {
        self.number as u64 + 1
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn enter(&self) -> Result<&Self> {
        Ok(self)
    }

    pub fn outside(&self) -> &Self {
        self
    }

    pub fn capture_hook(&self) -> Option<&CaptureHook> {
        None
    }

    pub fn needs_slow_path(&self) -> bool {
        false
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.number.fmt(f)
    }
}

pub struct RawEvent {
    pub device: Device,
    clock: Mutex<Clock>,
}

impl RawEvent {
    pub fn create(device: &Device, _flags: u32) -> Result<Self> {
        Ok(Self { device: device.clone(), clock: Mutex::default() })
    }

    pub fn record(&self, stream: &Stream) -> Result<()> {
        stream.call(|state| *self.clock.lock().unwrap() = state.streams[stream.number])
    }

    pub fn make_stream_wait(&self, stream: &Stream) -> Result<()> {
        stream.call(|state| join(&mut state.streams[stream.number], *self.clock.lock().unwrap()))
    }

    pub fn synchronize(&self) -> Result<()> {
        STATE.with_borrow_mut(|state| join(&mut state.host, *self.clock.lock().unwrap()));
        Ok(())
    }

    pub fn is_complete(&self) -> Result<bool> {
        Ok(false)
    }
}

impl std::fmt::Debug for RawEvent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.clock.fmt(f)
    }
}
