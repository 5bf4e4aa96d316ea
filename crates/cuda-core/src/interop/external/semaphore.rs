//! Another API's semaphores.
//!
//! A wait or a signal is an operation that stands for the other API's work on some buffers, so the
//! buffers carry its order to other streams. It is also a use of an allocation with no memory, which
//! keeps the semaphore alive for queued work and for graphs.

use std::sync::Arc;

use super::SemaphoreHandle;
use crate::base::error::{Error, Result};
use crate::base::range_map::ByteRange;
use crate::device::{Ability, Device};
use crate::ffi::driver::Handle;
use crate::ffi::sys;
use crate::launch::{Args, with_uses};
use crate::memory::deferred::{Release, ReleaseCost};
use crate::memory::{Allocation, Backing};
use crate::stream::ordering::{Access, Use};
use crate::stream::{Stream, Work};

/// A semaphore whose value only rises: Vulkan's timeline semaphore, or Direct3D 12's fence.
///
/// Each call takes `buffers` as a launch does. Name as `&mut` what the other API writes, and as `&`
/// what it only reads. See the [module](crate::external) for an example.
#[derive(Debug)]
#[doc(alias = "CUexternalSemaphore", alias = "ID3D12Fence")]
pub struct TimelineSemaphore {
    semaphore: Semaphore,
    last_signal: u64,
}

/// A semaphore that is signalled or not, and that each wait resets. It works in a capture.
///
/// Each call takes `buffers` as those of a [`TimelineSemaphore`] do.
#[derive(Debug)]
#[doc(alias = "CUexternalSemaphore")]
pub struct BinarySemaphore(Semaphore);

impl TimelineSemaphore {
    /// Imports a timeline semaphore, for any of this device's streams.
    ///
    /// # Safety
    ///
    /// The handle must be of one on that GPU. No signal may come after one of a higher value that
    /// the other API, or another import, has made.
    #[doc(alias = "cuImportExternalSemaphore")]
    pub unsafe fn import(device: &Device, handle: SemaphoreHandle) -> Result<Self> {
        device.require(Ability::TimelineSemaphores)?;
        // SAFETY: the caller vouches for the handle.
        Ok(Self { semaphore: unsafe { Semaphore::import(device, handle, true) }?, last_signal: 0 })
    }

    /// Holds back a stream's later work, and later uses of `buffers` on any stream, until the
    /// semaphore has reached `value`. The caller does not wait.
    ///
    /// The signal may be submitted later. Until then, a call that waits for the whole device, such as
    /// loading a module, waits for it too.
    ///
    /// # Errors
    ///
    /// A capture refuses it, since every replay would wait for the same value.
    #[doc(alias = "cuWaitExternalSemaphoresAsync")]
    pub fn wait<'a>(&self, stream: &Stream, value: u64, buffers: impl Args<'a>) -> Result<()> {
        refuse_capture(stream)?;
        self.semaphore.wait(stream, value, TIMELINE_WAIT, buffers)
    }

    /// Sets the semaphore to `value` after a stream's earlier work, after the earlier uses of
    /// `buffers` on any stream, and after its own earlier signals.
    ///
    /// # Errors
    ///
    /// A value that is no higher than that of the last signal is refused. So is a capture.
    #[doc(alias = "cuSignalExternalSemaphoresAsync")]
    pub fn signal<'a>(
        &mut self,
        stream: &Stream,
        value: u64,
        buffers: impl Args<'a>,
    ) -> Result<()> {
        refuse_capture(stream)?;
        if value <= self.last_signal {
            let message = format!("a timeline semaphore cannot be set to {value}");
            return Err(Error::invalid(message).with_advice(format!(
                "its value only rises, so give more than {}",
                self.last_signal
            )));
        }
        self.semaphore.signal(stream, value, buffers)?;
        self.last_signal = value;
        Ok(())
    }
}

fn refuse_capture(stream: &Stream) -> Result<()> {
    stream.recorder().map_or(Ok(()), |_| {
        let message = "a capture cannot use a timeline semaphore, since replays repeat its value";
        Err(Error::invalid(message)
            .with_advice("do this around the replay, or use a `BinarySemaphore`"))
    })
}

impl BinarySemaphore {
    /// Imports a binary semaphore, for any of this device's streams.
    ///
    /// # Safety
    ///
    /// The handle must be of one on that GPU. Counting both APIs and each replay of a graph, its
    /// signals and waits must alternate, and a signal must be submitted before the wait for it.
    #[doc(alias = "cuImportExternalSemaphore")]
    pub unsafe fn import(device: &Device, handle: SemaphoreHandle) -> Result<Self> {
        // SAFETY: the caller vouches for the handle.
        unsafe { Semaphore::import(device, handle, false) }.map(Self)
    }

