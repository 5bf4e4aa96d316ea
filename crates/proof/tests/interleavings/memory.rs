//! cuda-core's `memory`, as far as the ordering code names it.

use std::sync::Arc;

use crate::base::range_map::ByteRange;
use crate::stream::KeepAlive;
use crate::stream::ordering::{Timeline, Tracker};

#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) tracker: Tracker,
    pub(crate) home: Arc<Timeline>,
}

impl Allocation {
    pub(crate) fn home_timeline(&self) -> &Arc<Timeline> {
        &self.home
    }

    pub(crate) fn owners_of(&self, _: ByteRange) -> Vec<KeepAlive> {
        Vec::new()
    }
}
