//! A pool, whatever its kind of memory: finding a block, taking one back, and the accounts.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::PoolStatistics;
use super::pages::{Pages, SizeClass, Source};
use super::recent::RecentBlocks;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::fork;
use crate::base::range_map::ByteRange;
use crate::base::sync::{lock, lock_eagerly, unshared};
use crate::device::{Ability, Device};
use crate::ffi::newest::CUmemLocation;
use crate::memory::heap::{Block, Heap, Usable};
use crate::memory::plain::{self, PlainMemory};
use crate::memory::virtual_memory::PageMapper;
use crate::memory::{Allocation, Backing, Location, Placement, deferred, housekeeping};
use crate::stream::ordering::Points;
use crate::stream::{Stream, StreamId};

/// Blocks start and end on multiples of this, which suits every type, texture and library.
pub(crate) const ALIGNMENT: usize = 512;
/// Managed memory moves and takes advice by the page, so two buffers share none.
const MANAGED_ALIGNMENT: usize = 4096;

/// Every pool, so that one bound can hold for all, and all can give back what they keep.
static POOLS: Mutex<Vec<Weak<RawPool>>> = Mutex::new(Vec::new());
/// No fewer than the pools that are alive.
static POOL_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Who made a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The program, by a constructor of `Pool`.
    Program,
    /// This crate, for one of a stream's `alloc` methods.
    Default,
    /// This crate, for the staging of copies on all devices.
    Staging,
}

#[derive(Debug)]
pub(crate) struct RawPool {
    pub(super) device: Device,
    pub(super) placement: Placement,
    pub(super) purpose: Purpose,
    /// Whether it has mapped pages, as opposed to plain allocations.
    pub(super) is_mapped: bool,
    /// Whether a plain allocation is in the right place, so that each buffer can have its own.
    can_be_exact: bool,
    /// Where managed memory prefers to be, if the pool was given a place.
    pub(crate) preferred_location: Option<CUmemLocation>,
    limit: Option<usize>,
    threshold: AtomicUsize,
    /// The bytes that live buffers asked for.
    pub(super) used: AtomicUsize,
    pub(super) peak_used: AtomicUsize,
    pub(super) reserved: AtomicUsize,
    peak_reserved: AtomicUsize,
    pub(super) recent: RecentBlocks,
    /// The free blocks of each size class. Its lock comes after that of `pages`, and before those of
    /// `recent`. It is never held across a driver call.
    pub(super) heaps: Mutex<[Heap; 3]>,
    /// Its lock is held while pages are added or given back.
    pub(super) pages: Mutex<Pages>,
    /// The stream from which the next look for complete blocks goes on.
    pub(super) next_polled: AtomicUsize,
    peers: Mutex<Vec<Device>>,
}

/// Keeps a pool alive. This crate's own are never dropped, and so need no count.
#[derive(Debug)]
pub(crate) enum PoolHandle {
    Own(&'static RawPool),
    Counted(Arc<RawPool>),
}

impl std::ops::Deref for PoolHandle {
    type Target = RawPool;

    #[inline]
    fn deref(&self) -> &RawPool {
        match self {
            Self::Own(pool) => pool,
            Self::Counted(pool) => pool,
        }
    }
}

/// A live buffer's memory, and the pool that it goes back to.
#[derive(Debug)]
pub(crate) struct PoolMemory {
    pool: PoolHandle,
    address: u64,
    bytes: usize,
    /// Whether it is an allocation of the driver's, made for this buffer alone.
    is_exact: bool,
}

impl RawPool {
    /// With no `location`, memory is on the device, or anywhere on the host.
    pub(crate) fn create(
        device: &Device,
        placement: Placement,
        purpose: Purpose,
        location: Option<Location>,
        limit: Option<usize>,
    ) -> Result<Arc<Self>> {
        let _current = device.enter()?;
        let can_be_exact = location.is_none();
        let source = match placement {
            Placement::Device if device.has(Ability::GrowableBuffers)? => {
                Source::Mapped(PageMapper::new(device, &location.unwrap_or_else(|| device.into()))?)
            }
            // Only a named node calls for it: the 13.0 driver cannot restore a checkpoint that has host
            // pages from `cuMemCreate`.
            Placement::Pinned => match location {
                Some(node) => Source::Mapped(PageMapper::new(device, &node)?),
                None => Source::Plain(None),
            },
            Placement::Managed => {
                Source::Plain(location.map(|it| it.to_hint(device)).transpose()?.flatten())
            }
            Placement::Device => Source::Plain(None),
        };
        let pool = Arc::new(Self {
            device: device.clone(),
            placement,
            purpose,
            is_mapped: matches!(source, Source::Mapped(_)),
            can_be_exact,
            preferred_location: if let Source::Plain(location) = source { location } else { None },
            limit,
            threshold: AtomicUsize::new(usize::MAX),
            used: AtomicUsize::new(0),
            peak_used: AtomicUsize::new(0),
            reserved: AtomicUsize::new(0),
            peak_reserved: AtomicUsize::new(0),
            recent: RecentBlocks::default(),
            heaps: Mutex::default(),
            pages: Mutex::new(Pages::new(device, placement, source)),
            next_polled: AtomicUsize::new(0),
            peers: Mutex::default(),
        });
        let mut pools = lock(&POOLS);
        if pools.len() == pools.capacity() {
            pools.retain(|pool| pool.strong_count() > 0);
        }
        pools.push(Arc::downgrade(&pool));
        POOL_COUNT.fetch_add(1, Ordering::Relaxed);
        Ok(pool)
    }

