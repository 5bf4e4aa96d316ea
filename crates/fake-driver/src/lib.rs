//! A test double of the CUDA driver, which checks how it is called.
//!
//! The fake is stricter than a real driver. It runs queued work as late as it may, so a missing
//! `cuStreamSynchronize` gives wrong bytes. It keeps a vector clock for each stream, so a missing
//! `cuStreamWaitEvent` is reported as a race. It does not reuse an address or a handle. A call that a
//! correct program never makes is recorded as a *violation*, which fails the test.
//!
//! A call in which a real driver waits for unrelated work, such as `cuMemFree`, runs that work and is
//! logged as a *stall*. Time passes only for a thread that polls an event.
//!
//! The fake runs no kernel. A launch counts as reading or writing (*touching*) the memory behind
//! each parameter whose name in the PTX starts with `read_` or `write_`: one byte, or as many as a
//! parameter `touched_bytes` says.
//!
//! A process has one driver, so [`run`] gives each test a process of its own.

mod api;
mod audit;
mod capture_rules;
mod driver;
mod faults;
#[cfg(unix)]
mod fork;
mod graphs;
mod harness;
mod isolate;
mod memory;
mod polling;
mod requests;
mod stalls;
mod status;
mod timeline;

pub use capture_rules::{CaptureMode, ForeignCapture};
pub use driver::{Config, Launch, LiveObjects, is_installed, is_thread_in_fake};
pub use faults::{InjectedFault, calls_since_fork};
#[cfg(unix)]
pub use fork::in_child;
pub use harness::{Fake, PausedCall, Shim, run, run_each};
pub use isolate::{LOADER_PATH, isolate, this_program};
pub use requests::{
    BufferKind, DeclaredBuffer, Expectation, HostWait, OpenRequest, ProgramStream, Request,
    RequestId, Scratch, Use,
};
