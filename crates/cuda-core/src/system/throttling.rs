//! How fast a GPU is allowed to run, and why: throttle reasons, performance states and fans.

use super::Gpu;
use crate::base::error::{Error, ErrorKind, Result};
use crate::ffi::nvml;

/// Something that holds a GPU's clocks below their highest rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThrottleReason {
    /// The GPU has no work.
    Idle,
    /// An administrator has set the clocks.
    ClockSetting,
    /// The driver keeps the GPU within its power limit.
    PowerLimit,
    /// The hardware has at least halved the clocks, for heat or power.
    HardwareSlowdown,
    /// The GPU keeps pace with a slower one in its sync boost group.
    SyncBoost,
    /// The driver keeps the GPU or its memory within the temperature limit.
    TemperatureLimit,
    /// The hardware's slowdown is for heat.
    HardwareThermalSlowdown,
    /// The hardware's slowdown was asked for from outside, as by the power supply.
    HardwarePowerBrake,
    /// The display's clock setting limits the others.
    DisplayClockSetting,
    /// One or more reasons that are newer than this program.
    Unknown,
}

const REASONS: [(u64, ThrottleReason); 10] = [
    (nvml::nvmlClocksEventReasonGpuIdle, ThrottleReason::Idle),
    (nvml::nvmlClocksEventReasonApplicationsClocksSetting, ThrottleReason::ClockSetting),
    (nvml::nvmlClocksEventReasonSwPowerCap, ThrottleReason::PowerLimit),
    (nvml::nvmlClocksThrottleReasonHwSlowdown, ThrottleReason::HardwareSlowdown),
    (nvml::nvmlClocksEventReasonSyncBoost, ThrottleReason::SyncBoost),
    (nvml::nvmlClocksEventReasonSwThermalSlowdown, ThrottleReason::TemperatureLimit),
    (nvml::nvmlClocksThrottleReasonHwThermalSlowdown, ThrottleReason::HardwareThermalSlowdown),
    (nvml::nvmlClocksThrottleReasonHwPowerBrakeSlowdown, ThrottleReason::HardwarePowerBrake),
    (nvml::nvmlClocksEventReasonDisplayClockSetting, ThrottleReason::DisplayClockSetting),
    (!(2 * nvml::nvmlClocksEventReasonDisplayClockSetting - 1), ThrottleReason::Unknown),
];

impl Gpu {
    /// All that holds the GPU's clocks down now. It is empty if they are as high as they can be.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetCurrentClocksEventReasons")]
    #[doc(alias = "nvmlDeviceGetCurrentClocksThrottleReasons")]
    pub fn throttle_reasons(&self) -> Result<Vec<ThrottleReason>> {
        // Early 12.x drivers have only the second name, which later ones deprecate.
        // SAFETY: NVML writes only the result.
        let bits: u64 = self.explain_for_mig(unsafe {
            match nvml::functions::nvmlDeviceGetCurrentClocksEventReasons.address() {
                Ok(_) => nvml_get!(nvmlDeviceGetCurrentClocksEventReasons(self.raw)),
                Err(_) => nvml_get!(nvmlDeviceGetCurrentClocksThrottleReasons(self.raw)),
            }
        })?;
        Ok(REASONS.iter().filter(|(mask, _)| bits & mask != 0).map(|(_, reason)| *reason).collect())
    }

    /// The GPU's performance state, from 0 (P0, the fastest) to 15.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetPerformanceState", alias = "pstate")]
    pub fn performance_state(&self) -> Result<u32> {
        let mut state = nvml::nvmlPstates_t::NVML_PSTATE_UNKNOWN;
        // SAFETY: NVML writes only the result.
        self.explain_for_mig(unsafe {
            nvml_call!(nvmlDeviceGetPerformanceState(self.raw, &mut state))
        })?;
        if state.0 > nvml::nvmlPstates_t::NVML_PSTATE_15.0 {
            return Err(Error::new(ErrorKind::Unsupported, "the performance state is unknown")
                .with_advice("this GPU does not report it"));
        }
        Ok(state.0)
    }

    /// The speed that each of the GPU's own fans is told to run at, as a percentage that can pass 100.
    /// A blocked fan still reports it. A card that the server cools has no fans.
    ///
    /// # Errors
    ///
    /// `Unsupported` on a MIG instance, or a GPU that does not report it.
    #[doc(alias = "nvmlDeviceGetFanSpeed", alias = "nvmlDeviceGetNumFans")]
    pub fn fan_speeds_percent(&self) -> Result<Vec<u32>> {
        // SAFETY: NVML writes only the result.
        let count: u32 =
            self.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetNumFans(self.raw)) })?;
        // SAFETY: NVML writes only the result.
        let speed = |fan| unsafe { nvml_get!(nvmlDeviceGetFanSpeed_v2(self.raw, fan)) };
        (0..count).map(|fan| self.explain_for_mig(speed(fan))).collect()
    }
}