    /// A device's pools, and the one for staging.
    pub(crate) fn all_of(device: &Device) -> Vec<Arc<Self>> {
        let mut all: Vec<_> = lock(&POOLS).iter().filter_map(Weak::upgrade).collect();
        all.retain(|pool| pool.device == *device || pool.purpose == Purpose::Staging);
        all
    }

    pub(crate) fn placement(&self) -> Placement {
        self.placement
    }

    #[inline]
    fn find_block(&self, stream: StreamId, bytes: usize) -> Result<Block> {
        // The host would wait for a busy block's earlier work as soon as it used the buffer.
        let usable = match self.placement {
            Placement::Device => Usable::IdleOrBusyOn(stream),
            Placement::Pinned | Placement::Managed => Usable::Idle,
        };
        let size = self.block_size(bytes);
        match self.take_free_block(stream, size, usable) {
            Some(block) => Ok(block),
            None => self.find_or_grow(size, usable, bytes),
        }
    }

    /// A free block that needs no driver call.
    #[inline]
    pub(super) fn take_free_block(
        &self,
        stream: StreamId,
        size: usize,
        usable: Usable,
    ) -> Option<Block> {
        let from_heap = || lock_eagerly(&self.heaps)[self.class(size) as usize].take(size, usable);
        self.recent.take(stream, size, usable).or_else(from_heap)
    }

    /// Keeps a block for the stream that it is busy on, or else for `home`.
    #[inline]
    pub(super) fn keep_block(&self, mut block: Block, home: StreamId) {
        block.forget_complete_uses();
        let stream = block.uses.last().map_or(home, |point| point.timeline.id());
        if let Some(oldest) = self.recent.put(stream, block) {
            lock_eagerly(&self.heaps)[self.class(oldest.range.len()) as usize].insert(oldest);
        }
    }

    #[cold]
    fn allocate_exactly(&self, bytes: usize) -> Result<Block> {
        deferred::hold_to_bound(&self.device)?;
        let allocate = || PlainMemory::allocate(&self.device, self.placement, bytes);
        let memory =
            housekeeping::allocate_with_room(&self.device, self.placement, bytes, allocate)?;
        self.count_as_reserved(bytes);
        Ok(Block::idle(ByteRange::at(memory.address, bytes)))
    }

    #[inline]
    pub(super) fn block_size(&self, bytes: usize) -> usize {
        let is_managed = self.placement == Placement::Managed;
        bytes.next_multiple_of(if is_managed { MANAGED_ALIGNMENT } else { ALIGNMENT })
    }

    /// Staging blocks are all short-lived, and share a small limit.
    #[inline]
    pub(super) fn class(&self, size: usize) -> SizeClass {
        if self.purpose == Purpose::Staging { SizeClass::Small } else { SizeClass::of(size) }
    }

