//! Lists the driver and its devices.

use cuda_core::{Device, Result};

fn main() -> Result<()> {
    println!("The driver is for CUDA {}.", cuda_core::driver_version()?);
    for device in Device::all()? {
        println!("Device {}: {}, {}", device.ordinal(), device.name()?, device.arch());
    }
    Ok(())
}
