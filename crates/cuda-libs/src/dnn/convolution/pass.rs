//! One pass of a convolution: checking it, choosing how its operands lie, and running it.

use cuda_core::{ErrorKind, Result, Stream, ViewMut};

use super::{Activation, ConvolutionOptions, UntypedEpilogue};
use crate::common::invalid;
use crate::dnn::backend::{
    ConvolutionPass, GraphBuilder, Numerics, Operands, PlanCache, Pointwise, Prepared, Problem,
    Slot, Window,
};
use crate::dnn::element::DataType;
use crate::dnn::layout::{Axes, Packing, TensorLayout};
use crate::dnn::staging::{ALIGNMENT, Input, Output};

/// The default workspace limit is this much, and this many times the operands' bytes. Engines convert
/// whole operands between NCHW and NHWC in there.
const WORKSPACE_BYTES: usize = 256 << 20;
const WORKSPACE_PER_OPERAND_BYTE: usize = 4;

static PLANS: PlanCache<ConvolutionProblem> = PlanCache::new();

/// A call, but for its output.
pub(super) struct Call<'a> {
    pub(super) stream: &'a Stream,
    pub(super) pass: ConvolutionPass,
    pub(super) data_type: DataType,
    /// The two of x, w and y that are read, in that order.
    pub(super) inputs: [Input<'a>; 2],
    pub(super) epilogue: UntypedEpilogue<'a>,
    pub(super) options: &'a ConvolutionOptions,
}

#[derive(Clone, PartialEq)]
struct ConvolutionProblem {
    /// Of x, w and y, with two or three spatial axes.
    shapes: [Axes; 3],
    pass: ConvolutionPass,
    data_type: DataType,
    packing: Packing,
    window: Window,
    fusion: Fusion,
    numerics: Numerics,
}

/// What the engine does after the convolution. cuDNN has ready kernels for these alone. It would
/// compile others, for a third of a second or more for each shape, and only for NHWC.
#[derive(Clone, Copy, PartialEq)]
enum Fusion {
    None,
    Bias,
    BiasAndRelu,
}

/// Puts what belongs to a pass's two inputs and its output in the order x, w, y.
fn in_order<T>(pass: ConvolutionPass, [first, second]: [T; 2], output: T) -> [T; 3] {
    match pass {
        ConvolutionPass::Forward => [first, second, output],
        ConvolutionPass::InputGradient => [output, first, second],
        ConvolutionPass::FilterGradient => [first, output, second],
    }
}

