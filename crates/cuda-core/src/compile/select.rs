//! Which images a device and its driver can run.

use crate::base::arch::{Arch, Suffix};
use crate::base::error::{Error, ErrorKind, Result};
use crate::compile::{Image, ImageKind};
use crate::device::Device;
use crate::ffi::Status;

impl Image {
    /// Whether this device and its driver can run it and, if not, why.
    pub fn check(&self, device: &Device) -> Result<()> {
        self.check_linked()?;
        self.check_arch(device.arch())?;
        if self.min_driver() <= device.0.driver || self.driver_knows_better(device)? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, "the driver is too old")
            .advise(self.too_new(device)))
    }

    /// The best of several builds of the same code that a device can run.
    ///
    /// A cubin is better than PTX, then a later architecture, then `a` than `f` than no suffix.
    pub fn best_for<'a>(
        device: &Device,
        images: impl IntoIterator<Item = &'a Self>,
    ) -> Result<&'a Self> {
        let mut images: Vec<_> = images.into_iter().collect();
        images.sort_by_key(|image| {
            std::cmp::Reverse((image.kind() == ImageKind::Cubin, image.arch()))
        });
        let mut message =
            format!("none of the {} images runs on this {} device", images.len(), device.arch());
        for image in images {
            match image.check(device) {
                Ok(()) => return Ok(image),
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    message += &format!("\n  {error}")
                }
                Err(error) => return Err(error),
            }
        }
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    pub(crate) fn check_linked(&self) -> Result<()> {
        if self.kind() != ImageKind::LtoIr {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("{self} cannot be loaded as it is"))
            .advise("pass it to a `Linker`"))
    }

    pub(crate) fn check_arch(&self, device: Arch) -> Result<()> {
        if runs_on(self.kind(), self.arch(), device) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("{self} does not run on {device}"))
            .advise(format!("compile it for {device}")))
    }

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

    /// The rule for PTX versions is only a forecast, so a "no" is put to the driver.
    fn driver_knows_better(&self, device: &Device) -> Result<bool> {
        let Some(version) = self.ptx_version() else { return Ok(false) };
        let empty = format!(".version {version}\n.target {}\n.address_size 64\n", device.arch());
        match Self::from_ptx(&empty)?.load(device) {
            Err(error) if error.is(Status::CUDA_ERROR_UNSUPPORTED_PTX_VERSION) => Ok(false),
            loaded => loaded.map(|_| true),
        }
    }
}

pub(crate) fn what_runs_on(device: Arch) -> String {
    let capability = device.compute_capability();
    let mut cubins: Vec<_> =
        (0..=capability.minor()).map(|minor| Arch::new(capability.major(), minor)).collect();
    cubins.extend((capability.major() >= 9).then(|| device.specific()));
    format!("This device runs cubins for {cubins:?}, and PTX for {device} or earlier.")
}

fn runs_on(kind: ImageKind, built_for: Arch, device: Arch) -> bool {
    let (built, device) = (built_for.compute_capability(), device.compute_capability());
    match (built_for.suffix, kind) {
        (Suffix::Specific, _) => built == device,
        (Suffix::None, ImageKind::Ptx | ImageKind::LtoIr) => built <= device,
        _ => built <= device && built.major() == device.major(),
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
    }
}
