//! A typed range of addresses, and the arithmetic on it.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::Allocation;
use crate::base::error::{Error, Result};
use crate::base::range_map::ByteRange;
use crate::stream::ordering::{Access, Use};

/// `len` elements from `address` on, which always lie inside one allocation.
pub(crate) struct Span<T> {
    pub(crate) address: u64,
    pub(crate) len: usize,
    _elements: PhantomData<fn() -> T>,
}

impl<T> Clone for Span<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Span<T> {}

impl<T> Span<T> {
    pub(crate) fn new(address: u64, len: usize) -> Self {
        Self { address, len, _elements: PhantomData }
    }

    /// The size of `len` elements, if any allocation can be that large.
    #[inline]
    pub(crate) fn size_of(len: usize) -> Result<usize> {
        let bytes = len.checked_mul(size_of::<T>()).filter(|bytes| isize::try_from(*bytes).is_ok());
        bytes.ok_or_else(|| {
            Error::invalid(format!(
                "{len} elements of {} are more bytes than can be addressed",
                type_name::<T>()
            ))
            .with_advice("check the length")
        })
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.len * size_of::<T>()
    }

    /// The use of these bytes of their allocation.
    #[inline(always)]
    pub(crate) fn used(self, allocation: &Arc<Allocation>, access: Access) -> Use<'_> {
        Use { allocation, range: ByteRange::at(self.address, self.bytes()), access }
    }

    pub(crate) fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        // Wider, so that `..=usize::MAX` is merely out of range.
        let start = match range.start_bound() {
            Bound::Included(start) => *start as u128,
            Bound::Excluded(start) => *start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => *end as u128 + 1,
            Bound::Excluded(end) => *end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(Error::invalid(format!(
                "the range {start}..{end} is not within 0..{}",
                self.len
            )));
        }
        Ok(Self::new(
            self.address + (start as usize * size_of::<T>()) as u64,
            (end - start) as usize,
        ))
    }

    pub(crate) fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        Ok((self.slice(..middle)?, self.slice(middle..)?))
    }

    #[inline]
    pub(crate) fn check_alignment(address: u64) -> Result<()> {
        let (align, name) = (align_of::<T>(), type_name::<T>());
        match address.is_multiple_of(align as u64) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the memory does not start on the {align}-byte boundary that {name} needs"
            ))),
        }
    }

    pub(crate) fn cast<U>(self) -> Result<Span<U>> {
        let (bytes, name) = (self.bytes(), type_name::<U>());
        if bytes.checked_rem(size_of::<U>()) != Some(0) {
            return Err(Error::invalid(format!("{bytes} bytes are not a whole number of {name}")));
        }
        Span::<U>::check_alignment(self.address)?;
        Ok(Span::new(self.address, bytes / size_of::<U>()))
    }

    pub(crate) fn describe(
        self,
        f: &mut fmt::Formatter<'_>,
        owner: &str,
        allocation: &Allocation,
    ) -> fmt::Result {
        f.debug_struct(&format!("{owner}<{}>", type_name::<T>()))
            .field("len", &self.len)
            .field("address", &format_args!("{:#x}", self.address))
            .field("device", allocation.device())
            .finish()
    }
}
