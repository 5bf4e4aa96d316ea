//! The two NCCL communicators behind each of ours, and making them within a timeout.
//!
//! A non-blocking communicator can be given up at any point of its creation, but NCCL starts a thread
//! for each of its collectives. A blocking one is quick, but `ncclCommAbort` would free it under a
//! thread that is stuck in one of its calls. So each rank has both:
//!
//! - the *control* communicator is non-blocking, and runs no collective;
//! - the *data* communicator is blocking, and is split from it with `splitShare`.
//!
//! The two then share their abort flag. Aborting the control communicator ends the kernels and the
//! calls of the data communicator, and frees nothing that those use.

use std::thread;
use std::time::{Duration, Instant};

use cuda_core::ext::{self, CallStatus, Major, library_call, with_bindings};
use cuda_core::{Device, Error, ErrorKind, Result};

use super::library::{IN_PROGRESS, check, error_of};
use super::{Config, UniqueId};
use crate::common::invalid;
use crate::common::library::RawHandle;

const PAUSE_WHILE_CREATING: Duration = Duration::from_millis(1);

/// One `ncclComm_t`.
#[derive(Clone, Copy, Debug)]
pub(super) struct RawCommunicator {
    pub(super) major: Major,
    pub(super) handle: RawHandle,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Handles {
    pub(super) control: RawCommunicator,
    pub(super) data: RawCommunicator,
}

impl RawCommunicator {
    /// The outcome of what NCCL does in the background, which may be `ncclInProgress`.
    ///
    /// # Safety
    ///
    /// The communicator must be alive, here and in the methods below, which end it.
    pub(super) unsafe fn background_status(self) -> CallStatus {
        with_bindings!(self.major, nccl => {
            let mut state = nccl::ncclResult_t::ncclSuccess;
            // SAFETY: the state is all that it writes, and any thread may ask.
            let asked = unsafe { nccl::ncclCommGetAsyncError(self.handle.cast(), &mut state) };
            let status = if asked.0 == 0 { state } else { asked };
            CallStatus::new("NCCL's work in the background", status.0, status.name())
        })
    }

    /// Frees it without regard for the other ranks. It waits for the device.
    pub(super) unsafe fn abort(self) -> Result<()> {
        // SAFETY: the caller's contract.
        let status = unsafe { library_call!(self.major, nccl::ncclCommAbort(self.handle.cast())) };
        self.check_end(status)
    }

    /// Frees it once all that it has to send is sent. It waits for the device.
    pub(super) unsafe fn destroy(self) -> Result<()> {
        // SAFETY: the caller's contract.
        let status =
            unsafe { library_call!(self.major, nccl::ncclCommDestroy(self.handle.cast())) };
        self.check_end(status)
    }

    fn check_end(self, status: CallStatus) -> Result<()> {
        if status.code() == IN_PROGRESS { Ok(()) } else { check(self.major, status) }
    }
}

impl Handles {
    /// Meets the other ranks. The device's context must be current.
    pub(super) fn create(
        major: Major,
        device: &Device,
        id: &UniqueId,
        (rank, ranks): (i32, i32),
        &Config { timeout: limit, uses_scratch }: &Config,
    ) -> Result<Self> {
        let start = Instant::now();
        // Ranks that differ in their scratch memory end up in different data communicators.
        let color = if uses_scratch { Config::PIECE_BYTES as i32 } else { 0 };
        let mut control = RawCommunicator { major, handle: RawHandle::NULL };
        // NCCL writes this from a thread of its own, perhaps after the timeout.
        let data = Box::into_raw(Box::new(RawHandle::NULL));
        let finish = |control: RawCommunicator, mut status: CallStatus| {
            while status.code() == IN_PROGRESS || status.code() == 0 {
                // SAFETY: a call that went this well has made it.
                status = unsafe { control.background_status() };
                match status.code() {
                    0 => return Ok(()),
                    IN_PROGRESS if start.elapsed() > limit => return Err(too_late(ranks, limit)),
                    _ => thread::sleep(PAUSE_WHILE_CREATING),
                }
            }
            Err(error_of(major, status))
        };
        let outcome = with_bindings!(major, nccl => {
            let mut raw_id = nccl::ncclUniqueId::default();
            raw_id.internal = bytemuck::cast(id.raw);
            let mut config = nccl::NCCL_CONFIG_INITIALIZER;
            (config.blocking, config.splitShare) = (0, 1);
            // SAFETY: it writes the handle before it returns, and copies the configuration.
            let status = unsafe {
                nccl::ncclCommInitRankConfig(control.handle.out(), ranks, raw_id, rank, &mut config)
            };
            let status = CallStatus::new("ncclCommInitRankConfig", status.0, status.name());
            finish(control, status).and_then(|()| {
                (config.blocking, config.splitShare) = (1, 0);
                // SAFETY: the parent is ready, and `data` is freed only once the split is over.
                let status = unsafe {
                    nccl::ncclCommSplit(control.handle.cast(), color, rank, data.cast(), &mut config)
                };
                finish(control, CallStatus::new("ncclCommSplit", status.0, status.name()))
            })
        });
        let outcome = outcome.and_then(|()| {
            let mut alike = 0;
            // SAFETY: the split is over and has made it, and the count is all that this writes.
            let status =
                unsafe { library_call!(major, nccl::ncclCommCount((*data).cast(), &mut alike)) };
            check(major, status)?;
            if alike == ranks { Ok(()) } else { Err(unlike_configs(alike, ranks)) }
        });
        if let Err(error) = outcome {
            abandon(device, control, data.expose_provenance());
            return Err(error);
        }
        // SAFETY: it came from a box, and NCCL has finished with it.
        let handle = *unsafe { Box::from_raw(data) };
        Ok(Self { control, data: RawCommunicator { major, handle } })
    }
}

/// Ends a creation that failed, on a thread of its own since that can take long. `data` is the address
/// of the box that the split writes.
fn abandon(device: &Device, control: RawCommunicator, data: usize) {
    let device = device.clone();
    let abort = move || {
        // SAFETY: nothing else has either communicator, and NCCL ignores a null one. Aborting the
        // parent ends the thread that writes the box.
        ext::with_context(&device, || unsafe {
            control.abort()?;
            let handle = *Box::from_raw(std::ptr::with_exposed_provenance_mut(data));
            RawCommunicator { handle, ..control }.abort()
        })
    };
    // With no thread they leak, and the caller has an error to report already.
    _ = thread::Builder::new().name("nccl abandon".to_owned()).spawn(abort);
}

fn unlike_configs(alike: i32, ranks: i32) -> Error {
    invalid(format!("only {alike} of the {ranks} ranks have this rank's kind of `Config`")).with_advice(
        "use `Config::default` on every rank or `Config::assume_ranks_agree` on every rank, and one \
         release of this crate",
    )
}

fn too_late(ranks: i32, limit: Duration) -> Error {
    let message = format!("not all {ranks} ranks joined the communicator within {limit:?}");
    Error::new(ErrorKind::Communication, message).with_advice(
        "check that each rank is running with the same new id and number of ranks, or raise \
         `Config::timeout`",
    )
}
