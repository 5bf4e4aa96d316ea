//! Streams and events.

use std::cell::Cell;

use crate::driver::{Driver, Kind};
use crate::status::*;
use crate::timeline::{Clock, Handle};

const EVENT_BLOCKING_SYNC: u32 = 1;
const EVENT_WAIT_EXTERNAL: u32 = 1;

thread_local! {
    /// The stream that this thread created last, and its device.
    pub static NEWEST_STREAM: Cell<(Handle, usize)> = const { Cell::new((0, 0)) };
}

fn destroy(driver: &mut Driver, handle: Handle) -> Outcome {
    driver.object_in_current_context(handle)?;
    driver.objects.remove(&handle);
    if let Some(capture) = driver.graphs.captures.remove(&handle) {
        driver.objects.remove(&capture.graph);
    }
    Ok(())
}

fn synchronize(driver: &mut Driver, handle: Handle) -> Outcome {
    let clock = driver.clock(handle)?.clone();
    driver.wait(&clock);
    Ok(())
}

fn query(driver: &mut Driver, handle: Handle) -> Outcome {
    driver.object_in_current_context(handle)?;
    let clock = driver.clock(handle)?.clone();
    if driver.timeline.is_done(&clock) { synchronize(driver, handle) } else { Err(NOT_READY) }
}

functions! {
    fn cuStreamCreate(driver, stream: &mut Handle, _flags: u32) since 2000 {
        let device = driver.current_device()?;
        *stream = driver.create(device, Kind::Stream(Clock::default()));
        NEWEST_STREAM.set((*stream, device));
        Ok(())
    }

    fn cuStreamDestroy(driver, stream: Handle) since 4000 {
        super::partition::remove_stream(driver, stream)?;
        destroy(driver, stream)
    }

    fn cuStreamSynchronize(driver, stream: Handle) since 2000 {
        driver.stream_device(stream)?;
        synchronize(driver, stream)?;
        super::memory::see_frees(driver, |freeing_stream, _| freeing_stream == stream);
        Ok(())
    }

    fn cuStreamGetCtx(driver, stream: Handle, context: &mut Handle) since 9020 {
        *context = crate::driver::context_of(driver.object(stream)?.device);
        Ok(())
    }

    fn cuStreamIsCapturing(driver, stream: Handle, status: &mut u32) since 10000 {
        *status = driver.graphs.captures.get(&stream).map_or(driver.is_capturing.into(), |capture| 1 + u32::from(capture.is_invalidated));
        Ok(())
    }

    fn cuStreamQuery(driver, stream: Handle) since 2000 {
        query(driver, stream)
    }

    fn cuStreamWaitEvent(driver, stream: Handle, event: Handle, flags: u32) since 3020 {
        driver.stream_device(stream)?;
        if flags == EVENT_WAIT_EXTERNAL {
            return driver.capture(stream, crate::graphs::Action::Wait(event));
        }
        let event = driver.clock(event)?.clone();
        driver.clock(stream)?.join(&event);
        Ok(())
    }

    fn cuEventCreate(driver, event: &mut Handle, flags: u32) since 2000 {
        let device = driver.current_device()?;
        *event = driver.create(device, Kind::Event(Clock::default()));
        driver.blocking_sync_events.extend((flags & EVENT_BLOCKING_SYNC != 0).then_some(*event));
        Ok(())
    }

    fn cuEventDestroy(driver, event: Handle) since 4000 {
        destroy(driver, event)
    }

    fn cuEventRecord(driver, event: Handle, stream: Handle) since 2000 {
        if driver.stream_device(stream)? != driver.object(event)?.device {
            return Err(driver.record_violation(INVALID_HANDLE, "got an event of another device"));
        }
        *driver.clock(event)? = driver.clock(stream)?.clone();
        Ok(())
    }

    fn cuCtxRecordEvent(driver, _context: Handle, event: Handle) since 12050 {
        let device = driver.object_in_current_context(event)?.device;
        *driver.clock(event)? = driver.queued.get(&device).cloned().unwrap_or_default();
        Ok(())
    }

    fn cuEventSynchronize(driver, event: Handle) since 2000 {
        driver.object_in_current_context(event)?;
        let is_waiter = std::thread::current().name() == Some("cuda waiter");
        if is_waiter && driver.blocking_sync_events.binary_search(&event).is_err() {
            return Err(driver.record_violation(INVALID_VALUE, "would spin on a thread that waits for futures"));
        }
        synchronize(driver, event)
    }

    fn cuEventQuery(driver, event: Handle) since 2000 {
        match query(driver, event) {
            Err(NOT_READY) if crate::polling::has_polled_enough(event) => synchronize(driver, event),
            outcome => outcome,
        }
    }

    // Any two events are a millisecond and a half apart, in the order of their creation.
    fn cuEventElapsedTime(driver, milliseconds: &mut f32, start: Handle, end: Handle) since 2000 {
        query(driver, start).and(query(driver, end))?;
        *milliseconds = 1.5 * f32::from(end.cmp(&start) as i8);
        Ok(())
    }
}

impl crate::Fake {
    /// How many live events were created with `CU_EVENT_BLOCKING_SYNC`.
    pub fn blocking_sync_events(&self) -> usize {
        crate::driver::with(|driver| {
            driver
                .blocking_sync_events
                .iter()
                .filter(|event| driver.objects.contains_key(event))
                .count()
        })
    }
}
