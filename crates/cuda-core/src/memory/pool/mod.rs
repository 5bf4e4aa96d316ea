//! Pools, which keep freed memory for the next allocation.

mod cache;
mod managed_free_list;
mod native;
mod own;
mod raw;

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
pub(crate) use cache::{SizeClass, StreamCache};
pub(crate) use own::{after_trimming, with_room};
pub(super) use own::{allocate, free_small};
pub(crate) use raw::RawPool;

use self::raw::Contents;
use super::{Allocation, Backing, Buffer, DeviceMemory, ManagedMemory, PinnedMemory, Span};
use crate::base::error::{Error, Result};
use crate::device::{Ability, Device};
use crate::memory::Location;
use crate::stream::Stream;

/// Memory that is allocated and freed in stream order, and kept between the two.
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
}

impl Pool<DeviceMemory> {
    /// A pool of a device's memory. Its location may be one of that device's locality domains.
    #[doc(alias = "cuMemPoolCreate")]
    pub fn new(device: &Device, options: &PoolOptions) -> Result<Self> {
        device.require(Ability::DevicePools)?;
        let location = options.location.clone().unwrap_or_else(|| device.into());
        if location.clone().whole() != device.into() {
            return Err(Error::invalid(format!(
                "a pool of the memory of {device:?} cannot be at {location:?}"
            )));
        }
        Self::create(device, Contents::Device, Some(location), options)
    }
}

impl Pool<PinnedMemory> {
    /// A pool of pinned memory for a device. Its location may be a NUMA node.
    pub fn pinned(device: &Device, options: &PoolOptions) -> Result<Self> {
        device.require(Ability::PinnedPools)?;
        let location = match options.location.clone() {
            Some(node @ Location::HostNuma(_)) => node,
            // Only CUDA 13 has pools on no node in particular, and the nearest is faster anyway.
            None | Some(Location::Host) => Location::HostNuma(
                device.attribute(crate::device::attribute::device::HOST_NUMA_ID)?.unwrap_or(0),
            ),
            Some(other) => {
                return Err(Error::invalid(format!("a pinned pool cannot be at {other:?}"))
                    .advise("name a NUMA node by number"));
            }
        };
        let pool = Self::create(device, Contents::Pinned, Some(location), options)?;
        pool.0.open_to(device).map(|()| pool)
    }
}

impl Pool<ManagedMemory> {
    /// A pool of managed memory. It gives a block out again only for the same number of bytes, and
    /// with any [advice](crate::ManagedBuffer::advise) that it was given.
    ///
    /// Managed memory cannot be freed in stream order. So a drop that finds idle memory past the
    /// threshold waits for the device, as does the last drop of the pool or its buffers. Do neither
    /// in the body of a [host function](Stream::launch_host), which the device is waiting for.
    pub fn managed(device: &Device, options: &PoolOptions) -> Result<Self> {
        device.require(Ability::ManagedMemory)?;
        Self::create(device, Contents::Managed, options.location.clone(), options)
    }
}

impl<M> Pool<M> {
    fn create(
        device: &Device,
        contents: Contents,
        location: Option<Location>,
        options: &PoolOptions,
    ) -> Result<Self> {
        let pool = Self(RawPool::create(device, contents, location, options.limit)?, PhantomData);
        let default = || {
            Result::<_>::Ok(if contents == Contents::Device {
                device.total_memory()? / 8
            } else {
                256 << 20
            })
        };
        pool.0.set_threshold(options.threshold.map_or_else(default, Ok)?)?;
        Ok(pool)
    }

    pub(crate) fn raw(&self) -> &Arc<RawPool> {
        &self.0
    }

    /// A buffer of `len` elements with arbitrary values, on a stream of the pool's device.
    #[doc(alias = "cuMemAllocFromPoolAsync")]
    pub fn alloc<T: Pod>(&self, stream: &Stream, len: usize) -> Result<Buffer<T, M>> {
        let (pool, bytes, stream) = (&self.0, Span::<T>::size_of(len)?, stream.outside());
        if stream.device() != &pool.device {
            return Err(Error::invalid(format!(
                "the pool is for {:?}, but the stream is on {:?}",
                pool.device,
                stream.device()
            )));
        }
        if bytes == 0 {
            return Ok(Buffer::empty(stream, len));
        }
        let allocation = Allocation::new(
            stream,
            pool.allocate(stream, bytes)?,
            Backing::Pool(Arc::clone(pool), bytes),
        );
        if !pool.is_device_memory() {
            allocation.tracker.share_now()?;
        }
        Buffer::over(allocation, len)
    }

    /// Sets how many idle bytes it keeps. It gives back the rest at the next synchronization.
    ///
    /// The default is an eighth of the device's memory, or 256 MiB for pinned and managed pools.
    /// With 0, each buffer is allocated and freed by the driver at its exact size, as
    /// `compute-sanitizer` needs.
    ///
    /// A [managed](Self::managed) pool gives back the rest here and at later drops, and waits for the
    /// device to do so. Even with 0, it can reuse a block whose last use is still queued.
    pub fn set_threshold(&self, bytes: usize) -> Result<()> {
        self.0.set_threshold(bytes)?;
        self.0.empty_caches()
    }

    /// Waits for the device, and gives back all idle memory.
    ///
    /// While a graph is being captured on the device, it gives back only what is idle already.
    #[doc(alias = "cuMemPoolTrimTo")]
    pub fn trim(&self) -> Result<()> {
        self.0.trim()
    }

    /// How much memory it has.
    pub fn statistics(&self) -> Result<PoolStatistics> {
        self.0.statistics()
    }

    /// Lets another device's kernels use its buffers, present and future.
    #[doc(alias = "cuMemPoolSetAccess", alias = "cuCtxEnablePeerAccess")]
    pub fn enable_peer_access(&self, peer: &Device) -> Result<()> {
        if self.0.is_device_memory() && !peer.can_access_peer(&self.0.device)? {
            let message = format!("{peer:?} cannot reach the memory of {:?}", self.0.device);
            return Err(Error::new(crate::base::error::ErrorKind::Unsupported, message)
                .advise("`copy` the buffers over"));
        }
        self.0.open_to(peer)
    }
}

impl<M> Clone for Pool<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}
