//! Making a tensor map again for another buffer.

use std::marker::PhantomData;
use std::{fmt, ptr};

use super::tensor_map::{TensorMap, mend_small_tensor_map};
use super::tiling::ViewRules;
use crate::base::element::TensorElement;
use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::ffi::sys;
use crate::memory::{Allocation, View, ViewMut};

/// All of a [`TensorMap`] but its buffer. It borrows nothing, so a layer can keep one and use it
/// for each new batch.
///
/// ```no_run
/// # use cuda_core::{Buffer, Result, Tiling};
/// # fn f(first: Buffer<f32>, second: Buffer<f32>) -> Result<()> {
/// let template = first.view().tensor_map(&Tiling::new(&[1024, 512], &[64, 32]))?.template();
/// drop(first);
/// let map = second.view().tensor_map_from(&template)?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Template<T> {
    raw: [u64; 16],
    rules: ViewRules,
    device: Device,
    _elements: PhantomData<fn() -> T>,
}

macro_rules! templates {
    ($($view:ident $stores:literal),*) => {$(
        impl<T> TensorMap<$view<'_, T>> {
            /// This map without its buffer.
            pub fn template(&self) -> Template<T> {
                let device = self.memory.allocation.device().clone();
                Template { raw: self.raw, rules: self.rules, device, _elements: PhantomData }
            }
        }

        impl<T: TensorElement> $view<'_, T> {
            /// The template's map, with its address replaced by that of this view's first element.
            ///
            /// # Errors
            ///
            /// `InvalidInput` if the view is too short, misaligned or of another device, or if it is
            /// mutable and the map cannot store.
            #[doc(alias = "cuTensorMapReplaceAddress")]
            pub fn tensor_map_from(self, template: &Template<T>) -> Result<TensorMap<Self>> {
                template.rules.check(self.address(), self.len(), $stores)?;
                let raw = template.at(self.allocation, self.address())?;
                Ok(TensorMap { memory: self, raw, rules: template.rules })
            }
        }
    )*};
}

templates!(View false, ViewMut true);

impl<T> Template<T> {
    fn at(&self, allocation: &Allocation, address: u64) -> Result<[u64; 16]> {
        let device = allocation.device();
        if *device != self.device {
            let (own, found) = (self.device.ordinal(), device.ordinal());
            let message =
                format!("the template is for device {own}, but the buffer is on device {found}");
            return Err(Error::invalid(message).with_advice("make one for each device"));
        }
        let _current = device.enter()?;
        let mut map = sys::CUtensorMap::default();
        map.opaque = self.raw;
        // SAFETY: the driver made the map, which is all that it writes.
        unsafe {
            call!(cuTensorMapReplaceAddress(
                &mut map,
                ptr::without_provenance_mut(address as usize)
            ))
        }?;
        Ok(mend_small_tensor_map(map.opaque, self.rules.extent_bytes(), device.arch()))
    }
}

impl<T> fmt::Debug for Template<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Template").field("device", &self.device).finish_non_exhaustive()
    }
}
