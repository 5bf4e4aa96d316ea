//! Computes `y = a * x + y` over 100 million elements, and checks every one.

use std::error::Error;

use cuda_core::{Device, LaunchConfig, Program};

/// The kernel.
pub const SOURCE: &str = r#"
extern "C" __global__ void saxpy(float a, const float* x, float* y, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] = fmaf(a, x[i], y[i]);
}"#;

/// Runs it on the first device.
pub fn main() -> Result<(), Box<dyn Error>> {
    let (a, n) = (1.7_f32, 100_000_000);
    let xs: Vec<f32> = (0..n).map(|i| (i % 100_003) as f32 / 7.0).collect();
    let ys: Vec<f32> = (0..n).map(|i| (i % 8191) as f32 - 4000.5).collect();

    let device = Device::new(0)?;
    let stream = device.stream()?;
    let saxpy = Program::new(SOURCE).load(&device)?.kernel("saxpy")?;
    let x = stream.upload(&xs)?;
    let mut y = stream.upload(&ys)?;
    let start = stream.record()?;
    // SAFETY: saxpy reads n elements of x and updates n elements of y.
    unsafe { stream.launch(&saxpy, LaunchConfig::for_len(n), (a, &x, &mut y, n))? };
    let time = stream.record()?.duration_since(&start)?;
    let result = stream.download(&y)?;

    // Both sides round once, so the results are equal to the bit.
    if let Some(i) = (0..n).find(|&i| result[i].to_bits() != a.mul_add(xs[i], ys[i]).to_bits()) {
        return Err(format!("element {i} is wrong: {}", result[i]).into());
    }
    println!("saxpy ran on {} in {time:.2?}; all {n} results are exact.", device.name()?);
    Ok(())
}
