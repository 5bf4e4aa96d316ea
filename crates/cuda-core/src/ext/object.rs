//! A library's handles and plans, which are ordered and kept alive as buffers are.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::Watch;
use crate::base::error::Result;
use crate::device::Device;
use crate::memory::deferred::{Release, ReleaseCost};
use crate::memory::{Allocation, Backing};
use crate::stream::Stream;
use crate::stream::ordering::{Access, Tracker, Use};

/// A handle, plan or communicator of another library's, and how it is destroyed.
pub trait Destroy: Send + Sync + 'static {
    /// What [`destroy`](Self::destroy) does to other work, which decides when it is called.
    const COST: DestroyCost;

    /// Destroys it, by calls of the library alone: a lock of this crate's may be held. The value
    /// itself is dropped afterwards under none, so it may own buffers. After an error it leaks.
    ///
    /// Both can happen on any thread, inside any later call that waits or needs memory, so that what
    /// they free is there at once. So neither may take a lock that is held around such calls.
    ///
    /// # Safety
    ///
    /// It must be called once, with the device's context current, when no work uses the value.
    unsafe fn destroy(&self) -> Result<()>;

    /// About how much device memory it holds, which counts towards the bound on deferred releases.
    fn device_bytes(&self) -> usize {
        0
    }
}

/// What destroying a library's object does to other work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DestroyCost {
    /// It waits for nothing, so it is done as soon as the object's work is complete.
    Quick,
    /// It can wait, but holds up no other thread, so a background thread does it.
    MayWait,
    /// It waits for the whole device, as anything that calls `cudaFree` does. It is put off until a
    /// wait finds the device idle, a pool is trimmed, memory runs out or too much has piled up, and
    /// until none of this crate's captures is under way, which a wait for the context would void.
    Stalls,
    /// As `Stalls`, for an object that others are waiting to see go, such as a communicator. A
    /// background thread looks out for an idle device, and captures do not hold it back.
    StallsButIsAwaited,
}

/// Owns a library's object until no work and no graph uses it. It may be dropped at any time.
///
/// Name it as an [`Operand`](super::Operand) of each call whose queued work needs it: by `&` if that
/// work only reads the object's state on the device, and by `&mut` if it changes it. Such calls are
/// then ordered as reads and writes of a buffer are, on any streams.
///
/// ```no_run
/// use cuda_core::ext::{self, Destroy, DestroyCost, Object};
/// # unsafe fn vendor_run(_: usize, _: *mut std::ffi::c_void) -> cuda_core::Result<()> { Ok(()) }
/// # unsafe fn vendor_destroy(_: usize) -> cuda_core::Result<()> { Ok(()) }
///
/// struct Plan(usize);
///
/// impl Destroy for Plan {
///     const COST: DestroyCost = DestroyCost::Stalls;
///
///     unsafe fn destroy(&self) -> cuda_core::Result<()> {
///         // SAFETY: no work uses the plan any more.
///         unsafe { vendor_destroy(self.0) }
///     }
/// }
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let plan = Object::new(stream.device(), Plan(1))?;
/// // SAFETY: the plan is alive, and the work goes on that stream.
/// let run = |raw_stream, (plan,): (&Plan,)| unsafe { vendor_run(plan.0, raw_stream) };
/// let graph = stream.capture(|stream| ext::submit(stream, (&plan,), run))?;
/// drop(plan); // The graph keeps it.
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub struct Object<T: Destroy> {
    // It is dropped before the allocation, so that the last reference is always the one in there.
    value: Arc<T>,
    allocation: Arc<Allocation>,
}

/// An object's value, as the backing of an allocation with no bytes.
struct Owned<T>(Arc<T>);

impl<T: Destroy> Object<T> {
    /// Takes charge of a value that was made on this device, and that no queued work uses yet.
    ///
    /// # Errors
    ///
    /// If the device's context cannot be started. The value is then dropped, and not destroyed.
    pub fn new(device: &Device, value: T) -> Result<Self> {
        Self::with_tracker(device, value, Tracker::never_plain())
    }

    /// As [`new`](Self::new), with a [`Watch`] for a watchdog. It sees each replay complete, and at
    /// least every eighth of the other operations that use the object.
    pub fn watched(device: &Device, value: T) -> Result<(Self, Watch)> {
        let object = Self::with_tracker(device, value, Tracker::watched())?;
        let watch = Watch::new(Arc::clone(&object.allocation));
        Ok((object, watch))
    }

    fn with_tracker(device: &Device, value: T, tracker: Tracker) -> Result<Self> {
        // It has no bytes, so its home only tells its device. This stream is never destroyed.
        let home = device.legacy_stream()?;
        let value = Arc::new(value);
        let backing = Backing::Object(Box::new(Owned(Arc::clone(&value))));
        let mut allocation = Allocation::without_memory(&home, backing);
        allocation.tracker = tracker;
        Ok(Self { value, allocation: Arc::new(allocation) })
    }

    /// The device that it was made on.
    pub fn device(&self) -> &Device {
        self.allocation.device()
    }

    /// Whether all the work that has used it is complete. This does not wait.
    pub fn is_idle(&mut self) -> Result<bool> {
        self.has_no_work_but_on(None)
    }

    /// Whether work on this stream could change it without waiting for another stream, and without
    /// holding up a graph. A cache asks this to choose among objects that are alike.
    pub fn is_free_for(&mut self, stream: &Stream) -> Result<bool> {
        let is_in_a_graph = Arc::strong_count(&self.allocation) > 1;
        Ok(!is_in_a_graph && self.has_no_work_but_on(Some(stream))?)
    }

    /// It takes `&mut` because looking for the conflicts of a write must not overlap with a read.
    fn has_no_work_but_on(&mut self, stream: Option<&Stream>) -> Result<bool> {
        for point in self.used(Access::Write).earlier_conflicts()? {
            if stream.map(Stream::id) != Some(point.timeline.id()) && !point.poll()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    pub(super) fn used(&self, access: Access) -> Use<'_> {
        Use::whole(&self.allocation, access)
    }
}

impl<T: Destroy> Deref for Object<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Destroy + fmt::Debug> fmt::Debug for Object<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("value", &self.value).field("device", self.device()).finish()
    }
}

impl<T: Destroy> Release for Owned<T> {
    fn bytes(&self) -> usize {
        self.0.device_bytes()
    }

    fn cost(&self) -> ReleaseCost {
        match T::COST {
            DestroyCost::Quick => ReleaseCost::Quick,
            DestroyCost::MayWait => ReleaseCost::MayWait,
            DestroyCost::Stalls | DestroyCost::StallsButIsAwaited => ReleaseCost::Stalls,
        }
    }

    fn is_urgent(&self) -> bool {
        T::COST == DestroyCost::StallsButIsAwaited
    }

    fn may_void_captures(&self) -> bool {
        T::COST == DestroyCost::Stalls
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: the caller's contract is the same, and nothing is released twice.
        unsafe { self.0.destroy() }
    }
}

impl<T> fmt::Debug for Owned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<T>())
    }
}
