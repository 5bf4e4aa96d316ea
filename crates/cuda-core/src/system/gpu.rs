//! Finding GPUs, and telling which is which.

use std::fmt;

use super::calls::{self, NvmlFailure, none_on_status};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::log::report;
use crate::base::text::until_nul;
use crate::device::{Device, Uuid};
use crate::ffi::nvml::{self, nvmlDevice_t, nvmlReturn_t as Status};

/// A GPU or a MIG instance, as NVML sees it.
///
/// NVML has an order of its own, and sees GPUs that `CUDA_VISIBLE_DEVICES` hides. So a `Gpu` has no
/// ordinal: go between it and a [`Device`] with [`of`](Self::of) and [`device`](Self::device).
///
/// ```no_run
/// for gpu in cuda_core::system::Gpu::all()? {
///     println!("{}: {} MiB free", gpu.name()?, gpu.memory()?.free >> 20);
/// }
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu {
    pub(super) raw: nvmlDevice_t,
    uuid: Uuid,
    pub(super) is_mig_instance: bool,
}

// SAFETY: NVML is thread safe, and its handles belong to no thread.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

impl Gpu {
    /// The whole GPUs that this process may read, in the order of `nvidia-smi`.
    ///
    /// A GPU that has failed is left out, with a warning to the `log` facade.
    ///
    /// # Errors
    ///
    /// `Unavailable` if NVML is not installed, or the kernel module is missing or does not match it.
    #[doc(alias = "nvmlDeviceGetHandleByIndex")]
    pub fn all() -> Result<Vec<Self>> {
        calls::init()?;
        // SAFETY: NVML writes only the result.
        let count: u32 = unsafe { nvml_get!(nvmlDeviceGetCount_v2()) }?;
        let mut all = Vec::new();
        for index in 0..count {
            // SAFETY: NVML writes only the result.
            let found = unsafe { nvml_get!(nvmlDeviceGetHandleByIndex_v2(index)) };
            // The count includes GPUs that a container or a job was not given.
            let found = none_on_status(&[Status::NVML_ERROR_NO_PERMISSION], found);
            let failed = [
                Status::NVML_ERROR_GPU_IS_LOST,
                Status::NVML_ERROR_IRQ_ISSUE,
                Status::NVML_ERROR_INSUFFICIENT_POWER,
            ];
            match none_on_status(&failed, found)? {
                Some(Some(raw)) => all.push(Self::new(raw)?),
                Some(None) => {}
                None => report(
                    log::Level::Warn,
                    format!("GPU {index} has failed and is left out; see `nvidia-smi`"),
                ),
            }
        }
        Ok(all)
    }

    /// The GPU or MIG instance that a CUDA device is, found by its UUID.
    ///
    /// # Errors
    ///
    /// `Unavailable` if NVML cannot start, or does not list the device.
    #[doc(alias = "nvmlDeviceGetHandleByUUID")]
    pub fn of(device: &Device) -> Result<Self> {
        calls::init()?;
        let uuid = device.uuid()?;
        for kind in ["GPU", "MIG"] {
            let name = format!("{kind}-{uuid}\0");
            // SAFETY: the name is a C string, and NVML writes only the result.
            let found = unsafe { nvml_get!(nvmlDeviceGetHandleByUUID(name.as_ptr().cast())) };
            if let Some(raw) = none_on_status(&[Status::NVML_ERROR_NOT_FOUND], found)? {
                return Self::new(raw);
            }
        }
        Err(Error::new(ErrorKind::Unavailable, format!("NVML has no GPU with the UUID {uuid}"))
            .with_advice("check that `nvidia-smi -L` lists it"))
    }

    pub(super) fn new(raw: nvmlDevice_t) -> Result<Self> {
        let mut text = [0_u8; nvml::NVML_DEVICE_UUID_V2_BUFFER_SIZE as usize];
        // SAFETY: NVML writes no more than the length given.
        unsafe { nvml_call!(nvmlDeviceGetUUID(raw, text.as_mut_ptr().cast(), text.len() as u32)) }?;
        let text = until_nul(&text);
        let digits = text.split_once('-').map(|(_, digits)| digits.replace('-', ""));
        let number = digits.filter(|digits| digits.len() == 32);
        let number = number.and_then(|digits| u128::from_str_radix(&digits, 16).ok());
        let number = number
            .ok_or_else(|| Error::new(ErrorKind::Other, format!("NVML gave {text:?} as a UUID")))?;
        Ok(Self { raw, uuid: Uuid(number.to_be_bytes()), is_mig_instance: text.starts_with("MIG") })
    }

    /// The CUDA device with the same UUID, or `None` if CUDA does not show it to this process.
    pub fn device(&self) -> Result<Option<Device>> {
        let devices = match Device::all() {
            Err(error) if error.is(crate::ffi::Status::CUDA_ERROR_NO_DEVICE) => Vec::new(),
            other => other?,
        };
        for device in devices {
            if device.uuid()? == self.uuid {
                return Ok(Some(device));
            }
        }
        Ok(None)
    }

    /// The GPU's UUID, which for a MIG instance is the instance's own.
    pub fn uuid(&self) -> Uuid {
        self.uuid
    }

    /// The GPU's product name.
    #[doc(alias = "nvmlDeviceGetName")]
    pub fn name(&self) -> Result<String> {
        let mut text = [0_u8; nvml::NVML_DEVICE_NAME_V2_BUFFER_SIZE as usize];
        // SAFETY: NVML writes no more than the length given.
        self.explain_for_mig(unsafe {
            nvml_call!(nvmlDeviceGetName(self.raw, text.as_mut_ptr().cast(), text.len() as u32))
        })?;
        Ok(until_nul(&text))
    }

    /// Converts a query's failure to an [`Error`]. Where only a whole GPU has the answer, NVML calls
    /// a MIG instance an invalid argument, and the error then points to the parent.
    pub(super) fn explain_for_mig<T>(&self, outcome: Result<T, NvmlFailure>) -> Result<T> {
        outcome.map_err(|failure| match failure.status {
            Status::NVML_ERROR_INVALID_ARGUMENT | Status::NVML_ERROR_NOT_SUPPORTED
                if self.is_mig_instance =>
            {
                let advice = "a MIG instance does not report it; ask its `parent`";
                Error::from(failure).with_kind(ErrorKind::Unsupported).with_advice(advice)
            }
            _ => failure.into(),
        })
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        self.uuid == other.uuid
    }
}

impl Eq for Gpu {}

/// The GPU's UUID as `nvidia-smi -L` prints it.
impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", if self.is_mig_instance { "MIG" } else { "GPU" }, self.uuid)
    }
}

impl std::hash::Hash for Gpu {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.uuid.hash(state);
    }
}
