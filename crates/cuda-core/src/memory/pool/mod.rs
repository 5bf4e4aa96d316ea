//! Pools, which keep freed memory for the next allocation.

mod growing;
mod own;
mod pages;
mod raw;
mod recent;
mod shrinking;
mod staging;

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
pub(crate) use raw::{ALIGNMENT, PoolHandle, PoolMemory, Purpose, RawPool};
pub(crate) use shrinking::Occasion;
pub(crate) use staging::StagingBlock;

use super::{
    Buffer, DeviceMemory, Location, ManagedMemory, PinnedMemory, Placement, Span, housekeeping,
};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork;
use crate::device::{Ability, Device};
use crate::stream::Stream;

/// Memory that is kept for the next buffer when one is dropped. Neither waits for the device.
///
/// [`Stream::alloc`] uses the one that [`Device::pool`] gives. Make others for pinned or managed
/// memory, or to put a limit on some part of a program. Clones are the same pool, and its buffers
/// keep it alive.
///
/// ```no_run
/// use cuda_core::{Location, Pool, PoolOptions};
///
/// # let device = cuda_core::Device::new(0)?;
/// # let stream = device.stream()?;
/// let options = PoolOptions::new().location(Location::HostNuma(0)).limit(1 << 30);
/// let batch = Pool::pinned(&device, &options)?.alloc::<f32>(&stream, 4096)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Pool<M = DeviceMemory>(Arc<RawPool>, PhantomData<fn() -> M>);

/// How to make a [`Pool`].
///
/// ```no_run
/// # use cuda_core::{ErrorKind, Pool, PoolOptions};
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let pool = Pool::new(stream.device(), &PoolOptions::new().limit(1 << 20))?;
/// let refused = pool.alloc::<u8>(&stream, 2 << 20).unwrap_err();
/// assert_eq!(refused.kind(), ErrorKind::OutOfMemory);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct PoolOptions {
    threshold: Option<usize>,
    limit: Option<usize>,
    location: Option<Location>,
}

impl PoolOptions {
    /// The default threshold and location, and no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// See [`Pool::set_threshold`].
    pub fn threshold(self, bytes: usize) -> Self {
        Self { threshold: Some(bytes), ..self }
    }

    /// Sets the most bytes that its live buffers may add up to. Past it, it is out of memory.
    pub fn limit(self, bytes: usize) -> Self {
        Self { limit: Some(bytes), ..self }
    }

    /// Sets where its memory is, or for managed memory, where it prefers to be.
    pub fn location(self, location: impl Into<Location>) -> Self {
        Self { location: Some(location.into()), ..self }
    }
}

/// A pool's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStatistics {
    /// In live buffers.
    pub used: usize,
    /// Held from the system: what is used, and what is kept for reuse.
    pub reserved: usize,
    /// The most that was ever reserved.
    pub peak_reserved: usize,
    /// See [`Pool::set_threshold`].
    pub threshold: usize,
    /// In what was dropped on the pool's device and is not released yet, such as arrays, registered
    /// memory and dropped pools. It is the same for every pool of a device.
    pub deferred: usize,
    /// How many objects those are, counting modules and others whose size is not known.
    pub deferred_objects: usize,
}

impl Pool<DeviceMemory> {
    /// A pool of a device's memory. Its location may be one of that device's locality domains.
    #[doc(alias = "cuMemPoolCreate")]
    pub fn new(device: &Device, options: &PoolOptions) -> Result<Self> {
        let location = options.location.clone().filter(|location| *location != device.into());
        if let Some(other) = location.as_ref().filter(|it| (*it).clone().whole() != device.into()) {
            let message = format!("a pool of the memory of {device:?} cannot be at {other:?}");
            return Err(Error::invalid(message));
        }
        if location.is_some() {
            device.require(Ability::GrowableBuffers)?;
        }
        Self::create(device, Placement::Device, location, options)
    }
}

impl Pool<PinnedMemory> {
    /// A pool of pinned memory for a device. Its location may be a NUMA node, which needs
    /// [`Ability::PinnedPools`].
    pub fn pinned(device: &Device, options: &PoolOptions) -> Result<Self> {
        let location = match options.location.clone() {
            node @ Some(Location::HostNuma(_)) => node,
            None | Some(Location::Host) => None,
            Some(other) => {
                return Err(Error::invalid(format!("a pinned pool cannot be at {other:?}"))
                    .with_advice("name a NUMA node by number"));
            }
        };
        if location.is_some() {
            device.require(Ability::PinnedPools)?;
        }
        Self::create(device, Placement::Pinned, location, options)
    }
}

