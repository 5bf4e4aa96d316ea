//! The tests of cuda-core's public API. They are one program, which keeps the GPU bundle small.

#[macro_use]
mod support;

mod abilities;
mod attributes;
mod awaiting;
mod buffers;
mod caching;
mod compiling;
mod contexts;
mod copy_options;
mod costs;
mod dlpack;
mod doctor;
mod drivers;
mod elements;
mod embedded;
#[cfg(unix)]
mod endings;
mod events;
#[cfg(feature = "nvfatbin")]
mod fatbins;
mod faults;
mod graphs;
mod hard_sources;
mod headers;
mod images;
#[cfg(target_os = "linux")]
mod installations;
mod interop;
mod kernels;
mod launch_options;
mod launching;
mod linking;
mod memory_kinds;
mod nvcc;
#[cfg(feature = "nvvm")]
mod nvvm_ir;
mod ordering;
mod partitions;
mod pools;
mod programs;
mod staging;
#[cfg(feature = "system")]
mod system;
mod tensor_maps;
mod textures;
mod typed;
mod variables;
