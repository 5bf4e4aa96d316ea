//! cuda-core's own ordering code and registry of streams, and a `Stream` that calls them as its does.

#[allow(dead_code, unused_imports)]
#[path = "../../../cuda-core/src/stream/ordering/mod.rs"]
pub(crate) mod ordering;
#[allow(dead_code)]
#[path = "../../../cuda-core/src/stream/registry.rs"]
mod registry;

use std::cell::Cell;
use std::sync::Arc;

use self::ordering::{Role, Timeline, Use};
use crate::base::error::Result;
use crate::device::Device;
pub(crate) use crate::driver::RawStream;

pub(crate) type KeepAlive = Arc<dyn std::any::Any + Send + Sync>;

thread_local! {
    /// Whether this test's fast path does without `look_again`.
    pub(crate) static SKIPS_SECOND_LOOK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone)]
pub(crate) struct Stream {
    pub(crate) raw: Arc<RawStream>,
    timeline: Arc<Timeline>,
    device: Device,
}

impl Stream {
    pub(crate) fn new(number: usize, device: &Device) -> Self {
        let raw = Arc::new(RawStream::new(number));
        let timeline = Timeline::new(number as u64 + 1, Arc::clone(&raw));
        Self { raw, timeline, device: device.clone() }
    }

    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    fn device(&self) -> &Device {
        &self.device
    }

    pub(crate) fn mark_used(&self) -> Result<()> {
        if self.timeline.is_unused() { registry::add(self) } else { Ok(()) }
    }

    pub(crate) fn submit(
        &self,
        used: Use<'_>,
        mut enqueue: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if !self.timeline.can_use_fast_path(&[used]) {
            self.mark_used()?;
            return self.timeline.ordered(Role::Operation, &[used], &mut enqueue);
        }
        let queued = enqueue();
        if SKIPS_SECOND_LOOK.get() { queued } else { self.timeline.look_again(&[used], queued) }
    }
}