impl Call<'_> {
    pub(super) fn run(&self, output: Output<'_>) -> Result<()> {
        let shapes = in_order(
            self.pass,
            self.inputs.each_ref().map(|input| input.layout.shape),
            output.layout.shape,
        );
        let window = self.check(&shapes)?;
        if output.layout.is_empty() {
            return Ok(());
        }
        let packings = self.packings(output.as_input());
        if self.inputs.iter().any(|input| input.layout.is_empty()) {
            // Every sum has no terms.
            return self.write(output, packings[0], |mut bytes, layout| {
                self.stream.fill(&mut bytes, 0)?;
                self.epilogue.apply(self.stream, self.data_type, bytes, layout)
            });
        }
        let (plan, packing, fusion) = self.prepare(shapes, window, packings)?;

        let staged = |input: &Input<'_>| {
            let copy =
                || input.staged(self.stream, &TensorLayout::packed(input.layout.shape, packing));
            (!lies_as(input, packing)).then(copy).transpose()
        };
        let copies = [staged(&self.inputs[0])?, staged(&self.inputs[1])?];
        let [first, second] =
            [0, 1].map(|at| copies[at].as_ref().map_or(self.inputs[at].bytes, Into::into));
        let bias = self.epilogue.bias.filter(|_| fusion != Fusion::None);
        let misaligned_bias = bias.filter(|bias| !bias.address().is_multiple_of(ALIGNMENT as u64));
        let bias_copy = misaligned_bias.map(|bias| self.stream.duplicate(bias)).transpose()?;
        let inputs = [Some(first), Some(second), bias_copy.as_ref().map(Into::into).or(bias)];
        self.write(output, packing, |mut bytes, layout| {
            let operands = Operands { inputs, output: (&mut bytes).into(), scalars: [0; 3] };
            // SAFETY: each tensor is aligned and packed as the problem says, and has its shape there.
            unsafe { plan.run(self.stream, operands) }?;
            match fusion {
                Fusion::None => self.epilogue.apply(self.stream, self.data_type, bytes, layout),
                Fusion::Bias | Fusion::BiasAndRelu => Ok(()),
            }
        })
    }

    fn check(&self, [x, w, y]: &[Axes; 3]) -> Result<Window> {
        let [x_name, w_name, y_name] = match self.pass {
            ConvolutionPass::Forward => ["x", "w", "y"],
            ConvolutionPass::InputGradient => ["dx", "w", "dy"],
            ConvolutionPass::FilterGradient => ["x", "dw", "dy"],
        };
        let (window, expected) = self.options.resolve([x_name, w_name], x, w)?;
        if *y != expected {
            return Err(invalid(format!(
                "{y_name} has the shape {y:?}, but convolving {x:?} with {w:?} gives {expected:?}"
            ))
            .with_advice("`ConvolutionOptions::output_shape` gives the shape"));
        }
        match self.epilogue.bias.map(|bias| bias.len() / self.data_type.bytes()) {
            Some(len) if len != w[0] => {
                Err(invalid(format!("the bias has {len} elements, but w has {} filters", w[0])))
            }
            _ => Ok(window),
        }
    }

    /// Both packings, and first the one for which fewer elements must be copied.
    fn packings(&self, output: Input<'_>) -> [Packing; 2] {
        let copied = |packing| {
            let misfits =
                self.inputs.iter().chain([&output]).filter(|tensor| !lies_as(tensor, packing));
            misfits.fold(0_usize, |sum, tensor| sum.saturating_add(tensor.layout.len()))
        };
        // Tensor cores work on NHWC, and the other engines on NCHW.
        let [native, other] = match self.data_type.is_half() {
            true => [Packing::ChannelsLast, Packing::RowMajor],
            false => [Packing::RowMajor, Packing::ChannelsLast],
        };
        match copied(native) {
            cost if cost > 0 && copied(other) < cost => [other, native],
            _ => [native, other],
        }
    }

    /// The first plan that there is an engine for: fused before unfused, in each packing.
    fn prepare(
        &self,
        shapes: [Axes; 3],
        window: Window,
        packings: [Packing; 2],
    ) -> Result<(Prepared<'static, ConvolutionProblem>, Packing, Fusion)> {
        let Self { pass, data_type, options, .. } = *self;
        let elements = shapes.iter().map(Axes::product);
        let bytes = elements.fold(0, usize::saturating_add).saturating_mul(data_type.bytes());
        let default_limit =
            bytes.saturating_mul(WORKSPACE_PER_OPERAND_BYTE).saturating_add(WORKSPACE_BYTES);
        let workspace_limit = options.workspace_limit.unwrap_or(default_limit);
        let (shapes, window) = with_two_spatial_axes(shapes, window);
        let attempt = |packing, fusion| {
            let numerics = Numerics {
                may_use_tensor_cores: data_type != DataType::F32 || options.allows_tf32,
                may_be_nondeterministic: options.allows_nondeterminism,
                may_compile: fusion == Fusion::None,
            };
            let problem =
                ConvolutionProblem { shapes, pass, data_type, packing, window, fusion, numerics };
            Ok((PLANS.prepare(self.stream, problem, workspace_limit)?, packing, fusion))
        };
        let fusion = match (self.epilogue.bias, self.epilogue.activation) {
            // The engines that are quick with groups fuse nothing.
            _ if options.groups > 1 => Fusion::None,
            (Some(_), Activation::Identity) => Fusion::Bias,
            (Some(_), Activation::Relu) if options.assumes_no_nan => Fusion::BiasAndRelu,
            _ => Fusion::None,
        };
        let in_packing = |packing| {
            or_if_unsupported(attempt(packing, fusion), || attempt(packing, Fusion::None))
        };
        or_if_unsupported(in_packing(packings[0]), || in_packing(packings[1]))
    }

    /// Has `compute` fill the output, by way of a temporary unless it lies as cuDNN needs.
    fn write(
        &self,
        output: Output<'_>,
        packing: Packing,
        compute: impl FnOnce(ViewMut<'_, u8>, &TensorLayout) -> Result<()>,
    ) -> Result<()> {
        let layout = TensorLayout::packed(output.layout.shape, packing);
        if lies_as(&output.as_input(), packing) {
            return compute(output.bytes, &layout);
        }
        output.write_staged(self.stream, &layout, |bytes| compute(bytes, &layout))
    }
}

fn lies_as(tensor: &Input<'_>, packing: Packing) -> bool {
    tensor.is_aligned() && tensor.layout.is_packed(packing)
}

fn or_if_unsupported<T>(outcome: Result<T>, other_way: impl FnOnce() -> Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Unsupported => other_way(),
        outcome => outcome,
    }
}

/// Makes a convolution over one axis into one over images of height 1, which every engine knows.
fn with_two_spatial_axes(shapes: [Axes; 3], window: Window) -> ([Axes; 3], Window) {
    let (&[stride], &[padding], &[dilation]) =
        (&*window.stride, &*window.padding, &*window.dilation)
    else {
        return (shapes, window);
    };
    let [stride, padding, dilation] =
        [[1, stride], [0, padding], [1, dilation]].map(|both| Axes::of(&both));
    (
        shapes.map(|shape| Axes::of(&[shape[0], shape[1], 1, shape[2]])),
        Window { stride, padding, dilation },
    )
}

impl Problem for ConvolutionProblem {
    fn describe(&self, graph: &mut GraphBuilder) -> Result<()> {
        let Self { shapes, pass, data_type, packing, fusion, .. } = *self;
        let slots = in_order(pass, [Slot::Input(0), Slot::Input(1)], Slot::Output);
        let mut operand =
            |slot, shape| graph.operand(slot, data_type, &TensorLayout::packed(shape, packing));
        let [x, w, y] = [0, 1, 2].map(|at| operand(slots[at], shapes[at]));
        let (x, w, y, wide) = (x?, w?, y?, data_type.accumulator());
        if fusion == Fusion::None {
            return graph.convolution(pass, wide, &self.window, [x, w, y]);
        }
        let mut bias_shape = shapes[2];
        bias_shape.fill(1);
        bias_shape[1] = shapes[2][1];
        let bias = Pointwise::Add(operand(Slot::Input(2), bias_shape)?);
        let sums = graph.intermediate(wide, shapes[2], packing)?;
        graph.convolution(pass, wide, &self.window, [x, w, sums])?;
        if fusion == Fusion::Bias {
            return graph.pointwise(sums, bias, wide, y);
        }
        let biased = graph.intermediate(wide, shapes[2], packing)?;
        graph.pointwise(sums, bias, wide, biased)?;
        graph.pointwise(biased, Pointwise::Relu, wide, y)
    }

    fn numerics(&self) -> Numerics {
        self.numerics
    }
}
