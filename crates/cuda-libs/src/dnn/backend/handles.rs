//! cuDNN's handles: those that plans are built with, and those that run them.

use std::ffi::c_void;
use std::sync::Mutex;

use cuda_core::ext::{self, Destroy, DestroyCost, Major, library_call};
use cuda_core::{Device, Result, Stream};

use super::check;
use crate::common::cache::{DeviceState, Lease, ObjectCache};
use crate::common::library::RawHandle;
use crate::common::lock;

const MOST_IDLE_HANDLES: usize = 64;

/// A handle has streams and events of its own, onto which some engines fork. So two streams that
/// shared one would wait for each other, and a capture would draw in another thread's work.
static RUNNING: ObjectCache<(), Handle> =
    ObjectCache::new(DeviceState::Changing, MOST_IDLE_HANDLES, usize::MAX);

/// Handles that no thread is building a plan with, each with its device's ordinal. They are never
/// destroyed, because cuDNN does not say that a plan may outlive the handle that it was built with.
static PLANNING: Mutex<Vec<(usize, RawHandle)>> = Mutex::new(Vec::new());

/// A `cudnnHandle_t`.
pub(super) struct Handle {
    major: Major,
    pub(super) raw: RawHandle,
    /// The id and the address of the stream that it was last given, unless that was capturing.
    stream: Mutex<Option<(u64, usize)>>,
}

/// A handle for this stream's next call.
pub(super) fn for_running(major: Major, stream: &Stream) -> Result<Lease<'static, (), Handle>> {
    RUNNING
        .lease(stream, &(), || Ok(Handle { major, raw: create(major)?, stream: Mutex::new(None) }))
}

/// Lends `build` a handle that queues no work. It must be called inside `ext::set_up`.
pub(super) fn for_planning<R>(
    major: Major,
    device: &Device,
    build: impl FnOnce(RawHandle) -> Result<R>,
) -> Result<R> {
    let ordinal = device.ordinal();
    let idle = {
        let mut idle = lock(&PLANNING);
        idle.iter().position(|entry| entry.0 == ordinal).map(|at| idle.swap_remove(at).1)
    };
    let handle = idle.map_or_else(|| create(major), Ok)?;
    let outcome = build(handle);
    lock(&PLANNING).push((ordinal, handle));
    outcome
}

fn create(major: Major) -> Result<RawHandle> {
    let mut raw = RawHandle::NULL;
    // SAFETY: it writes one handle, for the device whose context is current.
    check(major, unsafe { library_call!(major, cudnn::cudnnCreate(raw.out())) })?;
    Ok(raw)
}

impl Handle {
    /// Has its next work go to a stream. `cudnnSetStream` asks the driver about the stream, so it is
    /// skipped if nothing has changed.
    ///
    /// # Safety
    ///
    /// No other thread may be using the handle, and `raw_stream` must be what `ext::submit` gave.
    pub(super) unsafe fn use_stream(&self, stream: &Stream, raw_stream: *mut c_void) -> Result<()> {
        let wanted = (!stream.is_capturing()).then(|| (ext::stream_id(stream), raw_stream.addr()));
        let (major, mut current) = (self.major, lock(&self.stream));
        if wanted.is_none() || *current != wanted {
            *current = None;
            // SAFETY: by this function's contract.
            check(major, unsafe {
                library_call!(major, cudnn::cudnnSetStream(self.raw.cast(), raw_stream.cast()))
            })?;
            *current = wanted;
        }
        Ok(())
    }
}

impl Destroy for Handle {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        // SAFETY: by the caller's contract, nothing uses it any more.
        check(self.major, unsafe {
            library_call!(self.major, cudnn::cudnnDestroy(self.raw.cast()))
        })
    }

    fn device_bytes(&self) -> usize {
        8 << 20
    }
}
