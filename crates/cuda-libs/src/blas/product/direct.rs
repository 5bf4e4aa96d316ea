//! One call of cuBLASLt, on operands as they lie.

use cuda_core::ext::{self, Workspace};
use cuda_core::{ErrorKind, Partition, Result, Stream};

use super::plan::Pointers;
use super::plan_cache;
use super::problem::{Problem, Storage, is_fully_aligned, is_readable_bias};
use crate::blas::element::{Coefficient, bytes_of};
use crate::blas::operand::{Input, Output};
use crate::blas::options::Settings;
use crate::common::first_use;
use crate::matrix::Order;

/// Queues the product and gives `true`, or gives `false` if no kernel takes it as it is.
pub(super) fn try_multiply(
    stream: &Stream,
    a: &Input<'_>,
    b: &Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
) -> Result<bool> {
    let Some(order) = order_of_result(&c.as_input(), settings) else { return Ok(false) };
    let [scale_a, scale_b, scale_c] = settings.scales;
    let (left, right, result, scales) = match order {
        Order::ColumnMajor => (*a, *b, c.as_input(), settings.scales),
        Order::RowMajor => {
            (b.transposed(), a.transposed(), c.as_input().transposed(), [scale_b, scale_a, scale_c])
        }
    };
    let settings = Settings { scales, ..*settings };
    let Some(problem) = describe(stream, &left, &right, &result, &settings) else {
        return Ok(false);
    };
    let Some(plan) = plan_cache::plan_for(stream.device(), &problem)? else { return Ok(false) };

    let (alpha, beta) = (settings.alpha.to_raw(c.element), settings.beta.to_raw(c.element));
    let bias = settings.bias.map(|bias| bias.view);
    let mut workspace = Workspace::new(stream, plan.workspace_bytes)?;
    let mut submit = || {
        let [left_scale, right_scale, result_scale] = scales;
        let operands = (
            left.view,
            right.view,
            &mut c.view,
            &mut workspace,
            bias,
            left_scale,
            right_scale,
            result_scale,
        );
        ext::submit(stream, operands, |raw_stream, pointers| {
            let (left, right, result, workspace, bias, left_scale, right_scale, result_scale) =
                pointers;
            let scales = [left_scale, right_scale, result_scale];
            let pointers = Pointers { left, right, result, bias, scales, workspace };
            // SAFETY: the plan is for the problem that describes these operands, each of which lies
            // within the view that was named, and the workspace has the plan's size.
            unsafe { plan.enqueue(raw_stream, &pointers, &alpha, &beta) }
        })
    };
    if plan.has_run.get() {
        return submit().map(|()| true);
    }
    match first_use::run(stream.device(), ("cublasLtMatmul", problem), submit) {
        // cublasLtMatmul can refuse an algorithm that the heuristic chose, before it queues anything.
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            plan_cache::keep(&problem, None);
            Ok(false)
        }
        outcome => outcome.inspect(|()| plan.has_run.set(true)).map(|()| true),
    }
}

/// The order in which cuBLASLt can write `c`, if there is one.
#[inline]
pub(super) fn order_of_result(c: &Input<'_>, settings: &Settings<'_>) -> Option<Order> {
    if settings.bias.is_some() {
        return Storage::in_order(c, Order::RowMajor).map(|storage| storage.order);
    }
    // A single column has both orders, and one long line has faster kernels than many short ones.
    let preferred = if c.layout.columns == 1 { Order::ColumnMajor } else { Order::RowMajor };
    Storage::of(c, preferred).map(|storage| storage.order)
}

#[inline]
fn describe(
    stream: &Stream,
    left: &Input<'_>,
    right: &Input<'_>,
    result: &Input<'_>,
    settings: &Settings<'_>,
) -> Option<Problem> {
    let Settings { beta, bias, activation, scales, allows_tf32, .. } = settings;
    let ([batches, rows, columns], terms) = (result.layout.shape(), left.layout.columns);
    let can_read_options = bias.as_ref().is_none_or(is_readable_bias)
        && scales.iter().flatten().all(|scale| is_fully_aligned(scale.address()));
    if terms == 0 || !can_read_options {
        return None;
    }
    // The fastest kernels read both factors along their terms. For 8-bit types, no others use
    // tensor cores, so a copy costs less than another order would.
    let factor = |operand: &Input<'_>, along_terms| match bytes_of(operand.element) {
        1 => Storage::in_order(operand, along_terms).filter(Storage::is_fully_aligned),
        _ => Storage::of(operand, along_terms),
    };
    Some(Problem {
        ordinal: stream.device().ordinal(),
        multiprocessors: stream.partition().map_or(0, Partition::multiprocessors),
        batches,
        rows,
        columns,
        terms,
        left: factor(left, Order::RowMajor)?,
        right: factor(right, Order::ColumnMajor)?,
        result: Storage::in_order(result, Order::ColumnMajor)?,
        reads_result: *beta != Coefficient::ZERO,
        bias: bias.map(|bias| bias.element),
        activation: *activation,
        has_scale: scales.map(|scale| scale.is_some()),
        allows_tf32: *allows_tf32,
    })
}
