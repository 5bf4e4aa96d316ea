//! A tensor's bytes in a mapped file.

use std::borrow::Cow;
use std::ops::Range;

use half::{bf16, f16};
use safetensors::Dtype;

/// A type that weights are stored or run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// bfloat16
    Bf16,
    /// IEEE half precision
    F16,
    /// IEEE single precision
    F32,
}

impl Precision {
    pub(super) fn of(dtype: Dtype) -> Option<Self> {
        match dtype {
            Dtype::BF16 => Some(Self::Bf16),
            Dtype::F16 => Some(Self::F16),
            Dtype::F32 => Some(Self::F32),
            _ => None,
        }
    }

    fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }

    fn decode(self, bytes: &[u8]) -> f32 {
        match self {
            Self::Bf16 => bytemuck::pod_read_unaligned::<bf16>(bytes).to_f32(),
            Self::F16 => bytemuck::pod_read_unaligned::<f16>(bytes).to_f32(),
            Self::F32 => bytemuck::pod_read_unaligned(bytes),
        }
    }

    fn encode(self, value: f32, bytes: &mut Vec<u8>) {
        match self {
            Self::Bf16 => bytes.extend(bf16::from_f32(value).to_le_bytes()),
            Self::F16 => bytes.extend(f16::from_f32(value).to_le_bytes()),
            Self::F32 => bytes.extend(value.to_le_bytes()),
        }
    }
}

/// A row-major tensor. It stays bytes, since older files do not align their tensors.
pub(crate) struct Tensor<'a> {
    pub precision: Precision,
    pub shape: Vec<usize>,
    pub bytes: &'a [u8],
}

impl<'a> Tensor<'a> {
    /// The elements in a precision, which are copied only if they are stored in another.
    pub fn bytes_as(&self, precision: Precision) -> Cow<'a, [u8]> {
        if precision == self.precision {
            return Cow::Borrowed(self.bytes);
        }
        let elements = self.bytes.chunks_exact(self.precision.size());
        let mut converted = Vec::with_capacity(elements.len() * precision.size());
        elements.for_each(|bytes| precision.encode(self.precision.decode(bytes), &mut converted));
        Cow::Owned(converted)
    }

    /// Some of a matrix's rows.
    pub fn rows(&self, rows: &Range<usize>) -> Self {
        let row_bytes = self.shape[1] * self.precision.size();
        let bytes = &self.bytes[rows.start * row_bytes..rows.end * row_bytes];
        Self { precision: self.precision, shape: vec![rows.len(), self.shape[1]], bytes }
    }
}
