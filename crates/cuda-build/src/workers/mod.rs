//! Giving each run of NVRTC a process of its own, which is called a *worker*.
//!
//! Once NVRTC has compiled without optimization, as reading the signatures does, it gives worse code
//! for `__grid_constant__` parameters for the rest of the process. Releases 12.4 to 13.5 all do. It
//! also holds a lock for much of a compile, so threads of one process keep only about four cores busy.
//!
//! - [`fork`] is the quick way to a worker, where it is safe.
//! - [`relaunch`] is the way for a script with threads of its own, and for Windows.
//! - [`message`] is what passes between the script and a worker.

pub(crate) mod fork;
mod message;
pub(crate) mod relaunch;

pub(crate) use self::message::Message;
