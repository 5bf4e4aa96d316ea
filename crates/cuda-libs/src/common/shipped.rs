//! Kernels of this crate's own. They are shipped as PTX, so that they need no NVRTC.

use std::sync::{PoisonError, RwLock};

use cuda_core::{Device, Image, Kernel, Result, ext};

/// The kernels of one PTX file, loaded once on each device that needs them. It is for a `static`.
///
/// A file that is a template is filled in and loaded for each variant `V`, such as an element type.
pub(crate) struct ShippedKernels<V = ()> {
    ptx_for: fn(V) -> String,
    /// The kernels of every variant and device so far.
    loaded: RwLock<Vec<(V, Kernel)>>,
}

impl ShippedKernels {
    /// As [`get_variant`](Self::get_variant), for a file that is no template.
    pub(crate) fn get(&self, device: &Device, name: &str) -> Result<Kernel> {
        self.get_variant(device, (), name)
    }
}

impl<V: Copy + PartialEq> ShippedKernels<V> {
    pub(crate) const fn new(ptx_for: fn(V) -> String) -> Self {
        Self { ptx_for, loaded: RwLock::new(Vec::new()) }
    }

    /// The kernel of this name. The first call for a device and variant loads them all, which waits
    /// for the device.
    pub(crate) fn get_variant(&self, device: &Device, variant: V, name: &str) -> Result<Kernel> {
        let find = |loaded: &[(V, Kernel)]| {
            let is_wanted = |(its_variant, kernel): &&(V, Kernel)| {
                *its_variant == variant
                    && kernel.device().ordinal() == device.ordinal()
                    && kernel.name() == name
            };
            loaded.iter().find(is_wanted).map(|(_, kernel)| kernel.clone())
        };
        if let Some(kernel) = find(&self.loaded.read().unwrap_or_else(PoisonError::into_inner)) {
            return Ok(kernel);
        }
        // Loading waits for the device, so it is done under no lock.
        let (kernel, all) = ext::set_up(device, || {
            let module = Image::from_ptx(&(self.ptx_for)(variant))?.load(device)?;
            let names = module.kernel_names();
            let all: Result<Vec<_>> =
                names.iter().map(|name| Ok((variant, module.kernel(name)?))).collect();
            Ok((module.kernel(name)?, all?))
        })?;
        let mut loaded = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
        if find(&loaded).is_none() {
            loaded.extend(all);
        }
        Ok(kernel)
    }
}

/// A template with each name replaced by its text, in this order.
pub(crate) fn fill_in(template: &str, texts: &[(&str, &str)]) -> String {
    texts.iter().fold(template.to_owned(), |ptx, (name, text)| ptx.replace(name, text))
}
