//! Compiles CUDA kernels in a build script, embeds them, and generates their Rust signatures.
//!
//! It needs NVRTC, which a pip wheel gives, and no toolkit, host compiler or GPU. The program that
//! is built needs only a driver. In `build.rs`:
//!
//! ```no_run
//! fn main() -> cuda_build::Result<()> {
//!     cuda_build::Build::new().file("kernels/saxpy.cu").compile()
//! }
//! ```
//!
//! Then in the crate, which depends on `cuda-core`:
//!
//! ```text
//! include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
//!
//! let kernels = saxpy::Module::load(&device)?;
//! unsafe { stream.launch(&kernels.saxpy, config, (2.0, &x, &mut y, n)) }?;
//! ```
//!
//! Each kernel's type comes from its C++ signature, so rustc checks that launch. Start with
//! [`Build`], and see [`Module`] for templates and linking. The manual's page is
//! `docs/build-scripts.md`.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod absent;
mod archs;
mod builder;
mod cargo;
mod committed;
mod compiled;
mod compiler;
mod error;
mod generate;
mod inputs;
mod jobs;
mod module;
mod options;
mod pipeline;
mod reflect;
mod request;
mod tasks;
mod workers;

pub use builder::Build;
pub use cuda_core::Cache;
pub use error::{Error, Result};
pub use module::Module;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/build-scripts.md")]
struct Manual;
