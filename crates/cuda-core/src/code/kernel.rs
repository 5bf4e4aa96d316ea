//! Kernels.

use std::fmt;
use std::sync::Arc;

use super::c_string;
use crate::backend::sys;
use crate::driver::Handle;
use crate::error::Status;
use crate::{Device, Module, Result};

/// A function that [`Stream::launch`](crate::Stream::launch) can run. It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel(Arc<Found>);

struct Found {
    raw: Handle<sys::CUfunc_st>,
    /// The module's, kept here to save each launch a step.
    device: Device,
    /// `None` if the driver cannot tell.
    parameter_sizes: Option<Box<[usize]>>,
    name: String,
    module: Module,
}

impl Kernel {
    pub(super) fn find(module: &Module, name: &str) -> Result<Self> {
        let symbol = c_string("the kernel's name", name)?;
        let _current = module.device().enter()?;
        // SAFETY: the module is loaded and the name is a C string.
        let raw = unsafe { get!(cuModuleGetFunction(module.raw(), symbol.as_ptr())) }.map_err(
            |error| match error.is(Status::CUDA_ERROR_NOT_FOUND) {
                true => error.advise(format!(
                    "there is no kernel `{name}`; check the spelling, and that it is `extern \"C\"`"
                )),
                false => error,
            },
        )?;
        Ok(Self(Arc::new(Found {
            raw: Handle(raw),
            device: module.device().clone(),
            parameter_sizes: parameter_sizes(raw, module.image().parameter_count(name))?,
            name: name.to_owned(),
            module: module.clone(),
        })))
    }

    /// The name that it was asked for by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The module that it is in.
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The device that it runs on.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    #[inline]
    pub(crate) fn raw(&self) -> sys::CUfunction {
        self.0.raw.0
    }

    #[inline]
    pub(crate) fn parameter_sizes(&self) -> Option<&[usize]> {
        self.0.parameter_sizes.as_deref()
    }
}

/// The driver's way to say that there are no more is an error, which `compute-sanitizer` reports.
/// So where the image gives the `count`, it is not asked for one too many.
fn parameter_sizes(kernel: sys::CUfunction, count: Option<usize>) -> Result<Option<Box<[usize]>>> {
    if sys::functions::cuFuncGetParamInfo.address().is_err() {
        return Ok(None);
    }
    let mut sizes = Vec::new();
    while Some(sizes.len()) != count {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the kernel is loaded, and both results are writable.
        match unsafe { call!(cuFuncGetParamInfo(kernel, sizes.len(), &mut offset, &mut size)) } {
            Ok(()) => sizes.push(size),
            Err(error) if error.is(Status::CUDA_ERROR_INVALID_VALUE) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(Some(sizes.into()))
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name()).field("device", self.device()).finish()
    }
}
