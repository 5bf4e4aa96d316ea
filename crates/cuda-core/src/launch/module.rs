//! Code that is loaded on a device.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::symbols::kernel_symbols;
use crate::base::error::Result;
use crate::base::text::until_nul;
use crate::compile::Image;
use crate::device::Device;
use crate::ffi::Status;
use crate::ffi::driver::Handle;
use crate::ffi::sys::{self, CUjit_option};
use crate::launch::Kernel;
use crate::memory::deferred::{self, Release, ReleaseCost};
use crate::memory::housekeeping;
use crate::stream::KeepAlive;
use crate::stream::stall::StallPermit;

/// An [`Image`] on a device. It stays loaded while it, a clone or one of its kernels is alive.
///
/// Loading one stalls the driver until the device is idle. So does unloading, which is therefore
/// [deferred](crate::PoolStatistics::deferred) when the last of those is dropped.
///
/// ```no_run
/// # let device = cuda_core::Device::new(0)?;
/// let module = cuda_core::Program::new(r#"extern "C" __global__ void idle() {}"#).load(&device)?;
/// let idle = module.kernel("idle")?;
/// drop(module); // The kernel keeps it loaded.
/// assert_eq!(idle.name(), "idle");
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    raw: Handle<sys::CUmod_st>,
    device: Device,
    image: Image,
    /// What unloads an adopted module, in our place.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

// Its owner is only ever dropped.
impl std::panic::RefUnwindSafe for Loaded {}

impl Module {
    pub(super) fn load(image: &Image, device: &Device) -> Result<Self> {
        const LOG_BYTES: usize = 16 << 10;
        image.check_linked()?;
        let _current = device.enter()?;
        let mut log = vec![0_u8; LOG_BYTES];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        let values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let bytes = image.terminated().as_ptr().cast();
        deferred::hold_to_bound(device)?;
        let loaded = housekeeping::retry_with_room(device, || {
            let _permit = StallPermit::take("load a module")?;
            // SAFETY: an `Image` is terminated PTX, a cubin or a fatbin, and the log has the size
            // given. The driver overwrites that size with what it used.
            unsafe {
                get!(cuModuleLoadDataEx(bytes, 2, options.as_mut_ptr(), { values }.as_mut_ptr()))
            }
        });
        let raw = loaded.map_err(|error| {
            let error = error.with_log(&until_nul(&log));
            let refused = [
                Status::CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                Status::CUDA_ERROR_INVALID_PTX,
                Status::CUDA_ERROR_INVALID_IMAGE,
                Status::CUDA_ERROR_NO_BINARY_FOR_GPU,
            ];
            if !refused.into_iter().any(|status| error.is(status)) {
                return error;
            }
            match image.check_arch(device.arch()) {
                Err(why) => error
                    .with_kind(why.kind())
                    .with_advice(format!("{why}. {}", crate::compile::what_runs_on(device.arch()))),
                Ok(()) if image.min_driver() > device.0.driver => error
                    .with_kind(crate::base::error::ErrorKind::Unsupported)
                    .with_advice(image.too_new(device)),
                Ok(()) => error,
            }
        })?;
        let mut loaded =
            Loaded { raw: Handle(raw), device: device.clone(), image: image.clone(), owner: None };
        if image.is_compressed() {
            // SAFETY: `loaded` keeps the module loaded, and its context is current.
            loaded.image = image.with_kernel_symbols(unsafe { kernel_symbols(raw) }?);
        }
        Ok(Self(Arc::new(loaded)))
    }

    /// Another library's module, which has at least these kernels, and lives while `owner` does.
    pub(crate) fn adopt(
        device: &Device,
        raw: sys::CUmodule,
        symbols: Vec<String>,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let image = Image::of_unknown_code(device.arch(), device.0.driver, symbols);
        Self(Arc::new(Loaded {
            raw: Handle(raw),
            device: device.clone(),
            image,
            owner: Some(owner),
        }))
    }

    /// The kernel with this name: as the source spells it, such as `saxpy` or `sums::reduce<float,
    /// 256>`, or mangled.
    ///
    /// # Errors
    ///
    /// `InvalidInput`, with the names to choose from, if no kernel or more than one has that name.
    #[doc(alias = "cuModuleGetFunction")]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        Kernel::find(self, name)
    }

    /// The names of the module's kernels; see [`Image::kernel_names`].
    ///
    /// For a [compressed](Image::is_compressed) image they come from the driver. One older than
    /// CUDA 12.4 lists none, and [`kernel`](Self::kernel) then needs a C++ kernel's mangled name.
    pub fn kernel_names(&self) -> Vec<String> {
        self.image().kernel_names()
    }

    /// The device that the module is loaded on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// A handle that keeps the module loaded.
    pub(crate) fn keep_alive(&self) -> KeepAlive {
        Arc::clone(&self.0) as KeepAlive
    }

    pub(super) fn image(&self) -> &Image {
        &self.0.image
    }

    pub(crate) fn raw(&self) -> sys::CUmodule {
        self.0.raw.0
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let dropped = DroppedModule {
            raw: self.raw.clone(),
            bytes: self.image.terminated().len(),
            owner: self.owner.take(),
        };
        deferred::release_after(&self.device, Default::default(), Box::new(dropped));
    }
}

/// A module that may still have kernels running. Launches are not counted, which keeps them free.
#[derive(Debug)]
struct DroppedModule {
    raw: Handle<sys::CUmod_st>,
    /// The size of its image, which is about that of its code on the device.
    bytes: usize,
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Release for DroppedModule {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn cost(&self) -> ReleaseCost {
        ReleaseCost::Stalls
    }

    fn is_urgent(&self) -> bool {
        self.owner.is_some()
    }

    fn has_owner(&self) -> bool {
        self.owner.is_some()
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        if self.owner.is_some() {
            return Ok(());
        }
        // SAFETY: its last owner is gone, and the caller vouches that no kernel of it is unfinished.
        unsafe { call!(cuModuleUnload(self.raw.0)) }
    }
}
