//! A tensor's layout and its tiles, and the hardware's rules for them.

use super::im2col::{Im2col, RawIm2col};
use super::map_options::{Format, Interleave};
use crate::base::error::Result;

pub(super) const MAX_AXES: usize = 5;
const ALIGNMENT: usize = 16;
/// The values in a tile's row of a padded format, of which the tensor's rows have a multiple.
const PADDED_ROW: usize = 128;

/// How a tensor lies in a buffer, and the tiles that a [`TensorMap`](crate::TensorMap) moves.
///
/// Axes are listed from the outermost, as for a [`Tensor`](crate::Tensor), and everything counts
/// elements. A kernel gives its coordinates the other way round.
///
/// ```
/// use cuda_core::{Swizzle, Tiling};
///
/// // A matrix of 1024 rows and 512 columns, moved 64 rows by 32 columns at a time.
/// let tiling = Tiling::new(&[1024, 512], &[64, 32]).swizzle(Swizzle::Bytes128);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Tiling {
    shape: Vec<usize>,
    /// It is empty if there is an `im2col`.
    tile: Vec<usize>,
    im2col: Option<Im2col>,
    pub(super) format: Option<Format>,
    pub(super) interleave: Option<Interleave>,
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

/// A tiling as the driver takes it: from the innermost axis, with strides in bytes.
pub(super) struct RawTiling {
    pub(super) rank: u32,
    pub(super) shape: [u64; MAX_AXES],
    pub(super) strides: [u64; MAX_AXES],
    pub(super) tile: [u32; MAX_AXES],
    pub(super) steps: [u32; MAX_AXES],
    pub(super) l2_promotion: u32,
    pub(super) im2col: Option<RawIm2col>,
    /// The bytes of shared memory that one load fills.
    pub(super) tile_bytes: u64,
    pub(super) rules: ViewRules,
}

/// What a checked tiling asks of any view that it describes.
#[derive(Clone, Copy, Debug)]
pub(super) struct ViewRules {
    /// The view's elements from the tensor's first to its last.
    extent: u128,
    element_bytes: usize,
    alignment: usize,
    /// The bits in a row of the tensor.
    row_bits: u128,
    format: Option<Format>,
}

impl ViewRules {
    /// Checks a view of `len` elements at `address`, through which a map `stores` or only loads.
    pub(super) fn check(&self, address: u64, len: usize, stores: bool) -> Result<()> {
        let Self { extent, alignment, .. } = *self;
        rule!(
            extent <= len as u128,
            "the tensor spans {extent} elements, but the buffer has {len}"
        );
        rule!(
            address.is_multiple_of(alignment as u64),
            "the tensor must start on a {alignment}-byte boundary"
        );
        if stores {
            rule!(self.format != Some(Format::Bits4Padded), "Format::Bits4Padded cannot store");
            // `cuda.h` leaves this out: a store writes whole pieces of 16 bytes, so it would go past
            // the end of a row that ends in a part of one.
            rule!(
                self.row_bits.is_multiple_of(8 * ALIGNMENT as u128),
                "the tensor's rows are {} bytes, but must be a multiple of 16 for stores to stay inside them",
                in_bytes(self.row_bits)
            );
        }
        Ok(())
    }

    /// The bytes from the tensor's first element to the end of its last, once a view has passed.
    pub(super) fn extent_bytes(&self) -> usize {
        self.extent as usize * self.element_bytes
    }
}

/// A number of bits as bytes, for a message.
fn in_bytes(bits: u128) -> String {
    match bits % 8 {
        0 => (bits / 8).to_string(),
        _ => (bits as f64 / 8.0).to_string(),
    }
}

