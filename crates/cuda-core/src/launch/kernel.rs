//! Kernels.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::text::c_string;
use crate::device::Device;
use crate::ffi::driver::Handle;
use crate::ffi::{Status, sys};
use crate::launch::{Module, Signature, Untyped, WithIndirect};

/// A function that [`Stream::launch`](crate::Stream::launch) can run. It keeps its module loaded.
///
/// `S` is its [`Signature`], once [`typed`](Self::typed) has checked one.
///
/// ```no_run
/// # use cuda_core::{Kernel, LaunchConfig, Program};
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let source = "__global__ void count(unsigned* x) { x[threadIdx.x] = threadIdx.x; }";
/// let module = Program::new(source).load(stream.device())?;
/// let count: Kernel<fn(*mut u32)> = module.kernel("count")?.typed()?;
/// let mut x = stream.alloc(3)?;
/// // SAFETY: each of the three threads writes one element.
/// unsafe { stream.launch(&count, LaunchConfig::new(1, 3), (&mut x,))? };
/// assert_eq!(stream.download(&x)?, [0, 1, 2]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[repr(transparent)]
pub struct Kernel<S = Untyped>(Arc<LoadedKernel>, PhantomData<fn() -> S>);

struct LoadedKernel {
    raw: Handle<sys::CUfunc_st>,
    /// The module's device, kept here to save each launch a step.
    device: Device,
    /// `None` if the driver cannot tell.
    parameter_sizes: Option<Box<[usize]>>,
    name: String,
    symbol: String,
    module: Module,
}

impl Kernel {
    pub(super) fn find(module: &Module, name: &str) -> Result<Self> {
        Self::with_symbol(module, name, module.image().kernel_symbol(name)?)
    }

    pub(super) fn with_symbol(module: &Module, name: &str, symbol: String) -> Result<Self> {
        let image = module.image();
        let text = c_string("the kernel's name", &symbol)?;
        let _current = module.device().enter()?;
        // SAFETY: the module is loaded and the name is a C string.
        let raw =
            unsafe { get!(cuModuleGetFunction(module.raw(), text.as_ptr())) }.map_err(|error| {
                match error.is(Status::CUDA_ERROR_NOT_FOUND) {
                    true => error.with_advice(image.no_such_kernel(name)),
                    false => error,
                }
            })?;
        Self::over(module, raw, name, symbol)
    }

    /// One of a module's kernels, given its handle. The module's context must be current.
    pub(crate) fn over(
        module: &Module,
        raw: sys::CUfunction,
        name: &str,
        symbol: String,
    ) -> Result<Self> {
        let image = module.image();
        let found = LoadedKernel {
            raw: Handle(raw),
            device: module.device().clone(),
            parameter_sizes: parameter_sizes(raw, image.indexed_parameter_count(&symbol))?,
            name: name.to_owned(),
            symbol,
            module: module.clone(),
        };
        Ok(Self(Arc::new(found), PhantomData))
    }

    /// Checks a Rust [`Signature`] against the C++ one. After that, rustc checks each launch.
    ///
    /// ```no_run
    /// # use cuda_core::{Kernel, LaunchConfig};
    /// # fn f(stream: cuda_core::Stream, module: cuda_core::Module) -> cuda_core::Result<()> {
    /// let saxpy: Kernel<fn(f32, *const f32, *mut f32, usize)> = module.kernel("saxpy")?.typed()?;
    /// let (x, mut y) = (stream.zeros(8)?, stream.zeros(8)?);
    /// // SAFETY: saxpy reads 8 elements of x and updates 8 of y.
    /// unsafe { stream.launch(&saxpy, LaunchConfig::for_len(8), (2.0, &x, &mut y, 8)) }
    /// # }
    /// ```
    ///
    /// The C++ signature comes from the mangled name. An `extern "C"` kernel has none, so it must
    /// come from a [`Program`](crate::Program), which is compiled once more, for all its kernels,
    /// unless the kernel was named in [`export`](crate::Program::export).
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the signatures differ, and `Unsupported` if the C++ one is not recorded.
    pub fn typed<S: Signature>(self) -> Result<Kernel<S>> {
        let declaration = self.module().image().declaration(&self.0.symbol)?;
        super::check_signature::<S>(self.name(), &declaration, self.parameter_sizes())?;
        Ok(self.with_signature())
    }

    /// Gives the kernel a signature that is known to be right.
    pub(super) fn with_signature<S>(self) -> Kernel<S> {
        Kernel(self.0, PhantomData)
    }
}

impl<S> Kernel<S> {
    /// The same kernel, for launches whose arguments are known only at run time.
    pub fn untyped(self) -> Kernel {
        Kernel(self.0, PhantomData)
    }

    /// The same kernel, for a launch that has one more argument: an [`Indirect`](crate::Indirect)
    /// that fits the pointer type `P`. It costs nothing.
    ///
    /// ```no_run
    /// # use cuda_core::{Indirect, Kernel, LaunchConfig};
    /// # fn f(stream: cuda_core::Stream, clear: Kernel<fn(u64)>) -> cuda_core::Result<()> {
    /// let mut x = stream.zeros::<f32>(8)?;
    /// let args = (x.address(), Indirect(&mut x));
    /// // SAFETY: the kernel writes 8 elements at the address.
    /// unsafe { stream.launch(clear.indirect::<*mut f32>(), LaunchConfig::new(1, 8), args) }
    /// # }
    /// ```
    #[inline(always)]
    pub fn indirect<P>(&self) -> &Kernel<S::Extended>
    where
        S: WithIndirect<P>,
    {
        // SAFETY: the type is transparent over the same `Arc` for every `S`.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    #[inline(always)]
    pub(crate) fn erased(&self) -> &Kernel {
        // SAFETY: the type is transparent over the same `Arc` for every `S`.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    /// The name that the kernel was looked up by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The module that holds the kernel.
    pub fn module(&self) -> &Module {
        &self.0.module
    }

    /// The device that the kernel runs on.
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

/// The size of each of a kernel's parameters, or `None` before CUDA 12.4.
///
/// `cuFuncGetParamInfo` marks the end with an error, which `compute-sanitizer` reports. So where the
/// image gives the `count`, the driver is not asked for one too many.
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

impl<S> Clone for Kernel<S> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<S> fmt::Debug for Kernel<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name()).field("device", self.device()).finish()
    }
}
