//! The shape of a launch.

use crate::base::dim3::Dim3;

/// How many threads run a kernel, how they are grouped, and options that combine freely.
///
/// ```
/// use cuda_core::LaunchConfig;
///
/// let per_element = LaunchConfig::for_len(1_000_000);
/// let tiled = LaunchConfig::new((64, 64), (16, 16)).shared_memory(4096);
/// let in_32_clusters = LaunchConfig::new(128, 256).blocks_per_cluster(4).priority(-1);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    pub(super) grid: Dim3,
    pub(crate) block: Dim3,
    pub(crate) shared_bytes: u32,
    /// Whether any of the fields below is set, so that a plain launch has one thing to test.
    pub(super) has_options: bool,
    pub(super) cluster: Option<Dim3>,
    pub(super) cooperative: bool,
    pub(super) programmatic: bool,
    pub(super) priority: Option<i32>,
}

impl LaunchConfig {
    /// A `grid` of blocks, each with `block` threads.
    #[inline]
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            grid: grid.into(),
            block: block.into(),
            shared_bytes: 0,
            has_options: false,
            cluster: None,
            cooperative: false,
            programmatic: false,
            priority: None,
        }
    }

    /// At least `len` threads along x, in blocks of 256. The kernel must skip the extra ones.
    ///
    /// Past 2³² threads it must also widen its index, as in `blockIdx.x * (size_t)blockDim.x`.
    #[inline]
    pub fn for_len(len: usize) -> Self {
        const BLOCK: u32 = 256;
        // No device takes `u32::MAX` blocks, so a length that is too great fails at the launch.
        Self::new(u32::try_from(len.div_ceil(BLOCK as usize)).unwrap_or(u32::MAX), BLOCK)
    }

    /// Gives each block this many bytes of dynamic shared memory.
    ///
    /// More than 48 KiB needs [`Kernel::allow_shared_memory`](crate::Kernel::allow_shared_memory).
    #[inline]
    #[must_use]
    pub fn shared_memory(mut self, bytes: u32) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// Groups the blocks into clusters, which share their shared memory. It needs `sm_90`.
    ///
    /// The grid still counts **blocks**, so each of its sizes must be a multiple of the cluster's.
    #[inline]
    #[must_use]
    #[doc(alias = "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION")]
    pub fn blocks_per_cluster(self, cluster: impl Into<Dim3>) -> Self {
        Self { has_options: true, cluster: Some(cluster.into()), ..self }
    }

    /// Runs all the blocks at once, so that they can synchronize with each other.
    ///
    /// They must fit: see [`Kernel::blocks_per_multiprocessor`](crate::Kernel::blocks_per_multiprocessor).
    #[inline]
    #[must_use]
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub fn cooperative(self, cooperative: bool) -> Self {
        Self { has_options: self.has_options || cooperative, cooperative, ..self }
    }

    /// Lets the kernel start before the previous kernel in the stream has finished.
    ///
    /// A device before `sm_90` cannot overlap them, and runs one after the other.
    ///
    /// # Safety
    ///
    /// Until it calls `cudaGridDependencySynchronize()`, a kernel launched this way is outside the
    /// stream's order. No thread may, before that call, read what earlier work writes or write what
    /// earlier work uses, which includes a new buffer's memory. At least one thread must make the
    /// call, so that later work stays behind the previous kernel.
    #[inline]
    #[must_use]
    #[doc(alias = "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION")]
    pub unsafe fn programmatic_dependency(self) -> Self {
        Self { has_options: true, programmatic: true, ..self }
    }

    /// Overrides the stream's priority for this launch. Lower numbers go first, and 0 is the default.
    #[inline]
    #[must_use]
    #[doc(alias = "CU_LAUNCH_ATTRIBUTE_PRIORITY")]
    pub fn priority(self, priority: i32) -> Self {
        Self { has_options: true, priority: Some(priority), ..self }
    }
}
