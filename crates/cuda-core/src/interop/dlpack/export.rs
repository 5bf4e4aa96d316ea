//! Handing a tensor to a consumer.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::AnyTensor;
use super::abi::{DlTensor, ManagedTensor, Unversioned, Versioned};
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::fork;
use crate::interop::raw::is_capturing;
use crate::memory::Buffer;
use crate::memory::storage::MemoryKind;
use crate::stream::can_wait_for_device;

impl AnyTensor {
    /// Hands the tensor, as a `DLManagedTensorVersioned`, to a consumer that will use it on `stream`
    /// and must call its deleter.
    ///
    /// `stream` is the `CUstream` that `__dlpack__` was given, where 1 or null is the legacy default
    /// stream. With 2 or -1, the host waits in its place: here for the tensor, and in the deleter
    /// for the device. The host also waits here if the consumer may be the CPU, which is so for
    /// pinned memory, and for managed memory with a null stream.
    ///
    /// The deleter's wait for the device voids any capture that another library has under way, so
    /// name a stream if there may be one. Where the deleter cannot follow the consumer's work, the
    /// memory stays until the next [`Device::synchronize`](crate::Device::synchronize). That is so
    /// while `stream` is being captured and, with 2 or -1, in a capture or a host function.
    ///
    /// # Errors
    ///
    /// `Unsupported` if `stream` would have to wait for the tensor while it is being captured.
    ///
    /// # Safety
    ///
    /// The stream must be a default one, or one of this device that lives until the deleter is
    /// called. By then every use of the tensor must be in it, or finished. A graph that holds the
    /// buffer is not ordered with those uses, so no replay may conflict with them.
    pub unsafe fn into_dlpack(self, stream: *mut c_void) -> Result<NonNull<c_void>> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.export::<Versioned>(stream) }
    }

    /// Hands the tensor over as DLPack's unversioned `DLManagedTensor`, which is all that JAX takes.
    ///
    /// Otherwise this is [`into_dlpack`](Self::into_dlpack).
    ///
    /// # Errors
    ///
    /// `Unsupported` for a read-only tensor, which that struct cannot mark as such.
    ///
    /// # Safety
    ///
    /// As for [`into_dlpack`](Self::into_dlpack).
    pub unsafe fn into_dlpack_unversioned(self, stream: *mut c_void) -> Result<NonNull<c_void>> {
        // SAFETY: the caller's contract is the same.
        unsafe { self.export::<Unversioned>(stream) }
    }

    /// # Safety
    ///
    /// As for [`into_dlpack`](Self::into_dlpack).
    unsafe fn export<S: ManagedTensor>(self, consumer: *mut c_void) -> Result<NonNull<c_void>> {
        let Self { mut bytes, description } = self;
        let layout = &description.layout;
        let rank = layout.shape.len();
        let sizes = layout.shape.iter().map(|size| *size as i64);
        let axes: Vec<_> =
            sizes.chain(layout.strides.iter().map(|stride| *stride as i64)).collect();
        let (device_type, device_id) = description.dlpack_device;
        // Registered memory is labelled as the host's, which may have another address for it.
        let start = bytes.allocation.host_pointer(bytes.address()).expose_provenance() as u64;
        let tensor = DlTensor {
            // Not in `byte_offset`, which some consumers ignore.
            data: start + description.origin_bytes as u64,
            device_type,
            device_id,
            dimensions: rank as i32,
            element_type: description.element_type,
            shape: axes.as_ptr(),
            strides: axes.as_ptr().wrapping_add(rank),
            byte_offset: 0,
        };
        let managed = S::new(tensor, description.flags, delete::<S>)?;

        let consumer_may_be_cpu = match description.memory {
            MemoryKind::Device => false,
            MemoryKind::Managed => consumer.is_null(),
            MemoryKind::Pinned => true,
        };
        let home = bytes.allocation.home().clone();
        let hand_over = |_| {
            if consumer_may_be_cpu || !is_same_on_every_thread(consumer) {
                return home.synchronize();
            }
            // SAFETY: the caller vouches for the stream.
            if unsafe { is_capturing(home.device(), consumer) }? {
                let message = "the consumer's stream is being captured into a graph";
                return Err(Error::new(ErrorKind::Unsupported, message)
                    .with_advice("export the tensor before that capture or after it"));
            }
            // SAFETY: as above, and it is not capturing.
            unsafe { home.hold_back_raw(consumer) }
        };
        home.lend((&mut bytes,), hand_over)??;
        let exported = Exported { managed, _axes: axes, bytes, consumer };
        Ok(NonNull::from(Box::leak(Box::new(exported))).cast())
    }
}

/// Whether the deleter can name a consumer's stream too. 2 is each thread's own, and -1 is none.
fn is_same_on_every_thread(stream: *mut c_void) -> bool {
    !matches!(stream.addr() as isize, 2 | -1)
}

/// The struct that a consumer sees, followed by what it points to.
#[repr(C)]
struct Exported<S> {
    managed: S,
    /// The shape, and then the strides.
    _axes: Vec<i64>,
    bytes: Buffer<u8>,
    consumer: *mut c_void,
}

/// The deleter of an export, which frees the memory after the consumer's work.
///
/// # Safety
///
/// `managed` must be from `AnyTensor::export`, and not deleted before.
unsafe extern "C" fn delete<S>(managed: *mut S) {
    // SAFETY: it is the first field of the box that was leaked.
    let exported = unsafe { Box::from_raw(managed.cast::<Exported<S>>()) };
    let Exported { mut bytes, consumer, .. } = *exported;
    let home = bytes.allocation.home().clone();
    let can_follow_consumer =
        fork::check().and_then(|()| match is_same_on_every_thread(consumer) {
            // SAFETY: the stream lives until now, by the contract of `into_dlpack`.
            true => unsafe { is_capturing(home.device(), consumer) }.map(|is_so| !is_so),
            false => Ok(can_wait_for_device()),
        });
    if let Ok(false) = can_follow_consumer {
        // The consumer's stream may be destroyed after this call, so it cannot be asked again.
        return home.device().drop_after_next_synchronize(bytes);
    }
    let take_back = |_| {
        if !is_same_on_every_thread(consumer) {
            return home.device().synchronize();
        }
        // SAFETY: as above, and it is not capturing.
        unsafe { home.join_raw(consumer) }
    };
    let ordered = can_follow_consumer.and_then(|_| home.lend((&mut bytes,), take_back));
    if let Err(error) = ordered.and_then(|waited| waited) {
        // The consumer may still be using the memory, so it leaks.
        std::mem::forget(bytes);
        log_failure("free an exported tensor", Err(error));
    }
}
