//! The tests of cuda-core's public API. They are one program, which keeps the GPU bundle small.

#[macro_use]
mod support;

mod buffers;
mod compiling;
mod contexts;
mod costs;
mod drivers;
mod events;
mod faults;
mod launching;
mod ordering;
