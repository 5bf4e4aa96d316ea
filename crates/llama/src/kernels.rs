//! The launches of this program's own kernels. Each checks the lengths that its kernel relies on.

use anyhow::{Result, ensure};
use cuda_core::{Buffer, GrowableBuffer, Kernel, LaunchConfig, Stream, View, ViewMut};

use crate::Element;
use crate::generated::attention::Heads;
use crate::sequence::Input;

/// The threads in a block whose threads are independent, or that reduce a row of attention.
const BLOCK: u32 = 256;

/// The threads in a block that a decoding step waits for alone.
const LARGEST_BLOCK: u32 = 1024;

/// `ATTEND_WARPS * WARP` in `attention.cu`.
const ATTEND_BLOCK: u32 = 256;

/// How many blocks divide the positions of one head between them, so that a lone token fills a device.
const ATTEND_SHARES: u32 = 16;

/// What [`Kernels::argmax`] writes if a logit is infinite or NaN.
pub const NOT_FINITE: u32 = u32::MAX;

/// The kernels for weights of type `T`. The generated modules have the same types, so rustc checks these.
#[derive(Debug)]
#[allow(clippy::type_complexity, reason = "they are the C++ signatures")]
pub struct Kernels<T> {
    pub(crate) embed: Kernel<fn(*const u32, *const T, *mut f32, u32)>,
    pub(crate) add_and_normalize: Kernel<fn(*const f32, *const T, *mut f32, *mut T, u32, f32)>,
    pub(crate) swiglu: Kernel<fn(*const f32, *mut T, u32)>,
    pub(crate) argmax: Kernel<fn(*const f32, *mut u32, u32)>,
    pub(crate) rotate_and_store:
        Kernel<fn(*const u32, *const f32, *const f32, *mut T, *mut T, Heads)>,
    pub(crate) causal_softmax: Kernel<fn(*const f32, *mut T, u32, u32, f32)>,
    pub(crate) attend: Kernel<fn(*const u32, *const T, *const T, *mut f32, Heads)>,
    pub(crate) merge_shares: Kernel<fn(*const f32, *mut T, u32)>,
}

impl<T: Element> Kernels<T> {
    /// The row of `table` for each token of the input.
    pub(crate) fn embed(
        &self,
        stream: &Stream,
        input: &Input,
        table: &Buffer<T>,
        width: usize,
    ) -> Result<Buffer<f32>> {
        let mut rows = stream.alloc(input.len() * width)?;
        let config = by_column_and_token(width, input.len())?;
        // SAFETY: an `Input` holds only ids of the model's table, and `rows` has a row for each.
        unsafe {
            stream.launch(
                &self.embed,
                config,
                (input.tokens()?, table, &mut rows, u32::try_from(width)?),
            )
        }?;
        Ok(rows)
    }

    /// Adds `update` to `residual`, and gives each row of the sum normalized and scaled by `weight`.
    pub(crate) fn add_and_normalize(
        &self,
        stream: &Stream,
        update: View<'_, f32>,
        weight: &Buffer<T>,
        residual: ViewMut<'_, f32>,
        epsilon: f32,
    ) -> Result<Buffer<T>> {
        ensure!(update.len() == residual.len());
        let mut normalized = stream.alloc(update.len())?;
        let config = LaunchConfig::new(u32::try_from(update.len() / weight.len())?, LARGEST_BLOCK);
        let arguments =
            (update, weight, residual, &mut normalized, u32::try_from(weight.len())?, epsilon);
        // SAFETY: each block stays in one row as long as `weight`, of three buffers of one length.
        unsafe { stream.launch(&self.add_and_normalize, config, arguments) }?;
        Ok(normalized)
    }

    /// SiLU(gate) × up, where a row of `gate_up` is `width` of each.
    pub(crate) fn swiglu(
        &self,
        stream: &Stream,
        gate_up: &Buffer<f32>,
        width: usize,
    ) -> Result<Buffer<T>> {
        let mut activated = stream.alloc(gate_up.len() / 2)?;
        let config = by_column_and_token(width, activated.len() / width)?;
        // SAFETY: the grid has the rows of `activated`, and `gate_up` is twice as long.
        unsafe {
            stream.launch(&self.swiglu, config, (gate_up, &mut activated, u32::try_from(width)?))
        }?;
        Ok(activated)
    }

