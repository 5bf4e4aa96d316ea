//! Registering and unregistering an OpenGL object.
//!
//! Both calls wait for the whole device and hold up other threads, so no drop may make one on a busy
//! device. And both need the OpenGL context, so `deferred`, which releases on any thread, cannot
//! make one. A dropped registration therefore stays with its thread, until that registers or
//! unregisters another, or drops or maps one while the device is idle.

use std::cell::RefCell;
use std::sync::Arc;

use super::resource::explain;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::fork;
use crate::base::log::report;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{CUgraphicsResource, CUgraphicsResource_st};
use crate::memory::deferred::{self, ReleaseCost};
use crate::memory::{Allocation, Backing};
use crate::stream::ordering::{Access, Use};
use crate::stream::stall::StallPermit;
use crate::stream::{Stream, registry};

thread_local!(static DROPPED: Dropped = const { Dropped(RefCell::new(Vec::new())) });

/// The registrations that a thread has dropped, and not yet unregistered.
struct Dropped(RefCell<Vec<Registration>>);

impl Drop for Dropped {
    fn drop(&mut self) {
        let count = self.0.get_mut().len();
        if count > 0 && !fork::is_child() {
            let message = format!(
                "a thread ended with {count} dropped OpenGL objects still registered: \
                 call `unregister` in place of dropping them"
            );
            // A logger may panic once its own thread-locals are gone, which would abort here.
            _ = std::panic::catch_unwind(|| report(log::Level::Warn, message));
        }
    }
}

/// A `CUgraphicsResource`. Dropping this does not unregister it.
#[derive(Clone, Debug)]
pub(super) struct Registration {
    pub(super) handle: Handle<CUgraphicsResource_st>,
    /// It has no memory. Each map and unmap writes it, which orders them across streams.
    pub(super) turns: Arc<Allocation>,
}

impl Registration {
    pub(super) fn new(
        stream: &Stream,
        register: impl FnOnce() -> Result<CUgraphicsResource>,
    ) -> Result<Self> {
        unregister_dropped()?;
        let _permit = StallPermit::take("register an OpenGL object")?;
        let _current = stream.device().enter()?;
        let handle = Handle(register().map_err(explain).map_err(explain_object)?);
        Ok(Self { handle, turns: Arc::new(Allocation::without_memory(stream, Backing::Nothing)) })
    }

    /// Waits for its last unmap, and unregisters it and those that this thread has dropped.
    pub(super) fn unregister(self) -> Result<()> {
        unregister_dropped()?;
        self.unregister_with(|| StallPermit::take("unregister an OpenGL object").map(Some))
            .map(drop)
    }

    /// Tells whether it was unregistered, which it is not if `permit` gives none.
    fn unregister_with(
        &self,
        permit: impl FnOnce() -> Result<Option<StallPermit>>,
    ) -> Result<bool> {
        let device = self.turns.device();
        Use::whole(&self.turns, Access::Write).wait_on_host()?;
        // The textures and surfaces of its mappings go first.
        deferred::release_ready(device, ReleaseCost::Quick)?;
        let Some(_permit) = permit()? else { return Ok(false) };
        let _current = device.enter()?;
        // SAFETY: its last unmap is complete, and no caller uses it after a success.
        unsafe { call!(cuGraphicsUnregisterResource(self.handle.0)) }.map_err(explain)?;
        Ok(true)
    }

    /// Unregisters it as soon as that holds up nothing. It must not be mapped.
    pub(super) fn unregister_later(self) {
        _ = DROPPED.try_with(|dropped| dropped.0.borrow_mut().push(self));
        unregister_dropped_if_idle();
    }
}

fn take_dropped() -> Vec<Registration> {
    DROPPED.try_with(|dropped| dropped.0.take()).unwrap_or_default()
}

fn unregister_dropped() -> Result<()> {
    fork::check()?;
    for dropped in take_dropped() {
        let permit = || StallPermit::take("unregister an OpenGL object").map(Some);
        log_failure("unregister an OpenGL object", dropped.unregister_with(permit).map(drop));
    }
    Ok(())
}

/// Unregisters what this thread has dropped on devices where none of this crate's streams has work.
pub(super) fn unregister_dropped_if_idle() {
    for dropped in take_dropped() {
        let attempt = || {
            fork::check()?;
            Ok(registry::are_all_streams_idle(dropped.turns.device())?
                && dropped.unregister_with(|| Ok(StallPermit::take_without_waiting()))?)
        };
        match attempt() {
            Ok(false) => _ = DROPPED.try_with(|all| all.0.borrow_mut().push(dropped)),
            outcome => log_failure("unregister an OpenGL object", outcome.map(drop)),
        }
    }
}

fn explain_object(error: Error) -> Error {
    match error.kind() {
        // This is also the driver's answer for a buffer with no storage.
        ErrorKind::OutOfMemory => error.with_advice(
            "give the object storage first, as by glBufferData; if it has some, drop other buffers",
        ),
        ErrorKind::InvalidInput | ErrorKind::Other => error.with_kind(ErrorKind::InvalidInput).with_advice(
            "the name must be that of an object of this kind in the current OpenGL context, which \
             has storage, and for an image 1, 2 or 4 channels",
        ),
        _ => error,
    }
}
