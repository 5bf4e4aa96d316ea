//! What a fill makes, and which words of the generator's sequence it makes it from.

use bytemuck::Pod;
use cuda_core::Result;

use crate::common::invalid;

/// cuRAND's Philox runs 65,536 counters side by side, and each step of them all gives this many words.
const WORDS_PER_STEP: u64 = 1 << 18;

/// `f32` or `f64`.
pub trait Float: Pod + Into<f64> + sealed::Sealed {}

/// `u32` or `u64`.
pub trait Bits: Pod + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
    impl Sealed for u32 {}
    impl Sealed for u64 {}
}

impl Float for f32 {}
impl Float for f64 {}
impl Bits for u32 {}
impl Bits for u64 {}

#[derive(Clone, Copy, Debug)]
pub(super) enum Distribution {
    Bits,
    Uniform,
    Normal { mean: f64, deviation: f64 },
    LogNormal { mean: f64, deviation: f64 },
    Poisson { lambda: f64 },
}

/// A distribution over elements of 4 bytes, or of 8.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fill {
    pub(super) distribution: Distribution,
    pub(super) is_double: bool,
}

impl Fill {
    pub(super) fn of<T>(distribution: Distribution) -> Self {
        Self { distribution, is_double: size_of::<T>() == size_of::<f64>() }
    }

    pub(super) fn element_bytes(self) -> usize {
        if self.is_double { size_of::<f64>() } else { size_of::<u32>() }
    }

    /// Whether each two elements come from the same words, by the Box-Muller transform.
    pub(super) fn makes_pairs(self) -> bool {
        matches!(self.distribution, Distribution::Normal { .. } | Distribution::LogNormal { .. })
    }

    /// The offset to give cuRAND for `len` elements from `offset` on, and one past all the words that
    /// it then uses.
    ///
    /// cuRAND itself advances by one for each `f64`, which takes two words, half of them from the next
    /// step. A later fill from there would be made of the same bits.
    pub(super) fn span(self, offset: u64, len: usize) -> Result<(u64, u64)> {
        let multiple = if self.makes_pairs() { 2 } else { 1 };
        let span = || {
            let start = offset.checked_next_multiple_of(multiple)?;
            let len = (len as u64).next_multiple_of(multiple);
            let words = match self.is_double {
                true => (2 * len.div_ceil(WORDS_PER_STEP) + 1) * WORDS_PER_STEP,
                false => len,
            };
            Some((start, start.checked_add(words)?))
        };
        span().ok_or_else(|| {
            invalid(format!("{len} numbers from the offset {offset} pass the end of the sequence"))
                .advise("use a lower offset, or another seed")
        })
    }
}
