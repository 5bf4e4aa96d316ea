//! The generator, and the checks of each fill.

use bytemuck::Pod;
use cuda_core::{Result, Stream, ViewMut};

use super::fill::{Distribution, Fill};
use super::{Bits, Continuous};
use crate::common::invalid;

/// A place in the sequence of 2⁶⁴ random 32-bit words that a seed stands for. The [module](super) has
/// an example.
///
/// Each fill moves the offset past the words that it uses. The numbers do not depend on the stream,
/// and fills on different streams do not wait for each other. A clone gives the same numbers again.
///
/// A captured fill moves the offset once. Its first replay gives what the fill would have given, and
/// each later one new numbers, which no other fill of that seed gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "curandGenerator_t")]
pub struct Generator {
    seed: u64,
    offset: u64,
}

impl Generator {
    /// The largest mean that [`poisson`](Self::poisson) takes.
    pub const MAX_LAMBDA: f64 = 1e9;

    /// The start of a seed's sequence. Different seeds give independent sequences.
    #[doc(alias = "curandCreateGenerator", alias = "curandSetPseudoRandomGeneratorSeed")]
    pub const fn new(seed: u64) -> Self {
        Self::with_offset(seed, 0)
    }

    /// A place in a seed's sequence, such as one that was saved from [`offset`](Self::offset).
    #[doc(alias = "curandSetGeneratorOffset")]
    pub const fn with_offset(seed: u64, offset: u64) -> Self {
        Self { seed, offset }
    }

    /// Its seed.
    pub const fn seed(&self) -> u64 {
        self.seed
    }

    /// How many words of the sequence lie behind it.
    pub const fn offset(&self) -> u64 {
        self.offset
    }

    /// Fills the output with the words themselves. A `u64` takes two, the low one first.
    #[doc(alias = "curandGenerate")]
    pub fn bits<'a, T: Bits>(
        &mut self,
        stream: &Stream,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.fill::<u32>(stream, output.into().cast()?, Distribution::Bits, [0.0; 2])
    }

    /// Fills the output with numbers that are uniform over (0, 1]: 1 can come up, and 0 cannot.
    #[doc(alias = "curandGenerateUniform", alias = "curandGenerateUniformDouble")]
    pub fn uniform<'a, T: Continuous>(
        &mut self,
        stream: &Stream,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.fill(stream, output.into(), Distribution::Uniform, [0.0; 2])
    }

    /// Fills the output from a normal distribution. The mean and the standard deviation must be
    /// finite, and the deviation not negative.
    #[doc(alias = "curandGenerateNormal", alias = "curandGenerateNormalDouble")]
    pub fn normal<'a, T: Continuous>(
        &mut self,
        stream: &Stream,
        output: impl Into<ViewMut<'a, T>>,
        mean: T::Parameter,
        deviation: T::Parameter,
    ) -> Result<()> {
        let parameters = check_normal(mean.into(), deviation.into())?;
        self.fill(stream, output.into(), Distribution::Normal, parameters)
    }

    /// Fills the output with the exponentials of what [`normal`](Self::normal) would give.
    #[doc(alias = "curandGenerateLogNormal", alias = "curandGenerateLogNormalDouble")]
    pub fn log_normal<'a, T: Continuous>(
        &mut self,
        stream: &Stream,
        output: impl Into<ViewMut<'a, T>>,
        mean: T::Parameter,
        deviation: T::Parameter,
    ) -> Result<()> {
        let parameters = check_normal(mean.into(), deviation.into())?;
        self.fill(stream, output.into(), Distribution::LogNormal, parameters)
    }

    /// Fills the output from a Poisson distribution whose mean is `lambda`, from 0 to
    /// [`MAX_LAMBDA`](Self::MAX_LAMBDA).
    #[doc(alias = "curandGeneratePoisson")]
    pub fn poisson<'a>(
        &mut self,
        stream: &Stream,
        output: impl Into<ViewMut<'a, u32>>,
        lambda: f64,
    ) -> Result<()> {
        if !(0.0..=Self::MAX_LAMBDA).contains(&lambda) {
            let message = format!("lambda is {lambda}, and must be from 0 to {}", Self::MAX_LAMBDA);
            return Err(invalid(message).with_advice(
                "for a larger one, use `normal` with that mean and its root as deviation",
            ));
        }
        self.fill(stream, output.into(), Distribution::Poisson, [lambda, 0.0])
    }

    fn fill<T: Pod>(
        &mut self,
        stream: &Stream,
        output: ViewMut<'_, T>,
        distribution: Distribution,
        parameters: [f64; 2],
    ) -> Result<()> {
        let words_per_element = (size_of::<T>() / size_of::<u32>()) as u64;
        let fill = Fill { distribution, parameters, words_per_element };
        self.offset = fill.queue(stream, self.seed, self.offset, output.cast()?)?;
        Ok(())
    }
}

fn check_normal(mean: f64, deviation: f64) -> Result<[f64; 2]> {
    if !mean.is_finite() {
        return Err(invalid(format!("the mean is {mean}, and must be finite")));
    }
    if !(0.0..f64::INFINITY).contains(&deviation) {
        let rule = "must be finite and not negative";
        return Err(invalid(format!("the standard deviation is {deviation}, and {rule}")));
    }
    Ok([mean, deviation])
}
