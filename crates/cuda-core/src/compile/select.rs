//! Which images a device and its driver can run.

use crate::base::arch::{Arch, Suffix};
use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::{Image, ImageKind};
use crate::device::Device;
use crate::ffi::Status;

impl Image {
    /// Checks that a device and its driver can run this image.
    ///
    /// # Errors
    ///
    /// `Unsupported`, with the reason, if they cannot.
    pub fn check(&self, device: &Device) -> Result<()> {
        self.check_linked()?;
        self.check_arch(device.arch())?;
        if self.min_driver() <= device.0.driver || self.driver_takes_ptx_version(device)? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, "the driver is too old")
            .with_advice(self.too_new(device)))
    }

    /// The best of several builds of the same code that a device can run.
    ///
    /// A cubin is better than PTX, then a later architecture, then `a` than `f` than no suffix.
    ///
    /// # Errors
    ///
    /// `Unsupported`, with the reason for each, if none runs there.
    pub fn best_for<'a>(
        device: &Device,
        images: impl IntoIterator<Item = &'a Self>,
    ) -> Result<&'a Self> {
        Self::try_best_first(device, images, Ok)
    }

    /// Calls `attempt` with each image that a device can run, best first, until one succeeds.
    pub(crate) fn try_best_first<'a, T>(
        device: &Device,
        images: impl IntoIterator<Item = &'a Self>,
        attempt: impl Fn(&'a Self) -> Result<T>,
    ) -> Result<T> {
        let mut images: Vec<_> = images.into_iter().collect();
        images.sort_by_key(|image| {
            std::cmp::Reverse((image.kind() == ImageKind::Cubin, image.arch()))
        });
        let mut message =
            format!("none of the {} images runs on this {} device", images.len(), device.arch());
        // A faulty image says more than a list of unsuitable ones, and its error has the log.
        let mut first_fault = None;
        for image in images {
            let error = match image.check(device).and_then(|()| attempt(image)) {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            match error.kind() {
                ErrorKind::Unsupported => message += &format!("\n  {error}"),
                // Another image would fare no better.
                ErrorKind::Fatal | ErrorKind::OutOfMemory => return Err(error),
                _ => first_fault = first_fault.or(Some(error)),
            }
        }
        Err(first_fault.unwrap_or_else(|| Error::new(ErrorKind::Unsupported, message)))
    }

    pub(crate) fn check_linked(&self) -> Result<()> {
        if self.kind() != ImageKind::LtoIr {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("{self} cannot be loaded as it is"))
            .with_advice("pass it to a `Linker`"))
    }

    pub(crate) fn check_arch(&self, device: Arch) -> Result<()> {
        if runs_on(self.kind(), self.arch(), device) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("{self} does not run on {device}"))
            .with_advice(format!("compile it for {device}")))
    }

    /// Advice for an image that needs a newer driver than the device's.
    pub(crate) fn too_new(&self, device: &Device) -> String {
        let driver = device.0.driver;
        let remedy = match self.kind() {
            ImageKind::Ptx if self.min_driver().major() == driver.major() => {
                "compile it to a cubin".to_owned()
            }
            _ => format!("compile it with CUDA {driver} or earlier"),
        };
        format!(
            "{self} needs a driver for CUDA {}, found {driver}; {remedy}, or update the NVIDIA driver",
            self.min_driver()
        )
    }

    /// Whether the driver loads empty PTX of this image's version, although `min_driver`, which is
    /// only a forecast, says that it is too old.
    fn driver_takes_ptx_version(&self, device: &Device) -> Result<bool> {
        let Some(version) = self.ptx_version() else { return Ok(false) };
        let empty = format!(".version {version}\n.target {}\n.address_size 64\n", device.arch());
        match Self::from_ptx(&empty)?.load(device) {
            Err(error) if error.is(Status::CUDA_ERROR_UNSUPPORTED_PTX_VERSION) => Ok(false),
            loaded => loaded.map(|_| true),
        }
    }
}

/// A sentence that lists the architectures whose code a device runs.
pub(crate) fn what_runs_on(device: Arch) -> String {
    let capability = device.compute_capability();
    let earlier = (0..=capability.minor()).map(|minor| Arch::new(capability.major(), minor));
    let mut cubins: Vec<_> =
        earlier.filter(|arch| runs_on(ImageKind::Cubin, *arch, device)).collect();
    cubins.extend((capability.major() >= 9).then(|| device.specific()));
    format!("This device runs cubins for {cubins:?}, and PTX for {device} or earlier.")
}

/// The GPUs of Tegra chips, such as Orin (8.7) and Thor (10.1, which CUDA 13 calls 11.0). Machine
/// code is compatible neither between two of them, nor between one of them and any other GPU.
const TEGRA: [Arch; 7] = [
    Arch::new(5, 3),
    Arch::new(6, 2),
    Arch::new(7, 2),
    Arch::new(8, 7),
    Arch::new(8, 8),
    Arch::new(10, 1),
    Arch::new(11, 0),
];

/// Whether code of this kind, built for one architecture, runs on a device of another.
pub(crate) fn runs_on(kind: ImageKind, built_for: Arch, device: Arch) -> bool {
    let built = built_for.plain();
    let device = device.plain();
    let is_same_major = built.compute_capability().major() == device.compute_capability().major();
    match (built_for.suffix, kind) {
        (Suffix::None, ImageKind::Ptx | ImageKind::LtoIr) => built <= device,
        (Suffix::Specific, _) => built == device,
        _ if TEGRA.contains(&built) || TEGRA.contains(&device) => built == device,
        _ => built <= device && is_same_major,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suffix_and_the_form_decide_where_code_runs() {
        let devices = ["sm_86", "sm_90", "sm_100", "sm_103", "sm_120"];
        let runs = |kind, arch: &str| {
            let runs =
                |device: &&str| runs_on(kind, arch.parse().unwrap(), device.parse().unwrap());
            devices.into_iter().filter(runs).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(runs(ImageKind::Ptx, "sm_90"), "sm_90 sm_100 sm_103 sm_120");
        assert_eq!(runs(ImageKind::Ptx, "sm_90a"), "sm_90");
        assert_eq!(runs(ImageKind::Ptx, "sm_100f"), "sm_100 sm_103");
        assert_eq!(runs(ImageKind::Ptx, "sm_103f"), "sm_103");
        assert_eq!(runs(ImageKind::Cubin, "sm_80"), "sm_86");
        assert_eq!(runs(ImageKind::Cubin, "sm_89"), "");
        assert_eq!(runs(ImageKind::Cubin, "sm_100"), "sm_100 sm_103");
        assert_eq!(runs(ImageKind::Cubin, "sm_100a"), "sm_100");
        assert_eq!(runs(ImageKind::Ptx, "sm_101f"), "");
    }

    #[test]
    fn the_advice_keeps_tegra_and_other_cubins_apart() {
        assert_eq!(
            what_runs_on(Arch::new(8, 7)),
            "This device runs cubins for [sm_87], and PTX for sm_87 or earlier."
        );
        assert!(what_runs_on(Arch::new(8, 9)).contains("sm_85, sm_86, sm_89], and"));
    }
}