    #[inline]
    fn count_as_used(&self, bytes: usize) -> Result<()> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let add = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= limit);
        let added = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        added.map(drop).map_err(|used| over_limit(bytes, limit - used, limit))
    }

    pub(super) fn count_as_reserved(&self, bytes: usize) {
        let reserved = self.reserved.fetch_add(bytes, Ordering::Relaxed) + bytes;
        self.peak_reserved.fetch_max(reserved, Ordering::Relaxed);
    }

    /// Counts memory that is mapped elsewhere on its behalf, such as a graph's temporaries.
    pub(crate) fn add_outside_bytes(&self, bytes: usize) {
        self.used.fetch_add(bytes, Ordering::Relaxed);
        self.count_as_reserved(bytes);
    }

    pub(crate) fn remove_outside_bytes(&self, bytes: usize) {
        self.reserved.fetch_sub(bytes, Ordering::Relaxed);
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    /// The bytes that it has and no buffer asked for.
    #[inline]
    pub(crate) fn unused_bytes(&self) -> usize {
        self.reserved.load(Ordering::Relaxed).saturating_sub(self.used.load(Ordering::Relaxed))
    }

    #[inline]
    pub(super) fn threshold(&self) -> usize {
        self.threshold.load(Ordering::Relaxed)
    }

    pub(super) fn set_threshold(&self, bytes: usize) {
        self.threshold.store(bytes, Ordering::Relaxed);
    }

    pub(super) fn statistics(&self) -> Result<PoolStatistics> {
        fork::check()?;
        let (deferred, deferred_objects) = deferred::totals(&self.device);
        Ok(PoolStatistics {
            used: self.used.load(Ordering::Relaxed),
            reserved: self.reserved.load(Ordering::Relaxed),
            peak_reserved: self.peak_reserved.load(Ordering::Relaxed),
            threshold: self.threshold(),
            deferred,
            deferred_objects,
        })
    }

    /// Lets another device use its buffers, present and future.
    pub(super) fn open_to(&self, peer: &Device) -> Result<()> {
        if self.is_open_to(peer)? {
            return Ok(());
        }
        let _current = self.device.enter()?;
        lock(&self.pages).open_to(peer)?;
        if self.placement == Placement::Device {
            // For the buffers that have an allocation of their own.
            plain::open_to_peer(&self.device, peer)?;
        }
        lock(&self.peers).push(peer.clone());
        Ok(())
    }

    fn is_open_to(&self, device: &Device) -> Result<bool> {
        fork::check()?;
        Ok(self.device == *device
            || self.placement == Placement::Managed
            || lock(&self.peers).contains(device))
    }

    /// Whether a device may use its buffers. This crate's own pinned pools open to any that asks.
    #[inline]
    pub(crate) fn admits(&self, device: &Device) -> Result<bool> {
        if self.device == *device {
            return Ok(true);
        }
        if self.placement == Placement::Pinned && self.purpose != Purpose::Program {
            self.open_to(device)?;
        }
        self.is_open_to(device)
    }
}

impl PoolHandle {
    /// Memory for a buffer whose home is `stream`.
    #[inline]
    pub(crate) fn allocate(self, stream: &Stream, bytes: usize) -> Result<Arc<Allocation>> {
        fork::check()?;
        let stream = stream.outside();
        self.count_as_used(bytes)?;
        let is_exact = self.can_be_exact && self.threshold() == 0;
        let found = match is_exact {
            true => self.allocate_exactly(bytes),
            false => self.find_block(stream.id(), bytes),
        };
        let block = found.inspect_err(|_| _ = self.used.fetch_sub(bytes, Ordering::Relaxed))?;
        let (address, placement) = (block.range.start, self.placement);
        let backing = Backing::Pool(PoolMemory { pool: self, address, bytes, is_exact });
        Ok(Arc::new(Allocation::at_home(stream, address, placement, backing, &block.uses)))
    }
}

impl PoolMemory {
    pub(crate) fn pool(&self) -> &RawPool {
        &self.pool
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives it back to its pool, for use once these points are complete. It waits for nothing.
    #[inline]
    pub(crate) fn free(self, uses: Points, home: StreamId) {
        let Self { pool, address, bytes, is_exact } = self;
        pool.used.fetch_sub(bytes, Ordering::Relaxed);
        if is_exact {
            pool.reserved.fetch_sub(bytes, Ordering::Relaxed);
            let release = |memory| deferred::release_after(&pool.device, uses, Box::new(memory));
            let memory = PlainMemory::allocated(&pool.device, pool.placement, address, bytes);
            return log_failure("free a buffer", memory.map(release));
        }
        pool.keep_block(
            Block { range: ByteRange::at(address, pool.block_size(bytes)), uses },
            home,
        );
        // Below its share of its threshold, it cannot be what takes all pools past their bound.
        if pool.unused_bytes().saturating_mul(POOL_COUNT.load(Ordering::Relaxed)) > pool.threshold()
        {
            housekeeping::request(&pool.device);
        }
    }
}

#[cold]
fn over_limit(bytes: usize, free: usize, limit: usize) -> Error {
    let message =
        format!("{bytes} bytes were asked for, and {free} of the pool's limit of {limit} are free");
    Error::new(ErrorKind::OutOfMemory, message)
        .with_advice("drop some of its buffers, or raise the limit")
}

impl Drop for RawPool {
    fn drop(&mut self) {
        POOL_COUNT.fetch_sub(1, Ordering::Relaxed);
        if fork::is_child() {
            return;
        }
        let mut uses = Points::new();
        self.recent.drain(|block| uses.extend(block.uses));
        let blocks = unshared(&mut self.heaps).iter().flat_map(Heap::blocks);
        uses.extend(blocks.flat_map(|block| block.uses.iter().cloned()));
        deferred::release_after(&self.device, uses, Box::new(unshared(&mut self.pages).take_all()));
    }
}

// Its locks guard whole data after a panic, since no user's code runs under them.
impl std::panic::RefUnwindSafe for RawPool {}
