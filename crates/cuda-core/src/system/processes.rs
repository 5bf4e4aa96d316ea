//! Who uses a GPU.

use std::ffi::c_void;
use std::ptr::NonNull;

use cuda_loader::Function;

use super::Gpu;
use super::calls::{Failure, check, unless};
use crate::base::error::Result;
use crate::ffi::nvml::{
    LIBRARY, nvmlDevice_t, nvmlProcessInfo_v2_t as Entry, nvmlReturn_t as Status,
};

// Not the `_v3` of the bindings: in CUDA 12.2.0, that writes larger entries than before and since.
static COMPUTING: Function = Function::exported(
    &LIBRARY,
    "nvmlDeviceGetComputeRunningProcesses_v2",
    &[c"nvmlDeviceGetComputeRunningProcesses_v2"],
);
static DRAWING: Function = Function::exported(
    &LIBRARY,
    "nvmlDeviceGetGraphicsRunningProcesses_v2",
    &[c"nvmlDeviceGetGraphicsRunningProcesses_v2"],
);

type List = unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut Entry) -> Status;

/// A process that uses a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its id as the driver reports it, which in a container may be the host's.
    pub id: u32,
    /// The bytes that it holds on this GPU. Windows' display driver model does not tell.
    pub memory: Option<u64>,
}

impl Gpu {
    /// The processes that compute on it, then those that only draw.
    #[doc(alias = "nvmlDeviceGetComputeRunningProcesses")]
    pub fn processes(&self) -> Result<Vec<Process>> {
        let mut all = self.answer(self.list(&COMPUTING))?;
        let drawing = unless(&[Status::NVML_ERROR_NOT_SUPPORTED], self.list(&DRAWING));
        let mut drawing = self.answer(drawing)?.unwrap_or_default();
        drawing.retain(|process| all.iter().all(|computing| computing.id != process.id));
        all.append(&mut drawing);
        Ok(all)
    }

    /// Asks again with more room for as long as processes start faster than they are counted.
    fn list(&self, function: &'static Function) -> Result<Vec<Process>, Failure> {
        let mut room = 32;
        loop {
            let (mut entries, mut count) = (vec![Entry::default(); room as usize], room);
            // SAFETY: both functions have this type, and write no more entries than the count.
            let status =
                function.address().map_or(Status::NVML_ERROR_FUNCTION_NOT_FOUND, |it| unsafe {
                    std::mem::transmute::<NonNull<c_void>, List>(it)(
                        self.raw,
                        &mut count,
                        entries.as_mut_ptr(),
                    )
                });
            if status == Status::NVML_ERROR_INSUFFICIENT_SIZE && count > room {
                room = count.saturating_add(32);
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
