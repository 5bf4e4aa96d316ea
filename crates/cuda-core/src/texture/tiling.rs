//! A tensor's layout and its tiles, and the hardware's rules for them.

use crate::base::error::{Error, Result};

pub(super) const MAX_AXES: usize = 5;
const ALIGNMENT: usize = 16;

/// How a tensor lies in a buffer, and the tiles that a [`TensorMap`](crate::TensorMap) moves.
///
/// Axes are listed from the outermost, as for a [`Tensor`](crate::Tensor), and everything counts
/// elements. A kernel gives its coordinates the other way round.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Tiling {
    shape: Vec<usize>,
    tile: Vec<usize>,
    strides: Option<Vec<usize>>,
    steps: Option<Vec<usize>>,
    pub(super) swizzle: Option<Swizzle>,
    l2_promotion: usize,
    pub(super) fills_with_nan: bool,
}

/// The span within which a tile's 16-byte pieces are shuffled in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// Shuffles within each 32 bytes.
    Bytes32,
    /// Shuffles within each 64 bytes.
    Bytes64,
    /// Shuffles within each 128 bytes.
    Bytes128,
}

impl Swizzle {
    /// The swizzle's `CUtensorMapSwizzle` value, and its span in bytes.
    pub(super) fn raw_and_bytes(self) -> (u32, usize) {
        match self {
            Self::Bytes32 => (1, 32),
            Self::Bytes64 => (2, 64),
            Self::Bytes128 => (3, 128),
        }
    }
}

/// A tiling as `cuTensorMapEncodeTiled` takes it: from the innermost axis, with strides in bytes.
#[derive(Default)]
pub(super) struct RawTiling {
    pub(super) rank: u32,
    pub(super) shape: [u64; MAX_AXES],
    pub(super) strides: [u64; MAX_AXES],
    pub(super) tile: [u32; MAX_AXES],
    pub(super) steps: [u32; MAX_AXES],
    pub(super) l2_promotion: u32,
    /// The bytes from the tensor's first element to the end of its last.
    pub(super) extent_bytes: usize,
}

macro_rules! rule {
    ($holds:expr, $($broken:tt)*) => {
        if !$holds {
            return Err(Error::invalid(format!($($broken)*)));
        }
    };
}

impl Tiling {
    /// A row-major tensor with no gaps, of 1 to 5 axes, and the size of its tiles along each.
    pub fn new(shape: &[usize], tile: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            tile: tile.to_vec(),
            strides: None,
            steps: None,
            swizzle: None,
            l2_promotion: 0,
            fills_with_nan: false,
        }
    }

    /// Sets the tensor's strides. The last must be 1.
    pub fn strides(self, strides: &[usize]) -> Self {
        Self { strides: Some(strides.to_vec()), ..self }
    }

    /// Takes only every so many elements of a tile, from 1 to 8 for each axis. The last must be 1.
    pub fn steps(self, steps: &[usize]) -> Self {
        Self { steps: Some(steps.to_vec()), ..self }
    }

    /// Shuffles tiles in shared memory, against bank conflicts.
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle: Some(swizzle), ..self }
    }

    /// Has the L2 cache fetch 64, 128 or 256 bytes at a time.
    pub fn l2_promotion(self, bytes: usize) -> Self {
        Self { l2_promotion: bytes, ..self }
    }

    /// Makes floats outside the tensor load as NaN, not as 0.
    pub fn fill_with_nan(self, fills_with_nan: bool) -> Self {
        Self { fills_with_nan, ..self }
    }

    /// Checks the rule for stores, which `cuda.h` leaves out: a store writes whole pieces of 16
    /// bytes, so it would go past the end of a row that ends in a part of one.
    pub(super) fn check_for_stores(&self, size: usize) -> Result<()> {
        let row = self.shape.last().map_or(0, |length| *length as u128 * size as u128);
        rule!(
            row.is_multiple_of(ALIGNMENT as u128),
            "the tensor's rows are {row} bytes, but must be a multiple of 16 for stores to stay inside them"
        );
        Ok(())
    }

    /// Checks the hardware's rules for a view of `len` elements of `size` bytes each at `address`.
    pub(super) fn check(&self, address: u64, len: usize, size: usize) -> Result<RawTiling> {
        let rank = self.shape.len();
        rule!((1..=MAX_AXES).contains(&rank), "a tensor map has 1 to 5 axes, not {rank}");
        let strides = self.strides.as_deref();
        let steps = self.steps.as_deref();
        for (name, list) in [("tile", Some(&*self.tile)), ("strides", strides), ("steps", steps)] {
            let count = list.map_or(rank, <[_]>::len);
            rule!(count == rank, "the shape has {rank} axes, but there are {count} in the {name}");
        }
        let mut checked = RawTiling { rank: rank as u32, ..RawTiling::default() };
        // A `u128` holds any product of the numbers that pass the rules below.
        let mut packed = 1_u128;
        let mut extent = 1_u128;
        for (inner, axis) in (0..rank).rev().enumerate() {
            let length = self.shape[axis];
            let tile = self.tile[axis];
            let stride = strides.map_or(packed, |strides| strides[axis] as u128);
            let step = steps.map_or(1, |steps| steps[axis]);
            let bytes = stride * size as u128;
            rule!(
                (1..=1 << 31).contains(&length),
                "axis {axis} has {length} elements, but must have 1 to 2^31"
            );
            rule!(
                (1..=256).contains(&tile),
                "the tile has {tile} elements along axis {axis}, but must have 1 to 256"
            );
            rule!(
                (1..=8).contains(&step),
                "the step along axis {axis} is {step}, but must be 1 to 8"
            );
            if inner == 0 {
                rule!(stride == 1, "the last axis has a stride of {stride}, but must have 1");
                rule!(step == 1, "the last axis has a step of {step}, but must have 1");
            } else {
                rule!(
                    bytes.is_multiple_of(ALIGNMENT as u128) && bytes < 1 << 40,
                    "the stride of axis {axis} is {bytes} bytes, but must be a multiple of 16 below 2^40"
                );
                checked.strides[inner - 1] = bytes as u64;
            }
            checked.shape[inner] = length as u64;
            checked.tile[inner] = tile as u32;
            checked.steps[inner] = step as u32;
            packed = stride * length as u128;
            extent += stride * (length as u128 - 1);
        }
        let row = self.tile[rank - 1] * size;
        rule!(
            row.is_multiple_of(ALIGNMENT),
            "the tile's rows are {row} bytes, but must be a multiple of 16"
        );
        let span = self.swizzle.map_or(row, |swizzle| swizzle.raw_and_bytes().1);
        rule!(row <= span, "the tile's rows are {row} bytes, but must fit in the swizzle's {span}");
        rule!(
            extent <= len as u128,
            "the tensor spans {extent} elements, but the buffer has {len}"
        );
        rule!(
            address.is_multiple_of(ALIGNMENT as u64),
            "the tensor must start on a 16-byte boundary"
        );
        let promotion = [0, 64, 128, 256].iter().position(|bytes| *bytes == self.l2_promotion);
        rule!(
            promotion.is_some(),
            "the L2 promotion is {} bytes, but must be 64, 128 or 256",
            self.l2_promotion
        );
        Ok(RawTiling {
            l2_promotion: promotion.unwrap_or(0) as u32,
            extent_bytes: extent as usize * size,
            ..checked
        })
    }
}
