//! Calls about a whole process: checkpoints and the profiler.
//!
//! One other process uses CUDA, and it has the id [`OTHER_PROCESS`].

use std::sync::atomic::{AtomicU32, Ordering};

use crate::driver::Driver;
use crate::status::*;

const OTHER_PROCESS: i32 = 0x7000_0000;
const ILLEGAL_STATE: u32 = 401;

const RUNNING: u32 = 0;
const LOCKED: u32 = 1;
const CHECKPOINTED: u32 = 2;

/// The other process's `CUprocessState`.
static STATE: AtomicU32 = AtomicU32::new(RUNNING);

/// A `CUcheckpointRestoreArgs`: pairs of UUIDs, and how many.
#[repr(C)]
struct RestoreOptions(*const [[u8; 16]; 2], u32);

fn find(process: i32) -> Outcome {
    if process == OTHER_PROCESS { Ok(()) } else { Err(NOT_INITIALIZED) }
}

fn step(driver: &mut Driver, process: i32, from: u32, to: u32, description: String) -> Outcome {
    find(process)?;
    STATE.compare_exchange(from, to, Ordering::SeqCst, Ordering::SeqCst).or(Err(ILLEGAL_STATE))?;
    driver.descriptions.push(description);
    Ok(())
}

functions! {
    fn cuCheckpointProcessGetState(_, process: i32, state: &mut u32) since 12080 {
        find(process).map(|()| *state = STATE.load(Ordering::SeqCst))
    }

    fn cuCheckpointProcessGetRestoreThreadId(_, process: i32, thread: &mut i32) since 12080 {
        find(process).map(|()| *thread = process + 1)
    }

    fn cuCheckpointProcessLock(driver, process: i32, timeout: &u32) since 12080 {
        step(driver, process, RUNNING, LOCKED, format!("lock {timeout}"))
    }

    fn cuCheckpointProcessCheckpoint(driver, process: i32, _options: usize) since 12080 {
        step(driver, process, LOCKED, CHECKPOINTED, "checkpoint".to_owned())
    }

    fn cuCheckpointProcessRestore(driver, process: i32, options: &RestoreOptions) since 12080 {
        // SAFETY: the caller passes that many pairs.
        let pairs = (0..options.1 as usize).map(|index| unsafe { *options.0.add(index) });
        let first_bytes: Vec<_> = pairs.map(|pair| pair.map(|uuid| uuid[0])).collect();
        step(driver, process, CHECKPOINTED, LOCKED, format!("restore {first_bytes:?}"))
    }

    fn cuCheckpointProcessUnlock(driver, process: i32, _options: usize) since 12080 {
        step(driver, process, LOCKED, RUNNING, "unlock".to_owned())
    }

    fn cuProfilerStart(driver) since 4000 {
        driver.current_device().map(|device| driver.descriptions.push(format!("profile {device}")))
    }

    fn cuProfilerStop(driver) since 4000 {
        driver.current_device().map(|device| driver.descriptions.push(format!("stop {device}")))
    }
}

impl crate::Fake {
    /// The id of the one other process that the fake can checkpoint. No real process has it.
    pub const OTHER_PROCESS: u32 = OTHER_PROCESS as u32;
}
