//! Estimates pi from random points, and shows that a seed and an offset decide them on any stream.

use cuda_core::{Device, Result};
use cuda_libs::rand::Generator;

const POINTS: usize = 1 << 20;

fn main() -> Result<()> {
    let device = Device::new(0)?;
    let (first, second) = (device.stream()?, device.stream()?);
    let mut coordinates = first.alloc::<f32>(2 * POINTS)?;
    Generator::new(42).uniform(&first, &mut coordinates)?;
    let coordinates = first.download(&coordinates)?;
    let inside = coordinates.chunks(2).filter(|point| point[0].hypot(point[1]) <= 1.0).count();
    println!("pi is about {:.3}", 4.0 * inside as f64 / POINTS as f64);

    let mut some = second.alloc::<f32>(3)?;
    Generator::with_offset(42, 1001).uniform(&second, &mut some)?;
    assert_eq!(second.download(&some)?, coordinates[1001..1004]);
    println!("From the offset 1001, another stream gave the same: {:?}", &coordinates[1001..1004]);
    Ok(())
}
