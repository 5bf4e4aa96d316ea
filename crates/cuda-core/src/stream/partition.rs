//! Splitting a device, and the streams of its parts.

use super::Stream;
use super::stall::StallPermit;
use crate::base::error::Result;
use crate::device::{Device, Partition};

impl Device {
    /// Divides its multiprocessors into parts of these sizes, and one of the rest if any are left.
    /// It needs a driver for CUDA 12.5.
    ///
    /// Each size is rounded up to what the device can set apart, which from `sm_90` on is a multiple
    /// of 8. The parts of one call do not overlap. Those of two calls may, and the device's own
    /// streams go on using all of it. The driver waits for the whole device to make a part.
    #[doc(alias = "cuDevSmResourceSplit", alias = "cuDevSmResourceSplitByCount")]
    #[doc(alias = "cuGreenCtxCreate")]
    pub fn split(&self, sizes: &[u32]) -> Result<(Vec<Partition>, Option<Partition>)> {
        let _permit = StallPermit::take("split a device")?;
        self.create_partitions(sizes)
    }
}

impl Partition {
    /// A new stream, whose kernels run on this part.
    #[doc(alias = "cuGreenCtxStreamCreate")]
    pub fn stream(&self) -> Result<Stream> {
        self.stream_with_priority(0)
    }
}
