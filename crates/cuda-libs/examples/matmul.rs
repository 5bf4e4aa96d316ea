//! Runs a linear layer with a bias and ReLU on cuBLASLt, and checks it against the CPU's.

use std::error::Error;

use cuda_core::Device;
use cuda_libs::blas::{self, Activation, MatmulOptions};
use cuda_libs::{Matrix, MatrixMut};

fn main() -> Result<(), Box<dyn Error>> {
    // Small whole numbers, so that every order of summing gives the same floats.
    let (rows, inputs, outputs) = (37, 64, 80);
    let numbers =
        |len, period| (0..len).map(|at: usize| (at % period) as f32 - 3.0).collect::<Vec<_>>();
    let (x, weights, bias) =
        (numbers(rows * inputs, 13), numbers(outputs * inputs, 7), numbers(outputs, 5));

    let stream = Device::new(0)?.stream()?;
    let (x_buffer, weights_buffer) = (stream.upload(&x)?, stream.upload(&weights)?);
    let (bias_buffer, mut y) = (stream.upload(&bias)?, stream.alloc::<f32>(rows * outputs)?);
    blas::matmul_with(
        &stream,
        Matrix::new(&x_buffer, [rows, inputs])?,
        Matrix::new(&weights_buffer, [outputs, inputs])?.transposed(),
        MatrixMut::new(&mut y, [rows, outputs])?,
        &MatmulOptions::default().bias(&bias_buffer).activation(Activation::Relu),
    )?;

    let expected = x.chunks(inputs).flat_map(|row| {
        weights.chunks(inputs).zip(&bias).map(move |(weights, bias)| {
            (row.iter().zip(weights).map(|(x, weight)| x * weight).sum::<f32>() + bias).max(0.0)
        })
    });
    if !stream.download(&y)?.into_iter().eq(expected) {
        return Err("the result differs from the CPU's".into());
    }
    println!(
        "cuBLASLt ran a layer of {inputs} inputs and {outputs} outputs; every element is exact."
    );
    Ok(())
}
