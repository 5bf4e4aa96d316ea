//! Host memory that devices can use directly, and the host's access to it.

use std::any::Any;
use std::ffi::c_void;
use std::ops::DerefMut;
use std::ptr::NonNull;
use std::slice;

use bytemuck::Pod;

use super::{Allocation, Backing, Buffer, HostAccessible, PinnedMemory, RegisteredMemory, Span};
use crate::backend::sys;
use crate::error::Status;
use crate::ordering::Access;
use crate::{Ability, Error, Result, Stream};

/// Host memory that copies overlap with, and that kernels can use over the bus.
///
/// It is ordered like any buffer, and the host's accessors wait first.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut input = stream.alloc_pinned::<f32>(1024)?;
/// let mut on_device = stream.alloc(1024)?;
/// input.as_mut_slice()?.fill(1.0);
/// stream.copy(&input, &mut on_device)?; // returns at once
/// input.as_mut_slice()?.fill(2.0); // waits for the copy
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub type PinnedBuffer<T> = Buffer<T, PinnedMemory>;

impl Stream {
    /// A pinned buffer of `len` elements with arbitrary values, which every device can use.
    ///
    /// The CPU caches it, so it is as quick to read as any memory. Making it is slow, and dropping
    /// it waits for its uses; a pinned [`Pool`](crate::Pool) has neither cost, and can choose the
    /// NUMA node.
    #[doc(alias = "cuMemHostAlloc")]
    pub fn alloc_pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = Span::<T>::size_of(len)?;
        if bytes == 0 {
            return Ok(Buffer::empty(self, len));
        }
        let address = self.device().alloc_host(bytes)?.expose_provenance() as u64;
        Buffer::over(Allocation::for_host(self, address, Backing::Pinned), len)
    }

    /// Pins the memory of a `Vec`, a boxed slice, a memory map or the like where it is.
    ///
    /// The buffer holds the owner, so that nothing frees the memory under the device. On an error
    /// the owner comes back with it.
    #[doc(alias = "cuMemHostRegister")]
    pub fn register<T: Pod, O>(
        &self,
        owner: O,
    ) -> Result<Buffer<T, RegisteredMemory<O>>, (Error, O)>
    where
        O: DerefMut<Target = [T]> + Send + Sync + 'static,
    {
        let owner = NonNull::from(Box::leak(Box::new(owner)));
        // SAFETY: nothing else touches the owner until the registration ends, so this borrow lasts.
        let elements: &mut [T] = unsafe { &mut *owner.as_ptr() };
        let (pointer, len, bytes) =
            (elements.as_mut_ptr().cast(), elements.len(), size_of_val(elements));
        match self.pin(pointer, bytes) {
            Ok(address) => {
                let backing = Backing::Registered(Box::new(Registration {
                    pointer,
                    is_pinned: bytes > 0,
                    owner,
                }));
                Ok(Buffer::assemble(Allocation::for_host(self, address, backing), len))
            }
            // SAFETY: the box was leaked above, and the borrow of its elements is over.
            Err(error) => Err((error, *unsafe { Box::from_raw(owner.as_ptr()) })),
        }
    }

    fn pin(&self, pointer: *mut c_void, bytes: usize) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        self.device().require(Ability::HostRegistration)?;
        let _current = self.device().enter()?;
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the range is borrowed for as long as it stays registered.
        unsafe {
            call!(cuMemHostRegister(pointer, bytes, flags)).map_err(|error| {
                match error.is(Status::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
                    true => error.advise(
                        "some of these pages are pinned already; give the data pages of its own",
                    ),
                    false => error,
                }
            })?;
            get!(cuMemHostGetDevicePointer(pointer, 0)).inspect_err(|_| {
                crate::error::log_failure("unpin memory", call!(cuMemHostUnregister(pointer)));
            })
        }
    }
}

impl crate::Device {
    /// Pinned memory that every device can use, at the same address as the host.
    pub(crate) fn alloc_host(&self, bytes: usize) -> Result<*mut c_void> {
        let _current = self.enter()?;
        let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the result is all that it writes.
        unsafe { get!(cuMemHostAlloc(bytes, flags)) }.map_err(|error| {
            match error.is(Status::CUDA_ERROR_OUT_OF_MEMORY) {
                true => {
                    error.advise(format!("the host cannot pin {bytes} more bytes; ask for less"))
                }
                false => error,
            }
        })
    }
}

impl<T: Pod, M: HostAccessible> Buffer<T, M> {
    /// Waits for the work that writes it, and lends its elements to the host.
    pub fn as_slice(&self) -> Result<&[T]> {
        // SAFETY: the elements are aligned, any bytes are a `T`, the device has finished writing,
        // and more writes take a mutable borrow.
        Ok(unsafe { slice::from_raw_parts(self.wait_for_host(Access::Read)?, self.len()) })
    }

    /// Waits for all work on it, and lends its elements to the host.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T]> {
        // SAFETY: as above, and any more work takes a borrow.
        Ok(unsafe { slice::from_raw_parts_mut(self.wait_for_host(Access::Write)?, self.len()) })
    }

    fn wait_for_host(&self, access: Access) -> Result<*mut T> {
        if self.span.bytes() == 0 {
            return Ok(NonNull::dangling().as_ptr());
        }
        self.allocation.tracker.wait(access)?;
        Ok(self.allocation.host_pointer().cast())
    }
}

impl<T: Pod, O: 'static> Buffer<T, RegisteredMemory<O>> {
    /// Waits for all work on it, unpins the memory and gives its owner back.
    ///
    /// If that fails the device may still be using the memory, so the owner leaks.
    #[doc(alias = "cuMemHostUnregister")]
    pub fn unregister(self) -> Result<O> {
        let backing = std::sync::Arc::into_inner(self.allocation)
            .map(Allocation::into_backing)
            .transpose()?;
        let owner = match backing {
            Some(Backing::Registered(registration)) => registration.into_owner().downcast().ok(),
            _ => None,
        };
        owner
            .map(|owner| *owner)
            .ok_or_else(|| Error::invalid("something else still holds the buffer"))
    }
}

/// A user's memory, and its owner.
#[derive(Debug)]
pub(crate) struct Registration {
    pointer: *mut c_void,
    is_pinned: bool,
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

    /// # Safety
    ///
    /// No device may be using the memory.
    pub(super) unsafe fn unregister(&self) -> Result<()> {
        // SAFETY: it was registered at this pointer, and the caller vouches that it is idle.
        if self.is_pinned { unsafe { call!(cuMemHostUnregister(self.pointer)) } } else { Ok(()) }
    }

    fn into_owner(self) -> Box<dyn Any + Send + Sync> {
        // SAFETY: the box was leaked, and `drop` will not take it too.
        unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).owner.as_ptr()) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the box was leaked, and an allocation drops this only once it is unregistered.
        drop(unsafe { Box::from_raw(self.owner.as_ptr()) });
    }
}
