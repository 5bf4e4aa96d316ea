//! Attention as a graph of products, reductions and pointwise operations.
//!
//! Every cuDNN 9 knows this graph by its form, and runs it as one kernel. Any other form, such as one
//! without the logarithm that nothing reads, has no engine.

use cuda_core::Result;

use super::{FEATURES, Mask, POSITIONS};
use crate::dnn::backend::{
    GraphBuilder, GraphTensor, Numerics, Pointwise, Problem, Reduction, Slot,
};
use crate::dnn::element::DataType::{self, Bool, F32, I32};
use crate::dnn::layout::{Axes, Packing, TensorLayout};

const SCALE: Slot = Slot::Scalar(0);
const MASKED_SCORE: Slot = Slot::Scalar(1);
const FIRST_QUERY_POSITION: Slot = Slot::Scalar(2);

/// The values of the three slots above.
pub(super) fn scalars(scale: f32, first_query_position: usize) -> [u32; 3] {
    [scale.to_bits(), f32::NEG_INFINITY.to_bits(), first_query_position as u32]
}

#[derive(Clone, PartialEq)]
pub(super) struct AttentionProblem {
    /// Of q, k, v and the output.
    pub(super) layouts: [TensorLayout; 4],
    pub(super) data_type: DataType,
    pub(super) mask: Mask,
}

impl Problem for AttentionProblem {
    fn describe(&self, graph: &mut GraphBuilder) -> Result<()> {
        let ([q, k, v, output], data_type) = (self.layouts, self.data_type);
        let mut shape = q.shape;
        shape[FEATURES] = k.shape[POSITIONS];
        let q = graph.operand(Slot::Input(0), data_type, &q)?;
        let k_transposed =
            graph.operand(Slot::Input(1), data_type, &k.swapped(POSITIONS, FEATURES))?;
        let v = graph.operand(Slot::Input(2), data_type, &v)?;
        let output = graph.operand(Slot::Output, data_type, &output)?;

        let products = graph.intermediate(F32, shape, Packing::RowMajor)?;
        graph.matmul(q, k_transposed, products)?;
        let mut scores = Scores { graph, shape };
        let scale = scores.scalar(SCALE, F32)?;
        let scaled = scores.map(products, Pointwise::Multiply(scale), F32)?;
        let masked = scores.masked(scaled, self.mask)?;
        let weights = scores.softmax(masked, data_type)?;
        graph.matmul(weights, v, output)
    }

    fn numerics(&self) -> Numerics {
        Numerics { may_use_tensor_cores: true, may_be_nondeterministic: false, may_compile: true }
    }
}

/// Adds operations on tensors of the shape `[batch, heads, queries, keys]`.
struct Scores<'a> {
    graph: &'a mut GraphBuilder,
    shape: Axes,
}

impl Scores<'_> {
    fn scalar(&mut self, slot: Slot, data_type: DataType) -> Result<GraphTensor> {
        self.graph.operand(
            slot,
            data_type,
            &TensorLayout::packed(Axes::of(&[1; 4]), Packing::RowMajor),
        )
    }

    fn map(
        &mut self,
        x: GraphTensor,
        operation: Pointwise,
        data_type: DataType,
    ) -> Result<GraphTensor> {
        let y = self.graph.intermediate(data_type, self.shape, Packing::RowMajor)?;
        let precision = if data_type.is_half() { F32 } else { data_type };
        self.graph.pointwise(x, operation, precision, y)?;
        Ok(y)
    }

    /// A tensor with one number for each query.
    fn for_each_query(&mut self) -> Result<GraphTensor> {
        let mut shape = self.shape;
        shape[FEATURES] = 1;
        self.graph.intermediate(F32, shape, Packing::RowMajor)
    }

    fn masked(&mut self, scores: GraphTensor, mask: Mask) -> Result<GraphTensor> {
        if mask == Mask::None {
            return Ok(scores);
        }
        let mut query = self.map(scores, Pointwise::IndexAlong(2), I32)?;
        let key = self.map(scores, Pointwise::IndexAlong(3), I32)?;
        if mask == Mask::CausalAtEnd {
            let first = self.scalar(FIRST_QUERY_POSITION, I32)?;
            query = self.map(query, Pointwise::Add(first), I32)?;
        }
        let mask = self.map(query, Pointwise::IsAtLeast(key), Bool)?;
        let otherwise = self.scalar(MASKED_SCORE, F32)?;
        self.map(scores, Pointwise::KeepIf { mask, otherwise }, F32)
    }

    fn softmax(&mut self, scores: GraphTensor, data_type: DataType) -> Result<GraphTensor> {
        let maximum = self.for_each_query()?;
        self.graph.reduction(scores, Reduction::Maximum, maximum)?;
        let shifted = self.map(scores, Pointwise::Subtract(maximum), F32)?;
        let powers = self.map(shifted, Pointwise::Exp, F32)?;
        let sum = self.for_each_query()?;
        self.graph.reduction(powers, Reduction::Sum, sum)?;

        let (logarithm, log_sum_exp) = (self.for_each_query()?, self.for_each_query()?);
        self.graph.pointwise(sum, Pointwise::Log, F32, logarithm)?;
        self.graph.pointwise(maximum, Pointwise::Add(logarithm), F32, log_sum_exp)?;
        self.map(powers, Pointwise::Divide(sum), data_type)
    }
}
