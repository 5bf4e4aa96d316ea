//! Finding out whether CUDA works here, and if not, why.

mod json;
mod text;

use cuda_loader::{DRIVER, Library, Loaded};

use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::Program;
use crate::device::{Ability, Device, Obstacle, Uuid};
use crate::ffi::LIBRARIES;
use crate::launch::LaunchConfig;

/// What `cuda-doctor` reports: the driver, the libraries, the devices and their abilities, and
/// whether a kernel compiled and ran. It prints as text.
///
/// ```no_run
/// let diagnosis = cuda_core::Diagnosis::run();
/// if diagnosis.problem().is_some() {
///     eprintln!("{diagnosis}");
/// }
/// ```
#[derive(Debug)]
pub struct Diagnosis {
    /// Each library and whether it loaded, with the driver first.
    libraries: Vec<(&'static Library, Result<&'static Loaded>)>,
    devices: Vec<DeviceReport>,
    /// Whether the devices could be listed, and the trial kernel ran.
    outcome: Result<()>,
}

/// What a diagnosis says of one device.
#[derive(Debug)]
struct DeviceReport {
    device: Device,
    name: String,
    uuid: Uuid,
    pci_bus_id: String,
    memory: usize,
    abilities: Vec<(Ability, Result<(), Obstacle>)>,
}

impl Diagnosis {
    /// Checks the libraries and the devices, then compiles and runs a kernel on the first device.
    ///
    /// It opens every library that there are bindings for, and they stay open.
    pub fn run() -> Self {
        let mut libraries = vec![(&DRIVER, DRIVER.load().map_err(Error::from))];
        for &library in LIBRARIES.iter().copied().flatten() {
            // Every major's bindings name NVML, but it is one library, so it is listed once.
            if !libraries.iter().any(|(listed, _)| listed.to_string() == library.to_string()) {
                libraries.push((library, library.load().map_err(Error::from)));
            }
        }
        let mut devices = Vec::new();
        let described = Device::all().and_then(|all| {
            all.into_iter()
                .try_for_each(|device| report_on(device).map(|found| devices.push(found)))
        });
        Self { libraries, devices, outcome: described.and_then(|()| run_a_kernel()) }
    }

    /// What kept the trial kernel from running, with the remedy. `None` if all is well.
    pub fn problem(&self) -> Option<&Error> {
        self.outcome.as_ref().err()
    }
}

fn report_on(device: Device) -> Result<DeviceReport> {
    Ok(DeviceReport {
        name: device.name()?,
        uuid: device.uuid()?,
        pci_bus_id: device.pci_bus_id()?,
        memory: device.total_memory()?,
        abilities: Ability::ALL
            .iter()
            .map(|ability| (*ability, device.supports(*ability)))
            .collect(),
        device,
    })
}

fn run_a_kernel() -> Result<()> {
    const SOURCE: &str =
        r#"extern "C" __global__ void square(unsigned* x) { x[threadIdx.x] *= x[threadIdx.x]; }"#;
    let device = Device::new(0)?;
    let stream = device.stream()?;
    let square = Program::new(SOURCE).load(&device)?.kernel("square")?;
    let mut numbers = stream.upload(&[2_u32, 3, 4, 5])?;
    // SAFETY: each of the four threads updates one element.
    unsafe { stream.launch(&square, LaunchConfig::new(1, 4), (&mut numbers,)) }?;
    match stream.download(&numbers)? {
        squares if squares == [4, 9, 16, 25] => Ok(()),
        wrong => Err(Error::new(
            ErrorKind::Other,
            format!("a kernel squared 2, 3, 4 and 5 to {wrong:?}"),
        )
        .advise("check the device with `nvidia-smi -q`, and reinstall the driver")),
    }
}
