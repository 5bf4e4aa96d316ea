//! `config.json` as each release of `transformers` writes it, and what is refused.

use std::fs;

use llama::Config;
use serde_json::{Value, json};

use crate::folder::{Contents, message};

fn read(fields: Value) -> Result<Config, String> {
    let folder = Contents::new(8).with(fields).save_config();
    Config::read(folder.path()).map_err(|error| message(&error, &folder))
}

#[test]
fn absent_fields_have_the_defaults_of_transformers() {
    let absent =
        json!({"num_key_value_heads": null, "head_dim": null, "max_position_embeddings": null});
    let config = read(absent).unwrap();
    assert_eq!((config.key_value_heads, config.head_width, config.max_positions), (4, 8, 2048));
    assert_eq!((config.epsilon, config.has_tied_embedding), (1e-6, false));
    assert_eq!(config.rope_frequencies, [1.0, 0.1, 0.01, 0.001]);
}

#[test]
fn rope_is_the_same_as_transformers_4_and_5_write_it() {
    let frequencies = |fields| read(fields).unwrap().rope_frequencies;
    let plain = [1.0, 0.25, 0.0625, 0.015625];
    assert_eq!(frequencies(json!({"rope_theta": 256, "rope_scaling": null})), plain);
    assert_eq!(
        frequencies(json!({"rope_parameters": {"rope_theta": 256.0, "rope_type": "default"}})),
        plain
    );

    for linear in [
        json!({"rope_theta": 256, "rope_scaling": {"type": "linear", "factor": 2}}),
        json!({"rope_theta": 256, "rope_scaling": {"type": "linear", "rope_type": "linear", "factor": 2}}),
        json!({"rope_parameters": {"rope_theta": 256, "rope_type": "linear", "factor": 2.0}}),
    ] {
        assert_eq!(frequencies(linear), plain.map(|frequency| frequency / 2.0));
    }
}

#[test]
fn llama3_scaling_keeps_fast_pairs_slows_slow_ones_and_blends_between() {
    // In 64 positions the pairs turn 10.2, 2.55, 0.64 and 0.16 times.
    let scaling = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    });
    let config = read(json!({"rope_theta": 256.0, "rope_scaling": scaling})).unwrap();
    let [fast, between, slow, slowest] = config.rope_frequencies[..] else { panic!("{config:?}") };
    assert_eq!([fast, slow, slowest], [1.0, 0.0625 / 8.0, 0.015625 / 8.0]);
    assert_eq!(format!("{between:.6}"), "0.144014");
}

#[test]
fn end_tokens_are_one_or_several_and_the_generation_config_wins() {
    let folder = Contents::new(8).with(json!({"eos_token_id": 2})).save_config();
    let end_tokens = || Config::read(folder.path()).unwrap().end_tokens;
    assert_eq!(end_tokens(), [2]);
    let generation = folder.path().join("generation_config.json");
    fs::write(&generation, r#"{"do_sample": true}"#).unwrap();
    assert_eq!(end_tokens(), [2]);
    fs::write(&generation, r#"{"eos_token_id": [7, 9]}"#).unwrap();
    assert_eq!(end_tokens(), [7, 9]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let folder = Contents::new(8).save_config();
    let clean = Config::read(folder.path()).unwrap();
    let path = folder.path().join("config.json");
    fs::write(
        &path,
        format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n")),
    )
    .unwrap();
    assert_eq!(Config::read(folder.path()).unwrap(), clean);
}

#[test]
fn what_is_not_implemented_or_makes_no_sense_is_refused() {
    for (fields, reason) in [
        (
            json!({"model_type": "qwen2"}),
            r#"`model_type` is "qwen2", but only "llama" is implemented"#,
        ),
        (
            json!({"hidden_act": "gelu"}),
            r#"`hidden_act` is "gelu", but only "silu" is implemented"#,
        ),
        (
            json!({"attention_bias": true}),
            "`attention_bias` is true, but only false is implemented",
        ),
        (json!({"mlp_bias": true}), "`mlp_bias` is true, but only false is implemented"),
        (json!({"sliding_window": 4096}), "`sliding_window` is 4096, but only null is implemented"),
        (
            json!({"auto_map": {"AutoModel": "own.Model"}}),
            r#"`auto_map` is {"AutoModel":"own.Model"}, but only null is implemented"#,
        ),
        (
            json!({"quantization_config": {"bits": 4}}),
            "it has a `quantization_config`, which is not implemented; use the unquantized checkpoint",
        ),
        (
            json!({"rope_scaling": {"type": "yarn", "factor": 4}}),
            r#"`rope_type` is "yarn", but only "default", "linear" and "llama3" are implemented"#,
        ),
        (
            json!({"rope_parameters": {"rope_type": "llama3", "factor": 8}}),
            "the rotary embedding needs a positive `low_freq_factor`",
        ),
        (
            json!({"partial_rotary_factor": 0.5}),
            "`partial_rotary_factor` is 0.5, but only 1 is implemented",
        ),
        (
            json!({"num_attention_heads": 0}),
            "`num_attention_heads` is 0, but must be from 1 to 16777216",
        ),
        (
            json!({"num_key_value_heads": 3}),
            "`num_attention_heads` (4) is not a multiple of `num_key_value_heads` (3)",
        ),
        (json!({"head_dim": 258}), "`head_dim` is 258, but must be an even number from 2 to 256"),
        (json!({"head_dim": 7}), "`head_dim` is 7, but must be an even number from 2 to 256"),
        (
            json!({"hidden_size": "32"}),
            r#"`hidden_size`: invalid type: string "32", expected usize"#,
        ),
        (json!({"vocab_size": null}), "`vocab_size` is missing"),
        (
            json!({"eos_token_id": "</s>"}),
            r#"`eos_token_id`: invalid type: string "</s>", expected u32"#,
        ),
    ] {
        assert_eq!(read(fields), Err(format!("in FOLDER/config.json: {reason}")));
    }
}
