//! The problem that `poisson_fft` and `poisson_cg` both solve.
//!
//! It is `-∇²u = f` on the periodic unit square, by the five-point stencil. The known answer is
//! `u = exp(sin 2πx) sin(2πy) + cos(4πx)`, whose mean is zero. The stencil's own error falls with the
//! square of the spacing, and both programs solve its equations far more closely than that.

use std::f64::consts::TAU;

/// The points along each side of the grid.
pub const SIDE: usize = 256;
pub const SPACING: f64 = 1.0 / SIDE as f64;

/// A function of the angles `2πx` and `2πy` at each point, in rows of equal `y`.
fn sample(function: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let angle = |index: usize| TAU * SPACING * index as f64;
    (0..SIDE * SIDE).map(|point| function(angle(point % SIDE), angle(point / SIDE))).collect()
}

/// `f`, by differentiating the answer.
pub fn source() -> Vec<f64> {
    sample(|x, y| {
        let bump = x.sin().exp() * y.sin() * (1.0 + x.sin() - x.cos().powi(2));
        TAU * TAU * (bump + 4.0 * (2.0 * x).cos())
    })
}

/// Prints a solution's distance from the known answer, and panics if the stencil does not explain it.
pub fn check(solution: &[f64]) {
    let answer = sample(|x, y| x.sin().exp() * y.sin() + (2.0 * x).cos());
    let errors = solution.iter().zip(answer).map(|(found, known)| (found - known).abs());
    let error = errors.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    println!("The largest error on {SIDE} x {SIDE} points is {error:.4e}.");
    assert!(error < 40.0 * SPACING * SPACING);
}
