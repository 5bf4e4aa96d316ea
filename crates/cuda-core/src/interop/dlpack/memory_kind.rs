//! The kinds of memory, as DLPack labels them.

use super::abi::{self, DlTensor};
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::device::attribute::{MemoryType, pointer};
use crate::memory::Placement;
use crate::memory::storage::MemoryKind;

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
                    .with_advice("have the producer pin it, or move it to the device"))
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
