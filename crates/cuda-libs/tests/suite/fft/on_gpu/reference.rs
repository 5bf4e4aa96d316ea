//! The discrete Fourier transform by its definition, on row-major arrays.

use std::f64::consts::TAU;

use num_complex::Complex64;

/// `exp(sign * 2πi * numerator / len)`.
pub fn root(sign: f64, numerator: usize, len: usize) -> Complex64 {
    let (sin, cos) = (sign * TAU * (numerator % len) as f64 / len as f64).sin_cos();
    Complex64::new(cos, sin)
}

/// Replaces each line along an axis with one that `change` makes of it, and updates the shape.
pub fn map_lines(
    (values, shape): (&mut Vec<Complex64>, &mut [usize]),
    axis: usize,
    new_len: usize,
    change: impl Fn(&[Complex64]) -> Vec<Complex64>,
) {
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    shape[axis] = new_len;
    let mut changed = vec![Complex64::default(); shape.iter().product()];
    for outer in 0..shape[..axis].iter().product() {
        for offset in 0..inner {
            let line: Vec<_> =
                (0..len).map(|at| values[(outer * len + at) * inner + offset]).collect();
            for (at, value) in change(&line).into_iter().enumerate().take(new_len) {
                changed[(outer * new_len + at) * inner + offset] = value;
            }
        }
    }
    *values = changed;
}

/// The transform of lines of one length, with no scaling.
pub fn transform(sign: f64, len: usize) -> impl Fn(&[Complex64]) -> Vec<Complex64> {
    let roots: Vec<_> = (0..len).map(|at| root(sign, at, len)).collect();
    move |line| (0..len).map(|k| (0..len).map(|j| line[j] * roots[j * k % len]).sum()).collect()
}

/// The real line that a half spectrum stands for, as SciPy's `irfft` gives it but with no scaling.
pub fn inverse_of_half(len: usize) -> impl Fn(&[Complex64]) -> Vec<Complex64> {
    let inverse = transform(1.0, len);
    move |half| {
        let whole = |k: usize| if k < half.len() { half[k] } else { half[len - k].conj() };
        let line = inverse(&(0..len).map(whole).collect::<Vec<_>>());
        line.into_iter().map(|value| value.re.into()).collect()
    }
}
