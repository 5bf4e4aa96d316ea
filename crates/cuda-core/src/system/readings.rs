//! What changes while a GPU works.

use super::Gpu;
use crate::base::error::Result;
use crate::ffi::nvml::{self, nvmlClockType_t, nvmlTemperatureSensors_t};

/// A GPU's memory, in bytes. The total is the sum of the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// All that is installed.
    pub total: u64,
    /// What the driver and the firmware keep.
    pub reserved: u64,
    /// What processes have allocated.
    pub used: u64,
    /// What is left.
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
    /// That of the graphics units.
    Graphics,
    /// That of the multiprocessors, which run kernels.
    Multiprocessor,
    /// That of the memory.
    Memory,
    /// That of the video encoders and decoders.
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
    /// Its memory.
    #[doc(alias = "nvmlDeviceGetMemoryInfo")]
    pub fn memory(&self) -> Result<Memory> {
        let mut raw = nvml::nvmlMemory_v2_t::default();
        raw.version = nvml::nvmlMemory_v2;
        // SAFETY: the struct is of the version that it states.
        self.answer(unsafe { nvml!(nvmlDeviceGetMemoryInfo_v2(self.raw, &mut raw)) })?;
        Ok(Memory { total: raw.total, reserved: raw.reservedBytes, used: raw.used, free: raw.free })
    }

    /// How busy it is. A GPU in MIG mode cannot tell.
    #[doc(alias = "nvmlDeviceGetUtilizationRates")]
    pub fn utilization(&self) -> Result<Utilization> {
        // SAFETY: the result is all that it writes.
        let raw: nvml::nvmlUtilization_t =
            self.answer(unsafe { read!(nvmlDeviceGetUtilizationRates(self.raw)) })?;
        Ok(Utilization { compute: raw.gpu, memory: raw.memory })
    }

    /// A clock's rate now, in MHz.
    #[doc(alias = "nvmlDeviceGetClockInfo")]
    pub fn clock_mhz(&self, clock: Clock) -> Result<u32> {
        // SAFETY: the result is all that it writes.
        self.answer(unsafe { read!(nvmlDeviceGetClockInfo(self.raw, clock.raw())) })
    }

    /// A clock's highest rate, in MHz.
    #[doc(alias = "nvmlDeviceGetMaxClockInfo")]
    pub fn max_clock_mhz(&self, clock: Clock) -> Result<u32> {
        // SAFETY: the result is all that it writes.
        self.answer(unsafe { read!(nvmlDeviceGetMaxClockInfo(self.raw, clock.raw())) })
    }

    /// The temperature of its die, in degrees Celsius.
    #[doc(alias = "nvmlDeviceGetTemperature")]
    pub fn temperature_celsius(&self) -> Result<i32> {
        let sensor = nvmlTemperatureSensors_t::NVML_TEMPERATURE_GPU;
        // Early 12.x drivers have only the function that CUDA 13 deprecates.
        if nvml::functions::nvmlDeviceGetTemperatureV.address().is_err() {
            // SAFETY: the result is all that it writes.
            let degrees = unsafe { read!(nvmlDeviceGetTemperature(self.raw, sensor)) };
            return self.answer(degrees).map(u32::cast_signed);
        }
        let mut raw = nvml::nvmlTemperature_v1_t::default();
        (raw.version, raw.sensorType) = (nvml::nvmlTemperature_v1, sensor);
        // SAFETY: the struct is of the version that it states.
        self.answer(unsafe { nvml!(nvmlDeviceGetTemperatureV(self.raw, &mut raw)) })?;
        Ok(raw.temperature)
    }

    /// The power that its board draws, in watts. Recent GPUs give the mean of the last second.
    #[doc(alias = "nvmlDeviceGetPowerUsage")]
    pub fn power_watts(&self) -> Result<f64> {
        // SAFETY: the result is all that it writes.
        self.answer(unsafe { read!(nvmlDeviceGetPowerUsage(self.raw)) }).map(watts)
    }

    /// The power that it is held to, in watts.
    #[doc(alias = "nvmlDeviceGetEnforcedPowerLimit")]
    pub fn power_limit_watts(&self) -> Result<f64> {
        // SAFETY: the result is all that it writes.
        self.answer(unsafe { read!(nvmlDeviceGetEnforcedPowerLimit(self.raw)) }).map(watts)
    }
}

fn watts(milliwatts: u32) -> f64 {
    f64::from(milliwatts) / 1000.0
}
