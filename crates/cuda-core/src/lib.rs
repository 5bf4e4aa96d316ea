//! Safe CUDA at the cost of a raw driver call, in one binary for any CUDA 12 or 13 driver.
//!
//! ```no_run
//! use cuda_core::{Device, LaunchConfig, Program};
//!
//! const SOURCE: &str = r#"
//!     extern "C" __global__ void saxpy(float a, const float* x, float* y, size_t n) {
//!         size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
//!         if (i < n) y[i] += a * x[i];
//!     }"#;
//!
//! let device = Device::new(0)?;
//! let stream = device.stream()?;
//! let saxpy = Program::new(SOURCE).load(&device)?.kernel("saxpy")?;
//! let x = stream.upload(&[1.0f32, 2.0, 3.0])?;
//! let mut y = stream.upload(&[10.0f32, 20.0, 30.0])?;
//! let n = x.len();
//! // SAFETY: saxpy reads n elements of x and updates n elements of y.
//! unsafe { stream.launch(&saxpy, LaunchConfig::for_len(n), (2.0f32, &x, &mut y, n))? };
//! assert_eq!(stream.download(&y)?, [12.0, 24.0, 36.0]);
//! # Ok::<(), cuda_core::Error>(())
//! ```
//!
//! Work is queued on a [`Stream`]. A [`Buffer`] may be used on any stream and thread: operations
//! on it take effect in the order that the borrow rules gave them, with no events to place.
//!
//! # Features
//!
//! `cuda-12` and `cuda-13` choose the bindings, and both are on by default. The API is the same
//! under every choice. With only `cuda-13`, a 12.x driver is refused.
//!
//! `half` makes the `half` crate's `f16` and `bf16` usable as elements and arguments.
//!
//! `system` adds the module of that name, which monitors GPUs. `nvvm` lets a [`Program`] be NVVM IR,
//! and `nvfatbin` adds `Fatbin`. `runtime`, `nvml`, `cufile`, `cublas`, `cublaslt`, `curand` and `nccl`
//! turn on those modules of the raw bindings.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

#[macro_use]
mod driver;

mod ability;
mod attribute;
mod backend;
mod code;
mod descriptor;
mod device;
mod doctor;
mod error;
mod event;
mod fork;
mod future;
mod graph;
mod interop;
mod launch;
#[cfg(any(test, doctest))]
mod manual;
mod memory;
mod ordering;
mod settings;
mod stream;
mod sync;
#[cfg(feature = "system")]
pub mod system;
mod transfer;

pub use ability::{Ability, Obstacle};
pub use attribute::{
    ComputeMode, Decompression, DeviceAttribute, HandleTypes, MemoryType, PointerAccess,
    PointerAttribute, RdmaFlush, RdmaOrdering, device as device_attribute,
    pointer as pointer_attribute,
};
pub use backend::exports::*;
#[cfg(feature = "nvfatbin")]
pub use code::Fatbin;
pub use code::{Arch, Cache, Image, ImageKind, Kernel, KernelAttributes, Linker, Module, Program};
pub use cuda_loader::Version;
pub use descriptor::{
    Array, ArrayShape, EdgeMode, Sampling, Surface, Swizzle, TensorMap, Texel, Texture, Tiling,
};
pub use device::{Device, Limits, Partition, Uuid};
pub use doctor::Diagnosis;
pub use driver::{driver_version, set_search_path};
pub use error::{Error, ErrorKind, Result};
pub use event::Event;
pub use future::Completion;
pub use graph::{Graph, GraphExec, Node};
pub use interop::{BufferHandle, EventHandle, Tensor, TensorElement};
pub use launch::{Arg, ArgList, Args, Dim3, Indirect, LaunchConfig};
pub use launch::{CppType, Fits, Parameter, Signature, Untyped};
pub use memory::{
    Advice, Buffer, DeviceMemory, GrowableBuffer, GrowableMemory, HostAccessible, HostMut, HostRef,
    Location, ManagedBuffer, ManagedMemory, PinnedBuffer, PinnedMemory, Pool, PoolOptions,
    PoolStatistics, RegisterError, RegisteredMemory, ShareableMemory, View, ViewMut,
};
pub use stream::Stream;
pub use transfer::{CopyOptions, Region, Source, SourceOrder, set_copy_threads, set_staging_limit};

/// Makes a property test quick, and the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
