//! Device and pointer attributes, each with the type that the header documents.

/// A table of `NAME = id: Type, decoder, since major minor;`.
///
/// The ids are written out because a build with only CUDA 12's bindings knows the newer ones too.
/// The version is that of the first header with the attribute. The driver cannot be left to say,
/// since ids are not given out in order, and an older one may use the id for something else.
macro_rules! attributes {
    ($kind:ident, $prefix:literal: $($name:ident = $id:literal: $ty:ty, $decode:ident $(, since $major:literal $minor:literal)?;)*) => {
        $(
            #[doc = concat!("`", $prefix, stringify!($name), "`." $(, " It needs a driver for CUDA ", $major, ".", $minor, ".")?)]
            pub const $name: $kind<$ty> = $kind {
                key: super::AttributeKey {
                    name: concat!($prefix, stringify!($name)),
                    id: $id,
                    since: [$(cuda_loader::Version::new($major, $minor),)? cuda_loader::Version::new(12, 0)][0],
                },
                decode: decode::$decode,
            };
        )*

        #[cfg(test)]
        pub(super) const ALL: &[(super::AttributeKey, fn(super::RawValue) -> Option<String>)] =
            &[$(($name.key, |raw| Some(format!("{:?}", ($name.decode)(raw)?)))),*];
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

/// An attribute's value as the driver writes it, with room for the widest. The driver writes only the low bytes of a narrower one.
type RawValue = [u64; 2];

/// An attribute's C name and number, and the first CUDA version that has it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttributeKey {
    name: &'static str,
    id: u32,
    pub(crate) since: Version,
}

macro_rules! attribute_type {
    ($(#[$doc:meta])* $kind:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $kind<T> {
            pub(crate) key: AttributeKey,
            /// `None` for a value that the header does not allow.
            decode: fn(RawValue) -> Option<T>,
        }

        impl<T> fmt::Debug for $kind<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.key.name)
            }
        }
    };
}

attribute_type! {
    /// A question about a device whose answer is a `T`; see [`device_attribute`](crate::device_attribute).
    DeviceAttribute
}

attribute_type! {
    /// A question about an address whose answer is a `T`; see [`pointer_attribute`](crate::pointer_attribute).
    PointerAttribute
}

impl Device {
    /// The value of one of this device's attributes.
    ///
    /// ```no_run
    /// use cuda_core::{Device, device_attribute};
    ///
    /// let device = Device::new(0)?;
    /// let has_ecc: bool = device.attribute(device_attribute::ECC_ENABLED)?;
    /// let nearest_node: Option<u32> = device.attribute(device_attribute::HOST_NUMA_ID)?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `Unsupported` if the driver predates the attribute, or gives a value that is newer than this
    /// crate.
    #[doc(alias = "cuDeviceGetAttribute")]
    pub fn attribute<T>(&self, attribute: DeviceAttribute<T>) -> Result<T> {
        attribute.key.decode(self.device_value(attribute.key)?, attribute.decode)
    }

    /// The value of an attribute of any address, as this device's context sees it.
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
    ///
    /// # Errors
    ///
    /// `Unsupported` if the driver predates the attribute, or gives a value that is newer than this
    /// crate.
    #[doc(alias = "cuPointerGetAttribute", alias = "cuPointerGetAttributes")]
    pub fn pointer_attribute<T>(&self, attribute: PointerAttribute<T>, address: u64) -> Result<T> {
        attribute.key.decode(self.pointer_value(attribute.key, address)?, attribute.decode)
    }

    /// The `int` that `cuDeviceGetAttribute` gives.
    pub(crate) fn device_value(&self, key: AttributeKey) -> Result<RawValue> {
        key.check_driver(self)?;
        match crate::device::raw_attribute(self.0.raw, CUdevice_attribute(key.id)) {
            Err(error) if error.is(Status::CUDA_ERROR_INVALID_VALUE) => Err(error
                .with_kind(ErrorKind::Unsupported)
                .with_advice(format!("this driver does not know {}", key.name))),
            value => Ok([value?.cast_unsigned().into(), 0]),
        }
    }

    fn pointer_value(&self, key: AttributeKey, address: u64) -> Result<RawValue> {
        // `cuPointerGetAttributes` takes an unknown address without an error, but lacks these
        // attributes, which only `cuPointerGetAttribute` has.
        let singular_only = [
            pointer::P2P_TOKENS.key,
            pointer::ACCESS_FLAGS.key,
            pointer::MAPPING_SIZE.key,
            pointer::MAPPING_BASE_ADDR.key,
            pointer::MEMORY_BLOCK_ID.key,
            pointer::LOCALITY_DOMAIN_ORDINAL.key,
        ];
        key.check_driver(self)?;
        let _current = self.enter()?;
        let mut raw = [0; 2];
        let mut id = CUpointer_attribute(key.id);
        let mut value = (&raw mut raw).cast();
        // SAFETY: there is room for any attribute, and the address is only looked up.
        let outcome = unsafe {
            match singular_only.iter().any(|other| other.id == key.id) {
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
                    [pointer::DEVICE_ORDINAL.key.id, pointer::LOCALITY_DOMAIN_ORDINAL.key.id]
                        .contains(&key.id);
                Ok(if is_index { [u64::MAX, 0] } else { [0; 2] })
            }
            outcome => outcome.map(|()| raw),
        }
    }
}

impl AttributeKey {
    fn check_driver(self, device: &Device) -> Result<()> {
        let Self { name, since, .. } = self;
        let found = device.0.driver;
        if since <= found {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Unsupported,
            format!("{name} needs a driver for CUDA {since}, found {found}"),
        )
        .with_advice("update the NVIDIA driver"))
    }

    fn decode<T>(self, raw: RawValue, decode: fn(RawValue) -> Option<T>) -> Result<T> {
        decode(raw).ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("{} is {:#x}, which this program does not know", self.name, raw[0]),
            )
            .with_advice("update cuda-core")
        })
    }
}
