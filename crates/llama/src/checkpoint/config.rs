//! `config.json` and `generation_config.json`, with the defaults that `transformers` gives them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::json::{self, optional};
use super::rope;

/// The widest head that the attention kernel has registers for.
const MAX_HEAD_WIDTH: usize = 256;

/// The limit on every other size. It keeps a row's indices within a `u32`, and positions exact in an `f32`.
const MAX_SIZE: usize = 1 << 24;

/// A model's sizes and constants.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// The number of token ids.
    pub vocabulary: usize,
    /// The width of the residual stream.
    pub hidden: usize,
    /// The width inside a feed-forward block.
    pub intermediate: usize,
    /// The number of decoder layers.
    pub layers: usize,
    /// The number of query heads, a multiple of `key_value_heads`.
    pub query_heads: usize,
    /// The number of key heads, and of value heads.
    pub key_value_heads: usize,
    /// The elements in a head, an even number.
    pub head_width: usize,
    /// The longest sequence that the model was made for.
    pub max_positions: usize,
    /// What RMS normalization adds to the mean square.
    pub epsilon: f32,
    /// Whether the embedding is also the output projection.
    pub has_tied_embedding: bool,
    /// The radians by which each pair of a head's elements turns from one position to the next.
    pub rope_frequencies: Vec<f32>,
    /// The tokens that end a sequence.
    pub end_tokens: Vec<u32>,
}

impl Config {
    /// Reads the configuration in a checkpoint's folder.
    ///
    /// # Errors
    ///
    /// If a file is unreadable or inconsistent, or asks for something that is not implemented.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut config = json::read(&folder.join("config.json"), Self::parse)?;

        // Instruction-tuned models often name the end of a turn only here.
        let path = folder.join("generation_config.json");
        if path.exists() {
            config.end_tokens = json::read(&path, end_tokens)?.unwrap_or(config.end_tokens);
        }
        Ok(config)
    }

    fn parse(json: &Value) -> Result<Self> {
        refuse_what_is_not_implemented(json)?;
        let size = |name, default: Option<usize>| {
            let size = optional(json, name)?
                .or(default)
                .with_context(|| format!("`{name}` is missing"))?;
            ensure!(
                (1..=MAX_SIZE).contains(&size),
                "`{name}` is {size}, but must be from 1 to {MAX_SIZE}"
            );
            Ok(size)
        };
        let hidden = size("hidden_size", None)?;
        let query_heads = size("num_attention_heads", None)?;
        let key_value_heads = size("num_key_value_heads", Some(query_heads))?;
        let max_positions = size("max_position_embeddings", Some(2048))?;
        ensure!(
            query_heads % key_value_heads == 0,
            "`num_attention_heads` ({query_heads}) is not a multiple of `num_key_value_heads` \
             ({key_value_heads})"
        );
        let head_width = optional(json, "head_dim")?.unwrap_or(hidden / query_heads);
        ensure!(
            (2..=MAX_HEAD_WIDTH).contains(&head_width) && head_width % 2 == 0,
            "`head_dim` is {head_width}, but must be an even number from 2 to {MAX_HEAD_WIDTH}"
        );
        ensure!(
            query_heads * head_width <= MAX_SIZE,
            "`num_attention_heads` times `head_dim` is over {MAX_SIZE}"
        );
        let epsilon = optional(json, "rms_norm_eps")?.unwrap_or(1e-6);
        ensure!(epsilon >= 0.0, "`rms_norm_eps` is negative");

        Ok(Self {
            vocabulary: size("vocab_size", None)?,
            hidden,
            intermediate: size("intermediate_size", None)?,
            layers: size("num_hidden_layers", None)?,
            query_heads,
            key_value_heads,
            head_width,
            max_positions,
            epsilon,
            has_tied_embedding: optional(json, "tie_word_embeddings")?.unwrap_or(false),
            rope_frequencies: rope::frequencies(json, head_width, max_positions)?,
            end_tokens: end_tokens(json)?.unwrap_or_default(),
        })
    }

    /// Checks that these are ids of the model's tokens, and that there is at least one.
    pub fn check_tokens(&self, tokens: &[u32]) -> Result<()> {
        ensure!(!tokens.is_empty(), "there are no token ids; give at least one");
        for &token in tokens {
            let last = self.vocabulary - 1;
            ensure!(
                token as usize <= last,
                "there is no token {token}, as the model's ids end at {last}; use its own tokenizer"
            );
        }
        Ok(())
    }

    /// Checks that each of this many ranks can have a share of every layer.
    pub fn check_ranks(&self, ranks: usize) -> Result<()> {
        let most = self.key_value_heads.min(self.intermediate);
        ensure!(
            (1..=most).contains(&ranks),
            "the model runs on 1 to {most} ranks, not {ranks}, as each needs a key-value head of its own"
        );
        Ok(())
    }

    /// Checks that the model was made for a sequence of this many tokens.
    pub fn check_length(&self, positions: usize) -> Result<()> {
        ensure!(
            positions <= self.max_positions,
            "{positions} positions are more than the model's `max_position_embeddings` of {}; \
             shorten the prompt or ask for fewer tokens",
            self.max_positions
        );
        Ok(())
    }
}

/// Refuses the settings with which `transformers` would compute something else.
fn refuse_what_is_not_implemented(json: &Value) -> Result<()> {
    let model_type = &json["model_type"];
    ensure!(
        model_type == "llama",
        "`model_type` is {model_type}, but only \"llama\" is implemented"
    );
    for (name, implemented) in [
        ("hidden_act", Value::from("silu")),
        ("attention_bias", Value::from(false)),
        ("mlp_bias", Value::from(false)),
        ("sliding_window", Value::Null),
        ("auto_map", Value::Null),
    ] {
        let value = &json[name];
        ensure!(
            value.is_null() || *value == implemented,
            "`{name}` is {value}, but only {implemented} is implemented"
        );
    }
    ensure!(
        json["quantization_config"].is_null(),
        "it has a `quantization_config`, which is not implemented; use the unquantized checkpoint"
    );
    Ok(())
}

/// `eos_token_id`, which is one id or several.
fn end_tokens(json: &Value) -> Result<Option<Vec<u32>>> {
    if json["eos_token_id"].is_array() {
        return optional(json, "eos_token_id");
    }
    Ok(optional(json, "eos_token_id")?.map(|id| vec![id]))
}
