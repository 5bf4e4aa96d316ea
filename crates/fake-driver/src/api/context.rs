//! What belongs to a context: its default streams, its streams' priorities, and its limits.

use std::collections::HashMap;
use std::thread::{self, ThreadId};

use crate::driver::{Driver, Kind};
use crate::status::*;
use crate::timeline::{Clock, Handle};

const STREAM_LEGACY: Handle = 1;
const STREAM_PER_THREAD: Handle = 2;
const MOST_URGENT: i32 = -5;
/// The stack, the `printf` buffer and the heap, by their `CUlimit`.
const DEFAULT_LIMITS: [usize; 3] = [1024, 1 << 20, 8 << 20];
const LARGEST_STACK: usize = 512 << 10;
/// A real driver cuts a larger heap or `printf` buffer down, and reports success.
const LARGEST_BUFFER: usize = 2 << 30;

#[derive(Default)]
pub struct Contexts {
    /// By device, and for a per-thread one by its thread too.
    default_streams: HashMap<(usize, Option<ThreadId>), Handle>,
    priorities: HashMap<Handle, i32>,
    /// By device.
    limits: HashMap<usize, [usize; 3]>,
}

impl Contexts {
    pub fn set_priority(&mut self, stream: Handle, priority: i32) {
        self.priorities.insert(stream, priority.clamp(MOST_URGENT, 0));
    }
}

impl Driver {
    /// The stream that a default stream's handle means on this thread now. Other handles stay.
    pub fn resolve_default_stream(&mut self, handle: Handle) -> Outcome<Handle> {
        let thread = match handle {
            STREAM_LEGACY => None,
            STREAM_PER_THREAD => Some(thread::current().id()),
            other => return Ok(other),
        };
        let device = self.current_device()?;
        if !self.contexts.default_streams.contains_key(&(device, thread)) {
            let stream = self.create(device, Kind::Stream(Clock::default()));
            self.contexts.default_streams.insert((device, thread), stream);
        }
        Ok(self.contexts.default_streams[&(device, thread)])
    }

    fn limit(&mut self, limit: usize) -> Outcome<&mut usize> {
        let device = self.current_device()?;
        let limits = self.contexts.limits.entry(device).or_insert(DEFAULT_LIMITS);
        limits.get_mut(limit).ok_or(INVALID_VALUE)
    }
}

functions! {
    fn cuCtxGetStreamPriorityRange(driver, least: &mut i32, greatest: &mut i32) since 5050 {
        (*least, *greatest) = (0, MOST_URGENT);
        driver.current_device().map(drop)
    }

    fn cuStreamCreateWithPriority(driver, stream: &mut Handle, _flags: u32, priority: i32) since 5050 {
        let device = driver.current_device()?;
        *stream = driver.create(device, Kind::Stream(Clock::default()));
        driver.contexts.set_priority(*stream, priority);
        Ok(())
    }

    fn cuStreamGetPriority(driver, stream: Handle, priority: &mut i32) since 5050 {
        driver.object_in_current_context(stream)?;
        *priority = driver.contexts.priorities.get(&stream).copied().unwrap_or(0);
        Ok(())
    }

    fn cuCtxGetLimit(driver, bytes: &mut usize, limit: u32) since 3010 {
        *bytes = *driver.limit(limit as usize)?;
        Ok(())
    }

    fn cuCtxSetLimit(driver, limit: u32, bytes: usize) since 3010 {
        if limit == 0 && bytes > LARGEST_STACK {
            return Err(INVALID_VALUE);
        }
        *driver.limit(limit as usize)? = bytes.min(LARGEST_BUFFER);
        Ok(())
    }
}
