//! Random numbers, by Philox4x32-10 in cuRAND's order.
//!
//! A [`Generator`] is only a seed and an offset, which alone decide what a fill gives. The kernels
//! are this crate's own, since cuRAND waits for the whole device at each change of either.
//!
//! ```no_run
//! let stream = cuda_core::Device::new(0)?.stream()?;
//! let mut generator = cuda_libs::rand::Generator::new(42);
//! let mut weights = stream.alloc::<f32>(1001)?;
//! generator.normal(&stream, &mut weights, 0.0, 0.02)?;
//! # Ok::<(), cuda_core::Error>(())
//! ```

mod element;
mod fill;
mod generator;

pub use element::{Bits, Continuous};
pub use generator::Generator;
