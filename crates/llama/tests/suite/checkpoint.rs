//! Weights that are laid out in each usual way, and ones that are damaged or belong to another model.

use std::fs;

use llama::{Checkpoint, Precision};
use safetensors::Dtype;
use serde_json::json;
use tempfile::TempDir;

use crate::folder::{Contents, EMBEDDING, OUTPUT, message};

fn open(folder: &TempDir) -> Result<Precision, String> {
    Checkpoint::open(folder.path())
        .map(|it| it.precision())
        .map_err(|error| message(&error, folder))
}

#[test]
fn single_and_sharded_files_open_in_the_type_of_their_embedding() {
    let mut contents = Contents::new(8);
    let frequencies = "model.layers.0.self_attn.rotary_emb.inv_freq";
    contents.tensors.insert(frequencies.to_owned(), (Dtype::F32, vec![4], vec![0; 16]));
    assert_eq!(open(&contents.save()), Ok(Precision::F32));
    for (dtype, precision) in [(Dtype::BF16, Precision::Bf16), (Dtype::F16, Precision::F16)] {
        contents.tensors.insert(EMBEDDING.to_owned(), (dtype, vec![50, 32], vec![0; 3200]));
        assert_eq!(open(&contents.save_sharded()), Ok(precision));
    }
}

#[test]
fn a_tied_embedding_has_either_name_or_both_with_equal_values() {
    let tied = || Contents::new(8).with(json!({"tie_word_embeddings": true}));
    for name in [EMBEDDING, OUTPUT] {
        let mut contents = tied();
        contents.tensors.remove(name);
        assert_eq!(open(&contents.save()), Ok(Precision::F32));
        assert_eq!(
            open(&contents.with(json!({"tie_word_embeddings": false})).save()).unwrap_err(),
            format!("config.json calls for `{name}`, which the weights lack")
        );
    }
    let mut contents = tied();
    assert_eq!(
        open(&contents.save()).unwrap_err(),
        "config.json has `tie_word_embeddings`, but `lm_head.weight` differs from \
         `model.embed_tokens.weight`; set it to false to use both"
    );
    contents.tensors.insert(OUTPUT.to_owned(), contents.tensors[EMBEDDING].clone());
    assert_eq!(open(&contents.save()), Ok(Precision::F32));
}

#[test]
fn weights_of_another_model_are_refused() {
    let error = |fields| open(&Contents::new(8).with(fields).save()).unwrap_err();
    assert_eq!(
        error(json!({"num_key_value_heads": 4})),
        "`model.layers.0.self_attn.k_proj.weight` in FOLDER/model.safetensors has the shape \
         [16, 32], but config.json calls for [32, 32]"
    );
    assert_eq!(
        error(json!({"num_hidden_layers": 3})),
        "config.json calls for `model.layers.2.input_layernorm.weight`, which the weights lack"
    );
    assert_eq!(
        error(json!({"num_hidden_layers": 1})),
        "the weights have `model.layers.1.input_layernorm.weight`, for which the model in \
         config.json has no place"
    );
    let mut contents = Contents::new(8);
    contents.tensors.insert(OUTPUT.to_owned(), (Dtype::I8, vec![50, 32], vec![0; 1600]));
    assert_eq!(
        open(&contents.save()).unwrap_err(),
        "`lm_head.weight` in FOLDER/model.safetensors is I8, but only BF16, F16 and F32 are implemented"
    );
}

#[test]
fn a_file_that_is_truncated_anywhere_is_named() {
    let folder = Contents::new(8).save_sharded();
    let path = folder.path().join("second.safetensors");
    let whole = fs::read(&path).unwrap();
    for len in [0, 7, 100, whole.len() / 2, whole.len() - 1] {
        fs::write(&path, &whole[..len]).unwrap();
        assert_eq!(
            open(&folder).unwrap_err().split_once(": ").unwrap().0,
            "FOLDER/second.safetensors is truncated or is not safetensors; download it again"
        );
    }
}

#[test]
fn a_shard_that_is_a_pointer_a_copy_or_missing_is_named() {
    let folder = Contents::new(8).save_sharded();
    let second = folder.path().join("second.safetensors");
    fs::write(&second, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
        .unwrap();
    assert_eq!(
        open(&folder).unwrap_err(),
        "FOLDER/second.safetensors is only a Git LFS pointer; fetch the weights with `git lfs pull`"
    );
    fs::copy(folder.path().join("first.safetensors"), &second).unwrap();
    assert_eq!(
        open(&folder).unwrap_err(),
        "`lm_head.weight` is in both FOLDER/first.safetensors and FOLDER/second.safetensors, so \
         they are not shards of one checkpoint"
    );
    fs::remove_file(&second).unwrap();
    let error = open(&folder).unwrap_err();
    assert_eq!(error.split_once(": ").unwrap().0, "cannot open FOLDER/second.safetensors");
    assert_eq!(
        open(&Contents::new(8).save_config()).unwrap_err(),
        "FOLDER has neither model.safetensors nor model.safetensors.index.json; convert other \
         formats with `save_pretrained`"
    );
}
