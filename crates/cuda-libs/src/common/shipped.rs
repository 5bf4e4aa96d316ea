//! Kernels of this crate's own. They are shipped as PTX, so that they need no NVRTC.

use std::sync::{PoisonError, RwLock};

use cuda_core::{Device, Image, Kernel, Result, ext};

/// The kernels of one PTX file, loaded once on each device that needs them. It is for a `static`.
pub(crate) struct ShippedKernels {
    ptx: &'static str,
    /// The kernels of every device so far.
    loaded: RwLock<Vec<Kernel>>,
}

impl ShippedKernels {
    pub(crate) const fn new(ptx: &'static str) -> Self {
        Self { ptx, loaded: RwLock::new(Vec::new()) }
    }

    /// The kernel of this name. The first call for a device loads them all, which waits for the device.
    pub(crate) fn get(&self, device: &Device, name: &str) -> Result<Kernel> {
        let is_here = |kernel: &Kernel| kernel.device().ordinal() == device.ordinal();
        let loaded = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = loaded.iter().find(|kernel| is_here(kernel) && kernel.name() == name)
        {
            return Ok(kernel.clone());
        }
        drop(loaded);
        let (kernel, all) = ext::set_up(device, || {
            let module = Image::from_ptx(self.ptx)?.load(device)?;
            let names = module.kernel_names();
            let all: Result<Vec<_>> = names.iter().map(|name| module.kernel(name)).collect();
            Ok((module.kernel(name)?, all?))
        })?;
        let mut loaded = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
        if !loaded.iter().any(is_here) {
            loaded.extend(all);
        }
        Ok(kernel)
    }
}
