//! Device and pointer attributes, each with the type that the header documents.

/// A table of `NAME = id: Type, decoder, since major minor;`.
///
/// The ids are written out because a build with only CUDA 12's bindings knows the newer ones too.
/// The version is that of the first header with the attribute. The driver cannot be left to say,
/// since ids are not given out in order, and an older one may use the id for something else.
macro_rules! attributes {
    ($kind:ident, $prefix:literal: $($name:ident = $id:literal: $ty:ty, $decode:ident $(, since $major:literal $minor:literal)?;)*) => {
        $(
            #[doc = concat!("`", $prefix, stringify!($name), "`." $(, " NodeResources a driver for CUDA ", $major, ".", $minor, ".")?)]
            pub const $name: $kind<$ty> = $kind {
                row: super::Row {
                    name: concat!($prefix, stringify!($name)),
                    id: $id,
                    since: [$(cuda_loader::Version::new($major, $minor),)? cuda_loader::Version::new(12, 0)][0],
                },
                decode: decode::$decode,
            };
        )*

        #[cfg(test)]
        pub(super) const ALL: &[(super::Row, fn(super::Raw) -> Option<String>)] =
            &[$(($name.row, |raw| Some(format!("{:?}", ($name.decode)(raw)?)))),*];
    };
}

mod decode;
pub mod device;
pub mod pointer;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;

pub use values::{
    ComputeMode, Decompression, HandleTypes, MemoryType, PointerAccess, RdmaFlush, RdmaOrdering,
};

use crate::base::error::{Error, ErrorKind, Result};
use crate::device::Device;
use crate::ffi::Status;
use crate::ffi::sys::{CUdevice_attribute, CUpointer_attribute};
use cuda_loader::Version;

/// Room for the widest value. The driver writes only the low bytes of a narrower one.
type Raw = [u64; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    name: &'static str,
    id: u32,
    pub(crate) since: Version,
}

macro_rules! kind {
    ($(#[$doc:meta])* $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $kind<T> {
            pub(crate) row: Row,
            /// `None` for a value that the header does not allow.
            decode: fn(Raw) -> Option<T>,
        }

        impl<T> fmt::Debug for $kind<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.row.name)
            }
        }
    };
}

kind! {
    /// A question about a device whose answer is a `T`; see [`device_attribute`](crate::device_attribute).
    DeviceAttribute
}

kind! {
    /// A question about an address whose answer is a `T`; see [`pointer_attribute`](crate::pointer_attribute).
    PointerAttribute
}

impl Device {
    /// An attribute of this device. One that the driver predates is `Unsupported`.
    ///
    /// ```no_run
    /// use cuda_core::{Device, device_attribute};
    ///
    /// let device = Device::new(0)?;
    /// let has_ecc: bool = device.attribute(device_attribute::ECC_ENABLED)?;
    /// let nearest_node: Option<u32> = device.attribute(device_attribute::HOST_NUMA_ID)?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn attribute<T>(&self, attribute: DeviceAttribute<T>) -> Result<T> {
        attribute.row.decode(self.device_value(attribute.row)?, attribute.decode)
    }

    /// An attribute of any address, as this device's context sees it.
    ///
    /// ```no_run
    /// use cuda_core::{Device, pointer_attribute::DEVICE_ORDINAL};
    ///
    /// let device = Device::new(0)?;
    /// let buffer = device.stream()?.alloc::<u8>(1)?;
    /// assert_eq!(device.pointer_attribute(DEVICE_ORDINAL, buffer.address())?, Some(0));
    /// assert_eq!(device.pointer_attribute(DEVICE_ORDINAL, "host".as_ptr() as u64)?, None);
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    #[doc(alias = "cuPointerGetAttribute", alias = "cuPointerGetAttributes")]
    pub fn pointer_attribute<T>(&self, attribute: PointerAttribute<T>, address: u64) -> Result<T> {
        attribute.row.decode(self.pointer_value(attribute.row, address)?, attribute.decode)
    }

    /// The `int` that the driver gives.
    pub(crate) fn device_value(&self, row: Row) -> Result<Raw> {
        row.check_driver(self)?;
        match crate::device::raw_attribute(self.0.raw, CUdevice_attribute(row.id)) {
            Err(error) if error.is(Status::CUDA_ERROR_INVALID_VALUE) => Err(error
                .with_kind(ErrorKind::Unsupported)
                .advise(format!("this driver does not know {}", row.name))),
            value => Ok([value?.cast_unsigned().into(), 0]),
        }
    }

    fn pointer_value(&self, row: Row, address: u64) -> Result<Raw> {
        // The call for several attributes takes an unknown address without an error, but lacks these.
        let only_alone = [
            pointer::P2P_TOKENS.row,
            pointer::ACCESS_FLAGS.row,
            pointer::MAPPING_SIZE.row,
            pointer::MAPPING_BASE_ADDR.row,
            pointer::MEMORY_BLOCK_ID.row,
            pointer::LOCALITY_DOMAIN_ORDINAL.row,
        ];
        row.check_driver(self)?;
        let _current = self.enter()?;
        let (mut raw, mut id) = ([0; 2], CUpointer_attribute(row.id));
        let mut value = (&raw mut raw).cast();
        // SAFETY: there is room for any attribute, and the address is only looked up.
        let outcome = unsafe {
            match only_alone.iter().any(|other| other.id == row.id) {
                true => call!(cuPointerGetAttribute(value, id, address)),
                false => call!(cuPointerGetAttributes(1, &mut id, &mut value, address)),
            }
        };
        match outcome {
            Err(error)
                if error.is(Status::CUDA_ERROR_INVALID_VALUE)
                    || error.is(Status::CUDA_ERROR_NOT_FOUND) =>
            {
                let is_index =
                    [pointer::DEVICE_ORDINAL.row.id, pointer::LOCALITY_DOMAIN_ORDINAL.row.id]
                        .contains(&row.id);
                Ok(if is_index { [u64::MAX, 0] } else { [0; 2] })
            }
            outcome => outcome.map(|()| raw),
        }
    }
}

impl Row {
    fn check_driver(self, device: &Device) -> Result<()> {
        let (Self { name, since, .. }, found) = (self, device.0.driver);
        if since <= found {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            format!("{name} needs a driver for CUDA {since}, found {found}"),
        )
        .advise("update the NVIDIA driver"))
    }

    fn decode<T>(self, raw: Raw, decode: fn(Raw) -> Option<T>) -> Result<T> {
        decode(raw).ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("{} is {:#x}, which this program does not know", self.name, raw[0]),
            )
            .advise("update cuda-core")
        })
    }
}
