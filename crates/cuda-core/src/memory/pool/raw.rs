//! A pool of the driver's or a shelf, and the account of what is in use.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::PoolStatistics;
use super::managed_free_list::ManagedFreeList;
use super::native::NativePool;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::fork;
use crate::base::sync::lock;
use crate::device::Device;
use crate::memory::Location;
use crate::stream::{Stream, WeakStream};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Device,
    Pinned,
    Managed,
}

#[derive(Debug)]
pub(crate) struct RawPool {
    source: Source,
    pub(super) device: Device,
    contents: Contents,
    /// Kept here, because not every driver or kind of pool takes one.
    limit: Option<usize>,
    threshold: AtomicUsize,
    account: Mutex<Account>,
    peers: Mutex<Vec<Device>>,
    /// The streams that may be keeping its small blocks.
    pub(super) caches: Mutex<Vec<WeakStream>>,
}

#[derive(Debug)]
enum Source {
    Driver(NativePool),
    /// For managed memory.
    ManagedFreeList(ManagedFreeList),
}

#[derive(Debug, Default)]
struct Account {
    /// Allocated from the driver's pool, and not freed to it.
    taken: usize,
    /// The driver's own threshold.
    told: usize,
}

/// Every pool, so that an allocation that fails can have them all give back what they keep.
static POOLS: Mutex<Vec<Weak<RawPool>>> = Mutex::new(Vec::new());

impl RawPool {
    pub(super) fn create(
        device: &Device,
        contents: Contents,
        location: Option<Location>,
        limit: Option<usize>,
    ) -> Result<Arc<Self>> {
        let _current = device.enter()?;
        let source = if contents == Contents::Managed {
            let preferred = location.map(|location| location.to_hint(device)).transpose()?;
            Source::ManagedFreeList(ManagedFreeList::new(device, preferred.flatten()))
        } else {
            Source::Driver(NativePool::take(device, location.unwrap_or_else(|| device.into()))?)
        };
        let pool = Arc::new(Self {
            source,
            device: device.clone(),
            contents,
            limit,
            threshold: AtomicUsize::new(0),
            account: Mutex::default(),
            peers: Mutex::default(),
            caches: Mutex::default(),
        });
        let mut pools = lock(&POOLS);
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        Ok(pool)
    }

    pub(super) fn all_of(device: &Device) -> Vec<Arc<Self>> {
        let all: Vec<_> = lock(&POOLS).iter().filter_map(Weak::upgrade).collect();
        all.into_iter().filter(|pool| pool.device == *device).collect()
    }

    pub(crate) fn is_device_memory(&self) -> bool {
        self.contents == Contents::Device
    }

    pub(super) fn allocate(&self, stream: &Stream, bytes: usize) -> Result<u64> {
        let _current = stream.enter()?;
        self.take(bytes)?;
        let allocated = match (&self.source, self.contents) {
            (Source::ManagedFreeList(shelf), _) => shelf.take(stream, bytes),
            (Source::Driver(pool), Contents::Pinned) => {
                super::after_trimming(&self.device, || pool.allocate(stream, bytes))
            }
            (Source::Driver(pool), _) => {
                super::with_room(&self.device, bytes, || pool.allocate(stream, bytes))
            }
        };
        self.settle(if allocated.is_ok() { 0 } else { bytes });
        allocated
    }

    /// Frees a block of this pool that nothing uses after this point in the stream.
    pub(crate) fn free(&self, stream: &Stream, address: u64, bytes: usize) -> Result<()> {
        let _current = stream.enter()?;
        let Source::ManagedFreeList(shelf) = &self.source else {
            return self.free_on(stream.raw(), address, bytes);
        };
        shelf.put(stream, address, bytes)?;
        self.settle(bytes);
        log_failure("free managed memory", shelf.shrink_to(self.threshold()));
        Ok(())
    }

    /// As [`free`](Self::free), with the stream's context seen to.
    pub(super) fn free_on(
        &self,
        stream: crate::ffi::sys::CUstream,
        address: u64,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: callers own the block, and have put every use before this in the stream.
        unsafe { call!(cuMemFreeAsync(address, stream)) }?;
        self.settle(bytes);
        Ok(())
    }

