//! The rest of cuda-core, as far as its ordering code names it.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error;

impl Error {
    pub fn invalid(_: impl Into<String>) -> Self {
        Self
    }

    pub fn advise(self, _: &str) -> Self {
        self
    }
}

pub mod sync {
    pub use std::sync::{Arc, PoisonError};

    pub use loom::sync::{Condvar, Mutex, MutexGuard};

    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }

    pub fn lock_unseen<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
        mutex.lock().unwrap()
    }

    pub mod atomic {
        use std::cell::Cell;

        pub use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};

        thread_local!(pub static LEFT_OUT: Cell<Option<Ordering>> = const { Cell::new(None) });

        pub fn fence(ordering: Ordering) {
            if LEFT_OUT.get() != Some(ordering) {
                loom::sync::atomic::fence(ordering);
            }
        }
    }
}

pub mod memory {
    #[derive(Debug)]
    pub struct Allocation {
        pub(crate) tracker: crate::ordering::Tracker,
    }

    impl Allocation {
        /// Replays then put off their events, which is the harder case.
        pub fn is_device_memory(&self) -> bool {
            true
        }

        pub fn check_reach(&self, _: &crate::Device) -> super::Result<()> {
            Ok(())
        }
    }
}

/// No stream here is a capture's.
pub mod stream {
    pub use crate::driver::Stream;
    pub(crate) use crate::ordering;
    pub type StreamId = u64;
}

pub enum Work<'a> {
    Transfer,
    Foreign,
    #[allow(dead_code)]
    Kernel(&'a ()),
}

pub enum CaptureHook {}

impl CaptureHook {
    pub fn queue(
        &self,
        _: Work,
        _: &[crate::Use],
        _: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        match *self {}
    }
}

pub mod base {
    pub use super::{error, fork, sync};
}

pub mod fork {
    pub fn check() -> super::Result<()> {
        Ok(())
    }

    pub fn is_child() -> bool {
        false
    }
}

pub mod error {
    pub use super::{Error, Result};

    pub fn log_failure(what: &str, outcome: super::Result<()>) {
        outcome.expect(what);
    }
}

pub mod device {
    pub use crate::driver::{Device, PerDevice, RawEvent};
}

pub mod ffi {
    pub use cuda_core::sys_13::driver as sys;
}