impl Pool<ManagedMemory> {
    /// A pool of managed memory. Its location is where that prefers to be.
    pub fn managed(device: &Device, options: &PoolOptions) -> Result<Self> {
        device.require(Ability::ManagedMemory)?;
        Self::create(device, Placement::Managed, options.location.clone(), options)
    }
}

/// The idle bytes that a pool keeps unless it is told otherwise.
fn default_threshold(device: &Device, placement: Placement) -> Result<usize> {
    const OF_HOST_MEMORY: usize = 256 << 20;
    const FRACTION_OF_DEVICE: usize = 8;
    match placement {
        Placement::Device => Ok(device.total_memory()? / FRACTION_OF_DEVICE),
        Placement::Pinned | Placement::Managed => Ok(OF_HOST_MEMORY),
    }
}

impl<M> Pool<M> {
    fn create(
        device: &Device,
        placement: Placement,
        location: Option<Location>,
        options: &PoolOptions,
    ) -> Result<Self> {
        let threshold =
            options.threshold.map_or_else(|| default_threshold(device, placement), Ok)?;
        let pool = RawPool::create(device, placement, Purpose::Program, location, options.limit)?;
        pool.set_threshold(threshold);
        Ok(Self::over(pool))
    }

    fn over(pool: Arc<RawPool>) -> Self {
        Self(pool, PhantomData)
    }

    pub(crate) fn raw(&self) -> &Arc<RawPool> {
        &self.0
    }

    /// A buffer of `len` elements with arbitrary values, on a stream of the pool's device.
    #[doc(alias = "cuMemAllocFromPoolAsync")]
    pub fn alloc<T: Pod>(&self, stream: &Stream, len: usize) -> Result<Buffer<T, M>> {
        let (pool, bytes) = (&self.0, Span::<T>::size_of(len)?);
        if stream.device() != &pool.device {
            return Err(Error::invalid(format!(
                "the pool is for {:?}, but the stream is on {:?}",
                pool.device,
                stream.device()
            )));
        }
        if bytes == 0 {
            return Ok(Buffer::empty(stream, pool.placement, len));
        }
        Buffer::over(PoolHandle::Counted(Arc::clone(pool)).allocate(stream, bytes)?, len)
    }

    /// Sets how many idle bytes this pool keeps. It gives back the rest at the next synchronization
    /// or download, and before it grows.
    ///
    /// The default is an eighth of the device's memory, or 256 MiB for pinned and managed pools.
    /// Together, a device's pools of one kind keep no more than the highest of their thresholds.
    ///
    /// With 0, each buffer is allocated and freed by the driver at its exact size, as
    /// `compute-sanitizer` needs. That does not hold for a pool that was given a location.
    pub fn set_threshold(&self, bytes: usize) -> Result<()> {
        fork::check()?;
        self.0.set_threshold(bytes);
        housekeeping::request(&self.0.device);
        self.0.release_idle(bytes)
    }

    /// Gives back all of this pool's idle memory, and releases all that was
    /// [deferred](PoolStatistics::deferred) on its device.
    ///
    /// For [`Device::pool`], that includes what `alloc_pinned`, `alloc_managed` and copies keep. It
    /// waits for the work that still uses dropped buffers. If a release stalls in the driver, as that
    /// of a module or an array does, it waits for the whole device. The owners that were handed
    /// over with what it releases are dropped before it returns. While a capture is under way, a
    /// library's handles and plans stay deferred.
    #[doc(alias = "cuMemPoolTrimTo", alias = "empty_cache")]
    pub fn trim(&self) -> Result<()> {
        fork::check()?;
        let mut pools = vec![Arc::clone(&self.0)];
        if self.0.purpose == Purpose::Default {
            pools = RawPool::all_of(&self.0.device);
            pools.retain(|pool| pool.purpose != Purpose::Program);
        }
        housekeeping::give_back_all(&self.0.device, &pools, super::deferred::owners::drop_now)
    }

    /// How much memory this pool has.
    pub fn statistics(&self) -> Result<PoolStatistics> {
        self.0.statistics()
    }

    /// Lets another device's kernels use its buffers, present and future.
    #[doc(alias = "cuMemPoolSetAccess", alias = "cuCtxEnablePeerAccess")]
    pub fn enable_peer_access(&self, peer: &Device) -> Result<()> {
        if self.0.placement == Placement::Device && !peer.can_access_peer(&self.0.device)? {
            let message = format!("{peer:?} cannot reach the memory of {:?}", self.0.device);
            return Err(
                Error::new(ErrorKind::Unsupported, message).with_advice("`copy` the buffers over")
            );
        }
        self.0.open_to(peer)
    }
}

impl<M> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}
