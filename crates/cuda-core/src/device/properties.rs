//! What a device is, and what it can hold.

use std::fmt;

use super::Device;
use crate::base::dim3::Dim3;
use crate::base::error::Result;
use crate::base::text::until_nul;
use crate::device::attribute::device as attribute;
use crate::ffi::sys;
use cuda_loader::Version;

/// A device's identity, which no ordering or `CUDA_VISIBLE_DEVICES` changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Uuid(pub(crate) [u8; 16]);

impl Uuid {
    /// Its bytes.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

/// As `nvidia-smi` shows it, without the `GPU-` or `MIG-` in front.
impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, byte)| {
            write!(f, "{}{byte:02x}", if matches!(index, 4 | 6 | 8 | 10) { "-" } else { "" })
        })
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The attributes that bound a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest grid, in blocks.
    pub grid: Dim3,
    /// The largest block along each dimension.
    pub block: Dim3,
    /// The most threads in a block.
    pub threads_per_block: u32,
    /// The most bytes of shared memory that a block can opt in to.
    pub shared_memory_per_block: u32,
    /// The number of multiprocessors.
    pub multiprocessors: u32,
    /// The threads in a warp.
    pub warp_size: u32,
}

impl Device {
    /// Its product name.
    #[doc(alias = "cuDeviceGetName")]
    pub fn name(&self) -> Result<String> {
        let mut name = [0_u8; 256];
        // SAFETY: it writes no more than the length given.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, self.0.raw)) }?;
        Ok(until_nul(&name))
    }

    /// Its UUID, which for a MIG instance is the instance's own.
    #[doc(alias = "cuDeviceGetUuid")]
    pub fn uuid(&self) -> Result<Uuid> {
        // SAFETY: the result is all that it writes.
        let uuid: sys::CUuuid = unsafe { get!(cuDeviceGetUuid_v2(self.0.raw)) }?;
        Ok(Uuid(bytemuck::cast(uuid.bytes)))
    }

    /// Its place on the PCI bus, as `domain:bus:device.function` in hexadecimal.
    #[doc(alias = "cuDeviceGetPCIBusId")]
    pub fn pci_bus_id(&self) -> Result<String> {
        let mut id = [0_u8; 32];
        // SAFETY: it writes no more than the length given.
        unsafe { call!(cuDeviceGetPCIBusId(id.as_mut_ptr().cast(), id.len() as i32, self.0.raw)) }?;
        Ok(until_nul(&id))
    }

    /// Its compute capability.
    pub fn compute_capability(&self) -> Version {
        self.arch().compute_capability()
    }

    /// The bytes of memory that it has.
    #[doc(alias = "cuDeviceTotalMem")]
    pub fn total_memory(&self) -> Result<usize> {
        // SAFETY: the result is all that it writes.
        unsafe { get!(cuDeviceTotalMem(self.0.raw)) }
    }

    /// The bytes that no process is using or keeping in a pool.
    #[doc(alias = "cuMemGetInfo")]
    pub fn free_memory(&self) -> Result<usize> {
        let _current = self.enter()?;
        // SAFETY: the two results are all that it writes.
        unsafe { get!(cuMemGetInfo(&mut 0)) }
    }

    /// What bounds a launch on it.
    pub fn limits(&self) -> Result<Limits> {
        let three = |[x, y, z]: [_; 3]| {
            Result::<_>::Ok((self.attribute(x)?, self.attribute(y)?, self.attribute(z)?).into())
        };
        Ok(Limits {
            grid: three([
                attribute::MAX_GRID_DIM_X,
                attribute::MAX_GRID_DIM_Y,
                attribute::MAX_GRID_DIM_Z,
            ])?,
            block: three([
                attribute::MAX_BLOCK_DIM_X,
                attribute::MAX_BLOCK_DIM_Y,
                attribute::MAX_BLOCK_DIM_Z,
            ])?,
            threads_per_block: self.attribute(attribute::MAX_THREADS_PER_BLOCK)?,
            shared_memory_per_block: self.attribute(attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                as u32,
            multiprocessors: self.attribute(attribute::MULTIPROCESSOR_COUNT)?,
            warp_size: self.attribute(attribute::WARP_SIZE)?,
        })
    }

    /// Whether its kernels can be given access to another device's memory. Copies never need this.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access_peer(&self, peer: &Self) -> Result<bool> {
        // SAFETY: the result is all that it writes.
        Ok(self == peer
            || unsafe { get!(cuDeviceCanAccessPeer(self.0.raw, peer.0.raw)) }
                .map(|can: i32| can != 0)?)
    }
}
