//! The size of a grid, a block or a cluster.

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

    pub(crate) fn volume(self) -> u128 {
        self.axes().into_iter().map(u128::from).product()
    }

    pub(crate) fn axes(self) -> [u32; 3] {
        [self.x, self.y, self.z]
    }
}

/// As in "8 x 4 x 1".
impl std::fmt::Display for Dim3 {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} x {} x {}", self.x, self.y, self.z)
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
