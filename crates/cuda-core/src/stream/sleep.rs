//! Waiting on the host for work that may take long, without keeping a core busy.
//!
//! `cuEventSynchronize` spins. An event that it would sleep on must be made for that before it is
//! recorded, and a device has few of those. So this polls an ordinary event, and sleeps in between.

use std::time::{Duration, Instant};

use super::ordering::Point;
use crate::base::error::Result;

/// A wait spins for this long, since waking from a sleep takes about a tenth of it.
const SPIN: Duration = Duration::from_millis(1);
/// Each sleep is this fraction of the wait so far, which bounds how late the caller goes on.
const SLEEP_FRACTION: u32 = 32;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

impl Point {
    /// Blocks until it is complete, and sleeps for all but the first millisecond of that.
    // remove-waits: wait
    pub(crate) fn sleep_until_complete(&self) -> Result<()> {
        if self.poll()? {
            return Ok(());
        }
        let Some(event) = self.event()? else { return Ok(()) };
        let _current = event.device.enter()?;
        let start = Instant::now();
        while !event.is_complete_in_context()? {
            match start.elapsed() {
                waited if waited < SPIN => std::hint::spin_loop(),
                waited => std::thread::sleep((waited / SLEEP_FRACTION).min(LONGEST_SLEEP)),
            }
        }
        self.timeline.mark_complete(self.number);
        Ok(())
    }
}
