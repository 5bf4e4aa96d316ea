//! Devices.

pub(crate) mod ability;
pub(crate) mod attribute;
mod context;
mod failure;
mod partition;
mod per_device;
mod profiler;
mod properties;
mod raw_event;

use std::sync::Mutex;
use std::{fmt, ptr};

pub use ability::{Ability, Obstacle};
pub(crate) use context::ContextGuard;
use cuda_loader::Version;
use once_cell::sync::OnceCell;
pub use partition::Partition;
pub(crate) use per_device::PerDevice;
pub use properties::{Limits, Uuid};
pub(crate) use raw_event::RawEvent;

use self::ability::Answers;
use crate::base::arch::Arch;
use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::ffi::driver::{self, Handle};
use crate::ffi::sys::{self, CUdevice_attribute as Attribute};

/// A GPU.
///
/// Its primary context, which PyTorch and the CUDA runtime use too, is started on first need and
/// kept until the process ends. No call needs a current context, and none leaves it changed.
///
/// ```no_run
/// for device in cuda_core::Device::all()? {
///     println!("{}: {}", device.ordinal(), device.name()?);
/// }
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(pub(crate) &'static Shared);

/// What all handles to one device share. Higher layers keep their state in a [`PerDevice`].
pub(crate) struct Shared {
    pub(crate) raw: sys::CUdevice,
    ordinal: usize,
    arch: Arch,
    pub(crate) driver: Version,
    pub(crate) abilities: Answers,
    context: OnceCell<Handle<sys::CUctx_st>>,
}

static OPENED: Mutex<Vec<&'static Shared>> = Mutex::new(Vec::new());

impl Device {
    /// The device at this position among those that `CUDA_VISIBLE_DEVICES` lets through.
    #[doc(alias = "cuDeviceGet")]
    pub fn new(ordinal: usize) -> Result<Self> {
        let driver = driver::init()?;
        let mut opened = lock(&OPENED);
        if let Some(shared) = opened.iter().find(|shared| shared.ordinal == ordinal) {
            return Ok(Self(shared));
        }
        let count = Self::count()?;
        if ordinal >= count {
            let message = format!("there is no device {ordinal}: this process sees {count}");
            return Err(
                Error::invalid(message).with_advice("count from 0, and check CUDA_VISIBLE_DEVICES")
            );
        }
        // SAFETY: the result is all that it writes.
        let raw = unsafe { get!(cuDeviceGet(ordinal as i32)) }?;
        let major = raw_attribute(raw, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = raw_attribute(raw, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let shared = Box::leak(Box::new(Shared {
            raw,
            ordinal,
            arch: Arch::new(major.unsigned_abs(), minor.unsigned_abs()),
            driver,
            abilities: Answers::default(),
            context: OnceCell::new(),
        }));
        opened.push(shared);
        Ok(Self(shared))
    }

    /// How many devices this process sees. A machine with none gives an error that says why.
    #[doc(alias = "cuDeviceGetCount")]
    pub fn count() -> Result<usize> {
        driver::init()?;
        // SAFETY: the result is all that it writes.
        let count: i32 = unsafe { get!(cuDeviceGetCount()) }?;
        Ok(count.unsigned_abs() as usize)
    }

    /// Every device that this process sees. This starts none of their contexts.
    pub fn all() -> Result<Vec<Self>> {
        (0..Self::count()?).map(Self::new).collect()
    }

    /// Its position among the devices that this process sees.
    pub fn ordinal(&self) -> usize {
        self.0.ordinal
    }

    /// Its architecture, which is its compute capability.
    pub fn arch(&self) -> Arch {
        self.0.arch
    }
}

pub(crate) fn raw_attribute(device: sys::CUdevice, attribute: Attribute) -> Result<i32> {
    // SAFETY: the result is all that it writes.
    unsafe { get!(cuDeviceGetAttribute(attribute, device)) }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl std::hash::Hash for Device {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.ordinal().hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.ordinal()).finish()
    }
}
