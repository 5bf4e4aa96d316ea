//! Products through copies of the operands that cuBLASLt cannot take as they lie.

use cuda_core::{Result, Stream};

use super::direct;
use super::problem::{
    FULL_ALIGNMENT, Storage, is_fully_aligned, is_readable_bias, order_of_result,
};
use crate::blas::element::Coefficient;
use crate::blas::operand::{Input, Output, Temporary};
use crate::blas::options::Settings;
use crate::matrix::Order;

/// Which operands are copied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Staging {
    /// Those that BLAS has no way to describe.
    Least,
    /// Those that are not in the form which every type has kernels for: `a` and `c` row-major, `b`
    /// column-major, and every line aligned and a multiple of 16 elements long.
    Padded,
}

/// Queues the product and gives `true`, or leaves `c` alone and gives `false` if no kernel takes it.
pub(super) fn try_multiply(
    stream: &Stream,
    a: Input<'_>,
    b: Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
    staging: Staging,
) -> Result<bool> {
    let [batches, rows, columns] = c.layout.shape();
    let step = if staging == Staging::Padded { FULL_ALIGNMENT } else { 1 };
    // An empty sum becomes one of zeros, which leaves beta and the epilogue to do their work.
    let padded_terms = a.layout.columns.max(1).next_multiple_of(step);
    let alpha = if a.layout.columns == 0 { Coefficient::ONE } else { settings.alpha };
    let padded_columns = columns.next_multiple_of(step);

    let is_in_padded_form = |operand: &Input<'_>, order| {
        Storage::in_order(operand, order).is_some_and(|storage| storage.is_fully_aligned())
    };
    let result_order = order_of_result((&c.as_input()).into(), settings.bias.is_some());
    let result_order = result_order.filter(|_| {
        staging == Staging::Least
            || (padded_columns == columns && is_in_padded_form(&c.as_input(), Order::RowMajor))
    });
    let copy_factor = |factor: Input<'_>, shape: [usize; 2], order| {
        let is_usable = match (staging, result_order) {
            (Staging::Padded, _) => !factor.is_conjugated && is_in_padded_form(&factor, order),
            (Staging::Least, Some(Order::ColumnMajor)) => Storage::of(&factor, order).is_some(),
            (Staging::Least, _) => Storage::of(&factor.transposed(), order).is_some(),
        };
        let needs_copy = !is_usable || shape != [factor.layout.rows, factor.layout.columns];
        needs_copy.then(|| Temporary::padded_copy_of(stream, factor, shape, order)).transpose()
    };
    let a_copy = copy_factor(a, [rows, padded_terms], Order::RowMajor)?;
    let b_copy = copy_factor(b, [padded_terms, padded_columns], Order::ColumnMajor)?;
    let a = a_copy.as_ref().map_or(a, Temporary::as_input);
    let b = b_copy.as_ref().map_or(b, Temporary::as_input);

    let bias_copy = (settings.bias)
        .filter(|bias| padded_columns != columns || !is_readable_bias(bias))
        .map(|bias| Temporary::padded_copy_of(stream, bias, [1, padded_columns], Order::RowMajor))
        .transpose()?;
    let mut scale_copies = [None, None, None];
    let mut scales = settings.scales;
    for (scale, copy) in scales.iter_mut().flatten().zip(&mut scale_copies) {
        if !is_fully_aligned(scale.address()) {
            *scale = (&*copy.insert(stream.duplicate(*scale)?)).into();
        }
    }
    let bias = bias_copy.as_ref().map(Temporary::as_input).or(settings.bias);
    let settings = Settings { alpha, bias, scales, ..*settings };

    if result_order.is_some() {
        return direct::try_multiply(stream, &a, &b, c, &settings);
    }
    let mut c_copy = if settings.beta == Coefficient::ZERO {
        Temporary::new(stream, c.element, [batches, rows, padded_columns], Order::RowMajor)?
    } else {
        Temporary::padded_copy_of(stream, c.as_input(), [rows, padded_columns], Order::RowMajor)?
    };
    let is_queued = direct::try_multiply(stream, &a, &b, &mut c_copy.as_output(), &settings)?;
    if is_queued {
        c.copy_from(stream, c_copy.as_input().part([0..batches, 0..rows, 0..columns])?)?;
    }
    Ok(is_queued)
}
