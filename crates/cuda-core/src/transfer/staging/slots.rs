//! The pinned memory that pieces go through, which all devices share.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use crate::base::error::{ErrorKind, Result};
use crate::base::settings::Setting;
use crate::base::sync::lock_eagerly;
use crate::stream::ordering::PooledEvent;
use crate::stream::{Stream, StreamId};

/// The size of the blocks that are pinned, and of a large slot.
pub(super) const LARGE: usize = 2 << 20;
/// One block is cut into slots of this size, so that small copies do not use up the large ones.
const SMALL: usize = 64 << 10;
const DEFAULT_LIMIT: usize = 64 << 20;

static LIMIT: Setting = Setting::new("CUDA_CORE_STAGING_LIMIT");
static STORE: Mutex<Store> =
    Mutex::new(Store { pinned: 0, has_small: false, resting: [VecDeque::new(), VecDeque::new()] });

/// Sets the most pinned bytes that uploads and downloads may use, in the whole process.
///
/// It starts as `CUDA_CORE_STAGING_LIMIT`, or else 64 MiB. What is pinned already stays so. With no
/// room, a copy is left to the driver, and waits for its stream.
pub fn set_staging_limit(bytes: usize) {
    LIMIT.set(bytes);
}

struct Store {
    pinned: usize,
    has_small: bool,
    /// The large slots and the small ones, each from the longest unused.
    resting: [VecDeque<Memory>; 2],
}

struct Memory {
    address: usize,
    /// The end of the last copy that used it.
    busy: Option<Busy>,
}

struct Busy {
    stream: StreamId,
    /// Its number in that stream's `Progress`.
    number: u64,
    end: PooledEvent,
}

impl Memory {
    fn is_idle(&mut self) -> bool {
        self.busy.take_if(|busy| busy.end.has_passed());
        self.busy.is_none()
    }
}

/// Pinned memory that is idle, or busy only with earlier work of the stream that took it.
pub(super) struct Slot {
    memory: Memory,
    is_small: bool,
    /// It leaks if there is no telling when the device is done with it.
    is_lost: bool,
}

impl Slot {
    /// One of at least this size. It never waits for another stream, which may be held up.
    pub(super) fn take(stream: &Stream, bytes: usize) -> Result<Option<Self>> {
        crate::base::fork::check()?;
        let mut store = lock_eagerly(&STORE);
        // If large copies came first and pinned all that may be, small ones share their slots.
        let is_small = bytes <= SMALL && (store.has_small || store.has_room()?);
        let class = usize::from(is_small);
        let finished = stream.staged().finished.load(Ordering::Acquire);
        let is_over = |busy: &mut Busy| busy.stream == stream.id() && busy.number <= finished;
        // The last one used is the likeliest to be in the CPU's cache.
        let known = store.resting[class]
            .iter_mut()
            .rposition(|memory| memory.busy.take_if(is_over).is_some());
        let at = if known.is_some() {
            known
        } else if store.resting[class].front_mut().is_some_and(Memory::is_idle)
            || store.grow(stream, is_small)?
        {
            Some(0)
        } else {
            let is_own = |memory: &Memory| {
                memory.busy.as_ref().is_none_or(|busy| busy.stream == stream.id())
            };
            let resting = &mut store.resting[class];
            resting.iter().position(is_own).or_else(|| resting.iter_mut().position(Memory::is_idle))
        };
        Ok(at.and_then(|at| store.resting[class].remove(at)).map(|memory| Self {
            memory,
            is_small,
            is_lost: false,
        }))
    }

    /// Waits until the device is done with it, and lends out its first bytes.
    pub(super) fn idle(&mut self, len: usize) -> Result<&mut [u8]> {
        if let Some(busy) = &self.memory.busy {
            busy.end.event().synchronize()?;
        }
        self.memory.busy = None;
        // SAFETY: it was taken for at least this many bytes, and nothing else uses them now.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.pointer().cast(), len) })
    }

    /// Whether [`idle`](Self::idle) would return at once.
    pub(super) fn has_arrived(&mut self) -> Result<bool> {
        if let Some(busy) = &self.memory.busy
            && busy.end.event().is_complete()?
        {
            self.memory.busy = None;
        }
        Ok(self.memory.busy.is_none())
    }

    /// Queues a copy that uses it, on the stream that took it.
    pub(super) fn queue(
        &mut self,
        stream: &Stream,
        copy: impl FnOnce(*mut c_void) -> Result<()>,
    ) -> Result<()> {
        let (queued, mark) = (copy(self.pointer()), PooledEvent::record(stream));
        self.is_lost = mark.is_err() && stream.synchronize().is_err();
        let number = stream.staged().queued.fetch_add(1, Ordering::Release) + 1;
        self.memory.busy =
            mark.as_ref().ok().map(|end| Busy { stream: stream.id(), number, end: end.clone() });
        queued.and(mark.map(drop))
    }

    fn pointer(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.memory.address)
    }
}

impl Store {
    fn has_room(&self) -> Result<bool> {
        Ok(self.pinned + LARGE <= LIMIT.get()?.unwrap_or(DEFAULT_LIMIT))
    }

    /// Pins another block and puts its slots first, if the limit and the system allow.
    fn grow(&mut self, stream: &Stream, is_small: bool) -> Result<bool> {
        if (is_small && self.has_small) || !self.has_room()? {
            return Ok(false);
        }
        let start = match stream.device().alloc_host(LARGE) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => return Ok(false),
            block => block?.expose_provenance(),
        };
        (self.pinned, self.has_small) = (self.pinned + LARGE, self.has_small || is_small);
        for address in (start..start + LARGE).step_by(if is_small { SMALL } else { LARGE }) {
            self.resting[usize::from(is_small)].push_front(Memory { address, busy: None });
        }
        Ok(true)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if self.is_lost {
            return;
        }
        let memory = Memory { address: self.memory.address, busy: self.memory.busy.take() };
        let resting = &mut lock_eagerly(&STORE).resting[usize::from(self.is_small)];
        // An idle one is still in the CPU's cache, so it goes first.
        if memory.busy.is_none() { resting.push_front(memory) } else { resting.push_back(memory) }
    }
}
