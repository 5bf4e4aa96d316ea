//! One call of cuBLASLt, on operands as they lie.

use cuda_core::ext::{self, Workspace};
use cuda_core::{ErrorKind, Result, Stream};

use super::plan::Pointers;
use super::plan_cache;
use super::problem::{is_fully_aligned, is_readable_bias};
use super::request::Request;
use crate::blas::operand::{Input, Output};
use crate::blas::options::Settings;
use crate::common::first_use;

/// Queues the product and gives `true`, or gives `false` if no kernel takes it as it is.
pub(super) fn try_multiply(
    stream: &Stream,
    a: &Input<'_>,
    b: &Input<'_>,
    c: &mut Output<'_>,
    settings: &Settings<'_>,
) -> Result<bool> {
    let can_read_options = settings.bias.as_ref().is_none_or(is_readable_bias)
        && settings.scales.iter().flatten().all(|scale| is_fully_aligned(scale.address()));
    if !can_read_options {
        return Ok(false);
    }
    let request = Request::new(stream, a, b, &c.as_input(), settings);
    let Some(plan) = plan_cache::plan_for(stream.device(), &request)? else { return Ok(false) };
    let [scale_a, scale_b, scale_result] = &settings.scales;
    let (left, right, left_scale, right_scale) = match plan.problem.is_transposed {
        true => (b, a, scale_b, scale_a),
        false => (a, b, scale_a, scale_b),
    };

    let (alpha, beta) = (settings.alpha.to_raw(c.element), settings.beta.to_raw(c.element));
    let bias = settings.bias.as_ref().map(|bias| &bias.view);
    let mut workspace = Workspace::new(stream, plan.workspace_bytes)?;
    let mut submit = || {
        let operands = (
            left.view,
            right.view,
            &mut c.view,
            &mut workspace,
            bias,
            left_scale.as_ref(),
            right_scale.as_ref(),
            scale_result.as_ref(),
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
    match first_use::run(stream.device(), ("cublasLtMatmul", plan.problem), submit) {
        // cublasLtMatmul can refuse an algorithm that the heuristic chose, before it queues anything.
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            plan_cache::keep(&request, None);
            Ok(false)
        }
        outcome => outcome.inspect(|()| plan.has_run.set(true)).map(|()| true),
    }
}
