//! Each device's own pools, which a stream's `alloc` methods use.

use std::sync::Arc;

use super::{Pool, Purpose, RawPool, default_threshold};
use crate::base::error::Result;
use crate::base::fork;
use crate::base::settings::Setting;
use crate::device::{Device, PerDevice};
use crate::memory::Placement;

static THRESHOLD: Setting = Setting::new("CUDA_CORE_POOL_THRESHOLD");

impl Device {
    /// The pool that [`Stream::alloc`](crate::Stream::alloc) uses.
    ///
    /// It is this crate's own, so its settings touch no other library. Its threshold starts as
    /// `CUDA_CORE_POOL_THRESHOLD`, in bytes, if that is set.
    #[inline]
    pub fn pool(&self) -> Result<&'static Pool> {
        static POOLS: PerDevice<Pool> = PerDevice::new();
        fork::check()?;
        POOLS.get_or_try_init(self, || self.create_own_pool(Placement::Device).map(Pool::over))
    }

    /// The pool of `alloc_pinned` or `alloc_managed`.
    pub(in crate::memory) fn host_pool(
        &self,
        placement: Placement,
    ) -> Result<&'static Arc<RawPool>> {
        static PINNED: PerDevice<Arc<RawPool>> = PerDevice::new();
        static MANAGED: PerDevice<Arc<RawPool>> = PerDevice::new();
        fork::check()?;
        let pools = if placement == Placement::Managed { &MANAGED } else { &PINNED };
        pools.get_or_try_init(self, || self.create_own_pool(placement))
    }

    #[cold]
    fn create_own_pool(&self, placement: Placement) -> Result<Arc<RawPool>> {
        // The variable is about device memory, but 0 turns all keeping off.
        let chosen = THRESHOLD.get()?.filter(|bytes| placement == Placement::Device || *bytes == 0);
        let threshold = chosen.map_or_else(|| default_threshold(self, placement), Ok)?;
        let pool = RawPool::create(self, placement, Purpose::Default, None, None)?;
        pool.set_threshold(threshold);
        Ok(pool)
    }
}
