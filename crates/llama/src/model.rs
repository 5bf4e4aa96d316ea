//! The forward pass.

use anyhow::Result;
use cuda_core::{Buffer, GrowableBuffer, Stream};
use cuda_libs::nccl::{Communicator, Reduction};

use crate::kernels::Kernels;
use crate::sequence::Input;
use crate::weights::Weights;
use crate::{Checkpoint, Config, Element, attention};

/// One rank's part of a model, on a device, with weights of type `T`.
#[derive(Debug)]
pub struct Model<'a, T> {
    pub(crate) config: Config,
    pub(crate) weights: Weights<T>,
    kernels: Kernels<T>,
    rope_frequencies: Buffer<f32>,
    /// `None` for a model on one device.
    world: Option<&'a Communicator>,
}

impl<'a, T: Element> Model<'a, T> {
    /// Copies a checkpoint to the stream's device: all of it, or this rank's share if there is a `world`.
    pub fn load(
        stream: &Stream,
        checkpoint: &Checkpoint,
        world: Option<&'a Communicator>,
    ) -> Result<Self> {
        let (rank, ranks) = world.map_or((0, 1), |world| (world.rank(), world.rank_count()));
        let config = checkpoint.config().clone();
        Ok(Self {
            kernels: T::load_kernels(stream.device())?,
            weights: Weights::upload(stream, checkpoint, rank, ranks)?,
            rope_frequencies: stream.upload(&config.rope_frequencies)?,
            config,
            world,
        })
    }

    /// Queues the input's way through the model, which adds it to each layer's cache, and writes the
    /// logits and the likeliest token after its last one.
    ///
    /// The same code runs as launches and in a capture, where its buffers become the graph's temporaries.
    pub(crate) fn forward(
        &self,
        stream: &Stream,
        input: &Input,
        caches: &mut [GrowableBuffer<T>],
        logits: &mut Buffer<f32>,
        token: &mut Buffer<u32>,
    ) -> Result<()> {
        let Self { kernels, weights, rope_frequencies, .. } = self;
        let Config { hidden, epsilon, .. } = self.config;

        // Each block's result is added to the residual stream by the next normalization.
        let mut residual = stream.zeros(input.len() * hidden)?;
        let mut update = kernels.embed(stream, input, &weights.embedding.elements, hidden)?;
        let mut add_and_normalize = |update: &Buffer<f32>, weight| {
            kernels.add_and_normalize(stream, update.view(), weight, residual.view_mut(), epsilon)
        };
        for (layer, cache) in weights.layers.iter().zip(caches) {
            let normalized = add_and_normalize(&update, &layer.attention_norm)?;
            let qkv = layer.qkv.apply(stream, &normalized)?;
            let queries = kernels.rotate_and_store(
                stream,
                input,
                weights.heads,
                rope_frequencies,
                &qkv,
                cache,
            )?;
            let attended =
                attention::attend(stream, kernels, input, weights.heads, &queries, cache)?;
            update =
                self.sum_over_ranks(stream, layer.attention_output.apply(stream, &attended)?)?;

            let normalized = add_and_normalize(&update, &layer.feed_forward_norm)?;
            let gate_up = layer.gate_up.apply(stream, &normalized)?;
            let activated = kernels.swiglu(stream, &gate_up, layer.down.inputs)?;
            update = self.sum_over_ranks(stream, layer.down.apply(stream, &activated)?)?;
        }

        let last_row = (input.len() - 1) * hidden;
        let (update, residual) = (update.slice(last_row..)?, residual.slice_mut(last_row..)?);
        let normalized =
            kernels.add_and_normalize(stream, update, &weights.final_norm, residual, epsilon)?;
        let output = weights.output.as_ref().unwrap_or(&weights.embedding);
        stream.copy(&output.apply(stream, &normalized)?, &mut *logits)?;
        kernels.argmax(stream, logits, token)?;
        if let Some(world) = self.world {
            // Unlike GPUs may round differently, and all ranks must go on with one token, or all stop.
            world.broadcast_in_place(stream, token, 0)?;
        }
        Ok(())
    }

    fn sum_over_ranks(&self, stream: &Stream, mut term: Buffer<f32>) -> Result<Buffer<f32>> {
        if let Some(world) = self.world {
            world.all_reduce_in_place(stream, &mut term, Reduction::Sum)?;
        }
        Ok(term)
    }
}
