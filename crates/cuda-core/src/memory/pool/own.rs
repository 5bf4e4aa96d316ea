//! Each device's own pool, which plain allocations come from.

use std::sync::Arc;

use super::native::NativePool;
use super::{Pool, PoolOptions, RawPool, SizeClass};
use crate::base::error::Result;
use crate::base::settings::Setting;
use crate::base::sync::lock;
use crate::device::Device;
use crate::device::PerDevice;
use crate::ffi::Status;
use crate::memory::Backing;
use crate::stream::Stream;

static THRESHOLD: Setting = Setting::new("CUDA_CORE_POOL_THRESHOLD");

impl Device {
    /// The pool that [`Stream::alloc`] uses.
    ///
    /// It is this crate's own, so its settings touch no other library. Its threshold starts as
    /// `CUDA_CORE_POOL_THRESHOLD`, in bytes, if that is set.
    #[inline]
    pub fn pool(&self) -> Result<&'static Pool> {
        crate::base::fork::check()?;
        static OWN_POOLS: PerDevice<Pool> = PerDevice::new();
        OWN_POOLS.get_or_try_init(self, || {
            Pool::new(self, &PoolOptions { threshold: THRESHOLD.get()?, ..PoolOptions::new() })
        })
    }
}

#[inline]
pub(in crate::memory) fn allocate(stream: &Stream, bytes: usize) -> Result<(u64, Backing)> {
    let pool = stream.device().pool()?.raw();
    // An adopted stream may be capturing, which only a driver call can tell.
    let Some(class) = SizeClass::of(bytes).filter(|_| pool.threshold() > 0 && !stream.is_adopted())
    else {
        return Ok((pool.allocate(stream, bytes)?, Backing::Pool(Arc::clone(pool), bytes)));
    };
    let address =
        stream.cache().take(class).map_or_else(|| allocate_for_cache(pool, stream, class), Ok)?;
    Ok((address, Backing::Small(class)))
}

fn allocate_for_cache(pool: &RawPool, stream: &Stream, class: SizeClass) -> Result<u64> {
    if stream.cache().start() {
        let mut caches = lock(&pool.caches);
        if caches.len() == caches.capacity() {
            caches.retain(|stream| stream.is_alive());
        }
        caches.push(stream.downgrade());
    }
    pool.allocate(stream, class.bytes())
}

/// Frees a block that nothing uses after this point in the stream that allocated it.
#[inline]
pub(in crate::memory) fn free_small(home: &Stream, address: u64, class: SizeClass) -> Result<()> {
    let pool = home.device().pool()?.raw();
    if home.cache().keep(class, address, pool) {
        Ok(())
    } else {
        pool.free(home, address, class.bytes())
    }
}

/// Runs what takes memory, and if that has run out, again after the pools gave back what they keep.
pub(crate) fn after_trimming<T>(
    device: &Device,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    match attempt() {
        Err(error) if error.is(Status::CUDA_ERROR_OUT_OF_MEMORY) => {
            RawPool::all_of(device).iter().try_for_each(|pool| pool.trim())?;
            NativePool::trim_spares(device)?;
            attempt()
        }
        outcome => outcome,
    }
}

/// As [`after_trimming`], for an allocation of the device's memory, whose error gives the figures.
pub(crate) fn with_room<T>(
    device: &Device,
    bytes: usize,
    allocate: impl FnMut() -> Result<T>,
) -> Result<T> {
    match after_trimming(device, allocate) {
        Err(error) if error.is(Status::CUDA_ERROR_OUT_OF_MEMORY) => {
            let (free, ordinal) = (device.free_memory()?, device.ordinal());
            Err(error.advise(format!(
                "{bytes} bytes were asked for, and {free} are free on device {ordinal}; drop other buffers, or ask for less"
            )))
        }
        outcome => outcome,
    }
}
