//! Convolutions and their gradients.

mod epilogue;
mod options;
mod pass;

use cuda_core::{Result, Stream};

use epilogue::UntypedEpilogue;
pub use epilogue::{Activation, Epilogue};
pub use options::ConvolutionOptions;
use pass::Call;

use super::backend::ConvolutionPass;
use super::staging::{Input, Output};
use super::{Element, TensorView, TensorViewMut};

/// Convolves `x` with the filters `w` into `y`, over 1 to 3 spatial axes.
///
/// | Operand | Shape |
/// |---|---|
/// | `x` | `[batch, channels, spatial..]` |
/// | `w` | `[filters, channels / groups, spatial..]` |
/// | `y` | `[batch, filters, spatial..]`, as [`ConvolutionOptions::output_shape`] gives it |
///
/// As in PyTorch, the filter is not flipped. Operands that are aligned to 16 bytes and all lie as NCHW,
/// or all as NHWC, are used where they are. Others are copied through temporaries.
///
/// # Errors
///
/// `InvalidInput` if the shapes and the settings do not go together, and `Unsupported` if cuDNN has no
/// engine for them.
#[doc(alias = "conv1d", alias = "conv2d", alias = "conv3d", alias = "cudnnConvolutionForward")]
pub fn convolve<'x, 'w, 'y, T: Element>(
    stream: &Stream,
    x: impl Into<TensorView<'x, T>>,
    w: impl Into<TensorView<'w, T>>,
    y: impl Into<TensorViewMut<'y, T>>,
    options: &ConvolutionOptions,
) -> Result<()> {
    call(
        stream,
        ConvolutionPass::Forward,
        [x.into(), w.into()],
        UntypedEpilogue::NONE,
        y.into(),
        options,
    )
}

/// As [`convolve`], then adds the [`Epilogue`]'s bias to `y` and applies its activation.
///
/// Where no engine does all of it at once, a second kernel finishes `y`.
#[doc(alias = "cudnnConvolutionBiasActivationForward")]
pub fn convolve_fused<'x, 'w, 'y, T: Element>(
    stream: &Stream,
    x: impl Into<TensorView<'x, T>>,
    w: impl Into<TensorView<'w, T>>,
    epilogue: Epilogue<'_, T>,
    y: impl Into<TensorViewMut<'y, T>>,
    options: &ConvolutionOptions,
) -> Result<()> {
    let epilogue = epilogue.untyped()?;
    call(stream, ConvolutionPass::Forward, [x.into(), w.into()], epilogue, y.into(), options)
}

/// Computes the gradient `dx` of [`convolve`]'s input, from that of its output, `dy`.
///
/// This is also the transposed convolution of `dy`.
#[doc(alias = "conv_transpose2d", alias = "dgrad", alias = "cudnnConvolutionBackwardData")]
pub fn convolve_input_gradient<'y, 'w, 'x, T: Element>(
    stream: &Stream,
    dy: impl Into<TensorView<'y, T>>,
    w: impl Into<TensorView<'w, T>>,
    dx: impl Into<TensorViewMut<'x, T>>,
    options: &ConvolutionOptions,
) -> Result<()> {
    let inputs = [w.into(), dy.into()];
    call(stream, ConvolutionPass::InputGradient, inputs, UntypedEpilogue::NONE, dx.into(), options)
}

/// Computes the gradient `dw` of [`convolve`]'s filters, from its input `x` and the gradient of its
/// output, `dy`.
#[doc(alias = "wgrad", alias = "cudnnConvolutionBackwardFilter")]
pub fn convolve_filter_gradient<'x, 'y, 'w, T: Element>(
    stream: &Stream,
    x: impl Into<TensorView<'x, T>>,
    dy: impl Into<TensorView<'y, T>>,
    dw: impl Into<TensorViewMut<'w, T>>,
    options: &ConvolutionOptions,
) -> Result<()> {
    let inputs = [x.into(), dy.into()];
    call(stream, ConvolutionPass::FilterGradient, inputs, UntypedEpilogue::NONE, dw.into(), options)
}

fn call<T: Element>(
    stream: &Stream,
    pass: ConvolutionPass,
    [first, second]: [TensorView<'_, T>; 2],
    epilogue: UntypedEpilogue<'_>,
    output: TensorViewMut<'_, T>,
    options: &ConvolutionOptions,
) -> Result<()> {
    let inputs = [Input::of(first)?, Input::of(second)?];
    Call { stream, pass, data_type: T::TYPE, inputs, epilogue, options }.run(Output::of(output)?)
}
