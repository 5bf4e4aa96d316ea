//! The operating system's handles to another API's objects, and who closes them.
//!
//! The driver takes over a file descriptor that it imports. It never takes over a Windows handle.
//! Against the header, `cuImportExternalMemory` of the 13.0 driver also closes a descriptor that it
//! refuses. Closing that again could close another thread's file, so it is left to the driver.

#[cfg(unix)]
use std::os::fd::{AsRawFd, OwnedFd};
#[cfg(windows)]
use std::os::windows::io::{AsRawHandle, OwnedHandle};

use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::sys::{
    self, CUexternalMemoryHandleType as MemoryType, CUexternalSemaphoreHandleType as SemaphoreType,
};

/// What another API exported its memory as. Importing it closes it.
///
/// A file descriptor that the driver refuses is left to the driver, since closing it twice could
/// close another file. The 13.0 driver was seen to close it, but after other errors, or with another
/// driver, it may stay open and keep its memory alive.
#[derive(Debug)]
#[non_exhaustive]
pub enum MemoryHandle {
    /// From `vkGetMemoryFdKHR`, with the opaque type.
    #[cfg(unix)]
    OpaqueFd(OwnedFd),
    /// From `vkGetMemoryWin32HandleKHR`, with the opaque NT type.
    #[cfg(windows)]
    OpaqueWin32(OwnedHandle),
    /// From `CreateSharedHandle` of an `ID3D12Heap`.
    #[cfg(windows)]
    D3D12Heap(OwnedHandle),
    /// From `CreateSharedHandle` of a committed `ID3D12Resource`, which is always dedicated.
    #[cfg(windows)]
    D3D12Resource(OwnedHandle),
}

/// What another API exported a semaphore as. Importing it closes it, also on an error.
#[derive(Debug)]
#[non_exhaustive]
pub enum SemaphoreHandle {
    /// From `vkGetSemaphoreFdKHR`, with the opaque type.
    #[cfg(unix)]
    OpaqueFd(OwnedFd),
    /// From `vkGetSemaphoreWin32HandleKHR`, with the opaque NT type.
    #[cfg(windows)]
    OpaqueWin32(OwnedHandle),
    /// From `CreateSharedHandle` of an `ID3D12Fence`, which is a timeline semaphore.
    #[cfg(windows)]
    D3D12Fence(OwnedHandle),
}

impl MemoryHandle {
    /// Imports it into the current context.
    ///
    /// # Safety
    ///
    /// It must be what its variant says, of this size and with these flags.
    pub(super) unsafe fn import(self, bytes: usize, flags: u32) -> Result<sys::CUexternalMemory> {
        let mut raw = sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC::default();
        (raw.size, raw.flags) = (bytes as u64, flags);
        match &self {
            #[cfg(unix)]
            Self::OpaqueFd(file) => {
                raw.type_ = MemoryType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD;
                raw.handle.fd = file.as_raw_fd();
            }
            #[cfg(windows)]
            Self::OpaqueWin32(handle) => {
                raw.type_ = MemoryType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32;
                raw.handle.win32_mut().handle = handle.as_raw_handle();
            }
            #[cfg(windows)]
            Self::D3D12Heap(handle) => {
                raw.type_ = MemoryType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP;
                raw.handle.win32_mut().handle = handle.as_raw_handle();
            }
            #[cfg(windows)]
            Self::D3D12Resource(handle) => {
                raw.type_ = MemoryType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE;
                raw.handle.win32_mut().handle = handle.as_raw_handle();
                raw.flags |= sys::CUDA_EXTERNAL_MEMORY_DEDICATED;
            }
        }
        // SAFETY: the caller vouches for the handle, and the result is all that it writes.
        let imported = unsafe { get!(cuImportExternalMemory(&raw)) };
        let reached_driver =
            imported.as_ref().err().is_none_or(|error: &Error| error.status().is_some());
        close_unless(self, reached_driver);
        imported.map_err(|error| explain(error, "its size must be that of the whole allocation"))
    }
}

impl SemaphoreHandle {
    /// Imports it into the current context.
    ///
    /// # Safety
    ///
    /// It must be what its variant and `is_timeline` say.
    pub(super) unsafe fn import(self, is_timeline: bool) -> Result<sys::CUexternalSemaphore> {
        let mut raw = sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC::default();
        match &self {
            #[cfg(unix)]
            Self::OpaqueFd(file) => {
                raw.type_ = match is_timeline {
                    true => SemaphoreType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD,
                    false => SemaphoreType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD,
                };
                raw.handle.fd = file.as_raw_fd();
            }
            #[cfg(windows)]
            Self::OpaqueWin32(handle) => {
                raw.type_ = match is_timeline {
                    true => {
                        SemaphoreType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32
                    }
                    false => SemaphoreType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32,
                };
                raw.handle.win32_mut().handle = handle.as_raw_handle();
            }
            #[cfg(windows)]
            Self::D3D12Fence(_) if !is_timeline => {
                return Err(Error::invalid("a Direct3D fence is not a binary semaphore")
                    .with_advice("import it as a `TimelineSemaphore`"));
            }
            #[cfg(windows)]
            Self::D3D12Fence(handle) => {
                raw.type_ = SemaphoreType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE;
                raw.handle.win32_mut().handle = handle.as_raw_handle();
            }
        }
        // SAFETY: the caller vouches for the handle, and the result is all that it writes.
        let imported = unsafe { get!(cuImportExternalSemaphore(&raw)) };
        close_unless(self, imported.is_ok());
        imported.map_err(|error| explain(error, "it must be binary or timeline as it is imported"))
    }
}

/// Closes a handle, unless it is a file descriptor that the driver has taken over.
fn close_unless<H>(handle: H, is_taken_over: bool) {
    if cfg!(unix) && is_taken_over {
        std::mem::forget(handle);
    }
}

/// Explains the refusal of a handle, for which the driver's status is `CUDA_ERROR_UNKNOWN`.
fn explain(error: Error, rule: &str) -> Error {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Other if error.status().is_some() => {
            error.with_kind(ErrorKind::InvalidInput).with_advice(format!(
                "the handle must be exported from the GPU that has this device's `uuid`, and {rule}"
            ))
        }
        _ => error,
    }
}
