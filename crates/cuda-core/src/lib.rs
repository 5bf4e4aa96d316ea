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
//! The [`manual`] has a guide, and a page for each topic.
//!
//! # What is where
//!
//! | Topic | Start with | Also |
//! |---|---|---|
//! | Devices | [`Device`] | [`Arch`], [`Limits`], [`Uuid`], [`Partition`], [`Ability`], [`Obstacle`], [`context`] |
//! | Attributes | [`device_attribute`], [`pointer_attribute`] | [`DeviceAttribute`], [`PointerAttribute`], [`ComputeMode`], [`Decompression`], [`HandleTypes`], [`MemoryType`], [`PointerAccess`], [`RdmaFlush`], [`RdmaOrdering`] |
//! | Streams | [`Stream`] | [`Event`], [`Completion`] |
//! | Buffers | [`Buffer`] | [`View`], [`ViewMut`], [`HostRef`], [`HostMut`], [`Location`], [`Advice`], [`RegisterError`] |
//! | Parts and shared handles | [`storage`] | |
//! | Element types | [`element`] | |
//! | Kinds of memory | [`PinnedBuffer`], [`ManagedBuffer`], [`GrowableBuffer`] | [`DeviceMemory`], [`PinnedMemory`], [`ManagedMemory`], [`GrowableMemory`], [`RegisteredMemory`], [`ShareableMemory`], [`HostAccessible`] |
//! | Pools | [`Pool`] | [`PoolOptions`], [`PoolStatistics`] |
//! | Copies | [`Stream::upload`], [`Stream::copy`] | [`CopyOptions`], [`Source`], [`SourceOrder`], [`Region`], [`set_copy_threads`], [`set_staging_limit`] |
//! | Compiling | [`Program`] | [`Image`], [`ImageKind`], [`Linker`], [`Cache`], [`Fatbin`] |
//! | Build scripts | the crate `cuda-build` | [`embedded`], [`Compiler`], [`IncludedFiles`] |
//! | Launching | [`Kernel`], [`LaunchConfig`] | [`Module`], [`KernelAttributes`], [`Dim3`], [`Arg`], [`Args`], [`ArgList`], [`Indirect`], [`arguments`] |
//! | Typed kernels | [`Signature`] | [`Parameter`], [`Fits`], [`CppType`], [`Untyped`], [`WithIndirect`] |
//! | Graphs | [`Graph`] | [`GraphExec`], [`Node`], [`capture`], [`listing`] |
//! | Textures | [`Array`], [`Texture`] | [`ArrayShape`], [`Surface`], [`Texel`], [`Sampling`], [`EdgeMode`], [`mipmap`] |
//! | Tensor maps | [`TensorMap`] | [`Tiling`], [`Swizzle`], [`tensor_map`] |
//! | Other libraries and processes | [`Tensor`], [`dlpack`], [`Stream::lend`] | [`TensorElement`], [`BufferHandle`], [`EventHandle`], `sys_12`, `sys_13` |
//! | Wrapping a library such as cuBLAS | [`ext`] | |
//! | Checkpoints and profiling | [`checkpoint`], [`Device::start_profiler`] | |
//! | Shared memory and graphics | [`sharing`], [`external`], [`opengl`] | |
//! | Errors and set-up | [`Error`], [`Diagnosis`] | [`ErrorKind`], [`Result`], [`Version`], [`driver_version`], [`set_search_path`], `system` |
//!
//! # Features
//!
//! `cuda-12` and `cuda-13` choose the bindings, and both are on by default. The API is the same
//! under every choice. With only `cuda-13`, a 12.x driver is refused.
//!
//! `half`, `float8` and `num-complex` make those crates' numbers usable as [elements](element) and
//! arguments.
//!
//! `system` adds the module of that name, which monitors GPUs. `nvvm` lets a [`Program`] be NVVM IR,
//! and `nvfatbin` adds `Fatbin::pack`. `runtime`, `nvml`, `cufile`, `cublas`, `cublaslt`, `curand`,
//! `cufft`, `cusparse`, `cusolver`, `cudnn` and `nccl`
//! turn on those modules of the raw bindings.

#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

// The modules are in layers, which docs/architecture.md draws and `cargo xtask check-layers` holds.
mod base;
#[macro_use]
mod ffi;

pub mod checkpoint;
mod compile;
mod device;
mod doctor;
pub mod ext;
mod future;
mod graph;
mod interop;
mod launch;
#[cfg(all(doc, not(doctest)))]
pub mod manual;
mod memory;
mod stream;
#[cfg(feature = "system")]
pub mod system;
mod texture;
mod transfer;

pub use base::arch::Arch;
pub use base::dim3::Dim3;
pub use base::element::{CppType, TensorElement, public as element};
pub use base::error::{Error, ErrorKind, Result};
pub use compile::{Cache, Compiler, Fatbin, Image, ImageKind, IncludedFiles, Linker, Program};
pub use cuda_loader::Version;
pub use device::attribute::{
    ComputeMode, Decompression, DeviceAttribute, HandleTypes, MemoryType, PointerAccess,
    PointerAttribute, RdmaFlush, RdmaOrdering, device as device_attribute,
    pointer as pointer_attribute,
};
pub use device::{Ability, Device, Limits, Obstacle, Partition, Uuid};
pub use doctor::Diagnosis;
pub use ffi::driver::{driver_version, set_search_path};
pub use ffi::exports::*;
pub use future::Completion;
pub use graph::{Graph, GraphExec, Node, capture, listing};
pub use interop::dlpack::public as dlpack;
pub use interop::{BufferHandle, EventHandle, Tensor, external, opengl, sharing};
pub use launch::{
    Arg, ArgList, Args, Fits, Indirect, Kernel, KernelAttributes, LaunchConfig, Module, Parameter,
    Signature, Untyped, WithIndirect,
};
pub use launch::{arguments, embedded};
pub use memory::storage;
pub use memory::{
    Advice, Buffer, DeviceMemory, GrowableBuffer, GrowableMemory, HostAccessible, HostMut, HostRef,
    Location, ManagedBuffer, ManagedMemory, PinnedBuffer, PinnedMemory, Pool, PoolOptions,
    PoolStatistics, RegisterError, RegisteredMemory, ShareableMemory, View, ViewMut,
};
pub use stream::context_limits as context;
pub use stream::{Event, Stream};
pub use texture::{
    Array, ArrayShape, EdgeMode, Sampling, Surface, Swizzle, TensorMap, Texel, Texture, Tiling,
    map_public as tensor_map, mipmap,
};
pub use transfer::{CopyOptions, Region, Source, SourceOrder, set_copy_threads, set_staging_limit};

/// Makes a property test quick, and the same on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
