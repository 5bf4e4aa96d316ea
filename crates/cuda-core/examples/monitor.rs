//! Prints what NVML tells of each GPU.

use std::fmt::Debug;

use cuda_core::system::{self, Clock, Gpu};
use cuda_core::{ErrorKind, Result};

fn main() -> Result<()> {
    println!("Driver {}", system::driver_release()?);
    for gpu in Gpu::all()? {
        println!("\n{} ({gpu:?})", gpu.name()?);
        show("CUDA device", gpu.device().map(|device| device.map(|device| device.ordinal())))?;
        show("memory", gpu.memory())?;
        show("utilization", gpu.utilization())?;
        show("clock in MHz", gpu.clock_mhz(Clock::Multiprocessor))?;
        show("temperature in °C", gpu.temperature_celsius())?;
        show("power in W", gpu.power_watts())?;
        show("processes", gpu.processes())?;
        show("PCIe", gpu.pci_link())?;
        show("active NVLinks", gpu.nvlinks().map(|links| links.len()))?;
        show("MIG instances", gpu.mig_instances())?;
        show("nearest CPUs", gpu.cpu_affinity())?;
    }
    Ok(())
}

fn show(what: &str, reading: Result<impl Debug>) -> Result<()> {
    match reading {
        Err(error) if error.kind() == ErrorKind::Unsupported => println!("  {what}: unsupported"),
        reading => println!("  {what}: {:?}", reading?),
    }
    Ok(())
}
