//! Readings that change while a GPU works: memory, load, clocks, temperature and power.

use super::Gpu;
use crate::base::error::Result;
use crate::ffi::nvml::{self, nvmlClockType_t, nvmlTemperatureSensors_t};

/// A GPU's memory, in bytes. The total is the sum of the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The bytes that are installed.
    pub total: u64,
    /// The bytes that the driver and the firmware keep.
    pub reserved: u64,
    /// The bytes that processes have allocated.
    pub used: u64,
    /// The bytes that are left to allocate.
    pub free: u64,
}

/// How busy a GPU was in its last sample, which lasts up to a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Utilization {
    /// The percentage of the time in which a kernel ran.
    pub compute: u32,
    /// The percentage of the time in which memory was read or written.
    pub memory: u32,
}

/// One of a GPU's clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The clock of the graphics units.
    Graphics,
    /// The clock of the multiprocessors, which run kernels.
    Multiprocessor,
    /// The clock of the memory.
    Memory,
    /// The clock of the video encoders and decoders.
    Video,
}

impl Clock {
    fn raw(self) -> nvmlClockType_t {
        match self {
            Self::Graphics => nvmlClockType_t::NVML_CLOCK_GRAPHICS,
            Self::Multiprocessor => nvmlClockType_t::NVML_CLOCK_SM,
            Self::Memory => nvmlClockType_t::NVML_CLOCK_MEM,
            Self::Video => nvmlClockType_t::NVML_CLOCK_VIDEO,
        }
    }
}

impl Gpu {
    /// How much of the GPU's memory is used and free.
    #[doc(alias = "nvmlDeviceGetMemoryInfo")]
    pub fn memory(&self) -> Result<Memory> {
        let mut raw = nvml::nvmlMemory_v2_t::default();
        raw.version = nvml::nvmlMemory_v2;
        // SAFETY: the struct is of the version that it states.
        self.explain_for_mig(unsafe {
            nvml_call!(nvmlDeviceGetMemoryInfo_v2(self.raw, &mut raw))
        })?;
        Ok(Memory { total: raw.total, reserved: raw.reservedBytes, used: raw.used, free: raw.free })
    }

    /// How busy the GPU was in its last sample.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a GPU in MIG mode.
    #[doc(alias = "nvmlDeviceGetUtilizationRates")]
    pub fn utilization(&self) -> Result<Utilization> {
        // SAFETY: NVML writes only the result.
        let raw: nvml::nvmlUtilization_t =
            self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetUtilizationRates(self.raw)) })?;
        Ok(Utilization { compute: raw.gpu, memory: raw.memory })
    }

    /// A clock's rate now, in MHz.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetClockInfo")]
    pub fn clock_mhz(&self, clock: Clock) -> Result<u32> {
        // SAFETY: NVML writes only the result.
        self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetClockInfo(self.raw, clock.raw())) })
    }

    /// A clock's highest rate, in MHz.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetMaxClockInfo")]
    pub fn max_clock_mhz(&self, clock: Clock) -> Result<u32> {
        // SAFETY: NVML writes only the result.
        self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetMaxClockInfo(self.raw, clock.raw())) })
    }

    /// The temperature of the GPU's die, in degrees Celsius.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetTemperature")]
    pub fn temperature_celsius(&self) -> Result<i32> {
        let sensor = nvmlTemperatureSensors_t::NVML_TEMPERATURE_GPU;
        // Early 12.x drivers have only `nvmlDeviceGetTemperature`, which CUDA 13 deprecates.
        if nvml::functions::nvmlDeviceGetTemperatureV.address().is_err() {
            // SAFETY: NVML writes only the result.
            let degrees = unsafe { nvml_get!(nvmlDeviceGetTemperature(self.raw, sensor)) };
            return self.explain_for_mig(degrees).map(u32::cast_signed);
        }
        let mut raw = nvml::nvmlTemperature_v1_t::default();
        raw.version = nvml::nvmlTemperature_v1;
        raw.sensorType = sensor;
        // SAFETY: the struct is of the version that it states.
        self.explain_for_mig(unsafe { nvml_call!(nvmlDeviceGetTemperatureV(self.raw, &mut raw)) })?;
        Ok(raw.temperature)
    }

    /// The power that the GPU's board draws, in watts. Recent GPUs give the mean of the last second.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetPowerUsage")]
    pub fn power_watts(&self) -> Result<f64> {
        // SAFETY: NVML writes only the result.
        self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetPowerUsage(self.raw)) }).map(watts)
    }

    /// The power that the GPU is held to, in watts.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetEnforcedPowerLimit")]
    pub fn power_limit_watts(&self) -> Result<f64> {
        // SAFETY: NVML writes only the result.
        self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetEnforcedPowerLimit(self.raw)) })
            .map(watts)
    }
}

fn watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / 1000.0
}
