//! Turning a checked product into calls that cuBLASLt takes.
//!
//! Nearly every product is one call on the operands as they lie ([`direct`]). One that is too large
//! is divided, an epilogue that no kernel has becomes a second product, and operands in layouts that
//! no kernel reads are copied ([`staging`]). An epilogue is the bias and the activation.

mod direct;
mod plan;
mod plan_cache;
mod problem;
mod request;
mod staging;

use cuda_core::element::ElementType;
use cuda_core::{Error, ErrorKind, Result, Stream};

use self::staging::Staging;
use super::element::{Coefficient, bytes_of, is_complex, is_float8};
use super::operand::{Input, Output, Temporary};
use super::options::Settings;
use crate::matrix::{Layout, Order};

/// The most columns that `a` can have. cuBLASLt counts in `int`s, and padding needs some room.
pub(super) const MOST_TERMS: usize = (1 << 31) - 256;

/// The most batches, rows and columns of `c` in one call. Some kernels put batches and tiles on a
/// grid's axes that end at 65,535. These are multiples of 16, so parts stay aligned.
const MOST_IN_ONE_CALL: [usize; 3] = [65_520, 1 << 19, 1 << 19];

/// Queues a product whose shapes and settings were checked. A factor that is the same for every
/// batch is a lone matrix with a batch stride of 0.
#[inline]
pub(super) fn multiply(
    stream: &Stream,
    a: Input<'_>,
    b: Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
) -> Result<()> {
    if c.layout.is_empty() {
        return Ok(());
    }
    // With an alpha of 0 and a beta of 1, some kernels return at once and skip the epilogue.
    if settings.alpha == Coefficient::ZERO && a.layout.columns > 0 {
        let a = Input { layout: Layout { columns: 0, ..a.layout }, ..a };
        let b = Input { layout: Layout { rows: 0, ..b.layout }, ..b };
        return multiply(stream, a, b, c, settings);
    }
    let shape = c.layout.shape();
    if let Some(axis) = (0..3).find(|axis| shape[*axis] > MOST_IN_ONE_CALL[*axis]) {
        return multiply_in_parts(stream, a, b, c, settings, axis);
    }
    if let Some(bias) = settings.bias.filter(|_| !has_kernel_with_bias(a.element, c.element)) {
        return multiply_then_add_bias(stream, a, b, bias, c, settings);
    }
    if direct::try_multiply(stream, &a, &b, c, settings)? {
        return Ok(());
    }
    multiply_copies(stream, a, b, c, settings)
}

#[inline]
fn has_kernel_with_bias(factor: ElementType, result: ElementType) -> bool {
    // Those from fp8 to f32 would take a bias of bf16.
    !(is_complex(factor) || (is_float8(factor) && result == ElementType::F32))
}

#[cold]
fn multiply_in_parts(
    stream: &Stream,
    a: Input<'_>,
    b: Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
    axis: usize,
) -> Result<()> {
    let (shape, terms, step) = (c.layout.shape(), a.layout.columns, MOST_IN_ONE_CALL[axis]);
    for start in (0..shape[axis]).step_by(step) {
        let mut ranges = shape.map(|size| 0..size);
        ranges[axis] = start..shape[axis].min(start + step);
        let [batches, rows, columns] = ranges.clone();
        let a = a.part([batches.clone(), rows, 0..terms])?;
        let b = b.part([batches, 0..terms, columns.clone()])?;
        let bias = settings.bias.map(|bias| bias.part([0..1, 0..1, columns])).transpose()?;
        multiply(stream, a, b, &mut c.part(ranges)?, &Settings { bias, ..*settings })?;
    }
    Ok(())
}

/// Leaves the epilogue to a second product in `c`'s own type: a column of ones times the bias, added
/// to `c`. That type is as wide as the sums, so nothing is lost by storing them in between.
#[cold]
fn multiply_then_add_bias(
    stream: &Stream,
    a: Input<'_>,
    b: Input<'_>,
    bias: Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
) -> Result<()> {
    let mut ones = Temporary::new(stream, c.element, [1, c.layout.rows, 1], Order::RowMajor)?;
    let view = ones.as_output().view;
    match c.element {
        ElementType::COMPLEX_F64 => stream.fill(view.cast()?, [1.0_f64, 0.0])?,
        ElementType::COMPLEX_F32 => stream.fill(view.cast()?, [1.0_f32, 0.0])?,
        _ => stream.fill(view.cast()?, 1.0_f32)?,
    }
    let ones = ones.as_input().without_repeats();
    let finish =
        Settings { beta: Coefficient::ONE, activation: settings.activation, ..Settings::PLAIN };
    multiply(stream, a, b, c, &Settings { bias: None, activation: None, ..*settings })?;
    multiply(stream, ones, bias.without_repeats(), c, &finish)
}

#[cold]
fn multiply_copies(
    stream: &Stream,
    a: Input<'_>,
    b: Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
) -> Result<()> {
    let is_narrow = bytes_of(a.element) == 1;
    if (!is_narrow && staging::try_multiply(stream, a, b, c, settings, Staging::Least)?)
        || staging::try_multiply(stream, a, b, c, settings, Staging::Padded)?
    {
        return Ok(());
    }
    let (device, [a, b, c]) = (stream.device(), [a.element, b.element, c.element]);
    let message = format!(
        "cuBLASLt has no kernel that multiplies {a} by {b} to give {c} with these options on {}",
        device.arch()
    );
    Err(Error::new(ErrorKind::Unsupported, message)
        .with_advice("bf16 needs sm_80 and fp8 needs sm_89; otherwise install a newer cuBLAS"))
}
