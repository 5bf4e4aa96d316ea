//! The types that a model can run in, each with its instances of the kernels.

use cuda_core::{CppType, Device, Result};
use cuda_libs::blas::{self, Product};
use half::{bf16, f16};

use crate::Precision;
use crate::generated::{attention, rows};
use crate::kernels::Kernels;

/// The type of a model's weights and cache, and of what goes into its matrix products.
pub trait Element: CppType + blas::Element + Product<Self, Self> + Product<Self, f32> {
    /// The same type as a value.
    const PRECISION: Precision;

    /// Loads the kernels for this type.
    fn load_kernels(device: &Device) -> Result<Kernels<Self>>;
}

macro_rules! element {
    (
        $type:ty, $precision:ident,
        rows: [$embed:ident, $normalize:ident, $swiglu:ident],
        attention: [$rotate:ident, $softmax:ident, $attend:ident, $merge:ident]
    ) => {
        impl Element for $type {
            const PRECISION: Precision = Precision::$precision;

            fn load_kernels(device: &Device) -> Result<Kernels<Self>> {
                let rows = rows::Module::load(device)?;
                let attention = attention::Module::load(device)?;
                Ok(Kernels {
                    embed: rows.$embed,
                    add_and_normalize: rows.$normalize,
                    swiglu: rows.$swiglu,
                    argmax: rows.argmax,
                    rotate_and_store: attention.$rotate,
                    causal_softmax: attention.$softmax,
                    attend: attention.$attend,
                    merge_shares: attention.$merge,
                })
            }
        }
    };
}

element! {
    bf16, Bf16,
    rows: [embed_bf16, add_and_normalize_bf16, swiglu_bf16],
    attention: [rotate_and_store_bf16, causal_softmax_bf16, attend_bf16, merge_shares_bf16]
}

element! {
    f16, F16,
    rows: [embed_f16, add_and_normalize_f16, swiglu_f16],
    attention: [rotate_and_store_f16, causal_softmax_f16, attend_f16, merge_shares_f16]
}

element! {
    f32, F32,
    rows: [embed_f32, add_and_normalize_f32, swiglu_f32],
    attention: [rotate_and_store_f32, causal_softmax_f32, attend_f32, merge_shares_f32]
}
