//! What a user says about a transform: its shape, axes, strides and normalization.

use std::fmt;

use cuda_core::Result;

use crate::common::invalid;

/// The most axes that an array can have. `Walk` in kernels.cu has room for as many.
pub(super) const MOST_AXES: usize = 8;
/// The most axes that cuFFT transforms at once.
pub(super) const MOST_TRANSFORMED: usize = 3;

/// Which direction divides by `n`, the product of the transformed axes' lengths. The first three
/// are SciPy's `norm`, and with each of them the inverse undoes the forward transform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Normalization {
    /// The inverse transform divides by `n`.
    #[default]
    Backward,
    /// Both divide by `√n`, which keeps the sum of squares.
    #[doc(alias = "ortho")]
    Orthonormal,
    /// The forward transform divides by `n`.
    Forward,
    /// Neither does, as in cuFFT and FFTW, so a round trip multiplies by `n`. It saves a pass over
    /// the data.
    None,
}

/// The shape of a signal, the axes to transform, and where the signal and its spectrum lie.
///
/// It is a plain value that serves both directions and every element type.
///
/// ```
/// use cuda_libs::fft::{Normalization, Transform};
///
/// // 32 images of 480 by 640, each transformed on its own.
/// let images = Transform::along(&[32, 480, 640], &[1, 2])?.normalization(Normalization::Orthonormal);
/// assert_eq!(images.half_spectrum_shape(), [32, 480, 321]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct Transform {
    pub(super) rank: usize,
    pub(super) shape: [usize; MOST_AXES],
    pub(super) is_transformed: [bool; MOST_AXES],
    /// The axis of which a real transform keeps only the frequencies that are not negative.
    pub(super) halved: usize,
    pub(super) signal_strides: Option<[usize; MOST_AXES]>,
    pub(super) spectrum_strides: Option<[usize; MOST_AXES]>,
    pub(super) normalization: Normalization,
}

impl Transform {
    /// A transform along every axis of a row-major signal.
    ///
    /// # Errors
    ///
    /// `InvalidInput` unless there are 1 to 3 axes.
    #[doc(alias = "fftn", alias = "fft2")]
    pub fn new(shape: &[usize]) -> Result<Self> {
        check_transformed_count(shape.len())?;
        Self::along(shape, &[0, 1, 2][..shape.len()])
    }

    /// A transform along 1 to 3 of a row-major signal's axes. The others are batches. A real
    /// transform halves the last one in `axes`.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the shape has more than 8 axes or too many elements to address, or `axes`
    /// has none, more than 3, one that the shape lacks, or one twice.
    #[doc(alias = "cufftPlanMany", alias = "batch")]
    pub fn along(shape: &[usize], axes: &[usize]) -> Result<Self> {
        let rank = shape.len();
        if rank > MOST_AXES {
            return Err(invalid(format!("the shape has {rank} axes, but the most is {MOST_AXES}"))
                .with_advice("merge neighbouring batch axes"));
        }
        check_transformed_count(axes.len())?;
        // This leaves room for the bytes of a `Complex<f64>`, so no packed size or stride overflows.
        let bytes = shape.iter().try_fold(32_usize, |bytes, &size| bytes.checked_mul(size.max(1)));
        if bytes.is_none() {
            return Err(invalid(format!(
                "the shape {shape:?} has more elements than can be addressed"
            )));
        }
        let mut transform = Self {
            rank,
            shape: [1; MOST_AXES],
            is_transformed: [false; MOST_AXES],
            halved: 0,
            signal_strides: None,
            spectrum_strides: None,
            normalization: Normalization::default(),
        };
        transform.shape[..rank].copy_from_slice(shape);
        for &axis in axes {
            if axis >= rank {
                return Err(invalid(format!("the shape {shape:?} has no axis {axis}"))
                    .with_advice("count axes from 0, outermost first"));
            }
            if std::mem::replace(&mut transform.is_transformed[axis], true) {
                return Err(invalid(format!("the axes {axes:?} name axis {axis} twice")));
            }
            transform.halved = axis;
        }
        Ok(transform)
    }

    /// Sets which direction is scaled.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// Sets the distance along each axis from one of the signal's elements to the next, in elements.
    ///
    /// # Errors
    ///
    /// `InvalidInput` unless there is one for each axis.
    pub fn signal_strides(self, strides: &[usize]) -> Result<Self> {
        Ok(Self { signal_strides: Some(self.one_for_each_axis("signal", strides)?), ..self })
    }

    /// As [`signal_strides`](Self::signal_strides), for the spectrum's complex elements.
    pub fn spectrum_strides(self, strides: &[usize]) -> Result<Self> {
        Ok(Self { spectrum_strides: Some(self.one_for_each_axis("spectrum", strides)?), ..self })
    }

    /// The shape of the signal, and of a complex signal's spectrum.
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    /// The shape of a real signal's spectrum, in which the last transformed axis has `n / 2 + 1`
    /// elements in place of `n`.
    pub fn half_spectrum_shape(&self) -> Vec<usize> {
        self.halved_shape()[..self.rank].to_vec()
    }

    /// The number of elements in a real signal's spectrum.
    pub fn half_spectrum_len(&self) -> usize {
        self.halved_shape().iter().product()
    }

    pub(super) fn halved_shape(&self) -> [usize; MOST_AXES] {
        let mut shape = self.shape;
        if shape[self.halved] > 0 {
            shape[self.halved] = shape[self.halved] / 2 + 1;
        }
        shape
    }

    fn one_for_each_axis(&self, operand: &str, given: &[usize]) -> Result<[usize; MOST_AXES]> {
        if given.len() != self.rank {
            return Err(invalid(format!(
                "the {operand} has the strides {given:?}, but the shape {:?} has {} axes",
                self.shape(),
                self.rank
            ))
            .with_advice("give a stride for each axis, batches too"));
        }
        let mut strides = [0; MOST_AXES];
        strides[..self.rank].copy_from_slice(given);
        Ok(strides)
    }
}

fn check_transformed_count(count: usize) -> Result<()> {
    if (1..=MOST_TRANSFORMED).contains(&count) {
        return Ok(());
    }
    Err(invalid(format!("a transform runs along 1 to {MOST_TRANSFORMED} axes, not {count}"))
        .with_advice(
            "choose the axes with `Transform::along`, and transform any others in a second call",
        ))
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = (0..self.rank).filter(|&at| self.is_transformed[at] && at != self.halved);
        f.debug_struct("Transform")
            .field("shape", &self.shape())
            .field("axes", &others.chain([self.halved]).collect::<Vec<_>>())
            .field("signal_strides", &self.signal_strides.as_ref().map(|all| &all[..self.rank]))
            .field("spectrum_strides", &self.spectrum_strides.as_ref().map(|all| &all[..self.rank]))
            .field("normalization", &self.normalization)
            .finish()
    }
}
