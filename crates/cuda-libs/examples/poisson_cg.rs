//! Solves a Poisson problem by conjugate gradients, with the stencil as a sparse matrix.
//!
//! `cargo run --example poisson_cg --features blas,sparse`

#![forbid(unsafe_code)]

mod poisson;

use cuda_core::{Buffer, Device, Error, ErrorKind, Result, Stream};
use cuda_libs::blas;
use cuda_libs::sparse::{self, Csr};
use poisson::{SIDE, SPACING};

const POINTS: usize = SIDE * SIDE;
/// The residual's norm at which to stop, as a share of its first.
const TOLERANCE: f64 = 1e-10;
const MOST_STEPS: usize = 10 * SIDE;

/// Each edge of the grid adds to four entries, and those at one position add up.
fn negative_laplacian(stream: &Stream) -> Result<Csr<f64>> {
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for point in 0..POINTS {
        let (right, below) = (point - point % SIDE + (point + 1) % SIDE, (point + SIDE) % POINTS);
        for neighbour in [right, below] {
            rows.extend([point, neighbour, point, neighbour].map(|index| index as i32));
            columns.extend([point, neighbour, neighbour, point].map(|index| index as i32));
            values.extend([1.0, 1.0, -1.0, -1.0].map(|weight| weight / (SPACING * SPACING)));
        }
    }
    Csr::from_triplets(stream, [POINTS, POINTS], &rows, &columns, &values)
}

fn dot(stream: &Stream, x: &Buffer<f64>, y: &Buffer<f64>) -> Result<f64> {
    let mut result = stream.alloc(1)?;
    blas::dot(stream, x, y, &mut result)?;
    Ok(stream.download(&result)?[0])
}

/// The matrix is singular only for constants. `b` has none, so no step adds one.
fn conjugate_gradients(stream: &Stream, a: &Csr<f64>, b: Buffer<f64>) -> Result<Buffer<f64>> {
    let (mut solution, mut image) = (stream.zeros::<f64>(POINTS)?, stream.alloc::<f64>(POINTS)?);
    let mut direction = stream.duplicate(&b)?;
    let mut residual = b;
    let mut squared_norm = dot(stream, &residual, &residual)?;
    let goal = squared_norm * TOLERANCE * TOLERANCE;
    for step in 1..=MOST_STEPS {
        sparse::matvec(stream, a, &direction, &mut image)?;
        let length = squared_norm / dot(stream, &direction, &image)?;
        blas::axpy(stream, length, &direction, &mut solution)?;
        blas::axpy(stream, -length, &image, &mut residual)?;
        let previous = std::mem::replace(&mut squared_norm, dot(stream, &residual, &residual)?);
        if squared_norm <= goal {
            println!("It converged in {step} steps.");
            return Ok(solution);
        }
        let mut next_direction = stream.duplicate(&residual)?;
        blas::axpy(stream, squared_norm / previous, &direction, &mut next_direction)?;
        direction = next_direction;
    }
    Err(Error::new(ErrorKind::Numerical, format!("no convergence in {MOST_STEPS} steps")))
}

fn main() -> Result<()> {
    let stream = Device::new(0)?.stream()?;
    let a = negative_laplacian(&stream)?;
    let solution = conjugate_gradients(&stream, &a, stream.upload(&poisson::source())?)?;
    poisson::check(&stream.download(&solution)?);
    Ok(())
}
