//! GPUs that are split into instances.

use super::Gpu;
use super::calls::none_on_status;
use crate::base::error::Result;
use crate::ffi::nvml::{NVML_DEVICE_MIG_ENABLE, nvmlReturn_t as Status};

/// Whether a GPU is in MIG mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MigMode {
    /// Whether the GPU is in MIG mode now.
    pub is_enabled: bool,
    /// Whether the GPU will be in MIG mode after its next reset.
    pub is_enabled_after_reset: bool,
}

impl Gpu {
    /// Whether the GPU is in MIG mode, now and after a reset.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a GPU that has no MIG mode.
    #[doc(alias = "nvmlDeviceGetMigMode")]
    pub fn mig_mode(&self) -> Result<MigMode> {
        let mut current = 0;
        // SAFETY: NVML writes only the two results.
        let pending: u32 = self
            .explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetMigMode(self.raw, &mut current)) })?;
        Ok(MigMode {
            is_enabled: current == NVML_DEVICE_MIG_ENABLE,
            is_enabled_after_reset: pending == NVML_DEVICE_MIG_ENABLE,
        })
    }

    /// The MIG instances that the GPU is split into. Ask again after they have been rearranged.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a GPU that has no MIG mode.
    #[doc(alias = "nvmlDeviceGetMigDeviceHandleByIndex")]
    pub fn mig_instances(&self) -> Result<Vec<Self>> {
        if !self.mig_mode()?.is_enabled {
            return Ok(Vec::new());
        }
        // SAFETY: NVML writes only the result.
        let slots: u32 = unsafe { nvml_get!(nvmlDeviceGetMaxMigDeviceCount(self.raw)) }?;
        let mut instances = Vec::new();
        for slot in 0..slots {
            // SAFETY: NVML writes only the result.
            let found = unsafe { nvml_get!(nvmlDeviceGetMigDeviceHandleByIndex(self.raw, slot)) };
            if let Some(raw) = none_on_status(&[Status::NVML_ERROR_NOT_FOUND], found)? {
                instances.push(Self::new(raw)?);
            }
        }
        Ok(instances)
    }

    /// The whole GPU that a MIG instance is a part of, or `None` if this is a whole GPU.
    #[doc(alias = "nvmlDeviceGetDeviceHandleFromMigDeviceHandle")]
    pub fn parent(&self) -> Result<Option<Self>> {
        if !self.is_mig_instance {
            return Ok(None);
        }
        // SAFETY: NVML writes only the result.
        Self::new(unsafe { nvml_get!(nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self.raw)) }?)
            .map(Some)
    }
}