    /// Writes the index of the greatest logit, or [`NOT_FINITE`].
    pub(crate) fn argmax(
        &self,
        stream: &Stream,
        logits: &Buffer<f32>,
        token: &mut Buffer<u32>,
    ) -> Result<()> {
        ensure!(token.len() == 1);
        let arguments = (logits, token, u32::try_from(logits.len())?);
        // SAFETY: the kernel reads that many logits, and writes one token.
        Ok(unsafe { stream.launch(&self.argmax, LaunchConfig::new(1, LARGEST_BLOCK), arguments) }?)
    }

    /// Puts the input's rotated keys and its values in the cache, and gives its rotated queries.
    pub(crate) fn rotate_and_store(
        &self,
        stream: &Stream,
        input: &Input,
        heads: Heads,
        frequencies: &Buffer<f32>,
        qkv: &Buffer<f32>,
        cache: &mut GrowableBuffer<T>,
    ) -> Result<Buffer<T>> {
        ensure!(frequencies.len() * 2 == heads.width as usize);
        ensure!(qkv.len() == input.len() * (heads.query_row() + heads.cache_row()));
        ensure!(cache.len() >= input.end() * heads.cache_row());
        let mut queries = stream.alloc(input.len() * heads.query_row())?;
        let grid = (heads.query + 2 * heads.key_value, u32::try_from(input.len())?);
        let config = LaunchConfig::new(grid, heads.width / 2);
        let arguments = (input.position()?, frequencies, qkv, &mut queries, cache, heads);
        // SAFETY: the lengths are checked for the input's position. Before a replay with a later
        // one, `Sequence::queue_piece` grows the cache, which does not move.
        unsafe { stream.launch(&self.rotate_and_store, config, arguments) }?;
        Ok(queries)
    }

    /// Turns query-key products of `[heads, the input's tokens, pitch]` into attention's weights.
    pub(crate) fn causal_softmax(
        &self,
        stream: &Stream,
        input: &Input,
        products: &Buffer<f32>,
        pitch: usize,
        scale: f32,
    ) -> Result<Buffer<T>> {
        ensure!(input.end() <= pitch);
        let mut weights = stream.alloc(products.len())?;
        let heads = products.len() / (input.len() * pitch);
        let config = LaunchConfig::new((u32::try_from(heads)?, u32::try_from(input.len())?), BLOCK);
        let arguments =
            (products, &mut weights, u32::try_from(input.start())?, u32::try_from(pitch)?, scale);
        // SAFETY: each block stays in one row of both buffers, as no position reaches the pitch.
        unsafe { stream.launch(&self.causal_softmax, config, arguments) }?;
        Ok(weights)
    }

    /// A lone token's attention to the cache. It reads the position on the device, so it can be replayed.
    pub(crate) fn attend(
        &self,
        stream: &Stream,
        input: &Input,
        heads: Heads,
        queries: &Buffer<T>,
        cache: &GrowableBuffer<T>,
    ) -> Result<Buffer<T>> {
        ensure!(queries.len() == heads.query_row() && heads.width <= ATTEND_BLOCK);
        ensure!(heads.query % heads.key_value == 0);
        ensure!(cache.len() >= input.end() * heads.cache_row());
        let shares = (heads.query * ATTEND_SHARES) as usize;
        let mut partial = stream.alloc(shares * (heads.width as usize + 2))?;
        let config = LaunchConfig::new((heads.query, ATTEND_SHARES), ATTEND_BLOCK);
        // SAFETY: each block writes `width + 2` floats. It reads the cache up to the position,
        // which is in bounds as in `rotate_and_store`.
        unsafe {
            stream.launch(
                &self.attend,
                config,
                (input.position()?, queries, cache, &mut partial, heads),
            )
        }?;

        let mut attended = stream.alloc(queries.len())?;
        let config = LaunchConfig::new(heads.query, heads.width);
        // SAFETY: each block reads its head's shares, and writes that head.
        unsafe {
            stream.launch(&self.merge_shares, config, (&partial, &mut attended, ATTEND_SHARES))
        }?;
        Ok(attended)
    }
}

/// A thread for each column of each token's row.
fn by_column_and_token(width: usize, tokens: usize) -> Result<LaunchConfig> {
    let grid = (u32::try_from(width)?.div_ceil(BLOCK), u32::try_from(tokens)?);
    Ok(LaunchConfig::new(grid, BLOCK))
}
