//! Storage for tensor libraries: owned parts of a buffer, shared handles, and memory of any kind.
//!
//! | To | Use |
//! |---|---|
//! | divide a buffer into owned parts, as an arena does | [`Buffer::split_to`], [`Buffer::split_off`], [`Buffer::unsplit`] |
//! | share a range among many readers | [`SharedBuffer`] |
//! | forget the element type | [`Buffer::cast`] |
//! | forget the kind of memory | [`Buffer::into_any`], [`AnyMemory`] |
//! | clone on the device | [`Stream::duplicate`](crate::Stream::duplicate) |

mod memory_kind;
mod parts;
mod shared;

use std::fmt;

pub use memory_kind::{KnownMemory, MemoryKind};
pub use shared::SharedBuffer;

#[cfg(doc)]
use super::Buffer;
use super::{DeviceMemory, ManagedMemory, PinnedMemory, RegisteredMemory};
use crate::base::error::Error;

/// Memory whose kind is known only at run time; see [`Buffer::into_any`].
#[derive(Debug)]
pub enum AnyMemory {}

/// The kinds of memory whose buffers can be split and cast.
///
/// A buffer that can grow or be exported must be all of its memory. [`Buffer::into_any`] gives
/// that up.
#[diagnostic::on_unimplemented(
    message = "a buffer of `{Self}` cannot be split or cast",
    note = "`into_any` gives one that can, and that can no longer grow or be exported"
)]
pub trait Divisible: sealed::Divisible {}

mod sealed {
    pub trait Divisible {}
}

macro_rules! divisible {
    ($($memory:ty $(where $owner:ident)?),*) => {$(
        impl<$($owner)?> sealed::Divisible for $memory {}
        impl<$($owner)?> Divisible for $memory {}
    )*};
}

divisible!(DeviceMemory, PinnedMemory, ManagedMemory, AnyMemory, RegisteredMemory<O> where O);

/// Why a call that takes a buffer or a tensor by value failed, and that value. `?` turns it into an [`Error`].
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct ConversionError<B> {
    error: Error,
    value: B,
}

impl<B> ConversionError<B> {
    pub(crate) fn new(error: Error, value: B) -> Self {
        Self { error, value }
    }

    /// The cause, and the value as it was.
    pub fn into_parts(self) -> (Error, B) {
        (self.error, self.value)
    }
}

impl<B> From<ConversionError<B>> for Error {
    fn from(failure: ConversionError<B>) -> Self {
        failure.error
    }
}

impl<B> fmt::Debug for ConversionError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}
