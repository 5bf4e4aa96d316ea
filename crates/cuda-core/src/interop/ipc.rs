//! Sharing buffers and events with another process on the same machine.

use bytemuck::Pod;

use crate::base::error::{Error, Result};
use crate::device::{Ability, Device, RawEvent};
use crate::ffi::Status;
use crate::ffi::sys::{self, CUevent_flags, CUipcMem_flags};
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::{
    Allocation, Buffer, Placement, PlainMemory, ShareableMemory, Span, housekeeping,
};
use crate::stream::{Event, Stream};

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident, $len:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name([u8; $len]);

        impl $name {
            /// The bytes to send to the other process.
            pub fn as_bytes(&self) -> &[u8] {
                &self.0
            }

            /// Takes the bytes that another process sent.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                let wrong = |_| Error::invalid(format!("{} is {} bytes, not {}", stringify!($name), $len, bytes.len()));
                bytes.try_into().map(Self).map_err(wrong)
            }
        }
    };
}

handle! {
    /// What another process needs to use a buffer; see [`Stream::alloc_shareable`].
    BufferHandle, 72
}

handle! {
    /// What another process needs to wait for an event; see [`Stream::record_shareable`].
    EventHandle, 64
}

impl Stream {
    /// A buffer of `len` elements with arbitrary values, which other processes can import.
    ///
    /// Each process orders only its own uses. Between processes, use a shareable event.
    ///
    /// ```no_run
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let mut results = stream.alloc_shareable::<f32>(1024)?;
    /// let handle = results.export()?;
    /// stream.fill(&mut results, 1.0)?;
    /// let (ready, ready_handle) = stream.record_shareable()?;
    /// // Send handle.as_bytes() and ready_handle.as_bytes(), and keep `results` and `ready` alive.
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    pub fn alloc_shareable<T: Pod>(&self, len: usize) -> Result<Buffer<T, ShareableMemory>> {
        let bytes = Span::<T>::size_of(len)?;
        self.device().require(Ability::ProcessSharing)?;
        // The driver shares whole 2 MiB pages, which must hold nothing else of this process's.
        let bytes = bytes.max(1).next_multiple_of(2 << 20);
        deferred::hold_to_bound(self.device())?;
        let allocate = || PlainMemory::allocate(self.device(), Placement::Device, bytes);
        let memory =
            housekeeping::allocate_with_room(self.device(), Placement::Device, bytes, allocate)?;
        Buffer::over(Allocation::of_object(self, memory.address, memory), len)
    }

    /// Opens another process's buffer. Dropping it waits for its uses here, and frees nothing there.
    ///
    /// # Safety
    ///
    /// The handle must be from [`export`](Buffer::export), and that buffer must live until this one is
    /// closed. Closing stalls the driver, so it comes after the drop: once the device is idle, or in
    /// [`Pool::trim`](crate::Pool::trim).
    /// The processes must order their conflicting uses, and this one may import it only once at a time.
    #[doc(alias = "cuIpcOpenMemHandle")]
    pub unsafe fn import<T: Pod>(&self, handle: &BufferHandle) -> Result<Buffer<T>> {
        let (mut raw, (theirs, bytes)) = (sys::CUipcMemHandle::default(), handle.0.split_at(64));
        raw.data.copy_from_slice(bytemuck::cast_slice(theirs));
        let len = Span::<u8>::new(0, bytemuck::pod_read_unaligned(bytes)).cast::<T>()?.len;
        self.device().require(Ability::ProcessSharing)?;
        // An import that is still open could clash with this one, if the owner has reused its memory.
        if deferred::has_stalling::<Imported>(self.device()) {
            deferred::release_stalling(self.device())?;
        }
        let _current = self.device().enter()?;
        // SAFETY: the caller vouches for the handle.
        let address = unsafe {
            get!(cuIpcOpenMemHandle(raw, CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS.0))
        }
        .map_err(explain)?;
        Buffer::over(Allocation::of_object(self, address, Imported(address)), len)
    }

    /// As [`record`](Self::record), with a handle that other processes can wait by. It has no timing.
    #[doc(alias = "cuIpcGetEventHandle")]
    pub fn record_shareable(&self) -> Result<(Event, EventHandle)> {
        self.device().require(Ability::ProcessSharing)?;
        let _current = self.device().enter()?;
        let flags =
            CUevent_flags::CU_EVENT_INTERPROCESS.0 | CUevent_flags::CU_EVENT_DISABLE_TIMING.0;
        let event = RawEvent::create(self.device(), flags)?;
        // SAFETY: the event is alive, and the result is all that it writes.
        let handle: sys::CUipcEventHandle = unsafe { get!(cuIpcGetEventHandle(event.handle())) }?;
        event.record(self)?;
        Ok((Event::assemble(event), EventHandle(bytemuck::cast(handle.data))))
    }
}

impl<T: Pod> Buffer<T, ShareableMemory> {
    /// Waits for the writes queued so far, and gives the handle that other processes import it by.
    #[doc(alias = "cuIpcGetMemHandle")]
    pub fn export(&self) -> Result<BufferHandle> {
        self.view().used().wait_on_host()?;
        let _current = self.device().enter()?;
        // SAFETY: the address is that of a whole allocation, and the result is all that it writes.
        let raw: sys::CUipcMemHandle = unsafe { get!(cuIpcGetMemHandle(self.address())) }?;
        BufferHandle::from_bytes(
            &[bytemuck::cast_slice(&raw.data), &self.span.bytes().to_ne_bytes()[..]].concat(),
        )
    }
}

impl Event {
    /// Opens another process's event.
    ///
    /// # Safety
    ///
    /// The handle must be from [`Stream::record_shareable`], and that event must outlive this one.
    #[doc(alias = "cuIpcOpenEventHandle")]
    pub unsafe fn import(device: &Device, handle: &EventHandle) -> Result<Self> {
        device.require(Ability::ProcessSharing)?;
        let _current = device.enter()?;
        let mut raw = sys::CUipcEventHandle::default();
        raw.data = bytemuck::cast(handle.0);
        // SAFETY: the caller vouches for the handle.
        let event = unsafe { get!(cuIpcOpenEventHandle(raw)) }.map_err(explain)?;
        Ok(Self::assemble(RawEvent::adopt(device, event, None)))
    }
}

/// The address of another process's memory, which is open here.
#[derive(Debug)]
struct Imported(u64);

impl Release for Imported {
    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Stalls
    }

    /// The owner's memory is not free while it is open.
    fn is_urgent(&self) -> bool {
        true
    }

    fn drop_waits_for_uses(&self) -> bool {
        true
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        // SAFETY: it was opened once, and the caller vouches that it is idle.
        unsafe { call!(cuIpcCloseMemHandle(self.0)) }
    }
}

fn explain(error: Error) -> Error {
    let refusals = [
        Status::CUDA_ERROR_INVALID_CONTEXT,
        Status::CUDA_ERROR_INVALID_HANDLE,
        Status::CUDA_ERROR_INVALID_VALUE,
    ];
    match refusals.into_iter().any(|status| error.is(status)) {
        true => error.with_advice(
            "a handle opens only in another process on this machine, while its maker lives",
        ),
        false => error,
    }
}
