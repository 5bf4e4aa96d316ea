//! How a texture is read.

use super::texel::Format;
use crate::base::error::{Error, Result};
use crate::ffi::sys::{self, CUaddress_mode, CUarray_format, CUfilter_mode};

/// How a [`Texture`](crate::Texture) turns coordinates into values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Sampling {
    interpolates: bool,
    normalizes_coordinates: bool,
    normalizes_integers: bool,
    edges: [EdgeMode; 3],
    /// As bits, so that a NaN is equal to itself.
    border: [u32; 4],
}

/// What a coordinate outside a texture gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EdgeMode {
    /// The nearest element.
    #[default]
    Clamp,
    /// The [border](Sampling::border).
    Border,
    /// The texture again. It needs normalized coordinates.
    Wrap,
    /// The texture again, flipped each time. It needs normalized coordinates.
    Mirror,
}

impl Sampling {
    /// Sampling that gives the nearest element as it is stored, by coordinates that count elements and are clamped.
    pub fn new() -> Self {
        Self::default()
    }

    /// Blends the nearest elements linearly. The values must be floats, or normalized integers.
    pub fn interpolate(self, interpolates: bool) -> Self {
        Self { interpolates, ..self }
    }

    /// Makes coordinates go from 0 to 1.
    pub fn normalize_coordinates(self, normalizes_coordinates: bool) -> Self {
        Self { normalizes_coordinates, ..self }
    }

    /// Gives integers of 8 or 16 bits as floats from 0 to 1, or from -1 if they are signed.
    pub fn normalize_integers(self, normalizes_integers: bool) -> Self {
        Self { normalizes_integers, ..self }
    }

    /// Sets what lies beyond the edges along x, y and z.
    pub fn edges(self, edges: [EdgeMode; 3]) -> Self {
        Self { edges, ..self }
    }

    /// Sets each channel's value for [`EdgeMode::Border`], in place of 0. The values must be floats, or
    /// normalized integers.
    pub fn border(self, channels: [f32; 4]) -> Self {
        Self { border: channels.map(f32::to_bits), ..self }
    }

    /// Whether no option that needs coordinates is set, as `tex1Dfetch` requires.
    pub(super) fn suits_indices(self) -> bool {
        self == Self::new().normalize_integers(self.normalizes_integers)
    }

    /// The descriptor for `cuTexObjectCreate`, which would silently ignore most of what this refuses.
    pub(super) fn to_raw(self, format: Format) -> Result<sys::CUDA_TEXTURE_DESC> {
        let floats = [CUarray_format::CU_AD_FORMAT_FLOAT, CUarray_format::CU_AD_FORMAT_HALF];
        let is_float = floats.contains(&format.channel);
        if self.normalizes_integers && (is_float || format.bytes > 2 * format.channels as usize) {
            return Err(Error::invalid("only integers of 8 or 16 bits can be normalized"));
        }
        let gives_integers = !is_float && !self.normalizes_integers;
        if gives_integers && (self.interpolates || self.border != [0; 4]) {
            return Err(Error::invalid("integers cannot be interpolated or given a border value")
                .advise("use floats, or `normalize_integers`"));
        }
        let repeats =
            self.edges.iter().find(|edge| matches!(edge, EdgeMode::Wrap | EdgeMode::Mirror));
        if let Some(edge) = repeats.filter(|_| !self.normalizes_coordinates) {
            return Err(Error::invalid(format!(
                "EdgeMode::{edge:?} needs `normalize_coordinates`"
            )));
        }
        let mut raw = sys::CUDA_TEXTURE_DESC::default();
        raw.addressMode = self.edges.map(|edge| match edge {
            EdgeMode::Clamp => CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP,
            EdgeMode::Border => CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER,
            EdgeMode::Wrap => CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP,
            EdgeMode::Mirror => CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR,
        });
        if self.interpolates {
            raw.filterMode = CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
        }
        if gives_integers {
            raw.flags |= sys::CU_TRSF_READ_AS_INTEGER;
        }
        if self.normalizes_coordinates {
            raw.flags |= sys::CU_TRSF_NORMALIZED_COORDINATES;
        }
        raw.borderColor = self.border.map(f32::from_bits);
        Ok(raw)
    }
}
