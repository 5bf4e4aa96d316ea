//! What `cargo xtask demo` runs: the saxpy example, or as much of it as needs no GPU.

#[path = "saxpy.rs"]
mod saxpy;

use std::error::Error;

use cuda_core::{Arch, Device, ErrorKind, ImageKind, Program};

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::new(0);
    let arch = device.as_ref().map_or(Arch::new(8, 0), Device::arch);
    let image = Program::new(saxpy::SOURCE).compile(ImageKind::Cubin, arch)?;
    println!("{}\n\nCompiled to {image}, {} bytes.", saxpy::SOURCE.trim(), image.as_bytes().len());
    match device {
        Err(why) if why.kind() == ErrorKind::Unavailable => {
            println!("Nothing ran, because this machine has no usable GPU: {why}");
            Ok(())
        }
        other => other.map_err(Into::into).and_then(|_| saxpy::main()),
    }
}
