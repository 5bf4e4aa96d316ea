//! Which words of the sequence a fill uses, and launching the kernel of kernels.cu that makes it.

use cuda_core::arguments::Nullable;
use cuda_core::{LaunchConfig, Result, Stream, ViewMut};

use crate::common::invalid;
use crate::common::shipped::ShippedKernels;

/// How many words one run of Philox gives.
const WORDS_PER_BLOCK: u64 = 4;

static KERNELS: ShippedKernels = ShippedKernels::new(|()| include_str!("kernels.ptx").into());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Distribution {
    Bits,
    Uniform,
    Normal,
    LogNormal,
    Poisson,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Fill {
    pub(super) distribution: Distribution,
    /// The mean and the standard deviation, where the distribution has them.
    pub(super) parameters: [f64; 2],
    /// 1, or for `f64` 2.
    pub(super) words_per_element: u64,
}

impl Fill {
    fn kernel_name(self) -> &'static str {
        match (self.distribution, self.words_per_element) {
            (Distribution::Bits, _) => "rand_bits",
            (Distribution::Poisson, _) => "rand_poisson",
            (Distribution::Uniform, 1) => "rand_uniform_f32",
            (Distribution::Uniform, _) => "rand_uniform_f64",
            (Distribution::Normal, 1) => "rand_normal_f32",
            (Distribution::Normal, _) => "rand_normal_f64",
            (Distribution::LogNormal, 1) => "rand_log_normal_f32",
            (Distribution::LogNormal, _) => "rand_log_normal_f64",
        }
    }

    /// The first word of a fill that has `words` words of output, and the one after its last.
    ///
    /// An `f64` and a pair of normal numbers each take whole, aligned words, which no other fill shares.
    fn span(self, offset: u64, words: u64) -> Option<(u64, u64)> {
        let is_paired = matches!(self.distribution, Distribution::Normal | Distribution::LogNormal);
        let unit = self.words_per_element * if is_paired { 2 } else { 1 };
        let start = offset.checked_next_multiple_of(unit)?;
        Some((start, start.checked_add(words.next_multiple_of(unit))?))
    }

    /// Queues it from a seed and an offset, and gives the offset after it.
    pub(super) fn queue(
        self,
        stream: &Stream,
        seed: u64,
        offset: u64,
        output: ViewMut<'_, u32>,
    ) -> Result<u64> {
        if output.is_empty() {
            return Ok(offset);
        }
        let words = output.len() as u64;
        let len = words / self.words_per_element;
        let (start, end) = self.span(offset, words).ok_or_else(|| {
            invalid(format!("{len} numbers from the offset {offset} pass the end of the sequence"))
                .with_advice("use a lower offset, or another seed")
        })?;
        let threads = match self.distribution {
            Distribution::Poisson => len,
            _ => (start % WORDS_PER_BLOCK + words).div_ceil(WORDS_PER_BLOCK),
        };
        let device = stream.device();
        let kernel = KERNELS.get(device, self.kernel_name())?;
        // A capture's own stream would record the zeroing, and so start again at each replay.
        let mut replays =
            stream.is_capturing().then(|| device.stream()?.zeros::<u64>(1)).transpose()?;
        let [a, b] = self.parameters.map(f64::to_bits);
        let arguments = (output, Nullable(replays.as_ref()), [len, seed, start, a, b]);
        // SAFETY: these are the kernel's parameters. It writes `len` elements, for which the view's
        // type was aligned, and reads one count of replays.
        unsafe {
            crate::common::launch(
                stream,
                &kernel,
                LaunchConfig::for_len(threads as usize),
                arguments,
            )
        }?;
        if let Some(replays) = &mut replays {
            let count = KERNELS.get(device, "rand_count_replay")?;
            // SAFETY: its one thread changes the one count.
            unsafe { crate::common::launch(stream, &count, LaunchConfig::new(1, 1), (replays,)) }?;
        }
        Ok(end)
    }
}
