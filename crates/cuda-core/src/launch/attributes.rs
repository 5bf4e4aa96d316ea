//! What a kernel needs of the device, and how much of it can run at once.

use std::sync::Mutex;

use crate::base::dim3::Dim3;
use crate::base::error::{Error, Result};
use crate::base::sync::lock;
use crate::ffi::sys::CUfunction_attribute as Attribute;
use crate::launch::{Kernel, LaunchConfig, explain, with_raw_config};

/// What a kernel uses, and its limits; see [`Kernel::attributes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelAttributes {
    /// The largest block that the kernel's registers and `__launch_bounds__` allow.
    pub max_threads_per_block: u32,
    /// The registers of each thread.
    pub registers: u32,
    /// The bytes of local memory of each thread.
    pub local_memory: u32,
    /// The bytes of `__constant__` memory.
    pub constant_memory: u32,
    /// The bytes of `__shared__` variables of each block.
    pub static_shared_memory: u32,
    /// The most that [`LaunchConfig::shared_memory`] may now ask for.
    pub max_dynamic_shared_memory: u32,
    /// The cluster that `__cluster_dims__` fixes, if any.
    pub blocks_per_cluster: Option<Dim3>,
}

impl<S> Kernel<S> {
    /// The registers and memory that the kernel uses, and its limits.
    #[doc(alias = "cuFuncGetAttribute")]
    pub fn attributes(&self) -> Result<KernelAttributes> {
        let _current = self.device().enter()?;
        // SAFETY: the kernel is loaded, and the result is all that it writes.
        let get =
            |which| unsafe { get!(cuFuncGetAttribute(which, self.raw())) }.map(i32::unsigned_abs);
        let cluster = Dim3 {
            x: get(Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)?,
            y: get(Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT)?,
            z: get(Attribute::CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)?,
        };
        Ok(KernelAttributes {
            max_threads_per_block: get(Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            registers: get(Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            local_memory: get(Attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            constant_memory: get(Attribute::CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES)?,
            static_shared_memory: get(Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?,
            max_dynamic_shared_memory: get(
                Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            )?,
            blocks_per_cluster: Some(cluster).filter(|cluster| !cluster.is_empty()),
        })
    }

    /// The only block that the kernel can be launched with, if its PTX fixes one by `.reqntid`, as
    /// Triton's does.
    ///
    /// The driver does not report this, so it is read from the code, and is `None` for a
    /// [compressed](crate::Image::is_compressed) image.
    #[doc(alias = "reqntid")]
    pub fn required_block(&self) -> Option<Dim3> {
        let image = self.module().image();
        image.required_block(&image.kernel_symbol(self.name()).ok()?)
    }

    /// Lets launches ask for up to this much dynamic shared memory, past the usual 48 KiB.
    ///
    /// The limit belongs to every handle to the kernel, so it is only ever raised.
    ///
    /// # Errors
    ///
    /// `InvalidInput`, with the limit, if the device does not have that much for a block.
    #[doc(alias = "cuFuncSetAttribute")]
    pub fn allow_shared_memory(&self, bytes: u32) -> Result<()> {
        static RAISING: Mutex<()> = Mutex::new(());
        crate::base::fork::check()?;
        let _raising = lock(&RAISING);
        let attributes = self.attributes()?;
        if bytes <= attributes.max_dynamic_shared_memory {
            return Ok(());
        }
        let most = self.device().limits()?.shared_memory_per_block;
        let most = most.saturating_sub(attributes.static_shared_memory);
        if bytes > most {
            return Err(Error::invalid(format!(
                "kernel `{}` can have at most {most} bytes of dynamic shared memory on this device, not {bytes}",
                self.name()
            ))
            .with_advice("use smaller tiles"));
        }
        self.set(Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)
    }

    /// Lets launches use clusters of more than 8 blocks, which not every device has.
    pub fn allow_large_clusters(&self) -> Result<()> {
        self.set(Attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
    }

    fn set(&self, attribute: Attribute, value: u32) -> Result<()> {
        let _current = self.device().enter()?;
        // SAFETY: the kernel is loaded.
        unsafe { call!(cuFuncSetAttribute(self.raw(), attribute, value.cast_signed())) }
    }

    /// How many blocks of this config's size and shared memory one multiprocessor runs at once.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    pub fn blocks_per_multiprocessor(&self, config: LaunchConfig) -> Result<u32> {
        let _current = self.device().enter()?;
        let threads = config.block.volume().try_into().unwrap_or(i32::MAX);
        let shared = config.shared_bytes as usize;
        // SAFETY: the kernel is loaded, and the result is all that it writes.
        unsafe { get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(self.raw(), threads, shared)) }
            .map(i32::unsigned_abs)
            .map_err(|error| explain(error, self.erased(), config))
    }

    /// How many of this config's clusters the device runs at once.
    #[doc(alias = "cuOccupancyMaxActiveClusters")]
    pub fn clusters_per_device(&self, config: LaunchConfig) -> Result<u32> {
        let _current = self.device().enter()?;
        with_raw_config(&config, self.device(), std::ptr::null_mut(), |raw| {
            // SAFETY: the kernel is loaded, the config is whole, and the result is all that it writes.
            unsafe { get!(cuOccupancyMaxActiveClusters(self.raw(), raw)) }
        })
        .map(i32::unsigned_abs)
        .map_err(|error| explain(error, self.erased(), config))
    }

    /// The threads a block that keep the most of the device busy, given each block's dynamic
    /// shared memory. For a kernel with a [required block](Self::required_block), that block's.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if no block fits with that much shared memory.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    pub fn suggested_block_size(&self, shared_bytes: u32) -> Result<u32> {
        let _current = self.device().enter()?;
        let required = self.required_block();
        let shared = shared_bytes as usize;
        let mut grid = 0;
        let mut block = 0;
        // SAFETY: the kernel is loaded, and the two results are all that it writes.
        unsafe {
            call!(cuOccupancyMaxPotentialBlockSize(
                &mut grid,
                &mut block,
                self.raw(),
                None,
                shared,
                0
            ))
        }?;
        if block == 0 {
            let config =
                LaunchConfig::new(1, required.unwrap_or(1.into())).shared_memory(shared_bytes);
            return Err(explain(Error::invalid("no block fits"), self.erased(), config));
        }
        let required_threads = required.and_then(|required| required.volume().try_into().ok());
        Ok(required_threads.unwrap_or(block.unsigned_abs()))
    }
}
