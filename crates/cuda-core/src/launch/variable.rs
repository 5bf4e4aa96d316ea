//! A module's `__device__` and `__constant__` variables, as buffers.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bytemuck::Pod;

use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::base::text::c_string;
use crate::device::Device;
use crate::ffi::Status;
use crate::launch::Module;
use crate::memory::Backing;
use crate::memory::deferred::Release;
use crate::memory::{Allocation, Buffer, Placement};
use crate::stream::Stream;
use crate::stream::ordering::Points;
use crate::stream::registry::ends_of_all_streams;

/// The addresses of the variables that have a buffer. Two buffers would not be ordered.
static CLAIMED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// What backs a variable's buffer. It keeps the module loaded until all work on that is done.
#[derive(Debug)]
struct Variable {
    /// Its address, while it is among the claimed ones.
    claimed: Option<u64>,
    _module: Module,
}

impl Release for Variable {
    /// The next buffer starts after all work that is queued by then, so it need not wait for this.
    fn buffer_was_dropped(&mut self) {
        if let Some(address) = self.claimed.take() {
            lock(&CLAIMED).remove(&address);
        }
    }

    unsafe fn release(&mut self, _: &Device) -> Result<()> {
        Ok(())
    }
}

impl Stream {
    /// A module's `__device__` or `__constant__` variable, as a buffer of as many `T` as fill it.
    ///
    /// The buffer keeps the module loaded, and dropping it frees nothing. A variable has one buffer
    /// at a time, which launches that use the variable name as [`Indirect`](crate::Indirect). Earlier
    /// launches could not, so the buffer's first uses follow all work that is queued now.
    ///
    /// ```no_run
    /// # use cuda_core::{Indirect, LaunchConfig};
    /// # fn f(stream: cuda_core::Stream, module: cuda_core::Module) -> cuda_core::Result<()> {
    /// let mut scale = stream.variable::<f32>(&module, "scale")?;
    /// stream.fill(&mut scale, 0.5)?;
    /// let (kernel, mut x) = (module.kernel("rescale")?, stream.zeros::<f32>(256)?);
    /// // SAFETY: the kernel reads `scale`, and updates 256 elements.
    /// unsafe { stream.launch(&kernel, LaunchConfig::for_len(256), (&mut x, Indirect(&scale))) }
    /// # }
    /// ```
    #[doc(alias = "cuModuleGetGlobal")]
    pub fn variable<T: Pod>(&self, module: &Module, name: &str) -> Result<Buffer<T>> {
        self.check_not_captured()?;
        if module.device() != self.device() {
            let (loaded, wanted) = (module.device().ordinal(), self.device().ordinal());
            return Err(Error::invalid(format!(
                "variable `{name}` is on device {loaded}, but the stream is on device {wanted}"
            ))
            .with_advice("use a stream of the module's device"));
        }
        let symbol =
            c_string("the variable's name", module.image().exported_symbol(name).unwrap_or(name))?;
        let _current = self.device().enter()?;
        let (mut address, mut bytes) = (0, 0);
        // SAFETY: the module is loaded, the name is a C string, and the two results are writable.
        let found = unsafe {
            call!(cuModuleGetGlobal(&mut address, &mut bytes, module.raw(), symbol.as_ptr()))
        };
        found.map_err(|error| match error.is(Status::CUDA_ERROR_NOT_FOUND) {
            true => error.with_advice(format!(
                "there is no variable `{name}`; name one in a namespace or a template in `Program::export`"
            )),
            false => error,
        })?;
        if bytes.checked_rem(size_of::<T>()) != Some(0) {
            let element = std::any::type_name::<T>();
            return Err(Error::invalid(format!(
                "variable `{name}` is {bytes} bytes, not a whole number of {element}"
            ))
            .with_advice("ask for its own type"));
        }
        if !lock(&CLAIMED).insert(address) {
            return Err(Error::invalid(format!("variable `{name}` already has a buffer"))
                .with_advice("use that one, or drop it first"));
        }
        let mut variable = Variable { claimed: Some(address), _module: module.clone() };
        let earlier = ends_of_all_work().inspect_err(|_| variable.buffer_was_dropped())?;
        let backing = Backing::Object(Box::new(variable));
        let allocation = Allocation::new(self, address, Placement::Device, backing, &earlier);
        Buffer::over(allocation, bytes / size_of::<T>())
    }
}

/// Another device's stream may be copying from an earlier buffer of the variable.
fn ends_of_all_work() -> Result<Points> {
    let mut ends = Points::new();
    for device in Device::all()? {
        ends.extend(ends_of_all_streams(&device)?);
    }
    Ok(ends)
}
