//! GPUs that are split into instances.

use super::Gpu;
use super::calls::unless;
use crate::base::error::Result;
use crate::ffi::nvml::{NVML_DEVICE_MIG_ENABLE, nvmlReturn_t as Status};

/// Whether a GPU is in MIG mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MigMode {
    /// Whether it is now.
    pub is_enabled: bool,
    /// Whether it will be after its next reset.
    pub is_enabled_after_reset: bool,
}

impl Gpu {
    /// Whether it is in MIG mode. On a GPU that has no such mode, this is unsupported.
    #[doc(alias = "nvmlDeviceGetMigMode")]
    pub fn mig_mode(&self) -> Result<MigMode> {
        let mut now = 0;
        // SAFETY: the two results are all that it writes.
        let next: u32 = self.answer(unsafe { read!(nvmlDeviceGetMigMode(self.raw, &mut now)) })?;
        Ok(MigMode {
            is_enabled: now == NVML_DEVICE_MIG_ENABLE,
            is_enabled_after_reset: next == NVML_DEVICE_MIG_ENABLE,
        })
    }

    /// The MIG instances that it is split into. Ask again after they have been rearranged.
    #[doc(alias = "nvmlDeviceGetMigDeviceHandleByIndex")]
    pub fn mig_instances(&self) -> Result<Vec<Self>> {
        if !self.mig_mode()?.is_enabled {
            return Ok(Vec::new());
        }
        // SAFETY: the result is all that it writes.
        let slots: u32 = unsafe { read!(nvmlDeviceGetMaxMigDeviceCount(self.raw)) }?;
        let mut instances = Vec::new();
        for slot in 0..slots {
            // SAFETY: the result is all that it writes.
            let found = unsafe { read!(nvmlDeviceGetMigDeviceHandleByIndex(self.raw, slot)) };
            if let Some(raw) = unless(&[Status::NVML_ERROR_NOT_FOUND], found)? {
                instances.push(Self::new(raw)?);
            }
        }
        Ok(instances)
    }

    /// For a MIG instance, the whole GPU.
    #[doc(alias = "nvmlDeviceGetDeviceHandleFromMigDeviceHandle")]
    pub fn parent(&self) -> Result<Option<Self>> {
        if !self.is_instance {
            return Ok(None);
        }
        // SAFETY: the result is all that it writes.
        Self::new(unsafe { read!(nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self.raw)) }?)
            .map(Some)
    }
}
