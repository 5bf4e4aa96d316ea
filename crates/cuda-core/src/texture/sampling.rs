//! How a texture is read.

use std::ops::RangeInclusive;

use super::objects::Layout;
use super::texel::Format;
use crate::base::error::{Error, Result};
use crate::ffi::sys::{self, CUaddress_mode, CUarray_format, CUfilter_mode};

/// How a [`Texture`](crate::Texture) turns coordinates into values.
///
/// ```
/// // Blends neighbours, takes coordinates from 0 to 1, and gives bytes as floats from 0 to 1.
/// let smooth =
///     cuda_core::Sampling::new().interpolate(true).normalize_coordinates(true).normalize_integers(true);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct Sampling {
    interpolates: bool,
    normalizes_coordinates: bool,
    normalizes_integers: bool,
    edges: [EdgeMode; 3],
    /// As bits, so that a NaN is equal to itself.
    border: [u32; 4],
    decodes_srgb: bool,
    is_seamless: bool,
    anisotropy: Option<u32>,
    interpolates_levels: bool,
    /// As bits, like the two ends of `level_range`.
    level_bias: u32,
    level_range: Option<[u32; 2]>,
}

const MAX_ANISOTROPY: u32 = 16;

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

    /// Turns sRGB colors into linear ones, before any blending. The elements must be of `u8`, with
    /// [`normalize_integers`](Self::normalize_integers). The last of 2 or 4 channels is alpha, and stays as it is.
    #[doc(alias = "CU_TRSF_SRGB")]
    pub fn decode_srgb(self, decodes_srgb: bool) -> Self {
        Self { decodes_srgb, ..self }
    }

    /// Interpolates across the edges of a cube's faces, in place of [`edges`](Self::edges).
    #[doc(alias = "CU_TRSF_SEAMLESS_CUBEMAP")]
    pub fn seamless_cube(self, is_seamless: bool) -> Self {
        Self { is_seamless, ..self }
    }

    /// Lets `tex2DGrad` take up to this many samples, from 1 to 16, along the longer of its gradients,
    /// which keeps a slanted texture sharp.
    #[doc(alias = "maxAnisotropy")]
    pub fn anisotropy(self, most_samples: u32) -> Self {
        Self { anisotropy: Some(most_samples), ..self }
    }

    /// Blends the two nearest [levels](crate::mipmap) linearly. The values must be floats, or
    /// normalized integers.
    #[doc(alias = "trilinear", alias = "mipmapFilterMode")]
    pub fn interpolate_levels(self, interpolates_levels: bool) -> Self {
        Self { interpolates_levels, ..self }
    }

    /// Adds this to the level that a kernel's gradients choose.
    pub fn level_bias(self, bias: f32) -> Self {
        Self { level_bias: bias.to_bits(), ..self }
    }

    /// Keeps sampling within these levels, in place of all that the array has.
    pub fn level_range(self, levels: RangeInclusive<f32>) -> Self {
        Self { level_range: Some([levels.start().to_bits(), levels.end().to_bits()]), ..self }
    }

    /// Whether no option that needs coordinates is set, as `tex1Dfetch` requires.
    pub(super) fn suits_indices(self) -> bool {
        self == Self::new()
            .normalize_integers(self.normalizes_integers)
            .decode_srgb(self.decodes_srgb)
    }

    /// The descriptor for `cuTexObjectCreate`, which would silently ignore most of what this refuses.
    pub(super) fn to_raw(self, format: Format, layout: Layout) -> Result<sys::CUDA_TEXTURE_DESC> {
        let floats = [CUarray_format::CU_AD_FORMAT_FLOAT, CUarray_format::CU_AD_FORMAT_HALF];
        let is_float = floats.contains(&format.channel);
        if self.normalizes_integers && (is_float || format.bytes > 2 * format.channels as usize) {
            return Err(Error::invalid("only integers of 8 or 16 bits can be normalized"));
        }
        let gives_integers = !is_float && !self.normalizes_integers;
        let blends = self.interpolates || self.interpolates_levels || self.anisotropy > Some(1);
        if gives_integers && (blends || self.border != [0; 4]) {
            return Err(Error::invalid("integers cannot be interpolated or given a border value")
                .with_advice("use floats, or `normalize_integers`"));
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
        if self.decodes_srgb {
            if format.channel != CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8 || gives_integers {
                return Err(Error::invalid("only `u8` with `normalize_integers` can be sRGB"));
            }
            raw.flags |= sys::CU_TRSF_SRGB;
        }
        if self.is_seamless {
            if !matches!(
                layout,
                Layout::Level { is_cube: true, .. } | Layout::Levels { is_cube: true, .. }
            ) {
                return Err(Error::invalid("only a cube can be seamless"));
            }
            if self.edges != [EdgeMode::Clamp; 3] {
                return Err(Error::invalid("a seamless cube has no edges to set"));
            }
            raw.flags |= sys::CU_TRSF_SEAMLESS_CUBEMAP;
        }
        if let Some(samples) = self.anisotropy {
            if !(1..=MAX_ANISOTROPY).contains(&samples) {
                return Err(Error::invalid(format!(
                    "the anisotropy is {samples}, but must be 1 to 16"
                )));
            }
            raw.maxAnisotropy = samples;
        }
        self.set_level_options(layout, &mut raw).map(|()| raw)
    }

    fn set_level_options(self, layout: Layout, raw: &mut sys::CUDA_TEXTURE_DESC) -> Result<()> {
        let bias = f32::from_bits(self.level_bias);
        let Layout::Levels { count, .. } = layout else {
            if self.interpolates_levels || bias != 0.0 || self.level_range.is_some() {
                return Err(Error::invalid("a texture of one level has no options for levels")
                    .with_advice("use `alloc_mipmapped_array`"));
            }
            return Ok(());
        };
        if !self.normalizes_coordinates {
            return Err(Error::invalid(
                "a texture of several levels needs `normalize_coordinates`",
            ));
        }
        if !bias.is_finite() {
            return Err(Error::invalid(format!("the level bias is {bias}, but must be finite")));
        }
        let last = (count - 1) as f32;
        let [low, high] = self.level_range.map_or([0.0, last], |ends| ends.map(f32::from_bits));
        if !(0.0 <= low && low <= high && high <= last) {
            return Err(Error::invalid(format!(
                "the range of levels is {low} to {high}, but must lie within 0 to {last}"
            )));
        }
        (raw.mipmapLevelBias, raw.minMipmapLevelClamp, raw.maxMipmapLevelClamp) = (bias, low, high);
        if self.interpolates_levels {
            raw.mipmapFilterMode = CUfilter_mode::CU_TR_FILTER_MODE_LINEAR;
            // The hardware would otherwise leave out a level whose weight is small.
            raw.flags |= sys::CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION;
        }
        Ok(())
    }
}
