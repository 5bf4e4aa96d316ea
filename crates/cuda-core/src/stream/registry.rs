//! Each device's streams that have had work. The second one makes all of them track their work.

use std::sync::Arc;

use super::Stream;
use super::ordering::{Points, Timeline};
use crate::base::error::Result;
use crate::base::fork;
use crate::base::sync::{Mutex, lock};
use crate::device::{Device, PerDevice};

/// Dropped streams are looked for only among more than twice this many.
const FEW: usize = 8;

static REGISTRIES: PerDevice<Mutex<Registry>> = PerDevice::new();

#[derive(Default)]
struct Registry {
    /// A dropped stream's timeline stays until its work is seen to be complete.
    timelines: Vec<Arc<Timeline>>,
    len_after_pruning: usize,
    streams_ever: u64,
}

/// Adds a stream that is about to get its first work.
#[cold]
pub(super) fn add(stream: &Stream) -> Result<()> {
    fork::check()?;
    let timeline = stream.timeline();
    let mut registry = lock(REGISTRIES.get(stream.device()));
    if !timeline.is_unused() {
        return Ok(());
    }
    registry.streams_ever += 1;
    let first = registry.timelines.first().filter(|_| registry.streams_ever == 2).cloned();
    if registry.streams_ever > 1 {
        timeline.start_tracking()?;
    }
    timeline.mark_used();
    registry.timelines.push(Arc::clone(timeline));
    let needs_pruning = registry.timelines.len() > 2 * registry.len_after_pruning.max(FEW);
    if needs_pruning {
        registry.len_after_pruning = registry.timelines.len();
    }
    drop(registry);
    first.map_or(Ok(()), |first| first.start_tracking())?;
    if needs_pruning { forget_finished_streams(stream.device()) } else { Ok(()) }
}

/// Lets go of the dropped streams whose work is complete, and of their events.
pub(crate) fn forget_finished_streams(device: &Device) -> Result<()> {
    for timeline in timelines(device)?.iter().filter(|timeline| timeline.has_ended()) {
        if timeline.is_idle()? {
            timeline.release_complete_events();
        }
    }
    let mut registry = lock(REGISTRIES.get(device));
    registry.timelines.retain(|timeline| !timeline.is_finished());
    registry.len_after_pruning = registry.timelines.len();
    Ok(())
}

pub(crate) fn timelines(device: &Device) -> Result<Vec<Arc<Timeline>>> {
    fork::check()?;
    Ok(lock(REGISTRIES.get(device)).timelines.clone())
}

/// The end of this crate's work on each of a device's streams.
pub(crate) fn ends_of_all_streams(device: &Device) -> Result<Points> {
    Ok(timelines(device)?.iter().map(Timeline::end).collect())
}

/// Whether none of this crate's streams on a device has work. Other libraries' may.
pub(crate) fn are_all_streams_idle(device: &Device) -> Result<bool> {
    for timeline in timelines(device)? {
        if !timeline.is_idle()? {
            return Ok(false);
        }
    }
    Ok(true)
}
