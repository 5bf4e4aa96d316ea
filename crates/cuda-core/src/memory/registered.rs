//! A program's own memory, pinned where it is.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;

use super::deferred::{self, Release, ReleaseCost};
use super::storage::SharedBuffer;
use super::{Allocation, Backing, Buffer, PinnedMemory, Placement, RegisteredMemory, housekeeping};
use crate::base::error::{Error, Result};
use crate::device::Ability;
use crate::device::Device;
use crate::ffi::{Status, sys};
use crate::stream::Stream;
use crate::stream::stall::StallPermit;

/// Why [`Stream::register`] or [`Buffer::unregister`] failed, and what it was given. `?` turns it into
/// an [`Error`].
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct RegisterError<O> {
    error: Error,
    owner: O,
}

impl<O> RegisterError<O> {
    /// The cause, and what was given, with its memory as it was.
    pub fn into_parts(self) -> (Error, O) {
        (self.error, self.owner)
    }
}

impl<O> From<RegisterError<O>> for Error {
    fn from(failure: RegisterError<O>) -> Self {
        failure.error
    }
}

impl<O> fmt::Debug for RegisterError<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl Stream {
    /// Pins the memory of a `Vec`, a boxed slice, a memory map or the like where it is.
    ///
    /// The buffer holds the owner, so that nothing frees the memory under the device. On an error
    /// the owner comes back with it.
    ///
    /// Dropping the buffer waits for its uses. Unpinning stalls the driver, so that and the owner's
    /// drop follow once the device is idle; [`unregister`](Buffer::unregister) does both now.
    #[doc(alias = "cuMemHostRegister")]
    pub fn register<T: Pod, O>(
        &self,
        owner: O,
    ) -> Result<Buffer<T, RegisteredMemory<O>>, RegisterError<O>>
    where
        O: DerefMut<Target = [T]> + Send + Sync + 'static,
    {
        let owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: nothing else touches the owner until the registration ends, so this borrow lasts.
        let elements: &mut [T] = unsafe { &mut *owner.as_ptr() };
        // SAFETY: as above.
        unsafe { self.register_elements(owner, NonNull::from(elements), true) }
    }

    /// Pins memory that can only be read, such as a file's read-only map, where it is.
    ///
    /// Copies and kernels then read it in place. No handle to it can write, even the only one.
    /// Dropping the last waits for nothing: the memory is unpinned and `owner` dropped once the
    /// device is idle.
    ///
    /// # Errors
    ///
    /// `Unsupported` if the device or the system cannot pin such memory. [`upload`](Self::upload)
    /// takes it anywhere.
    #[doc(alias = "CU_MEMHOSTREGISTER_READ_ONLY", alias = "mmap")]
    pub fn register_read_only<T: Pod, O>(
        &self,
        owner: O,
    ) -> Result<SharedBuffer<T, PinnedMemory>, RegisterError<O>>
    where
        O: Deref<Target = [T]> + Send + Sync + 'static,
    {
        let owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: nothing else touches the owner until the registration ends, so this borrow lasts.
        // Nothing writes through a shared buffer that is not writable.
        let buffer = unsafe {
            let elements: &[T] = owner.as_ref();
            self.register_elements(owner, NonNull::from(elements), false)
        }?;
        Ok(SharedBuffer::new(buffer, false))
    }

    /// # Safety
    ///
    /// `owner` must be a leaked box, and `elements` borrowed from it: mutably, if `is_writable`.
    unsafe fn register_elements<T: Pod, O: Send + Sync + 'static, M>(
        &self,
        owner: NonNull<O>,
        elements: NonNull<[T]>,
        is_writable: bool,
    ) -> Result<Buffer<T, M>, RegisterError<O>> {
        let (pointer, len) = (elements.as_ptr().cast(), elements.len());
        let bytes = len * size_of::<T>();
        match self.pin(pointer, bytes, is_writable) {
            Ok(address) => {
                let registration = Registration { pointer, bytes, owner, is_writable };
                let backing = Backing::Object(Box::new(registration));
                let allocation = Allocation::new(self, address, Placement::Pinned, backing, &[]);
                Ok(Buffer::assemble(allocation, len))
            }
            Err(error) => {
                // SAFETY: the box was leaked, and the borrow of its elements is over.
                Err(RegisterError { error, owner: *unsafe { Box::from_raw(owner.as_ptr()) } })
            }
        }
    }

    fn pin(&self, pointer: *mut c_void, bytes: usize, is_writable: bool) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        self.device().require(Ability::HostRegistration)?;
        let mut flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        if !is_writable {
            self.device().require(Ability::ReadOnlyRegistration)?;
            flags |= sys::CU_MEMHOSTREGISTER_READ_ONLY;
        }
        deferred::hold_to_bound(self.device())?;
        let _current = self.device().enter()?;
        // The second is the status for a page that is pinned already, but with other flags.
        let clashes =
            [Status::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, Status::CUDA_ERROR_INVALID_VALUE];
        let is_pinned = |error: &Error| clashes.into_iter().any(|status| error.is(status));
        // SAFETY: the range is borrowed for as long as it stays registered.
        unsafe {
            let register = || call!(cuMemHostRegister(pointer, bytes, flags));
            let registered = match housekeeping::retry_with_room(self.device(), register) {
                // A dropped buffer that shares a page with this one may not be unpinned yet.
                Err(error) if is_pinned(&error) => {
                    Device::all()?.iter().try_for_each(deferred::release_stalling)?;
                    register()
                }
                outcome => outcome,
            };
            registered.map_err(|error| match is_pinned(&error) {
                true if error.is(Status::CUDA_ERROR_INVALID_VALUE) => error.with_advice(
                    "it must be ordinary memory, and one page cannot be pinned both read-only and \
                     for writing; give the data pages of its own",
                ),
                true => error.with_advice(
                    "some of these pages are pinned already; give the data pages of its own",
                ),
                false => error,
            })?;
            get!(cuMemHostGetDevicePointer(pointer, 0)).inspect_err(|_| {
                crate::base::error::log_failure(
                    "unpin memory",
                    call!(cuMemHostUnregister(pointer)),
                );
            })
        }
    }
}

