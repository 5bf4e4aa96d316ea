//! The kinds of memory that DLPack can name, as values and as types.

use super::abi::{self, DlTensor};
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::device::attribute::{MemoryType, pointer};
use crate::memory::{DeviceMemory, ManagedMemory, PinnedMemory, Placement};

/// The kind of memory that an [`AnyTensor`](super::AnyTensor) is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// A device's own memory, as [`DeviceMemory`] stands for.
    Device,
    /// Page-locked host memory, as [`PinnedMemory`] stands for.
    Pinned,
    /// Memory that moves to whoever uses it, as [`ManagedMemory`] stands for.
    Managed,
}

/// A kind of memory that an [`AnyTensor`](super::AnyTensor) can be in, as a type: [`DeviceMemory`],
/// [`PinnedMemory`] or [`ManagedMemory`].
pub trait TensorMemory: Sealed {
    /// This kind of memory as a run-time value.
    const KIND: MemoryKind;
}

pub trait Sealed {}

macro_rules! tensor_memory {
    ($($memory:ty => $kind:ident),*) => {$(
        impl Sealed for $memory {}

        impl TensorMemory for $memory {
            const KIND: MemoryKind = MemoryKind::$kind;
        }
    )*};
}

tensor_memory!(DeviceMemory => Device, PinnedMemory => Pinned, ManagedMemory => Managed);

impl MemoryKind {
    /// The kind of a producer's memory, if `device` can use the `bytes` of it at `address`.
    pub(super) fn of_import(
        tensor: &DlTensor,
        address: u64,
        bytes: usize,
        device: &Device,
    ) -> Result<Self> {
        match (tensor.device_type, tensor.device_id) {
            (abi::CUDA, id) if id == device.0.raw => Ok(Self::Device),
            (abi::CUDA_MANAGED, _) => Ok(Self::Managed),
            // PyTorch labels a pinned tensor as it does any other of the host's, so ask the driver.
            (abi::CPU | abi::CUDA_HOST, _) => {
                let last = address + (bytes as u64).saturating_sub(1);
                if bytes == 0 || is_pinned(address, device)? && is_pinned(last, device)? {
                    return Ok(Self::Pinned);
                }
                Err(Error::invalid("the tensor is in host memory that the device cannot reach")
                    .advise("have the producer pin it, or move it to the device"))
            }
            (kind, id) => Err(Error::invalid(format!(
                "the tensor is on device {id} of DLPack's type {kind}, but the stream is on CUDA's {device:?}"
            ))),
        }
    }

    /// The `DLDevice` that an export of this crate's own memory is labelled with.
    pub(super) fn dlpack_device(self, device: &Device) -> (i32, i32) {
        match self {
            Self::Device => (abi::CUDA, device.0.raw),
            // As PyTorch labels its own pinned tensors. It does not take `kDLCUDAHost`.
            Self::Pinned => (abi::CPU, 0),
            // DLPack asks for 0 here, but CuPy reads the number as the device to use.
            Self::Managed => (abi::CUDA_MANAGED, device.0.raw),
        }
    }

    pub(super) fn placement(self) -> Placement {
        match self {
            Self::Device => Placement::Device,
            Self::Pinned => Placement::Pinned,
            Self::Managed => Placement::Managed,
        }
    }
}

/// Whether `cuPointerGetAttributes` knows a host address as pinned, and as the device's address too.
fn is_pinned(address: u64, device: &Device) -> Result<bool> {
    Ok(device.pointer_attribute(pointer::MEMORY_TYPE, address)? == Some(MemoryType::Host)
        && device.pointer_attribute(pointer::DEVICE_POINTER, address)? == Some(address))
}
