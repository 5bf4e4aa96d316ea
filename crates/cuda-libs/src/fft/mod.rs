//! Fast Fourier transforms along 1 to 3 axes, by cuFFT.
//!
//! A [`Transform`] describes a *signal* and its *spectrum*. The forward transform has the sign
//! `exp(-2πi jk / n)`, and by default the inverse undoes it, as in SciPy.
//!
//! ```no_run
//! use cuda_libs::fft::{self, Complex, Transform};
//!
//! # let stream = cuda_core::Device::new(0)?.stream()?;
//! let transform = Transform::new(&[4])?;
//! let mut signal = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0])?;
//! let mut spectrum = stream.alloc(transform.half_spectrum_len())?;
//! fft::forward_real(&stream, &transform, &signal, &mut spectrum)?;
//! assert_eq!(stream.download(&spectrum)?[1], Complex::new(-2.0, 2.0));
//! fft::inverse_real(&stream, &transform, &spectrum, &mut signal)?;
//! # Ok::<(), cuda_core::Error>(())
//! ```
//!
//! Plans are made and cached for you. The first call with a shape and layout makes one, which can
//! wait for the device; later calls wait for nothing. Every call works in a capture, except a first
//! one with a length that has a prime factor above 127.
//!
//! # Errors
//!
//! Each function gives `InvalidInput` if a view does not fit the transform or an output may overlap
//! itself, and `Unavailable` if cuFFT is not installed.

mod geometry;
mod operand;
mod passes;
mod plan;
mod run;
mod transform;

use bytemuck::Pod;
use cuda_core::{Result, Stream, View, ViewMut};
#[doc(no_inline)]
pub use num_complex::Complex;
use run::{Request, run};
use sealed::Precision;
pub use transform::{Normalization, Transform};

/// The precision of a transform: `f32` or `f64`.
pub trait Real: Pod + sealed::Real {}

impl Real for f32 {}
impl Real for f64 {}

mod sealed {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Precision {
        Single,
        Double,
    }

    impl Precision {
        /// The size of a real number.
        pub(super) fn bytes(self) -> usize {
            match self {
                Self::Single => size_of::<f32>(),
                Self::Double => size_of::<f64>(),
            }
        }
    }

    pub trait Real {
        const PRECISION: Precision;
    }

    impl Real for f32 {
        const PRECISION: Precision = Precision::Single;
    }

    impl Real for f64 {
        const PRECISION: Precision = Precision::Double;
    }
}

/// The sign of the exponent, as cuFFT takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Direction {
    Forward = -1,
    Inverse = 1,
}

/// Computes the spectrum of a complex signal.
#[doc(alias = "cufftExecC2C", alias = "cufftExecZ2Z")]
pub fn forward<'i, 'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    signal: impl Into<View<'i, Complex<T>>>,
    spectrum: impl Into<ViewMut<'o, Complex<T>>>,
) -> Result<()> {
    let request =
        Request { precision: T::PRECISION, direction: Direction::Forward, is_real: false };
    run(stream, transform, request, Some(signal.into().cast()?), spectrum.into().cast()?)
}

/// Computes a complex signal from its spectrum.
#[doc(alias = "ifft", alias = "ifftn")]
pub fn inverse<'i, 'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    spectrum: impl Into<View<'i, Complex<T>>>,
    signal: impl Into<ViewMut<'o, Complex<T>>>,
) -> Result<()> {
    let request =
        Request { precision: T::PRECISION, direction: Direction::Inverse, is_real: false };
    run(stream, transform, request, Some(spectrum.into().cast()?), signal.into().cast()?)
}

/// Replaces a complex signal with its spectrum.
pub fn forward_in_place<'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    data: impl Into<ViewMut<'o, Complex<T>>>,
) -> Result<()> {
    let request =
        Request { precision: T::PRECISION, direction: Direction::Forward, is_real: false };
    run(stream, transform, request, None, data.into().cast()?)
}

/// Replaces a spectrum with its complex signal.
pub fn inverse_in_place<'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    data: impl Into<ViewMut<'o, Complex<T>>>,
) -> Result<()> {
    let request =
        Request { precision: T::PRECISION, direction: Direction::Inverse, is_real: false };
    run(stream, transform, request, None, data.into().cast()?)
}

/// Computes the [half spectrum](Transform::half_spectrum_shape) of a real signal. The other half is
/// its conjugate mirror image.
#[doc(alias = "rfft", alias = "rfftn", alias = "cufftExecR2C", alias = "cufftExecD2Z")]
pub fn forward_real<'i, 'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    signal: impl Into<View<'i, T>>,
    spectrum: impl Into<ViewMut<'o, Complex<T>>>,
) -> Result<()> {
    let request = Request { precision: T::PRECISION, direction: Direction::Forward, is_real: true };
    run(stream, transform, request, Some(signal.into().cast()?), spectrum.into().cast()?)
}

/// Computes a real signal from its half spectrum, which is left as it was.
///
/// As in SciPy, it ignores what no real signal has, such as an imaginary part at frequency zero.
#[doc(alias = "irfft", alias = "irfftn", alias = "cufftExecC2R", alias = "cufftExecZ2D")]
pub fn inverse_real<'i, 'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    spectrum: impl Into<View<'i, Complex<T>>>,
    signal: impl Into<ViewMut<'o, T>>,
) -> Result<()> {
    let request = Request { precision: T::PRECISION, direction: Direction::Inverse, is_real: true };
    run(stream, transform, request, Some(spectrum.into().cast()?), signal.into().cast()?)
}

/// Replaces a real signal with its half spectrum. [`ViewMut::cast`] then gives the complex numbers.
///
/// Unless the transform has strides, the signal's last transformed axis is padded from `n` to
/// `2 * (n / 2 + 1)` elements. So `data` has twice [`Transform::half_spectrum_len`].
pub fn forward_real_in_place<'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    data: impl Into<ViewMut<'o, T>>,
) -> Result<()> {
    let request = Request { precision: T::PRECISION, direction: Direction::Forward, is_real: true };
    run(stream, transform, request, None, data.into().cast()?)
}

/// Replaces a half spectrum with its real signal, padded as for [`forward_real_in_place`]. The
/// padding is left with arbitrary values.
pub fn inverse_real_in_place<'o, T: Real>(
    stream: &Stream,
    transform: &Transform,
    data: impl Into<ViewMut<'o, T>>,
) -> Result<()> {
    let request = Request { precision: T::PRECISION, direction: Direction::Inverse, is_real: true };
    run(stream, transform, request, None, data.into().cast()?)
}
