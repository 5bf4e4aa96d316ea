//! Monitoring, against what `nvidia-smi` says.

use std::process::Command;

use cuda_core::system::{self, Clock, Gpu};
use cuda_core::{Device, ErrorKind, Result};

fn smi(gpu: &Gpu, arguments: &[&str]) -> String {
    let output =
        Command::new("nvidia-smi").args(arguments).args(["-i", &format!("{gpu:?}")]).output();
    String::from_utf8(output.unwrap().stdout).unwrap().trim().to_owned()
}

/// `nvidia-smi` puts what it cannot tell in brackets.
fn show(reading: Result<impl ToString>) -> String {
    match reading {
        Err(error) if error.kind() == ErrorKind::Unsupported => "[N/A]".to_owned(),
        reading => reading.unwrap().to_string(),
    }
}

/// Readings move, so each must agree once with ours from just before or after `nvidia-smi`'s.
fn agree(gpu: &Gpu, query: &str, ours: impl Fn() -> Vec<(&'static str, String)>) {
    let mut open = ours();
    for _ in 0..40 {
        let before = ours();
        let names: Vec<_> = before.iter().map(|(name, _)| *name).collect();
        let query = format!("--query-{query}={}", names.join(","));
        let theirs = smi(gpu, &[&query, "--format=csv,noheader,nounits"]);
        let after = ours();
        for row in theirs.lines() {
            let row: Vec<_> =
                names.iter().copied().zip(row.split(", ").map(str::to_owned)).collect();
            let agrees = |field: &&(&str, String)| before.contains(field) || after.contains(field);
            open.retain(|(name, _)| !row.iter().filter(agrees).any(|field| field.0 == *name));
        }
        if open.is_empty() {
            return println!("nvidia-smi agrees on {after:?}");
        }
        println!("{open:?} differ from {theirs}");
    }
    panic!("nvidia-smi never agreed on {open:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn every_reading_agrees_on_gpu() {
    let device = Device::new(0).unwrap();
    let gpu = Gpu::of(&device).unwrap();
    assert!(Gpu::all().unwrap().contains(&gpu));
    assert_eq!(gpu.device().unwrap().unwrap(), device);
    assert_eq!(gpu.pci_bus_id().unwrap(), device.pci_bus_id().unwrap());
    let _held = device.stream().unwrap().zeros::<u8>(64 << 20).unwrap();

    let mebibytes = |bytes: u64| bytes.div_ceil(1 << 20);
    let watts = |watts: f64| format!("{watts:.2}");
    let mode = |is_on| if is_on { "Enabled" } else { "Disabled" };
    agree(&gpu, "gpu", || {
        vec![
            ("driver_version", show(system::driver_release())),
            ("name", show(gpu.name())),
            ("uuid", format!("GPU-{}", gpu.uuid())),
            ("pci.bus_id", show(gpu.pci_bus_id().map(|id| format!("{id:0>16}")))),
            ("memory.total", show(gpu.memory().map(|memory| mebibytes(memory.total)))),
            ("memory.reserved", show(gpu.memory().map(|memory| mebibytes(memory.reserved)))),
            ("memory.used", show(gpu.memory().map(|memory| mebibytes(memory.used)))),
            ("memory.free", show(gpu.memory().map(|memory| mebibytes(memory.free)))),
            ("utilization.gpu", show(gpu.utilization().map(|busy| busy.compute))),
            ("utilization.memory", show(gpu.utilization().map(|busy| busy.memory))),
            ("clocks.gr", show(gpu.clock_mhz(Clock::Graphics))),
            ("clocks.sm", show(gpu.clock_mhz(Clock::Multiprocessor))),
            ("clocks.mem", show(gpu.clock_mhz(Clock::Memory))),
            ("clocks.video", show(gpu.clock_mhz(Clock::Video))),
            ("clocks.max.sm", show(gpu.max_clock_mhz(Clock::Multiprocessor))),
            ("clocks.max.mem", show(gpu.max_clock_mhz(Clock::Memory))),
            ("temperature.gpu", show(gpu.temperature_celsius())),
            ("power.draw", show(gpu.power_watts().map(watts))),
            ("enforced.power.limit", show(gpu.power_limit_watts().map(watts))),
            ("pcie.link.gen.current", show(gpu.pci_link().map(|link| link.generation))),
            ("pcie.link.gen.max", show(gpu.pci_link().map(|link| link.max_generation))),
            ("pcie.link.width.current", show(gpu.pci_link().map(|link| link.width))),
            ("pcie.link.width.max", show(gpu.pci_link().map(|link| link.max_width))),
            ("mig.mode.current", show(gpu.mig_mode().map(|mig| mode(mig.is_enabled)))),
            ("mig.mode.pending", show(gpu.mig_mode().map(|mig| mode(mig.is_enabled_after_reset)))),
        ]
    });
    agree(&gpu, "compute-apps", || {
        let first = gpu.processes().unwrap()[0];
        vec![
            ("pid", first.id.to_string()),
            ("used_memory", (first.memory.unwrap() >> 20).to_string()),
        ]
    });
}

#[test]
#[ignore = "needs a GPU"]
fn the_topology_agrees_on_gpu() {
    let gpu = Gpu::all().unwrap().remove(0);
    let status = smi(&gpu, &["nvlink", "--status"]);
    let active = status.lines().filter(|line| line.ends_with("GB/s"));
    let active =
        active.map(|line| line.trim().strip_prefix("Link ")?.split(':').next()?.parse().ok());
    let ours = match gpu.nvlinks() {
        Err(error) if error.kind() == ErrorKind::Unsupported => Vec::new(),
        links => links.unwrap(),
    };
    println!("{ours:?}");
    assert_eq!(Vec::from_iter(ours.iter().map(|link| Some(link.index))), Vec::from_iter(active));

    // Its row has a cell for each device, and then the processors, as in `0-15,32-47`.
    let matrix = Command::new("nvidia-smi").args(["topo", "-m"]).output().unwrap().stdout;
    let matrix = String::from_utf8(matrix).unwrap();
    let row = matrix.lines().find(|line| line.starts_with("GPU0")).expect(&matrix);
    let cpus = row.split_whitespace().find(|cell| cell.starts_with(|c: char| c.is_ascii_digit()));
    let cpus = cpus.into_iter().flat_map(|list| list.split(',')).flat_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse::<usize>().unwrap()..=last.parse().unwrap()
    });
    assert_eq!(gpu.cpu_affinity().unwrap(), Vec::from_iter(cpus), "{matrix}");
}
