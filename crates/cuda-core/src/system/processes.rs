//! The processes that use a GPU.

use std::ffi::c_void;
use std::ptr::NonNull;

use cuda_loader::Function;

use super::Gpu;
use super::calls::{NvmlFailure, check, none_on_status};
use crate::base::error::Result;
use crate::ffi::nvml::{
    LIBRARY, nvmlDevice_t, nvmlProcessInfo_v2_t as Entry, nvmlReturn_t as Status,
};

// These are the `_v2` functions, not the bindings' `_v3`: in CUDA 12.2.0, those write larger entries
// than before and since.
static LIST_COMPUTE_PROCESSES: Function = Function::exported(
    &LIBRARY,
    "nvmlDeviceGetComputeRunningProcesses_v2",
    &[c"nvmlDeviceGetComputeRunningProcesses_v2"],
);
static LIST_GRAPHICS_PROCESSES: Function = Function::exported(
    &LIBRARY,
    "nvmlDeviceGetGraphicsRunningProcesses_v2",
    &[c"nvmlDeviceGetGraphicsRunningProcesses_v2"],
);

type ListProcesses = unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut Entry) -> Status;

/// A process that uses a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// The process's id as the driver reports it, which in a container may be the host's.
    pub id: u32,
    /// The bytes that the process holds on this GPU. Windows' display driver model does not tell.
    pub memory: Option<u64>,
}

impl Gpu {
    /// The processes that compute on the GPU, then those that only draw.
    #[doc(alias = "nvmlDeviceGetComputeRunningProcesses")]
    pub fn processes(&self) -> Result<Vec<Process>> {
        let mut all = self.explain_for_mig(self.list_processes(&LIST_COMPUTE_PROCESSES))?;
        let drawing = none_on_status(
            &[Status::NVML_ERROR_NOT_SUPPORTED],
            self.list_processes(&LIST_GRAPHICS_PROCESSES),
        );
        let mut drawing = self.explain_for_mig(drawing)?.unwrap_or_default();
        drawing.retain(|process| all.iter().all(|computing| computing.id != process.id));
        all.append(&mut drawing);
        Ok(all)
    }

    /// Calls one of the two listing functions, again with more room for as long as processes start
    /// faster than they are counted.
    fn list_processes(&self, function: &'static Function) -> Result<Vec<Process>, NvmlFailure> {
        const SPARE_ENTRIES: u32 = 32;
        let mut room = SPARE_ENTRIES;
        loop {
            let mut entries = vec![Entry::default(); room as usize];
            let mut count = room;
            // SAFETY: both functions have this type, and write no more entries than the count.
            let status = function.address().map_or(
                Status::NVML_ERROR_FUNCTION_NOT_FOUND,
                |address| unsafe {
                    std::mem::transmute::<NonNull<c_void>, ListProcesses>(address)(
                        self.raw,
                        &mut count,
                        entries.as_mut_ptr(),
                    )
                },
            );
            if status == Status::NVML_ERROR_INSUFFICIENT_SIZE && count > room {
                room = count.saturating_add(SPARE_ENTRIES);
                continue;
            }
            check(function, status)?;
            let process = |entry: &Entry| Process {
                id: entry.pid,
                memory: Some(entry.usedGpuMemory).filter(|bytes| *bytes != u64::MAX),
            };
            return Ok(entries.iter().take(count as usize).map(process).collect());
        }
    }
}
