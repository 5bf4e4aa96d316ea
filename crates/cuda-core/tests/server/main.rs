//! The tests of what a server needs: work waits only for its conflicts, captures fit real programs,
//! no drop or small copy stalls, and no memory is stranded.
//!
//! None of them measures time. Those in a module named `held` keep a stream busy until they let it
//! go, and show that other work completes meanwhile. Those in `full` have the device to themselves.
//! The sanitizer stage leaves out both.

#[path = "../suite/support/mod.rs"]
#[allow(dead_code, unused_imports, unused_macros, reason = "the suite uses the rest")]
mod support;

#[macro_use]
mod harness;

mod captures;
mod graph_memory;
mod hold;
mod host_functions;
mod memory;
mod ordering;
mod owners;
mod scaling;
mod waiting;
mod wrapping;
