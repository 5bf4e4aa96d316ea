//! Kernels of this crate's own whose PTX is filled in for an element type. They need no NVRTC.

use std::sync::{PoisonError, RwLock};

use cuda_core::{Device, Image, Kernel, Result};

/// The kernels of one PTX template, loaded once for each variant and device. It is for a `static`.
pub(crate) struct KernelTemplate<V> {
    ptx_for: fn(V) -> String,
    loaded: RwLock<Vec<(V, Kernel)>>,
}

impl<V: Copy + PartialEq> KernelTemplate<V> {
    pub(crate) const fn new(ptx_for: fn(V) -> String) -> Self {
        Self { ptx_for, loaded: RwLock::new(Vec::new()) }
    }

    /// The kernel of this name. The first call for a variant loads it, which waits for the device.
    pub(crate) fn get(&self, device: &Device, variant: V, name: &str) -> Result<Kernel> {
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
        let module = Image::from_ptx(&(self.ptx_for)(variant))?.load(device)?;
        let names = module.kernel_names();
        let all = names
            .iter()
            .map(|name| Ok((variant, module.kernel(name)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut loaded = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
        if find(&loaded).is_none() {
            loaded.extend(all);
        }
        drop(loaded);
        module.kernel(name)
    }
}

/// A template with each name replaced by its text, in this order.
pub(crate) fn fill_in(template: &str, texts: &[(&str, &str)]) -> String {
    texts.iter().fold(template.to_owned(), |ptx, (name, text)| ptx.replace(name, text))
}
