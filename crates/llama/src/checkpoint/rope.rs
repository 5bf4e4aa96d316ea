//! The frequencies of the rotary position embedding.

use std::f32::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::json::optional;

/// One frequency for each pair of a head's elements, computed in `f32` as `transformers` does.
pub(super) fn frequencies(
    config: &Value,
    head_width: usize,
    max_positions: usize,
) -> Result<Vec<f32>> {
    // `transformers` 4 writes `rope_theta` and `rope_scaling`, and 5 puts both in `rope_parameters`.
    let scaling = optional::<Map<_, _>>(config, "rope_scaling")?.filter(|map| !map.is_empty());
    let parameters = Value::from(scaling.or(optional(config, "rope_parameters")?));
    let positive = |name, default: Option<f32>| {
        let value = optional(&parameters, name)?.or(optional(config, name)?).or(default);
        let value = value.filter(|value| *value > 0.0);
        value.with_context(|| format!("the rotary embedding needs a positive `{name}`"))
    };

    let partial = positive("partial_rotary_factor", Some(1.0))?;
    ensure!(partial == 1.0, "`partial_rotary_factor` is {partial}, but only 1 is implemented");
    let theta = positive("rope_theta", Some(10_000.0))?;
    let unscaled =
        (0..head_width / 2).map(|pair| 1.0 / theta.powf((2 * pair) as f32 / head_width as f32));

    let rope_type: Option<String> =
        optional(&parameters, "rope_type")?.or(optional(&parameters, "type")?);
    match rope_type.as_deref().unwrap_or("default") {
        "default" => Ok(unscaled.collect()),
        "linear" => {
            let factor = positive("factor", None)?;
            Ok(unscaled.map(|frequency| frequency / factor).collect())
        }
        "llama3" => {
            let factor = positive("factor", None)?;
            let (low, high) =
                (positive("low_freq_factor", None)?, positive("high_freq_factor", None)?);
            ensure!(low <= high, "`low_freq_factor` is above `high_freq_factor`");
            let trained = positive("original_max_position_embeddings", Some(max_positions as f32))?;
            // Pairs that turn often within the trained length stay as they are, those that turn
            // seldom are slowed by `factor`, and those between are blended.
            let scale = |frequency: f32| {
                let turns = trained / (TAU / frequency);
                let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            };
            Ok(unscaled.map(scale).collect())
        }
        other => bail!(
            r#"`rope_type` is {other:?}, but only "default", "linear" and "llama3" are implemented"#
        ),
    }
}
