//! Borrowed parts of buffers.

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Allocation, Span};
use crate::base::error::Result;
use crate::stream::ordering::{Access, Use};

/// A part of a buffer that may be read: the device's `&[T]`.
///
/// Operations take `impl Into<View>`, so a reference to a buffer or to a view will do.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let numbers = stream.upload(&[1, 2, 3, 4])?;
/// let (front, back) = numbers.slice(1..)?.split_at(1)?;
/// assert_eq!((stream.download(front)?, stream.download(back)?), (vec![2], vec![3, 4]));
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub struct View<'a, T> {
    pub(crate) span: Span<T>,
    pub(crate) allocation: &'a Arc<Allocation>,
}

/// A part of a buffer that may be written: the device's `&mut [T]`.
///
/// Work is ordered by the bytes that it uses, so two streams can write two parts at the same time.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let mut numbers = stream.upload(&[1, 2, 3, 4])?;
/// let (front, back) = numbers.view_mut().split_at(2)?;
/// stream.copy(&back, front)?;
/// assert_eq!(stream.download(&numbers)?, [3, 4, 3, 4]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
pub struct ViewMut<'a, T> {
    pub(crate) span: Span<T>,
    pub(crate) allocation: &'a Arc<Allocation>,
}

macro_rules! view {
    ($view:ident, $access:expr) => {
        impl<'a, T: Pod> $view<'a, T> {
            /// The number of elements.
            pub fn len(&self) -> usize {
                self.span.len
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.span.len == 0
            }

            /// The address of the first element; see [`Buffer::address`](crate::Buffer::address).
            pub fn address(&self) -> u64 {
                self.span.address
            }

            /// Narrows this view to a range of its elements.
            pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
                Ok(Self { span: self.span.slice(range)?, ..self })
            }

            /// Divides this view into the elements before `middle` and the rest.
            pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
                let (front, back) = self.span.split_at(middle)?;
                Ok((Self { span: front, ..self }, Self { span: back, ..self }))
            }

            /// The same bytes as another type, if their size and alignment allow.
            pub fn cast<U: Pod>(self) -> Result<$view<'a, U>> {
                Ok($view { span: self.span.cast()?, allocation: self.allocation })
            }

            #[inline(always)]
            pub(crate) fn used(&self) -> Use<'a> {
                self.span.used(self.allocation, $access)
            }
        }

        impl<T> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.span.describe(f, stringify!($view), self.allocation)
            }
        }

        impl<'a, T> From<&'a $view<'_, T>> for View<'a, T> {
            #[inline]
            fn from(view: &'a $view<'_, T>) -> Self {
                Self { span: view.span, allocation: view.allocation }
            }
        }
    };
}

view!(View, Access::Read);
view!(ViewMut, Access::Write);

impl<T: Pod> ViewMut<'_, T> {
    /// Borrows this view for reading.
    pub fn view(&self) -> View<'_, T> {
        self.into()
    }

    /// Reborrows this view, to be narrowed or divided without giving it up.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.into()
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T> From<ViewMut<'a, T>> for View<'a, T> {
    #[inline]
    fn from(view: ViewMut<'a, T>) -> Self {
        Self { span: view.span, allocation: view.allocation }
    }
}

impl<'a, T> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    #[inline]
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        Self { span: view.span, allocation: view.allocation }
    }
}
