//! Adopting and lending modules and kernels.

use std::any::Any;
use std::ffi::c_void;

use crate::base::error::{Error, Result};
use crate::device::Device;
use crate::ffi::sys;
use crate::launch::{Kernel, Module, kernel_symbols, symbol_of};

impl Module {
    /// This module's `CUmodule`, which is valid while this module, a clone or one of its kernels
    /// lives. Other code must not unload it.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw().cast()
    }

    /// Adopts a module. A null one is refused.
    ///
    /// Its code is not at hand, so it is like a [compressed](crate::Image::is_compressed) image's.
    /// Once the module and its kernels are dropped, `owner` is dropped when the device is next idle.
    ///
    /// # Safety
    ///
    /// Unless null, it must be a `CUmodule` of this device's primary context that stays loaded until
    /// `owner` is dropped. While one of its [variables](crate::Stream::variable) has a buffer, other
    /// code's uses of that must go through [`Stream::lend`](crate::Stream::lend).
    pub unsafe fn from_raw(
        device: &Device,
        module: *mut c_void,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        if module.is_null() {
            return Err(Error::invalid("a null module cannot be adopted"));
        }
        crate::memory::deferred::hold_to_bound(device)?;
        let _current = device.enter()?;
        // SAFETY: the caller vouches for the module.
        let symbols = unsafe { kernel_symbols(module.cast()) }?;
        Ok(Self::adopt(device, module.cast(), symbols, Box::new(owner)))
    }
}

impl<S> Kernel<S> {
    /// This kernel's `CUfunction`, which is valid for as long as its module's
    /// [`as_raw`](Module::as_raw) is. Launch it inside [`Stream::lend`](crate::Stream::lend).
    pub fn as_raw(&self) -> *mut c_void {
        self.raw().cast()
    }
}

impl Kernel {
    /// Adopts a kernel. A null one is refused.
    ///
    /// Its [`module`](Self::module) is adopted with it, and lists no other kernel. Its name is its
    /// symbol, or with a driver older than CUDA 12.3 its handle.
    ///
    /// # Safety
    ///
    /// Unless null, it must be a `CUfunction`, and not a `CUkernel`. Its module must meet the terms
    /// of [`Module::from_raw`].
    pub unsafe fn from_raw(
        device: &Device,
        kernel: *mut c_void,
        owner: impl Any + Send + Sync,
    ) -> Result<Self> {
        if kernel.is_null() {
            return Err(Error::invalid("a null kernel cannot be adopted"));
        }
        crate::memory::deferred::hold_to_bound(device)?;
        let _current = device.enter()?;
        // SAFETY: the caller vouches for the kernel, and the result is all that it writes.
        let module = unsafe { get!(cuFuncGetModule(kernel.cast())) }?;
        let has_names = sys::functions::cuFuncGetName.address().is_ok();
        // SAFETY: as above.
        let symbol = has_names.then(|| unsafe { symbol_of(kernel.cast()) }).transpose()?;
        let name = symbol.clone().unwrap_or_else(|| format!("{kernel:p}"));
        let module = Module::adopt(device, module, Vec::from_iter(symbol), Box::new(owner));
        Self::over(&module, kernel.cast(), &name, name.clone())
    }
}
