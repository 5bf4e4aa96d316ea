//! Small seeded checkpoints, which a test can alter before it saves them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const EMBEDDING: &str = "model.embed_tokens.weight";
pub const OUTPUT: &str = "lm_head.weight";

pub struct Contents {
    pub config: Value,
    pub tensors: BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
}

impl Contents {
    /// Two layers in f32, whose four query heads share two key-value heads.
    pub fn new(head_width: usize) -> Self {
        let (vocabulary, hidden, intermediate) = (50, 32, 40);
        let config = json!({
            "model_type": "llama", "vocab_size": vocabulary, "hidden_size": hidden,
            "intermediate_size": intermediate, "num_hidden_layers": 2, "num_attention_heads": 4,
            "num_key_value_heads": 2, "head_dim": head_width, "max_position_embeddings": 600,
        });
        let mut shapes = vec![
            (EMBEDDING.to_owned(), vec![vocabulary, hidden]),
            (OUTPUT.to_owned(), vec![vocabulary, hidden]),
            ("model.norm.weight".to_owned(), vec![hidden]),
        ];
        for layer in 0..2 {
            let parts = [
                ("input_layernorm", vec![hidden]),
                ("self_attn.q_proj", vec![4 * head_width, hidden]),
                ("self_attn.k_proj", vec![2 * head_width, hidden]),
                ("self_attn.v_proj", vec![2 * head_width, hidden]),
                ("self_attn.o_proj", vec![hidden, 4 * head_width]),
                ("post_attention_layernorm", vec![hidden]),
                ("mlp.gate_proj", vec![intermediate, hidden]),
                ("mlp.up_proj", vec![intermediate, hidden]),
                ("mlp.down_proj", vec![hidden, intermediate]),
            ];
            shapes.extend(
                parts.map(|(part, shape)| (format!("model.layers.{layer}.{part}.weight"), shape)),
            );
        }
        let mut random = fastrand::Rng::with_seed(1);
        let tensors = shapes.into_iter().map(|(name, shape)| {
            // This keeps activations near 1, where attention is far from uniform.
            let scale = 4.0 / shape.get(1).map_or(1.0, |inputs| *inputs as f32).sqrt();
            let values = (0..shape.iter().product()).map(|_| (random.f32() - 0.5) * scale);
            (name, (Dtype::F32, shape, values.flat_map(f32::to_le_bytes).collect()))
        });
        Self { config, tensors: tensors.collect() }
    }

    /// Sets these fields of the configuration.
    pub fn with(mut self, fields: Value) -> Self {
        self.config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self
    }

    pub fn save(&self) -> TempDir {
        let folder = self.save_config();
        self.save_tensors(&folder.path().join("model.safetensors"), |_| true);
        folder
    }

    /// Saves layer 1 in `second.safetensors`, and the rest in `first.safetensors`.
    pub fn save_sharded(&self) -> TempDir {
        let folder = self.save_config();
        let file_of = |name: &str| {
            if name.contains(".1.") { "second.safetensors" } else { "first.safetensors" }
        };
        let map: BTreeMap<_, _> = self.tensors.keys().map(|name| (name, file_of(name))).collect();
        let index = json!({ "metadata": {}, "weight_map": map }).to_string();
        fs::write(folder.path().join("model.safetensors.index.json"), index).unwrap();
        for file in ["first.safetensors", "second.safetensors"] {
            self.save_tensors(&folder.path().join(file), |name| file_of(name) == file);
        }
        folder
    }

    pub fn save_config(&self) -> TempDir {
        let folder = tempfile::Builder::new().prefix("modèle 1 ").tempdir().unwrap();
        fs::write(folder.path().join("config.json"), format!("{:#}", self.config)).unwrap();
        folder
    }

    fn save_tensors(&self, path: &Path, is_chosen: impl Fn(&str) -> bool) {
        let chosen = self.tensors.iter().filter(|(name, _)| is_chosen(name));
        let views = chosen.map(|(name, (dtype, shape, bytes))| {
            (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap())
        });
        fs::write(path, safetensors::serialize(views, None).unwrap()).unwrap();
    }
}

/// An error with its causes, and `FOLDER` in place of the folder's path.
pub fn message(error: &anyhow::Error, folder: &TempDir) -> String {
    let message = format!("{error:#}").replace(folder.path().to_str().unwrap(), "FOLDER");
    message.replace(std::path::MAIN_SEPARATOR, "/")
}

/// The program, which is above this test's folder in Cargo's, and in `../bin` in the GPU bundle.
pub fn program() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let above = test.ancestors().nth(2).unwrap();
    let name = format!("llama{}", std::env::consts::EXE_SUFFIX);
    let places = [above.join(&name), above.join("bin").join(&name)];
    places.into_iter().find(|path| path.is_file()).expect("the program was built with its tests")
}
