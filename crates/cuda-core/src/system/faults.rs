//! Waiting for the faults that the driver reports: Xid errors and memory errors.

use std::fmt;
use std::time::{Duration, Instant};

use super::Gpu;
use super::calls::none_on_status;
use crate::base::error::{Error, ErrorKind, Result, log_failure};
use crate::base::fork;
use crate::ffi::nvml::{self, nvmlEventData_t, nvmlEventSet_t, nvmlReturn_t as Status};

/// Collects the faults of some GPUs, whichever process causes them, from when it is made.
///
/// ```no_run
/// use cuda_core::system::{FaultWatcher, Gpu};
///
/// let mut watcher = FaultWatcher::new(&Gpu::all()?)?;
/// while let Some(fault) = watcher.wait(std::time::Duration::from_secs(60))? {
///     println!("{:?} had {:?}", fault.gpu, fault.kind);
/// }
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "nvmlEventSet_t", alias = "Xid")]
pub struct FaultWatcher {
    raw: nvmlEventSet_t,
    /// Kept so that a fault can name a GPU that no longer answers.
    gpus: Vec<Gpu>,
}

// SAFETY: NVML is thread safe, and its handles belong to no thread.
unsafe impl Send for FaultWatcher {}
// SAFETY: as above.
unsafe impl Sync for FaultWatcher {}

/// One fault of one GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// The whole GPU that had it.
    pub gpu: Gpu,
    /// What happened.
    pub kind: FaultKind,
}

/// What went wrong in a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// An error with this number in NVIDIA's Xid catalog, such as 31 for a kernel's bad address.
    Xid(u64),
    /// ECC corrected an error of one bit.
    CorrectedMemoryError,
    /// ECC corrected very many errors in a short time.
    CorrectedMemoryErrorStorm,
    /// ECC found an error that it could not correct.
    UncorrectedMemoryError,
    /// A failing part of the memory was taken out of use.
    MemoryRetired,
    /// A failing part of the memory could not be taken out of use.
    MemoryRetirementFailed,
    /// Data that was marked as corrupt was met, and the GPU can go on.
    Poison,
    /// Data that was marked as corrupt was met, and the GPU cannot go on.
    FatalPoison,
    /// The GPU has become unavailable.
    Unavailable,
}

const KINDS: [(u64, FaultKind); 9] = [
    (nvml::nvmlEventTypeXidCriticalError, FaultKind::Xid(0)),
    (nvml::nvmlEventTypeSingleBitEccError, FaultKind::CorrectedMemoryError),
    (nvml::nvmlEventTypeSingleBitEccErrorStorm, FaultKind::CorrectedMemoryErrorStorm),
    (nvml::nvmlEventTypeDoubleBitEccError, FaultKind::UncorrectedMemoryError),
    (nvml::nvmlEventTypeDramRetirementEvent, FaultKind::MemoryRetired),
    (nvml::nvmlEventTypeDramRetirementFailure, FaultKind::MemoryRetirementFailed),
    (nvml::nvmlEventTypeNonFatalPoisonError, FaultKind::Poison),
    (nvml::nvmlEventTypeFatalPoisonError, FaultKind::FatalPoison),
    (nvml::nvmlEventTypeGpuUnavailableError, FaultKind::Unavailable),
];

impl FaultWatcher {
    /// Starts to collect every kind of fault that each of these GPUs reports.
    ///
    /// # Errors
    ///
    /// `Unsupported` for a MIG instance, and for a GPU that reports none, as on Windows.
    /// `InvalidInput` for no GPUs.
    #[doc(alias = "nvmlDeviceRegisterEvents")]
    pub fn new(gpus: &[Gpu]) -> Result<Self> {
        if gpus.is_empty() {
            return Err(Error::invalid("there are no GPUs to watch"));
        }
        // SAFETY: NVML writes only the result.
        let raw = unsafe { nvml_get!(nvmlEventSetCreate()) }?;
        let mut watcher = Self { raw, gpus: Vec::new() };
        gpus.iter().try_for_each(|gpu| watcher.add(gpu))?;
        Ok(watcher)
    }

    fn add(&mut self, gpu: &Gpu) -> Result<()> {
        if self.gpus.contains(gpu) {
            return Ok(());
        }
        // SAFETY: NVML writes only the result.
        let reported: u64 =
            gpu.explain_for_mig(unsafe { nvml_get!(nvmlDeviceGetSupportedEventTypes(gpu.raw)) })?;
        let wanted = KINDS.iter().fold(0, |all, (bit, _)| all | bit) & reported;
        if wanted == 0 {
            return Err(Error::new(ErrorKind::Unsupported, format!("{gpu:?} reports no faults"))
                .with_advice("NVML reports them only on Linux"));
        }
        // SAFETY: the set is alive.
        gpu.explain_for_mig(unsafe {
            nvml_call!(nvmlDeviceRegisterEvents(gpu.raw, wanted, self.raw))
        })?;
        self.gpus.push(gpu.clone());
        Ok(())
    }

    /// The next fault, or `None` if there is none within `timeout`, which may be zero.
    ///
    /// # Errors
    ///
    /// `Unavailable` if a GPU has fallen off the bus.
    #[doc(alias = "nvmlEventSetWait")]
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Fault>> {
        let start = Instant::now();
        loop {
            let left = timeout.saturating_sub(start.elapsed());
            let milliseconds = left.as_micros().div_ceil(1000).min(i32::MAX as u128) as u32;
            let mut event = nvmlEventData_t::default();
            // SAFETY: the set is alive, and NVML writes only the event.
            let waited =
                unsafe { nvml_call!(nvmlEventSetWait_v2(self.raw, &mut event, milliseconds)) };
            // A signal ends the wait early, with the same status as the timeout.
            if none_on_status(&[Status::NVML_ERROR_TIMEOUT], waited)?.is_some()
                && let Some(fault) = self.fault_of(&event)?
            {
                return Ok(Some(fault));
            }
            if start.elapsed() >= timeout {
                return Ok(None);
            }
        }
    }

    fn fault_of(&self, event: &nvmlEventData_t) -> Result<Option<Fault>> {
        let kind = match KINDS.iter().find(|(bit, _)| event.eventType & bit != 0) {
            Some((_, FaultKind::Xid(_))) => FaultKind::Xid(event.eventData),
            Some((_, kind)) => *kind,
            None => return Ok(None),
        };
        let known = self.gpus.iter().find(|gpu| gpu.raw == event.device);
        let gpu = known.cloned().map_or_else(|| Gpu::new(event.device), Ok)?;
        Ok(Some(Fault { gpu, kind }))
    }
}

impl Drop for FaultWatcher {
    fn drop(&mut self) {
        if !fork::is_child() {
            // SAFETY: this is the only owner.
            let freed = unsafe { nvml_call!(nvmlEventSetFree(self.raw)) };
            log_failure("stop watching for faults", freed.map_err(Error::from));
        }
    }
}

impl fmt::Debug for FaultWatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FaultWatcher").field("gpus", &self.gpus).finish_non_exhaustive()
    }
}