impl Tiling {
    /// A row-major tensor with no gaps, of 1 to 5 axes, and the size of its tiles along each.
    pub fn new(shape: &[usize], tile: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            tile: tile.to_vec(),
            im2col: None,
            format: None,
            interleave: None,
            strides: None,
            steps: None,
            swizzle: None,
            l2_promotion: 0,
            fills_with_nan: false,
        }
    }

    /// A batch of images for a convolution, whose shape is `[batch, .., channels]` with 1 to 3 axes
    /// between. A load of the kernel's `im2col` form takes `channels` channels from each of `pixels`
    /// pixels, going on over rows and images.
    ///
    /// It visits the pixels where a filter can start. Along each axis between, `lower` is added to the
    /// image's first pixel and `upper` to its last. So a 3×3 filter has `[0, 0]` and `[-2, -2]`, or
    /// with a padding of 1, `[-1, -1]` and `[-1, -1]`. [`steps`](Self::steps) are the filter's strides.
    #[doc(alias = "cuTensorMapEncodeIm2col")]
    pub fn im2col(
        shape: &[usize],
        pixels: usize,
        channels: usize,
        lower: &[i32],
        upper: &[i32],
    ) -> Self {
        let im2col = Im2col { pixels, channels, lower: lower.to_vec(), upper: upper.to_vec() };
        Self { im2col: Some(im2col), ..Self::new(shape, &[]) }
    }

    /// Takes the view's elements as TF32, or as values of less than a byte.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Makes each position a group of channels that lie together, as in NC/8HWC8.
    ///
    /// The shape is then `[batch, groups of channels, ..]` with 1 to 3 axes of an image at the end,
    /// such as `[N, C / 8, H, W]`. It counts groups, as do the strides, the tile and a kernel's
    /// coordinates. A load takes one group of each pixel.
    #[doc(alias = "CUtensorMapInterleave")]
    pub fn interleave(self, interleave: Interleave) -> Self {
        Self { interleave: Some(interleave), ..self }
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

    /// Checks the hardware's rules, for views whose elements have this many bytes.
    pub(super) fn check(&self, element_bytes: usize) -> Result<RawTiling> {
        let rank = self.shape.len();
        rule!((1..=MAX_AXES).contains(&rank), "a tensor map has 1 to 5 axes, not {rank}");
        let tiles = self.im2col.is_none().then_some(&*self.tile);
        let strides = self.strides.as_deref();
        let steps = self.steps.as_deref();
        for (name, list) in [("tile", tiles), ("strides", strides), ("steps", steps)] {
            let count = list.map_or(rank, <[_]>::len);
            rule!(count == rank, "the shape has {rank} axes, but there are {count} in the {name}");
        }
        let group_bytes = self.interleave.map(|interleave| interleave.raw_and_bytes().1);
        let is_padded = self.format.is_some_and(Format::is_padded);
        let alignment = if is_padded { 32 } else { group_bytes.unwrap_or(ALIGNMENT) };
        // The bits of what the shape counts.
        let bits = match group_bytes {
            Some(bytes) => 8 * bytes,
            None => self.format.map_or(8 * element_bytes, Format::bits),
        } as u128;
        let (mut raw_shape, mut raw_strides) = ([0; MAX_AXES], [0; MAX_AXES]);
        let (mut raw_tile, mut raw_steps) = ([0; MAX_AXES], [0; MAX_AXES]);
        // A `u128` holds any product of the numbers that pass the rules below.
        let mut packed = 1_u128;
        let mut extent = 1_u128;
        let mut tile_len = 1;
        for (inner, axis) in (0..rank).rev().enumerate() {
            let length = self.shape[axis];
            let tile = tiles.map_or(1, |tiles| tiles[axis]);
            let stride = strides.map_or(packed, |strides| strides[axis] as u128);
            let step = steps.map_or(1, |steps| steps[axis]);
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
                rule!(
                    step == 1 || group_bytes.is_some(),
                    "the last axis has a step of {step}, but must have 1"
                );
            } else {
                let stride_bits = stride * bits;
                rule!(
                    stride_bits.is_multiple_of(8 * alignment as u128) && stride_bits < 8 << 40,
                    "the stride of axis {axis} is {} bytes, but must be a multiple of {alignment} below 2^40",
                    in_bytes(stride_bits)
                );
                raw_strides[inner - 1] = (stride_bits / 8) as u64;
            }
            (raw_shape[inner], raw_tile[inner], raw_steps[inner]) =
                (length as u64, tile as u32, step as u32);
            packed = stride * length as u128;
            extent += stride * (length as u128 - 1);
            tile_len *= tile.div_ceil(step) as u128;
        }
        let first_image_axis = if group_bytes.is_some() { 2 } else { 1 };
        let im2col = self
            .im2col
            .as_ref()
            .map(|im2col| im2col.check(&self.shape, first_image_axis))
            .transpose()?;
        let mut tile_row = raw_tile[0];
        if let Some(im2col) = &im2col {
            tile_row = im2col.channels;
            let per_pixel = if group_bytes.is_some() { 1 } else { im2col.channels };
            tile_len = (per_pixel * im2col.pixels).into();
        }
        let shared_bits = if is_padded { 8 } else { bits };
        self.check_packing(tile_row as usize)?;
        match self.interleave {
            Some(interleave) => self.check_interleave(interleave, element_bytes)?,
            None => self.check_tile_row(u128::from(tile_row) * shared_bits)?,
        }
        let promotion = [0, 64, 128, 256].iter().position(|bytes| *bytes == self.l2_promotion);
        rule!(
            promotion.is_some(),
            "the L2 promotion is {} bytes, but must be 64, 128 or 256",
            self.l2_promotion
        );
        let rules = ViewRules {
            extent: (extent * bits).div_ceil(8 * element_bytes as u128),
            element_bytes,
            alignment,
            row_bits: u128::from(raw_shape[0]) * bits,
            format: self.format,
        };
        Ok(RawTiling {
            rank: rank as u32,
            shape: raw_shape,
            strides: raw_strides,
            tile: raw_tile,
            steps: raw_steps,
            l2_promotion: promotion.unwrap_or(0) as u32,
            im2col,
            tile_bytes: (tile_len * shared_bits / 8) as u64,
            rules,
        })
    }

    /// Checks a tile's row, which has this many bits in shared memory.
    fn check_tile_row(&self, bits: u128) -> Result<()> {
        rule!(
            bits.is_multiple_of(8 * ALIGNMENT as u128),
            "the tile's rows are {} bytes, but must be a multiple of 16",
            in_bytes(bits)
        );
        let row = (bits / 8) as usize;
        let span = self.swizzle.map_or(row, |swizzle| swizzle.raw_and_bytes().1);
        rule!(row <= span, "the tile's rows are {row} bytes, but must fit in the swizzle's {span}");
        Ok(())
    }

    /// Checks the rules for values of less than a byte, of which a tile's row has this many.
    fn check_packing(&self, tile_row: usize) -> Result<()> {
        let Some(format) = self.format.filter(|format| format.is_packed()) else { return Ok(()) };
        let row = self.shape[self.shape.len() - 1];
        let multiple = if format.is_padded() { PADDED_ROW } else { 2 };
        rule!(
            row.is_multiple_of(multiple),
            "the tensor's rows have {row} values, but Format::{format:?} needs a multiple of {multiple}"
        );
        rule!(
            !format.is_padded() || tile_row == PADDED_ROW,
            "the tile's rows have {tile_row} values, but Format::{format:?} needs 128"
        );
        Ok(())
    }

    fn check_interleave(&self, interleave: Interleave, element_bytes: usize) -> Result<()> {
        let rank = self.shape.len();
        rule!(rank >= 3, "an interleaved map has 3 to 5 axes, not {rank}");
        if let Some(Im2col { channels, .. }) = self.im2col {
            let group = interleave.raw_and_bytes().1 / element_bytes;
            rule!(
                channels == group,
                "a load has {channels} channels, but must have the {group} of a group"
            );
        } else {
            // `cuda.h` has neither rule. The hardware ignores this size, and the driver checks the
            // row as if it counted elements.
            let (groups, row, multiple) =
                (self.tile[1], self.tile[rank - 1], ALIGNMENT / element_bytes);
            rule!(
                groups == 1,
                "an interleaved tile has {groups} groups of channels, but must have 1"
            );
            rule!(
                row.is_multiple_of(multiple),
                "an interleaved tile's rows have {row} pixels, but must have a multiple of {multiple}"
            );
        }
        rule!(
            !self.format.is_some_and(Format::is_packed),
            "values of less than a byte cannot be interleaved"
        );
        rule!(
            interleave != Interleave::Bytes32 || self.swizzle == Some(Swizzle::Bytes32),
            "Interleave::Bytes32 needs Swizzle::Bytes32"
        );
        Ok(())
    }
}
