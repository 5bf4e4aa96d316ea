//! Loading what `compile` makes as a [`Module`].

use super::Module;
use crate::base::error::Result;
use crate::compile::{Image, Linker, Program};
use crate::device::Device;

impl Image {
    /// Loads this image on a device.
    #[doc(alias = "cuModuleLoadData")]
    pub fn load(&self, device: &Device) -> Result<Module> {
        Module::load(self, device)
    }
}

impl Program {
    /// Compiles this program for a device and loads it there.
    ///
    /// It goes by way of a cubin, which unlike PTX loads on drivers older than the compiler.
    pub fn load(&self, device: &Device) -> Result<Module> {
        self.image_for(device)?.load(device)
    }
}

impl Linker {
    /// Links for a device and loads the result there.
    ///
    /// Without nvJitLink it uses the driver's linker, which takes no LTO-IR and no options.
    #[doc(alias = "cuLinkComplete")]
    pub fn load(&self, device: &Device) -> Result<Module> {
        self.image_for(device)?.load(device)
    }
}

#[cfg(feature = "nvfatbin")]
impl crate::compile::Fatbin {
    /// Loads the image that [`Image::best_for`] chooses.
    pub fn load(&self, device: &Device) -> Result<Module> {
        Image::best_for(device, self.images())?.load(device)
    }
}
