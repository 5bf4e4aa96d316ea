//! Convolutions and attention, on cuDNN's graph API.
//!
//! | Call | Computes |
//! |---|---|
//! | [`convolve`] | a convolution over 1 to 3 axes, as PyTorch's `conv1d` to `conv3d` do |
//! | [`convolve_fused`] | the same, then an [`Epilogue`]: a bias and an [`Activation`] |
//! | [`convolve_input_gradient`], [`convolve_filter_gradient`] | its two gradients |
//! | [`attention`] | scaled dot-product attention |
//!
//! Operands are [`TensorView`]s with any strides. Each call is ordered like a launch, and works in a
//! capture. The first call for a set of shapes builds a plan, which is kept for the next.
//!
//! ```no_run
//! use cuda_libs::dnn::{self, ConvolutionOptions, TensorView, TensorViewMut};
//!
//! # let stream = cuda_core::Device::new(0)?.stream()?;
//! let signal = stream.upload(&[1.0_f32, 2.0, 4.0, 8.0])?;
//! let filter = stream.upload(&[-1.0_f32, 1.0])?;
//! let mut steps = stream.alloc(3)?;
//! dnn::convolve(
//!     &stream,
//!     TensorView::new(&signal, [1, 1, 4])?,
//!     TensorView::new(&filter, [1, 1, 2])?,
//!     TensorViewMut::new(&mut steps, [1, 1, 3])?,
//!     &ConvolutionOptions::new(),
//! )?;
//! assert_eq!(stream.download(&steps)?, [1.0, 2.0, 4.0]);
//! # Ok::<(), cuda_core::Error>(())
//! ```

mod attention;
mod backend;
mod convolution;
mod element;
mod layout;
mod staging;
mod tensor;

pub use attention::{AttentionOptions, Mask, attention};
pub use backend::version;
pub use convolution::{
    Activation, ConvolutionOptions, Epilogue, convolve, convolve_filter_gradient, convolve_fused,
    convolve_input_gradient,
};
pub use element::Element;
pub use tensor::{TensorView, TensorViewMut};
