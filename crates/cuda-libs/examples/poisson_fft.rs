//! Solves a Poisson problem by FFT: each Fourier mode is divided by its eigenvalue of the stencil.
//!
//! `cargo run --example poisson_fft --features fft`

mod poisson;

use cuda_core::{Device, LaunchConfig, Program, Result};
use cuda_libs::fft::{self, Transform};
use poisson::{SIDE, SPACING};

const DIVIDE: &str = r#"
extern "C" __global__ void divide(double2* spectrum, size_t side, double spacing) {
    size_t at = blockIdx.x * (size_t)blockDim.x + threadIdx.x, width = side / 2 + 1;
    if (at >= side * width) return;
    double across = sinpi((double)(at % width) / side), down = sinpi((double)(at / width) / side);
    // The constant mode has the eigenvalue zero, and the answer has none of it.
    double factor = at == 0 ? 0 : spacing * spacing / (4 * (across * across + down * down));
    spectrum[at].x *= factor;
    spectrum[at].y *= factor;
}
"#;

fn main() -> Result<()> {
    let device = Device::new(0)?;
    let stream = device.stream()?;
    let divide = Program::new(DIVIDE).load(&device)?.kernel("divide")?;

    let transform = Transform::new(&[SIDE, SIDE])?;
    let mut grid = stream.upload(&poisson::source())?;
    let mut spectrum = stream.alloc(transform.half_spectrum_len())?;
    fft::forward_real(&stream, &transform, &grid, &mut spectrum)?;
    let config = LaunchConfig::for_len(spectrum.len());
    // SAFETY: these are the kernel's parameters, and the spectrum has `side * (side / 2 + 1)` elements.
    unsafe { stream.launch(&divide, config, (&mut spectrum, SIDE, SPACING)) }?;
    fft::inverse_real(&stream, &transform, &spectrum, &mut grid)?;

    poisson::check(&stream.download(&grid)?);
    Ok(())
}
