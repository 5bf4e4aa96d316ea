//! A test double of the CUDA driver, which checks how it is called.
//!
//! It is stricter than a real driver. It does queued work as late as it may, so a missing wait on
//! the host gives wrong bytes. It keeps a vector clock for each stream, so a missing wait on the
//! device is reported as a race. It never reuses an address or a handle.
//!
//! It runs no kernel. A launch counts as touching the memory behind each parameter whose name in
//! the PTX starts with `read_` or `write_`: one byte, or as many as a parameter `touched_bytes` says.
//!
//! A process has one driver, so [`run`] gives each test a process of its own.

mod api;
mod audit;
#[cfg(unix)]
mod child;
mod driver;
mod graphs;
mod harness;
mod isolate;
mod memory;
mod mishap;
mod status;
mod timeline;

#[cfg(unix)]
pub use child::in_child;
pub use driver::{Config, Launch, Live, is_inside, is_installed};
pub use harness::{Fake, Pause, Shim, run, run_each};
pub use isolate::{LOADER_PATH, isolate};
pub use mishap::{Mishap, calls_since_fork};
