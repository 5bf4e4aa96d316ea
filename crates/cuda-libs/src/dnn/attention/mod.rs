//! Scaled dot-product attention.

mod graph;

use cuda_core::{Error, ErrorKind, Result, Stream};

use super::backend::{Operands, PlanCache};
use super::element::DataType;
use super::layout::{Axes, Packing, TensorLayout};
use super::staging::{self, ALIGNMENT, Input, Output};
use super::{Element, TensorView, TensorViewMut};
use crate::common::{invalid, narrow};
use graph::AttentionProblem;

const HEADS: usize = 1;
const POSITIONS: usize = 2;
const FEATURES: usize = 3;
/// cuDNN's engines move rows of `f16` or `bf16` in pieces of this many.
const ELEMENTS_PER_PIECE: usize = ALIGNMENT / 2;

static PLANS: PlanCache<AttentionProblem> = PlanCache::new();

/// Which keys each query attends to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mask {
    /// All of them.
    #[default]
    None,
    /// Query `i` attends to the keys `0..=i`, as with PyTorch's `is_causal`.
    #[doc(alias = "is_causal")]
    Causal,
    /// The queries are the last positions of the keys, as when the earlier ones come from a cache. Each
    /// attends to the keys up to its own position.
    #[doc(alias = "causal_lower_right", alias = "bottom_right")]
    CausalAtEnd,
}

/// The settings of [`attention`]. By default there is no mask, and the scale is `1 / sqrt(features)`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct AttentionOptions {
    mask: Mask,
    scale: Option<f32>,
}

impl AttentionOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which keys each query attends to.
    pub fn mask(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }

    /// What each dot product is multiplied by. It must be positive.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

/// Computes `softmax(scale * q kᵀ) v` for each head, in `f16` or `bf16`, without storing the scores.
///
/// | Operand | Shape |
/// |---|---|
/// | `q` | `[batch, heads, queries, features]` |
/// | `k` | `[batch, key heads, keys, features]` |
/// | `v` | `[batch, key heads, keys, value features]` |
/// | `output` | `[batch, heads, queries, value features]` |
///
/// With fewer key heads than heads, each serves a run of neighbouring heads. With no keys the output is
/// zero. cuDNN compiles a kernel on the first call for each set of shapes and strides.
///
/// ```no_run
/// use cuda_core::{Buffer, Result, Stream};
/// use cuda_libs::dnn::{self, AttentionOptions, Element, Mask, TensorView, TensorViewMut};
///
/// /// Each buffer is `[batch, position, head, feature]`.
/// fn attend<T: Element>(stream: &Stream, qkv: [&Buffer<T>; 3], out: &mut Buffer<T>) -> Result<()> {
///     let shape = [4, 512, 8, 64];
///     let [q, k, v] = qkv.map(|buffer| TensorView::new(buffer, shape)?.swap_axes(1, 2));
///     let out = TensorViewMut::new(out, shape)?.swap_axes(1, 2)?;
///     dnn::attention(stream, q?, k?, v?, out, &AttentionOptions::new().mask(Mask::Causal))
/// }
/// ```
///
/// # Errors
///
/// `InvalidInput` if the shapes do not go together. `Unsupported` for `f32` and `f64`, before compute
/// capability 8.0, and for more features than the installed cuDNN takes.
#[doc(alias = "scaled_dot_product_attention", alias = "sdpa", alias = "flash_attention")]
pub fn attention<'q, 'k, 'v, 'o, T: Element>(
    stream: &Stream,
    q: impl Into<TensorView<'q, T>>,
    k: impl Into<TensorView<'k, T>>,
    v: impl Into<TensorView<'v, T>>,
    output: impl Into<TensorViewMut<'o, T>>,
    options: &AttentionOptions,
) -> Result<()> {
    let inputs = [Input::of(q.into())?, Input::of(k.into())?, Input::of(v.into())?];
    attend(stream, T::TYPE, inputs, Output::of(output.into())?, options)
}

fn attend(
    stream: &Stream,
    data_type: DataType,
    inputs: [Input<'_>; 3],
    output: Output<'_>,
    options: &AttentionOptions,
) -> Result<()> {
    let [q, k, v] = inputs.map(|input| input.layout.shape);
    check(data_type, [q, k, v, output.layout.shape], options)?;
    if output.layout.is_empty() {
        return Ok(());
    }
    let (queries, keys) = (q[POSITIONS], k[POSITIONS]);
    if keys == 0 {
        let packed = TensorLayout::packed(output.layout.shape, Packing::RowMajor);
        return output.write_staged(stream, &packed, |bytes| stream.fill(bytes, 0));
    }
    if keys == 1 || (queries == 1 && options.mask == Mask::Causal) {
        return repeat_first_value(stream, inputs[2], output);
    }
    let mask = match options.mask {
        Mask::CausalAtEnd if queries == 1 => Mask::None,
        Mask::CausalAtEnd if queries == keys => Mask::Causal,
        mask => mask,
    };
    let [q_fit, k_fit, v_fit] = inputs.map(Fit::of);
    let output_fit = Fit::of(output.as_input());
    let layouts = [q_fit, k_fit, v_fit, output_fit].map(|fit| fit.layout);
    let plan = PLANS
        .prepare(stream, AttentionProblem { layouts, data_type, mask }, usize::MAX)
        .map_err(with_requirements)?;

    let staged = |input: Input<'_>, fit: Fit| {
        fit.needs_copy.then(|| input.staged(stream, &fit.layout)).transpose()
    };
    let copies = [staged(inputs[0], q_fit)?, staged(inputs[1], k_fit)?, staged(inputs[2], v_fit)?];
    let inputs = [0, 1, 2].map(|at| Some(copies[at].as_ref().map_or(inputs[at].bytes, Into::into)));
    let scale = options.scale.unwrap_or_else(|| (q[FEATURES].max(1) as f64).sqrt().recip() as f32);
    let scalars = graph::scalars(scale, keys.saturating_sub(queries));
    // SAFETY: each tensor is aligned, and lies as the problem says.
    let run = |output: cuda_core::ViewMut<'_, u8>| unsafe {
        plan.run(stream, Operands { inputs, output, scalars })
    };
    if output_fit.needs_copy {
        output.write_staged(stream, &output_fit.layout, run)
    } else {
        run(output.bytes)
    }
}

