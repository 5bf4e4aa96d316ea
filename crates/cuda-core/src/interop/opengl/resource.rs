//! Mapping and unmapping an OpenGL object.
//!
//! Each mapping is an allocation of its own, whose uses start after the map. The unmap is a write of
//! it, and so follows its uses on every stream.

use std::marker::PhantomData;
use std::sync::Arc;

use super::registration::{Registration, unregister_dropped_if_idle};
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::ffi::Status;
use crate::ffi::sys::CUgraphicsResource;
use crate::memory::Allocation;
use crate::stream::ordering::{Access, Point, Use};
use crate::stream::{Stream, Work};

#[derive(Debug)]
pub(super) struct Resource {
    registration: Registration,
    is_registered: bool,
    mapped: Option<Mapped>,
    _this_thread: PhantomData<*const ()>,
}

#[derive(Debug)]
struct Mapped {
    stream: Stream,
    /// That of the buffer or array, once there is one.
    allocation: Option<Arc<Allocation>>,
}

/// What the buffer or array of a mapped resource is made from.
pub(super) struct Mapping {
    pub(super) handle: CUgraphicsResource,
    /// The map, which all uses must follow.
    pub(super) start: [Point; 1],
}

impl Resource {
    pub(super) fn register(
        stream: &Stream,
        register: impl FnOnce() -> Result<CUgraphicsResource>,
    ) -> Result<Self> {
        let registration = Registration::new(stream, register)?;
        Ok(Self { registration, is_registered: true, mapped: None, _this_thread: PhantomData })
    }

    pub(super) fn unregister(mut self) -> Result<()> {
        self.unmap()?;
        self.registration.clone().unregister()?;
        self.is_registered = false;
        Ok(())
    }

    /// Maps the resource, lends `work` what `wrap` makes of it, and unmaps it, also after a panic.
    pub(super) fn with_mapped<W, R>(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(&mut W) -> Result<R>,
        wrap: impl FnOnce(Mapping) -> Result<(Arc<Allocation>, W)>,
    ) -> Result<R> {
        if stream.recorder().is_some() {
            let message = "a capture cannot map an OpenGL object, whose address may change";
            return Err(Error::invalid(message).with_advice(
                "capture work on a buffer of your own, and copy it after the replay",
            ));
        }
        let (own, other) = (self.registration.turns.device(), stream.device());
        if own != other {
            let (own, other) = (own.ordinal(), other.ordinal());
            let message = format!(
                "the OpenGL object is on device {own}, but the stream is on device {other}"
            );
            return Err(
                Error::invalid(message).with_advice("map it with a stream of its own device")
            );
        }
        self.unmap()?;
        unregister_dropped_if_idle();
        let lent = self.map(stream.outside(), wrap);
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&mut lent?)));
        let unmapped = self.unmap();
        let result = outcome.unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        result.and_then(|result| unmapped.map(|()| result))
    }

    fn map<W>(
        &mut self,
        stream: Stream,
        wrap: impl FnOnce(Mapping) -> Result<(Arc<Allocation>, W)>,
    ) -> Result<W> {
        let _current = stream.device().enter()?;
        let mut handle = self.registration.handle.0;
        let uses = [Use::whole(&self.registration.turns, Access::Write)];
        stream.submit(Work::Transfer, &uses, |stream| {
            // SAFETY: the resource is registered, and not mapped.
            unsafe { call!(cuGraphicsMapResources(1, &mut handle, stream.raw())) }
                .map_err(explain)?;
            self.mapped = Some(Mapped { stream: stream.clone(), allocation: None });
            Ok(())
        })?;
        let start = [stream.timeline().now()];
        let (allocation, lent) = wrap(Mapping { handle, start })?;
        self.mapped = Some(Mapped { stream, allocation: Some(allocation) });
        Ok(lent)
    }

    /// Unmaps the resource if it is mapped, unless its memory could still be used afterwards.
    fn unmap(&mut self) -> Result<()> {
        let Some(Mapped { stream, allocation }) = &mut self.mapped else { return Ok(()) };
        if allocation.as_mut().is_some_and(|allocation| Arc::get_mut(allocation).is_none()) {
            let message = "the OpenGL object stays mapped, since its memory is still held";
            return Err(Error::invalid(message)
                .with_advice("drop the graph or buffer that holds it before `map` returns"));
        }
        let _current = stream.device().enter()?;
        let allocations = allocation.iter().chain([&self.registration.turns]);
        let uses: Vec<_> = allocations.map(|it| Use::whole(it, Access::Write)).collect();
        let (mut handle, mut is_unmapped) = (self.registration.handle.0, false);
        let queued = stream.submit(Work::Transfer, &uses, |stream| {
            // SAFETY: the resource is mapped, and this comes after every use of its memory.
            unsafe { call!(cuGraphicsUnmapResources(1, &mut handle, stream.raw())) }
                .map_err(explain)?;
            is_unmapped = true;
            Ok(())
        });
        self.mapped.take_if(|_| is_unmapped);
        queued
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        log_failure("unmap an OpenGL object", self.unmap());
        // One that is still mapped may still be used, so it has to stay registered.
        if self.is_registered && self.mapped.is_none() {
            self.registration.clone().unregister_later();
        }
    }
}

/// Explains the statuses that the driver gives when it finds no OpenGL context of its own.
pub(super) fn explain(error: Error) -> Error {
    let statuses =
        [Status::CUDA_ERROR_INVALID_GRAPHICS_CONTEXT, Status::CUDA_ERROR_OPERATING_SYSTEM];
    match statuses.into_iter().any(|status| error.is(status)) {
        true => error.with_kind(ErrorKind::Unavailable).with_advice(
            "make an OpenGL context current on this thread, and check that NVIDIA's driver runs it",
        ),
        false => error,
    }
}
