//! A product as its caller gives it, less the addresses and coefficients: the key of a thread's plans.
//!
//! A [`Problem`] is derived from a request and nothing else. So equal requests can share a plan, and
//! a warm call does not work out how cuBLASLt takes its operands.

use cuda_core::element::ElementType;
use cuda_core::{Partition, Stream};

use super::problem::{Placement, Problem, Storage, order_of_result};
use crate::blas::Activation;
use crate::blas::element::{Coefficient, bytes_of};
use crate::blas::operand::Input;
use crate::blas::options::Settings;
use crate::matrix::Order;

/// `c = a b`. The fields that [`Problem`] also has mean the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Request {
    ordinal: usize,
    multiprocessors: u32,
    a: Placement,
    b: Placement,
    c: Placement,
    reads_result: bool,
    bias: Option<ElementType>,
    activation: Option<Activation>,
    has_scale_a: bool,
    has_scale_b: bool,
    has_scale_c: bool,
    allows_tf32: bool,
}

impl Request {
    #[inline]
    pub(super) fn new(
        stream: &Stream,
        a: &Input<'_>,
        b: &Input<'_>,
        c: &Input<'_>,
        settings: &Settings<'_>,
    ) -> Self {
        let [scale_a, scale_b, scale_result] = &settings.scales;
        Self {
            ordinal: stream.device().ordinal(),
            multiprocessors: stream.partition().map_or(0, Partition::multiprocessors),
            a: a.into(),
            b: b.into(),
            c: c.into(),
            reads_result: settings.beta != Coefficient::ZERO,
            bias: settings.bias.as_ref().map(|bias| bias.element),
            activation: settings.activation,
            has_scale_a: scale_a.is_some(),
            has_scale_b: scale_b.is_some(),
            has_scale_c: scale_result.is_some(),
            allows_tf32: settings.allows_tf32,
        }
    }

    /// The product in cuBLASLt's terms, if it can take the operands as they lie.
    pub(super) fn problem(&self) -> Option<Problem> {
        let Self { a, b, c, has_scale_a, has_scale_b, has_scale_c, .. } = *self;
        let is_transposed = order_of_result(c, self.bias.is_some())? == Order::RowMajor;
        let ([left, right, result], has_scale) = if is_transposed {
            ([b, a, c].map(Placement::transposed), [has_scale_b, has_scale_a, has_scale_c])
        } else {
            ([a, b, c], [has_scale_a, has_scale_b, has_scale_c])
        };
        let ([batches, rows, columns], terms) = (result.layout.shape(), left.layout.columns);
        if terms == 0 {
            return None;
        }
        // The fastest kernels read both factors along their terms. For 8-bit types, no others use
        // tensor cores, so a copy costs less than another order would.
        let factor = |operand: Placement, along_terms| match bytes_of(operand.element) {
            1 => Storage::in_order(operand, along_terms).filter(Storage::is_fully_aligned),
            _ => Storage::of(operand, along_terms),
        };
        Some(Problem {
            ordinal: self.ordinal,
            multiprocessors: self.multiprocessors,
            is_transposed,
            batches,
            rows,
            columns,
            terms,
            left: factor(left, Order::RowMajor)?,
            right: factor(right, Order::ColumnMajor)?,
            result: Storage::in_order(result, Order::ColumnMajor)?,
            reads_result: self.reads_result,
            bias: self.bias,
            activation: self.activation,
            has_scale,
            allows_tf32: self.allows_tf32,
        })
    }
}
