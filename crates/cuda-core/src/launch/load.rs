//! Loading what `compile` makes as a [`Module`].

use super::Module;
use crate::base::error::{ErrorKind, Result};
use crate::compile::{Fatbin, Image, Linker, Program};
use crate::device::Device;

impl Image {
    /// Loads this image on a device.
    ///
    /// # Errors
    ///
    /// `Unsupported` if the image does not suit the device or its driver, and `Compilation`, with
    /// the driver's log, if it is PTX with a mistake in it.
    #[doc(alias = "cuModuleLoadData")]
    pub fn load(&self, device: &Device) -> Result<Module> {
        Module::load(self, device)
    }
}

impl Program {
    /// Compiles this program for a device and loads it there.
    ///
    /// It goes by way of a cubin, which unlike PTX loads on drivers older than the compiler.
    ///
    /// # Errors
    ///
    /// `Compilation`, with the compiler's log, if the source has a mistake in it, and `Unavailable`
    /// if NVRTC is not installed.
    pub fn load(&self, device: &Device) -> Result<Module> {
        self.image_for(device)?.load(device)
    }
}

impl Linker {
    /// Links for a device and loads the result there.
    ///
    /// Without nvJitLink it uses the driver's linker, which takes no LTO-IR and no options.
    ///
    /// # Errors
    ///
    /// Those of [`link`](Self::link).
    #[doc(alias = "cuLinkComplete")]
    pub fn load(&self, device: &Device) -> Result<Module> {
        self.image_for(device)?.load(device)
    }
}

impl Fatbin {
    /// Loads the best of the fatbin's images that the driver takes, in the order of
    /// [`Image::best_for`].
    ///
    /// # Errors
    ///
    /// `Unsupported`, with the reason for each, if no image suits the device and its driver. If one
    /// that suits them is faulty and no other loads, the error is that image's. Failing that, it is
    /// that of an entry which could not be read, if there is one.
    #[doc(alias = "cuModuleLoadFatBinary")]
    pub fn load(&self, device: &Device) -> Result<Module> {
        Image::try_best_first(device, self.images(), |image| image.load(device)).or_else(|error| {
            let whole = self.image_of_unknown_entries(device.arch());
            whole.and_then(|whole| whole.load(device).ok()).ok_or_else(|| {
                match &self.unreadable_entry {
                    Some(unreadable) if error.kind() == ErrorKind::Unsupported => {
                        unreadable.clone()
                    }
                    _ => error,
                }
            })
        })
    }
}
