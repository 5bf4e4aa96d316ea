//! Checkpointing another process: moving its GPU state into its host memory, and back.
//!
//! A checkpointed process holds nothing on any GPU, so a scheduler can give the GPU to other work, or
//! save the process with a tool such as CRIU. It takes Linux, a driver for CUDA 12.8, and the right to
//! signal that process. Every call here waits until its step is done, and none makes a context.
//!
//! The 13.0 driver cannot restore a process that has a pinned [`Pool`](crate::Pool) at a named NUMA node.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! # let worker = std::process::Command::new("worker").spawn().unwrap();
//! let process = cuda_core::checkpoint::Process::new(worker.id())?;
//! process.lock(Some(Duration::from_secs(10)))?;
//! process.checkpoint()?;
//! // The worker's GPU memory is free for others.
//! process.restore()?;
//! process.unlock()?;
//! # Ok::<(), cuda_core::Error>(())
//! ```

use std::time::Duration;

use crate::base::error::{Error, ErrorKind, Result};
use crate::device::Uuid;
use crate::ffi::sys::CUprocessState;
use crate::ffi::{self, Status, driver};

/// Another process that uses CUDA. Dropping this leaves that process as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    id: i32,
}

/// How far a [`Process`] is from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "CUprocessState")]
pub enum State {
    /// It uses the GPU as usual.
    Running,
    /// Its work is finished, and its CUDA calls wait.
    Locked,
    /// It is locked, and its GPU memory is in its host memory.
    Checkpointed,
    /// A checkpoint or a restore failed, and it cannot use CUDA again.
    Failed,
}

impl Process {
    /// The process with this id.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for this process, whose other threads could be reading pinned or managed
    /// buffers while the driver takes those away.
    pub fn new(id: u32) -> Result<Self> {
        if id == std::process::id() {
            return Err(Error::invalid("a process cannot checkpoint itself")
                .with_advice("do it from another process, such as its parent"));
        }
        let id = i32::try_from(id)
            .ok()
            .filter(|id| *id > 0)
            .ok_or_else(|| Error::invalid(format!("no process can have the id {id}")))?;
        // A restore needs the driver to be started, unless the GPU is in persistence mode.
        driver::init()?;
        Ok(Self { id })
    }

    /// The state that the process is in.
    ///
    /// # Errors
    ///
    /// `Unsupported` before CUDA 12.8, and `InvalidInput` if no such process has started CUDA. So do
    /// the other methods fail, which are also `InvalidInput` in the wrong state.
    #[doc(alias = "cuCheckpointProcessGetState")]
    pub fn state(&self) -> Result<State> {
        let mut state = CUprocessState::CU_PROCESS_STATE_FAILED;
        // SAFETY: the result is all that it writes.
        unsafe { call!(cuCheckpointProcessGetState(self.id, &mut state)) }
            .map_err(|error| self.explain(error))?;
        match state {
            CUprocessState::CU_PROCESS_STATE_RUNNING => Ok(State::Running),
            CUprocessState::CU_PROCESS_STATE_LOCKED => Ok(State::Locked),
            CUprocessState::CU_PROCESS_STATE_CHECKPOINTED => Ok(State::Checkpointed),
            CUprocessState::CU_PROCESS_STATE_FAILED => Ok(State::Failed),
            other => Err(Error::new(
                ErrorKind::Other,
                format!("process {} is in a state newer than this program ({})", self.id, other.0),
            )),
        }
    }

    /// Makes a running process's further CUDA calls wait, and waits for its queued work.
    ///
    /// If that takes longer than `timeout`, this fails and the process goes on running.
    #[doc(alias = "cuCheckpointProcessLock")]
    pub fn lock(&self, timeout: Option<Duration>) -> Result<()> {
        let mut options = ffi::sys::CUcheckpointLockArgs::default();
        // To the driver, 0 is no timeout.
        options.timeoutMs =
            timeout.map_or(0, |timeout| timeout.as_millis().clamp(1, u32::MAX.into()) as u32);
        // SAFETY: it only reads the options.
        let lock = || unsafe { call!(cuCheckpointProcessLock(self.id, &mut options)) };
        self.step(State::Running, lock).map_err(|error| {
            match error.is(Status::CUDA_ERROR_NOT_READY) {
                true => error
                    .with_advice("the process's work outlasted the timeout; it is still running"),
                false => error,
            }
        })
    }

