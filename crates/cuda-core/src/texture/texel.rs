//! The element types that the texture hardware knows.

use bytemuck::Pod;

use crate::ffi::sys::CUarray_format;

/// An element of an [`Array`](crate::Array) or a [`Texture`](crate::Texture): an integer of up to 32 bits, `f32`
/// or (with the feature `half`) `f16`, or an array of 2 or 4 of one of those.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of an array or a texture",
    note = "use an integer of up to 32 bits or `f32`, alone or as `[T; 2]` or `[T; 4]`"
)]
pub trait Texel: Pod + Sealed {}

pub trait Sealed {
    const FORMAT: Format;
}

/// A texel's channels as the driver describes them. It is `pub` only for the sealed trait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub(super) channel: CUarray_format,
    pub(super) channels: u32,
    pub(super) bytes: usize,
}

macro_rules! texels {
    ($($channel:ty => $name:ident),*) => {$(
        texels!($channel, 1, $name);
        texels!([$channel; 2], 2, $name);
        texels!([$channel; 4], 4, $name);
    )*};
    ($texel:ty, $channels:literal, $name:ident) => {
        impl Texel for $texel {}

        impl Sealed for $texel {
            const FORMAT: Format =
                Format { channel: CUarray_format::$name, channels: $channels, bytes: size_of::<Self>() };
        }
    };
}

texels! {
    u8 => CU_AD_FORMAT_UNSIGNED_INT8, u16 => CU_AD_FORMAT_UNSIGNED_INT16, u32 => CU_AD_FORMAT_UNSIGNED_INT32,
    i8 => CU_AD_FORMAT_SIGNED_INT8, i16 => CU_AD_FORMAT_SIGNED_INT16, i32 => CU_AD_FORMAT_SIGNED_INT32,
    f32 => CU_AD_FORMAT_FLOAT
}

#[cfg(feature = "half")]
texels! { half::f16 => CU_AD_FORMAT_HALF }