impl<T: Pod, O: 'static> Buffer<T, RegisteredMemory<O>> {
    /// Unpins the memory and gives its owner back. The driver waits for the whole device to do so.
    ///
    /// While a graph holds it or another part of it lives, the buffer comes back with the error. If
    /// the driver fails, the device may still be using the memory, so the owner leaks and nothing
    /// comes back.
    #[doc(alias = "cuMemHostUnregister")]
    pub fn unregister(mut self) -> Result<O, RegisterError<Option<Self>>> {
        if Arc::get_mut(&mut self.allocation).is_none() {
            let error = match self.allocation.tracker.graph_use_count() {
                0 => Error::invalid("another part of the buffer is still alive")
                    .with_advice("drop it first, or `unsplit` it"),
                _ => Error::invalid("a graph still holds the buffer")
                    .with_advice("drop the graph first"),
            };
            return Err(RegisterError { error, owner: Some(self) });
        }
        let permit = match StallPermit::take("unregister memory") {
            Ok(permit) => permit,
            Err(error) => return Err(RegisterError { error, owner: Some(self) }),
        };
        let owner = Arc::into_inner(self.allocation).map(unpin).transpose().and_then(|owner| {
            let owner = owner.flatten().and_then(|owner| owner.downcast().ok());
            owner.map(|owner| *owner).ok_or_else(|| Error::invalid("the buffer has no owner"))
        });
        drop(permit);
        owner.map_err(|error| RegisterError { error, owner: None })
    }
}

/// Waits for a registered allocation's uses, unpins it and gives its owner, which leaks on an error.
fn unpin(allocation: Allocation) -> Result<Option<Box<dyn Any + Send + Sync>>> {
    let device = allocation.device().clone();
    let Some(mut object) = allocation.into_idle_object()? else { return Ok(None) };
    // SAFETY: its uses are complete, and unlike a module it has no others.
    if let Err(error) = device.enter().and_then(|_current| unsafe { object.release(&device) }) {
        std::mem::forget(object);
        return Err(error);
    }
    Ok((object as Box<dyn Any>).downcast::<Registration>().ok().map(|it| it.into_owner()))
}

/// A user's memory, and its owner.
#[derive(Debug)]
pub(crate) struct Registration {
    pointer: *mut c_void,
    bytes: usize,
    is_writable: bool,
    /// A leaked box: a live one would claim to be the only way to memory that `pointer` reaches.
    owner: NonNull<dyn Any + Send + Sync>,
}

// SAFETY: the owner is `Send` and `Sync`, and the pointer is to plain data that it owns.
unsafe impl Send for Registration {}
// SAFETY: as above.
unsafe impl Sync for Registration {}

impl Registration {
    pub(super) fn pointer(&self) -> *mut c_void {
        self.pointer
    }

    fn into_owner(self) -> Box<dyn Any + Send + Sync> {
        // SAFETY: the box was leaked, and `drop` will not take it too.
        unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).owner.as_ptr()) }
    }
}

impl Release for Registration {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn cost(&self) -> ReleaseCost {
        if self.bytes > 0 { ReleaseCost::Stalls } else { ReleaseCost::Quick }
    }

    fn is_urgent(&self) -> bool {
        true
    }

    fn has_owner(&self) -> bool {
        true
    }

    fn drop_waits_for_uses(&self) -> bool {
        self.is_writable
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: it was registered at this pointer, and the caller vouches that it is idle.
        if self.bytes > 0 { unsafe { call!(cuMemHostUnregister(self.pointer)) } } else { Ok(()) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the box was leaked, and an allocation drops this only once it is unregistered.
        drop(unsafe { Box::from_raw(self.owner.as_ptr()) });
    }
}