fn check(data_type: DataType, shapes: [Axes; 4], options: &AttentionOptions) -> Result<()> {
    for (name, shape) in ["q", "k", "v", "the output"].into_iter().zip(shapes) {
        if shape.len() != 4 {
            return Err(invalid(format!("{name} has the shape {shape:?}"))
                .with_advice("give it the four axes batch, heads, positions and features"));
        }
        shape.iter().try_for_each(|size| narrow::<i32>("the size of an axis", *size).map(drop))?;
    }
    let [q, k, v, output] = shapes;
    let expect = |name: &str, shape: Axes, expected: [usize; 4], given: &str| {
        if *shape == expected {
            return Ok(());
        }
        Err(invalid(format!(
            "{name} has the shape {shape:?}, but must have {expected:?} to go with {given}"
        )))
    };
    expect("k", k, [q[0], k[HEADS], k[POSITIONS], q[FEATURES]], "q")?;
    expect("v", v, [k[0], k[HEADS], k[POSITIONS], v[FEATURES]], "k")?;
    expect("the output", output, [q[0], q[HEADS], q[POSITIONS], v[FEATURES]], "q and v")?;
    if !q[HEADS].is_multiple_of(k[HEADS]) {
        return Err(invalid(format!(
            "q has {} heads, which is no multiple of k's {}",
            q[HEADS], k[HEADS]
        ))
        .with_advice("heads are a shape's second axis; `swap_axes` can make them so"));
    }
    if options.mask == Mask::CausalAtEnd && q[POSITIONS] > k[POSITIONS] {
        return Err(invalid(format!(
            "q's {} positions cannot be the last of k's {}",
            q[POSITIONS], k[POSITIONS]
        ))
        .with_advice("`Mask::CausalAtEnd` needs at least as many keys as queries"));
    }
    if let Some(scale) = options.scale.filter(|scale| !(scale.is_normal() && *scale > 0.0)) {
        return Err(invalid(format!("the scale is {scale}, but must be positive and finite")));
    }
    if !data_type.is_half() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!(
                "cuDNN has no engine for attention that is sure to keep the precision of {}",
                data_type.name()
            ),
        )
        .with_advice("use f16 or bf16"));
    }
    Ok(())
}

/// How cuDNN is given an operand.
#[derive(Clone, Copy)]
struct Fit {
    layout: TensorLayout,
    needs_copy: bool,
}

impl Fit {
    /// Rows must be contiguous and aligned. A copy pads them with zeros, which change no dot product.
    fn of(tensor: Input<'_>) -> Self {
        let mut layout = tensor.layout;
        // The stride of an axis of size 1 can be anything, but cuDNN checks it like the others.
        let mut covered = 1;
        for axis in (0..=FEATURES).rev() {
            if layout.shape[axis] == 1 {
                layout.strides[axis] = covered;
            }
            covered = covered.max(layout.shape[axis].saturating_mul(layout.strides[axis]));
        }
        let features = layout.shape[FEATURES];
        let padded = features.max(1).next_multiple_of(ELEMENTS_PER_PIECE);
        let rows_fit = features == padded
            && layout.strides[FEATURES] == 1
            && layout.strides[..FEATURES]
                .iter()
                .all(|stride| stride.is_multiple_of(ELEMENTS_PER_PIECE));
        if rows_fit && tensor.is_aligned() && layout.has_distinct_elements() {
            return Self { layout, needs_copy: false };
        }
        layout.shape[FEATURES] = padded;
        Self { layout: TensorLayout::packed(layout.shape, Packing::RowMajor), needs_copy: true }
    }
}

/// A query that sees one key gets its value. Not every cuDNN has an engine for that.
fn repeat_first_value(stream: &Stream, v: Input<'_>, output: Output<'_>) -> Result<()> {
    // Both are seen as `[batch, key heads, heads of each, queries, features]`.
    let (shape, from, to) = (output.layout.shape, v.layout.strides, output.layout.strides);
    let key_heads = v.layout.shape[HEADS];
    let each = shape[HEADS] / key_heads;
    let shape = Axes::of(&[shape[0], key_heads, each, shape[POSITIONS], shape[FEATURES]]);
    let from = Axes::of(&[from[0], from[HEADS], 0, 0, from[FEATURES]]);
    let to =
        Axes::of(&[to[0], to[HEADS].saturating_mul(each), to[HEADS], to[POSITIONS], to[FEATURES]]);
    let source = Input { layout: TensorLayout { shape, strides: from }, ..v };
    staging::copy(stream, source, Output { layout: TensorLayout { shape, strides: to }, ..output })
}

#[cold]
fn with_requirements(error: Error) -> Error {
    if error.kind() != ErrorKind::Unsupported {
        return error;
    }
    error.with_advice(
        "cuDNN's attention needs compute capability 8.0 and NVRTC; up to release 9.9 it takes at most \
         128 or 256 features, by device, and `Mask::CausalAtEnd` needs 9.6",
    )
}