    /// Moves a locked process's GPU memory into its host memory, and releases its GPUs.
    #[doc(alias = "cuCheckpointProcessCheckpoint")]
    pub fn checkpoint(&self) -> Result<()> {
        // SAFETY: it only reads the options.
        self.step(State::Locked, || unsafe {
            call!(cuCheckpointProcessCheckpoint(self.id, &mut Default::default()))
        })
    }

    /// Puts a checkpointed process back on its GPUs, at the same addresses. It is then locked.
    #[doc(alias = "cuCheckpointProcessRestore")]
    pub fn restore(&self) -> Result<()> {
        // SAFETY: it only reads the options.
        self.step(State::Checkpointed, || unsafe {
            call!(cuCheckpointProcessRestore(self.id, &mut Default::default()))
        })
    }

    /// As [`restore`](Self::restore), onto other GPUs of the same chip. Each pair is a GPU's old
    /// [`Uuid`] and its new one, and every GPU that the process saw needs a pair.
    ///
    /// It needs a driver for CUDA 13 and the feature `cuda-13`.
    pub fn restore_onto(&self, gpus: &[(Uuid, Uuid)]) -> Result<()> {
        if driver::init()?.major().min(ffi::NEWEST_MAJOR) < 13 {
            return Err(Error::new(ErrorKind::Unsupported, "cannot restore onto other GPUs")
                .with_advice("it needs a driver for CUDA 13, and cuda-core's feature `cuda-13`"));
        }
        let pairs: Vec<_> = gpus.iter().map(|(old, new)| [old.0, new.0]).collect();
        self.step(State::Checkpointed, || ffi::calls::restore_process_onto(self.id, &pairs))
    }

    /// Lets a locked process run again.
    #[doc(alias = "cuCheckpointProcessUnlock")]
    pub fn unlock(&self) -> Result<()> {
        // SAFETY: it only reads the options.
        self.step(State::Locked, || unsafe {
            call!(cuCheckpointProcessUnlock(self.id, &mut Default::default()))
        })
    }

    /// The id of the process's thread that does a restore. A tool that has stopped the process must
    /// let this thread run.
    #[doc(alias = "cuCheckpointProcessGetRestoreThreadId")]
    pub fn restore_thread_id(&self) -> Result<u32> {
        let mut thread = 0;
        // SAFETY: the result is all that it writes.
        unsafe { call!(cuCheckpointProcessGetRestoreThreadId(self.id, &mut thread)) }
            .map_err(|error| self.explain(error))?;
        Ok(thread.cast_unsigned())
    }

    /// Takes a step that starts from one state.
    fn step(&self, from: State, take: impl FnOnce() -> Result<()>) -> Result<()> {
        let state = self.state()?;
        if state == from {
            return take().map_err(|error| self.explain(error));
        }
        Err(Error::invalid(format!("process {} is {state:?}, but must be {from:?}", self.id))
            .with_advice("the order is `lock`, `checkpoint`, `restore`, `unlock`"))
    }

    /// Replaces the advice for statuses that are about the other process here, and not about this one.
    fn explain(&self, error: Error) -> Error {
        if error.is(Status::CUDA_ERROR_NOT_INITIALIZED) {
            return error.with_kind(ErrorKind::InvalidInput).with_advice(format!(
                "check that process {} exists, has started CUDA, and is this user's",
                self.id
            ));
        }
        if error.is(Status::CUDA_ERROR_UNKNOWN) {
            return error.with_advice(
                "the driver cannot restore host memory from `cuMemCreate`; a process that may be \
                 checkpointed must have no pinned pool at a named NUMA node",
            );
        }
        match error.is(Status::CUDA_ERROR_NOT_SUPPORTED) {
            true => error.with_advice(
                "this platform cannot checkpoint, or the process has managed memory or memory \
                 that it shares with others",
            ),
            false => error,
        }
    }
}
