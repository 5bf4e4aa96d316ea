//! Finding out whether CUDA works here, and if not, why.

mod json;
mod text;
mod trials;

use cuda_loader::{DRIVER, Library, Loaded};

use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::Program;
use crate::device::{Ability, Device, Obstacle, Uuid};
use crate::ffi::LIBRARIES;
use crate::ffi::major::Major;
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
    /// The driver is first.
    libraries: Vec<LibraryReport>,
    devices: Vec<DeviceReport>,
    /// Whether the devices could be listed, and the trial kernel ran.
    outcome: Result<()>,
}

/// What a diagnosis says of one library.
#[derive(Debug)]
struct LibraryReport {
    library: &'static Library,
    loaded: Result<&'static Loaded>,
    /// How a small job on the first device went. It is `None` if the library was given none.
    trial: Option<Result<()>>,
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
    /// It opens every library that there are bindings for, and they stay open. Those that compute or
    /// communicate, such as cuBLAS and NCCL, are each tried on the first device, which takes seconds.
    /// A trial waits for other threads' captures to end, and holds back new ones.
    pub fn run() -> Self {
        let mut devices = Vec::new();
        let described = Device::all().and_then(|all| {
            all.into_iter()
                .try_for_each(|device| report_on(device).map(|found| devices.push(found)))
        });
        // Before the libraries, since one that is broken could take the context with it.
        let outcome = described.and_then(|()| run_a_kernel());
        let libraries = report_on_libraries(devices.first().map(|report| &report.device));
        Self { libraries, devices, outcome }
    }

    /// What kept the trial kernel from running, with the remedy. `None` if all is well.
    pub fn problem(&self) -> Option<&Error> {
        self.outcome.as_ref().err()
    }
}

fn report_on_libraries(device: Option<&Device>) -> Vec<LibraryReport> {
    let untried = |library: &'static Library| LibraryReport {
        library,
        loaded: library.load().map_err(Error::from),
        trial: None,
    };
    // A process can have only one major's build of some libraries, so those that the driver can run
    // are opened first.
    for (major, libraries) in Major::all().zip(LIBRARIES) {
        if Major::usable().any(|usable| usable == major) {
            libraries.iter().for_each(|library| _ = library.load());
        }
    }
    let mut reports = vec![untried(&DRIVER)];
    for (major, libraries) in Major::all().zip(LIBRARIES) {
        for &library in *libraries {
            // Every major's bindings name NVML, but it is one library, so it is listed once.
            if reports.iter().any(|listed| listed.library.to_string() == library.to_string()) {
                continue;
            }
            let mut report = untried(library);
            if let Some(device) = device.filter(|_| report.loaded.is_ok()) {
                report.trial = trials::run(library, major, device);
            }
            reports.push(report);
        }
    }
    reports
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
        .with_advice("check the device with `nvidia-smi -q`, and reinstall the driver")),
    }
}
