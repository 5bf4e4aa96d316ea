//! The shape of a launch.

/// A size in up to three dimensions, from a number or a tuple of two or three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dim3 {
    /// The size along the fastest-changing dimension.
    pub x: u32,
    /// The size along the second dimension.
    pub y: u32,
    /// The size along the third dimension.
    pub z: u32,
}

impl Dim3 {
    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        self.x == 0 || self.y == 0 || self.z == 0
    }
}

impl From<u32> for Dim3 {
    #[inline]
    fn from(x: u32) -> Self {
        Self { x, y: 1, z: 1 }
    }
}

impl From<(u32, u32)> for Dim3 {
    #[inline]
    fn from((x, y): (u32, u32)) -> Self {
        Self { x, y, z: 1 }
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    #[inline]
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self { x, y, z }
    }
}

/// How many threads run a kernel, and how they are grouped.
///
/// ```
/// use cuda_core::LaunchConfig;
///
/// let per_element = LaunchConfig::for_len(1_000_000);
/// let tiled = LaunchConfig::new((64, 64), (16, 16)).shared_memory(4096);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    pub(super) grid: Dim3,
    pub(super) block: Dim3,
    pub(super) shared_bytes: u32,
}

impl LaunchConfig {
    /// A `grid` of blocks, each with `block` threads.
    #[inline]
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self { grid: grid.into(), block: block.into(), shared_bytes: 0 }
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
    #[inline]
    #[must_use]
    pub fn shared_memory(mut self, bytes: u32) -> Self {
        self.shared_bytes = bytes;
        self
    }
}