    fn take(&self, bytes: usize) -> Result<()> {
        fork::check()?;
        let mut account = lock(&self.account);
        let (limit, taken) = (self.limit.unwrap_or(usize::MAX), account.taken);
        if bytes > limit - taken {
            let message = format!(
                "{bytes} bytes were asked for, and {} of the pool's limit of {limit} are free",
                limit - taken
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message)
                .advise("drop some of its buffers, or raise the limit"));
        }
        account.taken += bytes;
        Ok(())
    }

    fn settle(&self, returned: usize) {
        let mut account = lock(&self.account);
        account.taken -= returned;
        log_failure("move a pool's threshold", self.tell_driver(&mut account));
    }

    /// The driver's threshold counts used memory too, so a program that holds much would keep
    /// nothing idle. It is moved along with what is used, in steps, so that few calls are needed.
    fn tell_driver(&self, account: &mut Account) -> Result<()> {
        let idle = self.threshold();
        let used = account.taken.checked_div(idle / 4).map_or(0, |steps| steps * (idle / 4));
        let wanted = used.saturating_add(idle);
        if let Source::Driver(pool) = &self.source
            && wanted != account.told
        {
            pool.set_threshold(wanted)?;
            account.told = wanted;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn threshold(&self) -> usize {
        self.threshold.load(Ordering::Relaxed)
    }

    pub(super) fn set_threshold(&self, bytes: usize) -> Result<()> {
        fork::check()?;
        let mut account = lock(&self.account);
        self.threshold.store(bytes, Ordering::Relaxed);
        self.tell_driver(&mut account)?;
        drop(account);
        if let Source::ManagedFreeList(shelf) = &self.source {
            shelf.shrink_to(bytes)
        } else {
            Ok(())
        }
    }

    fn caching_streams(&self) -> Vec<Stream> {
        lock(&self.caches).iter().filter_map(WeakStream::upgrade).collect()
    }

    pub(super) fn empty_caches(&self) -> Result<()> {
        fork::check()?;
        self.caching_streams().iter().try_for_each(|stream| {
            let _current = stream.enter()?;
            stream.cache().empty(stream.device(), stream.raw())
        })
    }

    pub(super) fn trim(&self) -> Result<()> {
        self.empty_caches()?;
        // The driver gives back only what the host has seen to be freed.
        self.device.synchronize_unless_capturing()?;
        match &self.source {
            Source::Driver(pool) => pool.trim(),
            Source::ManagedFreeList(shelf) => shelf.shrink_to(0),
        }
    }

    pub(super) fn statistics(&self) -> Result<PoolStatistics> {
        fork::check()?;
        let cached: usize =
            self.caching_streams().iter().map(|stream| stream.cache().bytes()).sum();
        let taken = lock(&self.account).taken;
        let (reserved, peak_reserved) = match &self.source {
            Source::Driver(pool) => (pool.reserved()?, pool.peak_reserved()?),
            Source::ManagedFreeList(shelf) => shelf.reserved(),
        };
        Ok(PoolStatistics {
            used: taken.saturating_sub(cached),
            reserved,
            peak_reserved,
            threshold: self.threshold(),
        })
    }

    pub(super) fn open_to(&self, peer: &Device) -> Result<()> {
        fork::check()?;
        if let Source::Driver(pool) = &self.source
            && !self.is_open_to(peer)
        {
            pool.open_to(peer)?;
            lock(&self.peers).push(peer.clone());
        }
        Ok(())
    }

    pub(crate) fn is_open_to(&self, device: &Device) -> bool {
        match self.contents {
            Contents::Managed => true,
            Contents::Device if self.device == *device => true,
            _ => lock(&self.peers).contains(device),
        }
    }
}

impl Drop for RawPool {
    fn drop(&mut self) {
        if let Source::Driver(pool) = &self.source {
            pool.clone().retire();
        }
    }
}
