//! Registering, mapping and unmapping an OpenGL object.
//!
//! Each mapping is an allocation of its own, whose uses start after the map. The unmap is a write of
//! it, and so follows its uses on every stream. Maps and unmaps also write an allocation with no
//! memory, which puts them in order across streams and keeps the object registered meanwhile.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::device::Device;
use crate::ffi::Status;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{CUgraphicsResource, CUgraphicsResource_st};
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::{Allocation, Backing};
use crate::stream::ordering::{Access, Point, Use};
use crate::stream::{Stream, Work};

#[derive(Debug)]
pub(super) struct Resource {
    handle: Handle<CUgraphicsResource_st>,
    registration: Arc<Allocation>,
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
    pub(super) registration: Box<dyn Any + Send + Sync>,
    /// The map, which all uses must follow.
    pub(super) start: [Point; 1],
}

impl Resource {
    pub(super) fn register(
        stream: &Stream,
        register: impl FnOnce() -> Result<CUgraphicsResource>,
    ) -> Result<Self> {
        deferred::hold_to_bound(stream.device())?;
        let _current = stream.device().enter()?;
        let handle = Handle(register().map_err(explain).map_err(explain_object)?);
        let backing = Backing::Object(Box::new(Registration(handle.clone())));
        let registration = Arc::new(Allocation::without_memory(stream, backing));
        Ok(Self { handle, registration, mapped: None, _this_thread: PhantomData })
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
            return Err(Error::invalid(message)
                .advise("capture work on a buffer of your own, and copy it after the replay"));
        }
        self.unmap()?;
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
        let mut handle = self.handle.0;
        let uses = [Use::whole(&self.registration, Access::Write)];
        stream.submit(Work::Transfer, &uses, |stream| {
            // SAFETY: the resource is registered, and not mapped.
            unsafe { call!(cuGraphicsMapResources(1, &mut handle, stream.raw())) }
                .map_err(explain)?;
            self.mapped = Some(Mapped { stream: stream.clone(), allocation: None });
            Ok(())
        })?;
        let registration = Box::new(Arc::clone(&self.registration));
        let start = [stream.timeline().now()];
        let (allocation, lent) = wrap(Mapping { handle, registration, start })?;
        self.mapped = Some(Mapped { stream, allocation: Some(allocation) });
        Ok(lent)
    }

    /// Unmaps the resource if it is mapped, unless its memory could still be used afterwards.
    fn unmap(&mut self) -> Result<()> {
        let Some(Mapped { stream, allocation }) = &mut self.mapped else { return Ok(()) };
        if allocation.as_mut().is_some_and(|allocation| Arc::get_mut(allocation).is_none()) {
            let message = "the OpenGL object stays mapped, since its memory is still held";
            return Err(Error::invalid(message)
                .advise("drop the graph or buffer that holds it before `map` returns"));
        }
        let _current = stream.device().enter()?;
        let allocations = allocation.iter().chain([&self.registration]);
        let uses: Vec<_> = allocations.map(|it| Use::whole(it, Access::Write)).collect();
        let (mut handle, mut is_unmapped) = (self.handle.0, false);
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
        if self.mapped.is_some() {
            // Only this thread could unmap it, so it has to stay registered.
            std::mem::forget(Arc::clone(&self.registration));
        }
    }
}

#[derive(Debug)]
struct Registration(Handle<CUgraphicsResource_st>);

impl Release for Registration {
    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Stalls
    }

    /// The object's memory is not free while it is registered.
    fn is_urgent(&self) -> bool {
        true
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: this is the only owner, and the caller vouches that its last unmap is complete.
        unsafe { call!(cuGraphicsUnregisterResource(self.0.0)) }
    }
}

/// Explains the statuses that the driver gives when it finds no OpenGL context of its own.
pub(super) fn explain(error: Error) -> Error {
    let statuses =
        [Status::CUDA_ERROR_INVALID_GRAPHICS_CONTEXT, Status::CUDA_ERROR_OPERATING_SYSTEM];
    match statuses.into_iter().any(|status| error.is(status)) {
        true => error.with_kind(ErrorKind::Unavailable).advise(
            "make an OpenGL context current on this thread, and check that NVIDIA's driver runs it",
        ),
        false => error,
    }
}

fn explain_object(error: Error) -> Error {
    match error.kind() {
        // This is also the driver's answer for a buffer with no storage.
        ErrorKind::OutOfMemory => error.advise(
            "give the object storage first, as by glBufferData; if it has some, drop other buffers",
        ),
        ErrorKind::InvalidInput | ErrorKind::Other => error.with_kind(ErrorKind::InvalidInput).advise(
            "the name must be that of an object of this kind in the current OpenGL context, which \
             has storage, and for an image 1, 2 or 4 channels",
        ),
        _ => error,
    }
}
