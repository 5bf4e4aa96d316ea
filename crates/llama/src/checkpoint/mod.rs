//! A checkpoint's folder, as `save_pretrained` writes it. Nothing here needs a GPU.

mod config;
mod files;
mod json;
mod rope;
mod tensor;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

pub use config::Config;
use files::Files;
pub use tensor::Precision;
pub(crate) use tensor::Tensor;

const EMBEDDING: &str = "model.embed_tokens.weight";
const OUTPUT: &str = "lm_head.weight";

/// A configuration, and mapped weights that agree with it.
#[derive(Debug)]
pub struct Checkpoint {
    config: Config,
    files: Files,
    precision: Precision,
}

/// All the weights. A matrix's shape is `[outputs, inputs]`.
pub(crate) struct Tensors<'a> {
    pub embedding: Tensor<'a>,
    pub layers: Vec<LayerTensors<'a>>,
    pub final_norm: Tensor<'a>,
    /// `None` if the embedding serves.
    pub output: Option<Tensor<'a>>,
}

pub(crate) struct LayerTensors<'a> {
    pub attention_norm: Tensor<'a>,
    pub query: Tensor<'a>,
    pub key: Tensor<'a>,
    pub value: Tensor<'a>,
    pub attention_output: Tensor<'a>,
    pub feed_forward_norm: Tensor<'a>,
    pub gate: Tensor<'a>,
    pub up: Tensor<'a>,
    pub down: Tensor<'a>,
}

impl Checkpoint {
    /// Reads the configuration, and maps the weights, whose files must not change until the drop.
    ///
    /// # Errors
    ///
    /// If a file is missing or truncated, if the tensors are not exactly those that the
    /// configuration calls for, or if either needs something that is not implemented.
    pub fn open(folder: &Path) -> Result<Self> {
        let config = Config::read(folder)?;
        let files = Files::open(folder)?;
        let precision = find_tensors(&config, &files)?.embedding.precision;
        Ok(Self { config, files, precision })
    }

    /// The model's sizes and constants.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The type that the embedding is stored in, and as a rule all the rest.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub(crate) fn tensors(&self) -> Result<Tensors<'_>> {
        find_tensors(&self.config, &self.files)
    }
}

/// Finds each tensor that the configuration calls for, and checks that none is left over.
fn find_tensors<'a>(config: &Config, files: &'a Files) -> Result<Tensors<'a>> {
    let Config { vocabulary, hidden, intermediate, .. } = *config;
    let queries = config.query_heads * config.head_width;
    let keys = config.key_value_heads * config.head_width;
    let mut used = HashSet::new();
    let mut take = |name: &str, shape: &[usize]| {
        used.insert(name.to_owned());
        files.tensor(name, shape)
    };

    // A tied matrix may be saved under either of its names, or under both.
    let table = [vocabulary, hidden];
    let (embedding, output) = match (
        config.has_tied_embedding,
        files.has(EMBEDDING),
        files.has(OUTPUT),
    ) {
        (true, _, false) => (take(EMBEDDING, &table)?, None),
        (true, false, true) => (take(OUTPUT, &table)?, None),
        (true, true, true) => {
            let (embedding, output) = (take(EMBEDDING, &table)?, take(OUTPUT, &table)?);
            ensure!(
                embedding.bytes == &*output.bytes_as(embedding.precision),
                "config.json has `tie_word_embeddings`, but `{OUTPUT}` differs from `{EMBEDDING}`; \
                 set it to false to use both"
            );
            (embedding, None)
        }
        (false, ..) => (take(EMBEDDING, &table)?, Some(take(OUTPUT, &table)?)),
    };
    let final_norm = take("model.norm.weight", &[hidden])?;

    let layers = (0..config.layers).map(|layer| {
        let mut take =
            |part, shape: &[usize]| take(&format!("model.layers.{layer}.{part}.weight"), shape);
        Ok(LayerTensors {
            attention_norm: take("input_layernorm", &[hidden])?,
            query: take("self_attn.q_proj", &[queries, hidden])?,
            key: take("self_attn.k_proj", &[keys, hidden])?,
            value: take("self_attn.v_proj", &[keys, hidden])?,
            attention_output: take("self_attn.o_proj", &[hidden, queries])?,
            feed_forward_norm: take("post_attention_layernorm", &[hidden])?,
            gate: take("mlp.gate_proj", &[intermediate, hidden])?,
            up: take("mlp.up_proj", &[intermediate, hidden])?,
            down: take("mlp.down_proj", &[hidden, intermediate])?,
        })
    });
    let layers = layers.collect::<Result<_>>()?;

    for name in files.names() {
        // Old releases of `transformers` saved the rotary frequencies, and newer ones ignore them.
        ensure!(
            used.contains(name) || name.ends_with(".rotary_emb.inv_freq"),
            "the weights have `{name}`, for which the model in config.json has no place"
        );
    }
    Ok(Tensors { embedding, layers, final_norm, output })
}
