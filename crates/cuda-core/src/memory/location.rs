//! Places that memory can be in.

use crate::base::error::{Error, ErrorKind, Result};
use crate::device::attribute::device as device_attribute;
use crate::device::{Ability, Device};
use crate::ffi::calls;
use crate::ffi::newest::{
    CUmemAccess_flags, CUmemAccessDesc, CUmemLocation, CUmemLocationType as Kind,
};

/// A place that memory can be in, or be used from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// A device.
    Device(Device),
    /// The host.
    Host,
    /// One of the host's NUMA nodes. Needs a driver for CUDA 12.2.
    HostNuma(u32),
    /// The NUMA node that the calling thread runs on. Needs a driver for CUDA 12.2.
    CurrentHostNuma,
    /// One of a device's locality domains. Needs the feature `cuda-13` and a driver for CUDA 13.4.
    LocalityDomain(Device, u32),
}

impl Location {
    /// The driver's form, for a call about `user`. Every location reaches the driver through here.
    pub(crate) fn to_raw(&self, user: &Device) -> Result<CUmemLocation> {
        let mut raw = CUmemLocation::default();
        match self {
            Self::Device(device) => {
                (raw.type_, raw.id) = (Kind::CU_MEM_LOCATION_TYPE_DEVICE, device.0.raw)
            }
            Self::Host => raw.type_ = Kind::CU_MEM_LOCATION_TYPE_HOST,
            Self::HostNuma(node) => {
                user.require(Ability::NumaLocations)?;
                raw.type_ = Kind::CU_MEM_LOCATION_TYPE_HOST_NUMA;
                raw.id = i32::try_from(*node)
                    .map_err(|_| Error::invalid(format!("there is no NUMA node {node}")))?;
            }
            Self::CurrentHostNuma => {
                user.require(Ability::NumaLocations)?;
                raw.type_ = Kind::CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT;
            }
            Self::LocalityDomain(device, domain) => {
                device.require(Ability::LocalityDomains)?;
                let count = device.attribute(device_attribute::LOCALITY_DOMAIN_COUNT)?;
                let ids = u8::try_from(device.0.raw).ok().zip(u8::try_from(*domain).ok());
                let (ordinal, domain) = ids.filter(|_| *domain < count).ok_or_else(|| {
                    Error::invalid(format!(
                        "{device:?} has {count} locality domains, so there is no domain {domain}"
                    ))
                })?;
                calls::localize(&mut raw, ordinal, domain);
            }
        }
        Ok(raw)
    }

    /// As [`to_raw`](Self::to_raw), but one that this driver or build does not know is no error.
    pub(crate) fn to_hint(&self, user: &Device) -> Result<Option<CUmemLocation>> {
        match self.to_raw(user) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            raw => raw.map(Some),
        }
    }

    /// The descriptor that gives it full access.
    pub(crate) fn read_write(&self, user: &Device) -> Result<CUmemAccessDesc> {
        let mut access = CUmemAccessDesc::default();
        (access.location, access.flags) =
            (self.to_raw(user)?, CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
        Ok(access)
    }

    /// The device or the host that it is a part of.
    pub(crate) fn whole(self) -> Self {
        match self {
            Self::Device(device) | Self::LocalityDomain(device, _) => Self::Device(device),
            Self::Host | Self::HostNuma(_) | Self::CurrentHostNuma => Self::Host,
        }
    }
}

impl From<&Device> for Location {
    fn from(device: &Device) -> Self {
        Self::Device(device.clone())
    }
}
