//! Telling a profiler which part of a run to record.

use super::Device;
use crate::base::error::Result;

impl Device {
    /// Tells a profiler that waits for it to start recording this device's work, as
    /// `nsys profile --capture-range=cudaProfilerApi` and `ncu --profile-from-start off` do.
    ///
    /// It does nothing with no profiler, or if recording has started. It takes effect at once, and
    /// not in a stream's order, so a capture does not record it.
    #[doc(alias = "cuProfilerStart", alias = "cudaProfilerStart")]
    pub fn start_profiler(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: it needs only a current context.
        unsafe { call!(cuProfilerStart()) }
    }

    /// Undoes [`start_profiler`](Self::start_profiler). Wait first for the work that should be recorded.
    #[doc(alias = "cuProfilerStop", alias = "cudaProfilerStop")]
    pub fn stop_profiler(&self) -> Result<()> {
        let _current = self.enter()?;
        // SAFETY: it needs only a current context.
        unsafe { call!(cuProfilerStop()) }
    }
}
