//! Compiles the kernels, or takes them from `kernels/generated` while that is up to date.

use cuda_build::{Build, Module};

/// Each type of weights, in Rust and in C++.
const ELEMENTS: [(&str, &str); 3] =
    [("bf16", "__nv_bfloat16"), ("f16", "__half"), ("f32", "float")];

/// Instantiates each template for each type. `embed<__half>` is named `embed_f16`.
fn module(file: &str, templates: &[&str]) -> Module {
    let mut module = Module::new(file);
    for template in templates {
        for (rust, cpp) in ELEMENTS {
            let instance = format!("{template}<{cpp}>");
            module = module.export(&instance).rename(&instance, format!("{template}_{rust}"));
        }
    }
    module
}

pub(crate) fn main() -> cuda_build::Result<()> {
    let attention = ["rotate_and_store", "causal_softmax", "attend", "merge_shares"];
    Build::new()
        // The matrix products take most of the time, so PTX for one old architecture serves every GPU.
        .archs(["sm_75"])
        .ptx_only(true)
        .cuda_major(12)
        .module(module("kernels/rows.cu", &["embed", "add_and_normalize", "swiglu"]))
        .module(module("kernels/attention.cu", &attention))
        .committed("kernels/generated")
        .compile()
}
