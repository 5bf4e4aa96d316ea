//! One rank's share of the weights, copied from the mapped files to its device.
//!
//! Ranks divide each layer's heads and feed-forward columns. A block's first matrices are split by
//! outputs and its last by inputs, so each rank computes one term of the block's result. Every rank
//! has the whole embedding and output projection.

use std::ops::Range;

use anyhow::Result;
use cuda_core::{Buffer, Region, Stream};
use cuda_libs::{Matrix, MatrixMut, blas};

use crate::checkpoint::{LayerTensors, Tensor};
use crate::generated::attention::Heads;
use crate::{Checkpoint, Element};

#[derive(Debug)]
pub(crate) struct Weights<T> {
    pub heads: Heads,
    pub embedding: Linear<T>,
    pub layers: Vec<Layer<T>>,
    pub final_norm: Buffer<T>,
    /// `None` if the embedding serves.
    pub output: Option<Linear<T>>,
}

#[derive(Debug)]
pub(crate) struct Layer<T> {
    pub attention_norm: Buffer<T>,
    /// The query, key and value projections, stacked so that they are one product.
    pub qkv: Linear<T>,
    pub attention_output: Linear<T>,
    pub feed_forward_norm: Buffer<T>,
    /// The gate and up projections, stacked likewise.
    pub gate_up: Linear<T>,
    pub down: Linear<T>,
}

/// A matrix of `[outputs, inputs]`.
#[derive(Debug)]
pub(crate) struct Linear<T> {
    pub elements: Buffer<T>,
    pub outputs: usize,
    pub inputs: usize,
}

impl<T: Element> Weights<T> {
    pub fn upload(
        stream: &Stream,
        checkpoint: &Checkpoint,
        rank: usize,
        ranks: usize,
    ) -> Result<Self> {
        let (config, tensors) = (checkpoint.config(), checkpoint.tensors()?);
        config.check_ranks(ranks)?;
        // A key-value head goes with the query heads that read it. Shares need not be equal.
        let share = |count: usize| rank * count / ranks..(rank + 1) * count / ranks;
        let times = |range: &Range<usize>, factor: usize| range.start * factor..range.end * factor;
        let key_value_heads = share(config.key_value_heads);
        let query_heads = times(&key_value_heads, config.query_heads / config.key_value_heads);
        let keys = times(&key_value_heads, config.head_width);
        let queries = times(&query_heads, config.head_width);
        let columns = share(config.intermediate);

        let vector = |tensor: &Tensor<'_>| upload_in_sequence(stream, &[tensor]);
        let layer = |layer: &LayerTensors<'_>| {
            let qkv =
                [&layer.query.rows(&queries), &layer.key.rows(&keys), &layer.value.rows(&keys)];
            Ok(Layer {
                attention_norm: vector(&layer.attention_norm)?,
                qkv: Linear::stacked(stream, &qkv)?,
                attention_output: Linear::of_inputs(stream, &layer.attention_output, &queries)?,
                feed_forward_norm: vector(&layer.feed_forward_norm)?,
                gate_up: Linear::stacked(
                    stream,
                    &[&layer.gate.rows(&columns), &layer.up.rows(&columns)],
                )?,
                down: Linear::of_inputs(stream, &layer.down, &columns)?,
            })
        };
        Ok(Self {
            heads: Heads {
                query: query_heads.len().try_into()?,
                key_value: key_value_heads.len().try_into()?,
                width: config.head_width.try_into()?,
            },
            embedding: Linear::stacked(stream, &[&tensors.embedding])?,
            layers: tensors.layers.iter().map(layer).collect::<Result<_>>()?,
            final_norm: vector(&tensors.final_norm)?,
            output: tensors.output.map(|output| Linear::stacked(stream, &[&output])).transpose()?,
        })
    }
}

impl<T: Element> Linear<T> {
    /// Matrices with the same inputs, one below another.
    fn stacked(stream: &Stream, parts: &[&Tensor<'_>]) -> Result<Self> {
        let outputs = parts.iter().map(|part| part.shape[0]).sum();
        Ok(Self {
            elements: upload_in_sequence(stream, parts)?,
            outputs,
            inputs: parts[0].shape[1],
        })
    }

    /// Some of a matrix's columns.
    fn of_inputs(stream: &Stream, whole: &Tensor<'_>, inputs: &Range<usize>) -> Result<Self> {
        let (outputs, size) = (whole.shape[0], size_of::<T>());
        let mut elements = stream.alloc::<T>(outputs * inputs.len())?;
        let region = Region::new(inputs.len() * size, outputs, 1)
            .source_pitch(whole.shape[1] * size, outputs);
        let bytes = whole.bytes_as(T::PRECISION);
        stream.copy_region(
            &bytes[inputs.start * size..],
            elements.view_mut().cast::<u8>()?,
            &region,
        )?;
        Ok(Self { elements, outputs, inputs: inputs.len() })
    }

    /// Multiplies each row of `rows` by the matrix.
    pub fn apply(&self, stream: &Stream, rows: &Buffer<T>) -> Result<Buffer<f32>> {
        let tokens = rows.len() / self.inputs;
        let mut result = stream.alloc::<f32>(tokens * self.outputs)?;
        blas::matmul(
            stream,
            Matrix::new(rows, [tokens, self.inputs])?,
            Matrix::new(&self.elements, [self.outputs, self.inputs])?.transposed(),
            MatrixMut::new(&mut result, [tokens, self.outputs])?,
        )?;
        Ok(result)
    }
}

fn upload_in_sequence<T: Element>(stream: &Stream, parts: &[&Tensor<'_>]) -> Result<Buffer<T>> {
    let len = parts.iter().map(|part| part.shape.iter().product::<usize>()).sum();
    let mut elements = stream.alloc::<T>(len)?;
    let mut rest = elements.view_mut().cast::<u8>()?;
    for part in parts {
        let bytes = part.bytes_as(T::PRECISION);
        let (own, after) = rest.split_at(bytes.len())?;
        stream.upload_into(&bytes, own)?;
        rest = after;
    }
    Ok(elements)
}
