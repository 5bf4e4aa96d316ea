//! The window of an im2col tensor map, and the hardware's rules for it.

use crate::base::error::Result;

const MAX_IMAGE_AXES: usize = 3;

/// What [`Tiling::im2col`](crate::Tiling::im2col) has in place of a tile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Im2col {
    pub(super) pixels: usize,
    pub(super) channels: usize,
    pub(super) lower: Vec<i32>,
    pub(super) upper: Vec<i32>,
}

/// As `cuTensorMapEncodeIm2col` takes it. The corners start with the innermost axis, as measured,
/// though `cuda.h` lists them the other way round.
pub(super) struct RawIm2col {
    pub(super) pixels: u32,
    pub(super) channels: u32,
    pub(super) lower: [i32; MAX_IMAGE_AXES],
    pub(super) upper: [i32; MAX_IMAGE_AXES],
}

impl Im2col {
    /// Checks the rules for a tensor of this shape, whose axes are already known to be in range.
    /// The image's axes start at `first_image_axis`.
    pub(super) fn check(&self, shape: &[usize], first_image_axis: usize) -> Result<RawIm2col> {
        let (rank, Self { pixels, channels, lower, upper }) = (shape.len(), self);
        rule!(rank >= 3, "an im2col map has 3 to 5 axes, not {rank}");
        rule!((1..=1024).contains(pixels), "a load has {pixels} pixels, but must have 1 to 1024");
        rule!(
            (1..=256).contains(channels),
            "a load has {channels} channels, but must have 1 to 256"
        );
        let image = &shape[first_image_axis..][..rank - 2];
        let mut raw = RawIm2col {
            pixels: *pixels as u32,
            channels: *channels as u32,
            lower: [0; MAX_IMAGE_AXES],
            upper: [0; MAX_IMAGE_AXES],
        };
        // A corner's offsets share 16 bits.
        let limit = 1 << (16 / image.len() - 1);
        for (name, corner, raw) in
            [("lower", lower, &mut raw.lower), ("upper", upper, &mut raw.upper)]
        {
            let (count, axes) = (corner.len(), image.len());
            rule!(
                count == axes,
                "an image has {axes} axes, but there are {count} in the {name} corner"
            );
            for (offset, raw) in corner.iter().rev().zip(raw) {
                rule!(
                    (-limit..limit).contains(offset),
                    "the {name} corner has an offset of {offset}, but with {rank} axes must have -{limit} to {}",
                    limit - 1
                );
                *raw = *offset;
            }
        }
        for (index, length) in image.iter().enumerate() {
            rule!(
                *length as i64 + i64::from(upper[index]) > i64::from(lower[index]),
                "the corners leave no pixels along axis {}",
                first_image_axis + index
            );
        }
        Ok(raw)
    }
}
