//! Compiles the kernels, or takes them from `kernels/generated` while that is up to date.

use cuda_build::{Build, Module};

pub(crate) fn main() -> cuda_build::Result<()> {
    let sum = Module::new("kernels/sum.cu").export("sum<float>").export("sum<__nv_bfloat16>");
    Build::new()
        .archs(["sm_75", "sm_80", "sm_90"])
        .file("kernels/saxpy.cu")
        .module(sum.rename("sum<__nv_bfloat16>", "sum_bf16"))
        .module(Module::new("kernels/particles.cu").link("kernels/forces.cu"))
        .rust_type("Particle", "crate::Particle")
        .committed("kernels/generated")
        .compile()
}