    /// Holds back a stream's later work, and later uses of `buffers` on any stream, until the
    /// semaphore is signalled. The caller does not wait.
    #[doc(alias = "cuWaitExternalSemaphoresAsync")]
    pub fn wait<'a>(&mut self, stream: &Stream, buffers: impl Args<'a>) -> Result<()> {
        self.0.wait(stream, 0, IN_TURN, buffers)
    }

    /// Signals the semaphore after a stream's earlier work, and after the earlier uses of `buffers`
    /// on any stream.
    #[doc(alias = "cuSignalExternalSemaphoresAsync")]
    pub fn signal<'a>(&mut self, stream: &Stream, buffers: impl Args<'a>) -> Result<()> {
        self.0.signal(stream, 0, buffers)
    }
}

/// A make-believe range of a semaphore's allocation, and what an operation does with it.
type SemaphoreUse = (ByteRange, Access);

/// The use of the operations that must take effect in the order of their calls.
const IN_TURN: SemaphoreUse = (ByteRange { start: 0, end: 1 }, Access::Write);
/// A timeline wait conflicts with nothing, since a later signal may be the one that ends it.
const TIMELINE_WAIT: SemaphoreUse = (ByteRange { start: 1, end: 2 }, Access::Read);

#[derive(Debug)]
struct Semaphore {
    handle: Handle<sys::CUextSemaphore_st>,
    allocation: Arc<Allocation>,
}

impl Semaphore {
    unsafe fn import(device: &Device, handle: SemaphoreHandle, is_timeline: bool) -> Result<Self> {
        crate::memory::deferred::hold_to_bound(device)?;
        // Its allocation has no bytes, so its home only tells its device.
        let home = device.legacy_stream()?;
        let _current = device.enter()?;
        // SAFETY: the caller vouches for the handle.
        let handle = Handle(unsafe { handle.import(is_timeline) }?);
        let backing = Backing::Object(Box::new(RawSemaphore(handle.clone())));
        Ok(Self { handle, allocation: Arc::new(Allocation::without_memory(&home, backing)) })
    }

    fn wait<'a>(
        &self,
        stream: &Stream,
        value: u64,
        own_use: SemaphoreUse,
        buffers: impl Args<'a>,
    ) -> Result<()> {
        let mut raw = sys::CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS::default();
        raw.params.fence.value = value;
        // SAFETY: each array has one element, and its use keeps the semaphore alive.
        self.submit(stream, own_use, buffers, |stream| unsafe {
            call!(cuWaitExternalSemaphoresAsync(&self.handle.0, &raw, 1, stream.raw()))
        })
    }

    fn signal<'a>(&self, stream: &Stream, value: u64, buffers: impl Args<'a>) -> Result<()> {
        let mut raw = sys::CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS::default();
        raw.params.fence.value = value;
        // SAFETY: each array has one element, and its use keeps the semaphore alive.
        self.submit(stream, IN_TURN, buffers, |stream| unsafe {
            call!(cuSignalExternalSemaphoresAsync(&self.handle.0, &raw, 1, stream.raw()))
        })
    }

    fn submit<'a>(
        &self,
        stream: &Stream,
        (range, access): SemaphoreUse,
        buffers: impl Args<'a>,
        enqueue: impl FnMut(&Stream) -> Result<()>,
    ) -> Result<()> {
        let (own, other) = (self.allocation.device().ordinal(), stream.device().ordinal());
        if own != other {
            let message =
                format!("the semaphore is of device {own}, but the stream is on device {other}");
            return Err(
                Error::invalid(message).with_advice("use a stream of the semaphore's device")
            );
        }
        let _current = stream.device().enter()?;
        with_uses(buffers, |uses| {
            let uses = [uses, &[Use { allocation: &self.allocation, range, access }]].concat();
            stream.submit(Work::Semaphore, &uses, enqueue)
        })
    }
}

#[derive(Debug)]
struct RawSemaphore(Handle<sys::CUextSemaphore_st>);

impl Release for RawSemaphore {
    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Stalls
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: this is the only owner, and the caller vouches that no wait or signal is pending.
        unsafe { call!(cuDestroyExternalSemaphore(self.0.0)) }
    }
}
