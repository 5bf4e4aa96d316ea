//! Launching the kernels that copy and scale an array before or after cuFFT.

use bytemuck::Pod;
use cuda_core::{Kernel, LaunchConfig, Result, Stream, View, ViewMut};

use super::Precision;
use super::geometry::{Geometry, INPUT, Kind, Side};
use super::transform::MOST_AXES;
use crate::common::shipped::ShippedKernels;

static KERNELS: ShippedKernels = ShippedKernels::new(|()| include_str!("kernels.ptx").into());

/// What each thread of `fft_scale` takes, and so the alignment that it needs.
const SCALE_BYTES: usize = 16;
/// From this size on, `fft_scale` and then `fft_copy` over the mirrored planes beat `fft_copy` alone,
/// which spends more on its indices than on its data.
const TWO_KERNEL_BYTES: usize = 16 << 20;

/// `Role` in kernels.cu.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Batch,
    Transformed,
    Halved,
}

#[derive(Clone, Copy, Default)]
struct Step {
    size: usize,
    from: usize,
    to: usize,
    role: Role,
}

/// One pass over the input or the output of a transform.
///
/// A pass over the input of a complex-to-real transform also makes it symmetric. cuFFT's result is
/// undefined for a spectrum that no real signal has, where SciPy drops the part that is in excess.
pub(super) struct Pass {
    precision: Precision,
    is_complex: bool,
    /// Innermost first.
    steps: [Step; MOST_AXES],
    rank: usize,
    nyquist: usize,
}

impl Pass {
    /// A pass that reads one side as it lies in `from`, and writes it as it lies in `to`.
    pub(super) fn new(precision: Precision, side: Side, from: &Geometry, to: &Geometry) -> Self {
        let makes_symmetric = from.kind == Kind::ComplexToReal && side == INPUT;
        let mut steps = [Step::default(); MOST_AXES];
        for (at, step) in steps[..from.rank].iter_mut().enumerate() {
            let role = match at {
                _ if !makes_symmetric || at < from.batch_rank => Role::Batch,
                _ if at < from.rank - 1 => Role::Transformed,
                _ => Role::Halved,
            };
            let [from_stride, to_stride] = [from, to].map(|each| each.axes()[at].strides[side]);
            *step = Step { size: from.size(at, side), from: from_stride, to: to_stride, role };
        }
        steps[..from.rank].sort_unstable_by_key(|step| step.to);
        let mut rank = 1;
        for at in 1..from.rank {
            let (inner, outer) = (steps[rank - 1], steps[at]);
            let continues =
                outer.from == inner.from * inner.size && outer.to == inner.to * inner.size;
            if continues && inner.role == Role::Batch && outer.role == Role::Batch {
                steps[rank - 1].size *= outer.size;
            } else {
                steps[rank] = outer;
                rank += 1;
            }
        }
        let len = from.axes()[from.rank - 1].len;
        let nyquist = if len.is_multiple_of(2) { len / 2 } else { 0 };
        Self { precision, is_complex: from.kind.is_complex(side), steps, rank, nyquist }
    }

    /// Copies and scales an array, or with no `source` scales it where it lies.
    ///
    /// # Safety
    ///
    /// Each view must hold its layout, and the destination's must not overlap itself. With no
    /// `source`, both layouts must be the same.
    pub(super) unsafe fn run(
        mut self,
        stream: &Stream,
        mut source: Option<View<'_, u8>>,
        mut destination: ViewMut<'_, u8>,
        mut factor: f64,
    ) -> Result<()> {
        let [copy, scale] = match self.precision {
            Precision::Single => ["fft_copy_f32", "fft_scale_f32"],
            Precision::Double => ["fft_copy_f64", "fft_scale_f64"],
        };
        let from = source.map_or(destination.address(), |source| source.address());
        let address_bits = from | destination.address();
        let makes_symmetric = self.steps[..self.rank].iter().any(|step| step.role == Role::Halved);
        let contiguous = self.contiguous_numbers().filter(|numbers| {
            address_bits.is_multiple_of(SCALE_BYTES as u64)
                && (!makes_symmetric || numbers * self.precision.bytes() >= TWO_KERNEL_BYTES)
        });
        if let Some(numbers) = contiguous.filter(|_| source.is_some() || factor != 1.0) {
            let kernel = KERNELS.get(stream.device(), scale)?;
            let threads = (numbers * self.precision.bytes()).div_ceil(SCALE_BYTES);
            let config = LaunchConfig::for_len(threads);
            // SAFETY: these are the kernel's parameters, and both arrays have that many numbers.
            unsafe {
                launch(stream, &kernel, config, (source, &mut destination), factor, numbers)
            }?;
            (source, factor) = (None, 1.0);
        }
        if source.is_none() && factor == 1.0 {
            if !makes_symmetric {
                return Ok(());
            }
            self.keep_only_mirrored_planes();
        }
        let kernel = KERNELS.get(stream.device(), copy)?;
        let (config, walk) = self.walk(address_bits);
        // SAFETY: these are the kernel's parameters, and the caller vouches for the layouts. In place,
        // each element is read and written by one thread.
        unsafe { launch(stream, &kernel, config, (source, &mut destination), factor, walk) }
    }

    /// How many real numbers there are, if both layouts are the same and have no gaps.
    fn contiguous_numbers(&self) -> Option<usize> {
        let mut steps = self.steps[..self.rank].iter().filter(|step| step.size > 1);
        let elements = steps.try_fold(1, |covered, step| {
            (step.from == covered && step.to == covered).then_some(covered * step.size)
        });
        Some(elements? << u8::from(self.is_complex))
    }

    /// Narrows the halved axis to its zero and Nyquist frequencies.
    fn keep_only_mirrored_planes(&mut self) {
        let nyquist = self.nyquist;
        self.nyquist = nyquist.min(1);
        for step in self.steps[..self.rank].iter_mut().filter(|step| step.role == Role::Halved) {
            step.size = self.nyquist + 1;
            step.from *= nyquist;
            step.to *= nyquist;
        }
    }

    /// The launch's size, and `Walk` in kernels.cu, whose head has as many words as an `Axis`.
    fn walk(&self, address_bits: u64) -> (LaunchConfig, [[usize; 5]; 1 + MOST_AXES]) {
        let steps = &self.steps[..self.rank];
        let count = steps.iter().map(|step| step.size).product();
        let is_aligned = address_bits.is_multiple_of(2 * self.precision.bytes() as u64);
        let mut walk = [[0; 5]; 1 + MOST_AXES];
        walk[0] = [count, self.rank, self.is_complex.into(), is_aligned.into(), self.nyquist];
        for (words, step) in walk[1..].iter_mut().zip(steps) {
            *words = [step.size, usize::MAX / step.size, step.from, step.to, step.role as usize];
        }
        (LaunchConfig::for_len(count), walk)
    }
}

/// # Safety
///
/// As for any launch. The kernel takes a source, a destination, a factor and `last`.
unsafe fn launch(
    stream: &Stream,
    kernel: &Kernel,
    config: LaunchConfig,
    (source, destination): (Option<View<'_, u8>>, &mut ViewMut<'_, u8>),
    factor: f64,
    last: impl Pod,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        match source {
            Some(source) => {
                crate::common::launch(stream, kernel, config, (source, destination, factor, last))
            }
            None => crate::common::launch(
                stream,
                kernel,
                config,
                (destination.address(), destination, factor, last),
            ),
        }
    }
}
