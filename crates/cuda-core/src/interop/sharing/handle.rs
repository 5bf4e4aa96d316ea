//! The handles by which physical memory and multicast objects reach another process.

#[cfg(unix)]
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use crate::base::error::{Error, ErrorKind, Result};
use crate::device::{Ability, Device};
use crate::ffi::Status;
use crate::ffi::newest::{self, CUmemAllocationHandleType as RawKind};
use crate::memory::virtual_memory::PageHandle;

/// How memory will be exported. It is fixed when the memory is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HandleKind {
    /// For the processes of one Linux machine. It needs [`Ability::FileDescriptorSharing`].
    FileDescriptor,
    /// For the processes that have one IMEX channel, on any machines of an NVLink fabric. It needs
    /// [`Ability::FabricSharing`].
    Fabric,
}

/// What another process needs to import memory. Any number of them can import by one handle.
#[derive(Debug)]
#[non_exhaustive]
pub enum IpcHandle {
    /// Send it over a Unix socket, or give it to a child. While it is open, the memory is not freed.
    #[cfg(unix)]
    FileDescriptor(OwnedFd),
    /// Send these bytes by any means. They are good while the exporter has the memory.
    Fabric([u8; 64]),
}

impl HandleKind {
    /// The driver's form, if a device can use it.
    pub(super) fn to_raw(self, device: &Device) -> Result<RawKind> {
        let (ability, raw) = match self {
            Self::FileDescriptor => {
                (Ability::FileDescriptorSharing, RawKind::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
            }
            Self::Fabric => (Ability::FabricSharing, RawKind::CU_MEM_HANDLE_TYPE_FABRIC),
        };
        device.require(ability).map(|()| raw)
    }

    /// Exports an object that was made for this kind of handle.
    pub(super) fn export(self, device: &Device, object: &PageHandle) -> Result<IpcHandle> {
        let kind = self.to_raw(device)?;
        let _current = device.enter()?;
        // Room for either kind, aligned for a descriptor.
        let mut words = [0_i32; 16];
        // SAFETY: the object is alive, and there is room for the handle.
        unsafe {
            call!(in newest, cuMemExportToShareableHandle(words.as_mut_ptr().cast(), object.0, kind, 0))
        }
        .map_err(explain_fabric)?;
        Ok(match self {
            #[cfg(unix)]
            Self::FileDescriptor => {
                // SAFETY: the driver opened the descriptor for its caller to close.
                IpcHandle::FileDescriptor(unsafe { OwnedFd::from_raw_fd(words[0]) })
            }
            #[cfg(not(unix))]
            Self::FileDescriptor => {
                return Err(Error::new(ErrorKind::Unsupported, "only Unix has file descriptors"));
            }
            Self::Fabric => IpcHandle::Fabric(bytemuck::cast(words)),
        })
    }
}

impl IpcHandle {
    /// Which kind of handle this is.
    pub fn kind(&self) -> HandleKind {
        match self {
            #[cfg(unix)]
            Self::FileDescriptor(_) => HandleKind::FileDescriptor,
            Self::Fabric(_) => HandleKind::Fabric,
        }
    }

    /// A reference of our own to the object. The device must be entered.
    pub(super) fn import(&self, device: &Device) -> Result<PageHandle> {
        let (kind, mut object) = (self.kind().to_raw(device)?, 0);
        // A descriptor is passed in the place of the pointer.
        let raw = match self {
            #[cfg(unix)]
            Self::FileDescriptor(file) => std::ptr::without_provenance(file.as_raw_fd() as usize),
            Self::Fabric(bytes) => bytes.as_ptr(),
        };
        // SAFETY: the driver only reads the handle, and checks it.
        let imported = unsafe {
            call!(in newest, cuMemImportFromShareableHandle(&mut object, raw.cast_mut().cast(), kind))
        };
        match imported.map_err(explain_fabric) {
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Other) => {
                Err(error.with_kind(ErrorKind::InvalidInput).with_advice(
                    "the handle must be from `export`, and a file descriptor must be sent as one, \
                     not as its number",
                ))
            }
            imported => imported.map(|()| PageHandle(object)),
        }
    }
}

/// Explains the refusal that a device with the ability gives where the system is not set up for it.
pub(super) fn explain_fabric(error: Error) -> Error {
    match error.is(Status::CUDA_ERROR_NOT_PERMITTED) {
        true => error.with_kind(ErrorKind::Unsupported).with_advice(
            "a fabric handle needs a channel in /dev/nvidia-caps-imex-channels that every process \
             can open; on one machine, use a file descriptor",
        ),
        false => error,
    }
}
