//! Random numbers, by cuRAND's Philox4x32-10.
//!
//! A [`Generator`] is only a seed and an offset, which alone decide what a fill gives.
//!
//! ```no_run
//! let stream = cuda_core::Device::new(0)?.stream()?;
//! let mut generator = cuda_libs::rand::Generator::new(42);
//! let mut weights = stream.alloc::<f32>(1001)?;
//! generator.normal(&stream, &mut weights, 0.0, 0.02)?;
//! # Ok::<(), cuda_core::Error>(())
//! ```

mod distribution;
mod generator;
mod handle;

pub use distribution::{Bits, Float};
pub use generator::Generator;
