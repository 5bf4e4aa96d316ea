//! Owned parts and conversions of a buffer.
//!
//! A part is a buffer with the same allocation and a narrower span. Work is ordered by ranges of
//! bytes, so nothing else need know of it.

use std::sync::Arc;

use bytemuck::Pod;

use super::{AnyMemory, ConversionError, Divisible};
use crate::base::error::{Error, Result};
use crate::memory::{Buffer, Span};

impl<T: Pod, M: Divisible> Buffer<T, M> {
    /// Takes the first `len` elements out of this buffer, as a buffer of their own.
    ///
    /// Nothing is copied or queued. Each part is ordered by itself, and may go to any thread. The
    /// memory is freed as a whole, once its last part is dropped.
    ///
    /// ```no_run
    /// # let stream = cuda_core::Device::new(0)?.stream()?;
    /// let mut rest = stream.alloc::<f32>(64 * 4096)?;
    /// let mut pages = Vec::new();
    /// while !rest.is_empty() {
    ///     pages.push(rest.split_to(4096)?);
    /// }
    /// stream.fill(&mut pages[7], 1.0)?;
    /// # Ok::<(), cuda_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidInput` if there are fewer elements.
    #[doc(alias = "split_at")]
    pub fn split_to(&mut self, len: usize) -> Result<Self> {
        let (front, back) = self.span.split_at(len)?;
        self.span = back;
        Ok(self.another_over(front))
    }

    /// Takes the elements from `start` on out of this buffer; see [`split_to`](Self::split_to).
    pub fn split_off(&mut self, start: usize) -> Result<Self> {
        let (front, back) = self.span.split_at(start)?;
        self.span = front;
        Ok(self.another_over(back))
    }

    /// Joins the part that lies just before or just after this one back on.
    ///
    /// # Errors
    ///
    /// `InvalidInput` unless the two were split from one buffer, and have nothing between them.
    #[doc(alias = "merge", alias = "join")]
    pub fn unsplit(&mut self, other: Self) -> Result<(), ConversionError<Self>> {
        // A capture's temporaries share an allocation, and each has a guard of its own.
        let guard = |buffer: &Self| buffer.part.as_ref().map(Arc::as_ptr);
        let is_related =
            Arc::ptr_eq(&self.allocation, &other.allocation) && guard(self) == guard(&other);
        let (own, others) = (self.view().used().range, other.view().used().range);
        let message = if !is_related {
            "the two buffers were not split from one"
        } else if own.end != others.start && others.end != own.start {
            "the two parts are not next to each other"
        } else {
            self.span = Span::new(own.start.min(others.start), self.len() + other.len());
            return Ok(());
        };
        Err(ConversionError::new(Error::invalid(message), other))
    }

    /// Makes this a buffer of another element type, with the same bytes.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the bytes are not a whole number of `U`, or not aligned for it.
    #[doc(alias = "transmute")]
    pub fn cast<U: Pod>(self) -> Result<Buffer<U, M>, ConversionError<Self>> {
        match self.span.cast() {
            Ok(span) => Ok(self.with_span(span)),
            Err(error) => Err(ConversionError::new(error, self)),
        }
    }
}

impl<T: Pod, M> Buffer<T, M> {
    /// Forgets the kind of this buffer's memory, so that one type can hold a buffer of any.
    ///
    /// It can still be launched with, copied, filled, split and cast. [`downcast`](Buffer::downcast)
    /// gives back device, pinned or managed memory, where registered memory counts as pinned.
    pub fn into_any(self) -> Buffer<T, AnyMemory> {
        let span = self.span;
        self.with_span(span)
    }
}
