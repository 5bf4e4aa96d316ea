//! Attention over the key-value cache: by a kernel for one token, and by matrix products for several.

use anyhow::Result;
use cuda_core::{Buffer, GrowableBuffer, Stream};
use cuda_libs::{Matrix, MatrixMut, blas};

use crate::Element;
use crate::generated::attention::Heads;
use crate::kernels::Kernels;
use crate::sequence::Input;

/// Rows that are a multiple of this apart suit cuBLASLt's fastest kernels.
const ROW_ALIGNMENT: usize = 8;

impl Heads {
    /// The elements in a token's queries.
    pub(crate) fn query_row(self) -> usize {
        self.query as usize * self.width as usize
    }

    /// The elements in a position's keys and values.
    pub(crate) fn cache_row(self) -> usize {
        2 * self.key_value as usize * self.width as usize
    }
}

/// What each of the input's queries reads from a cache that already holds the input's own positions.
pub(crate) fn attend<T: Element>(
    stream: &Stream,
    kernels: &Kernels<T>,
    input: &Input,
    heads: Heads,
    queries: &Buffer<T>,
    cache: &GrowableBuffer<T>,
) -> Result<Buffer<T>> {
    if input.len() == 1 {
        return kernels.attend(stream, input, heads, queries, cache);
    }
    let (tokens, positions) = (input.len(), input.end());
    let (batch, width) = (heads.key_value as usize, heads.width as usize);
    let group = (heads.query / heads.key_value) as usize;

    // Each batch is over the key-value heads. They are strided views, so nothing is rearranged.
    let (cache_shape, cache_strides) = ([batch, positions, width], [width, heads.cache_row(), 1]);
    let keys = Matrix::batched_with_strides(cache, cache_shape, cache_strides)?;
    let values =
        Matrix::batched_with_strides(cache.slice(batch * width..)?, cache_shape, cache_strides)?;
    let (query_shape, query_strides) =
        ([batch, tokens, width], [group * width, heads.query_row(), 1]);
    let pitch = positions.next_multiple_of(ROW_ALIGNMENT);
    let (score_shape, score_strides) = ([batch, tokens, positions], [tokens * pitch, pitch, 1]);

    let mut products = stream.alloc::<f32>(batch * tokens * pitch)?;
    let mut attended = stream.alloc::<T>(queries.len())?;
    // A round takes one of the query heads that share each key-value head.
    for start in (0..group).map(|member| member * width) {
        let queries =
            Matrix::batched_with_strides(queries.slice(start..)?, query_shape, query_strides)?;
        let out = MatrixMut::batched_with_strides(&mut products, score_shape, score_strides)?;
        blas::matmul(stream, queries, keys.transposed(), out)?;

        let scale = 1.0 / (width as f32).sqrt();
        let weights = kernels.causal_softmax(stream, input, &products, pitch, scale)?;
        let weights = Matrix::batched_with_strides(&weights, score_shape, score_strides)?;
        let out = MatrixMut::batched_with_strides(
            attended.slice_mut(start..)?,
            query_shape,
            query_strides,
        )?;
        blas::matmul(stream, weights, values, out)?;
    }
    Ok(attended)
}
