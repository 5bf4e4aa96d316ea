//! Runs kernels that `build.rs` compiled, so it needs only a driver.

use cuda_core::{Device, LaunchConfig, Result, Stream};
use half::bf16;

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

/// The build checks each field against those of the C++ struct.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Particle {
    position: [f32; 2],
    velocity: [f32; 2],
}

/// An `extern "C"` kernel.
fn saxpy(stream: &Stream) -> Result<Vec<f32>> {
    let module = kernels::saxpy::Module::load(stream.device())?;
    let (x, mut y) = (stream.upload(&[1.0f32, 2.0, 3.0])?, stream.upload(&[10.0, 20.0, 30.0])?);
    let n = x.len();
    // SAFETY: the kernel reads n elements of x and updates n of y.
    unsafe { stream.launch(&module.saxpy, LaunchConfig::for_len(n), (2.0, &x, &mut y, n)) }?;
    stream.download(&y)
}

/// Two instances of a template.
fn sum(stream: &Stream) -> Result<Vec<f32>> {
    let module = kernels::sum::Module::load(stream.device())?;
    let floats = stream.upload(&[100.0, 200.0])?;
    let halves = stream.upload(&[0.5, 0.25].map(bf16::from_f32))?;
    let (mut total, config) = (stream.zeros(1)?, LaunchConfig::for_len(2));
    // SAFETY: each kernel reads two elements, and adds them to the total.
    unsafe {
        stream.launch(&module.sum_float, config, (&floats, 2, &mut total))?;
        stream.launch(&module.sum_bf16, config, (&halves, 2, &mut total))?;
    }
    stream.download(&total)
}

/// Two linked files, with generated types and one of our own.
fn bounce(stream: &Stream) -> Result<Vec<Particle>> {
    use kernels::particles::{Floor, Module, World, float2};
    let module = Module::load(stream.device())?;
    let world = World::new(Floor::Bouncy, 0.5, float2::new(0.0, -8.0));
    let mut particles =
        stream.upload(&[Particle { position: [0.0, 1.5], velocity: [2.0, 0.0] }])?;
    // SAFETY: the kernel updates one particle.
    unsafe { stream.launch(&module.step, LaunchConfig::for_len(1), (world, &mut particles, 1)) }?;
    stream.download(&particles)
}

fn main() -> Result<()> {
    let stream = Device::new(0)?.stream()?;
    assert_eq!(saxpy(&stream)?, [12.0, 24.0, 36.0]);
    assert_eq!(sum(&stream)?, [300.75]);
    assert_eq!(bounce(&stream)?, [Particle { position: [1.0, 0.5], velocity: [2.0, 4.0] }]);
    println!("The three modules gave exact results.");
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_results_are_exact_on_gpu() {
    main().unwrap();
}
