//! Vectors with a stride, over a view.

use std::fmt;

use bytemuck::Pod;
use cuda_core::storage::SharedBuffer;
use cuda_core::{Buffer, Result, View, ViewMut};

use super::{Layout, Matrix, MatrixMut};
use crate::common::invalid;

/// Evenly spaced elements in device memory that may be read.
///
/// Calls take `impl Into<Vector>`, so a reference to a buffer or a view will do for contiguous ones.
///
/// ```no_run
/// use cuda_libs::{Matrix, Vector};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let numbers = stream.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// let odd = Vector::with_stride(&numbers, 3, 2)?; // [1, 3, 5]
/// let even = Matrix::new(&numbers, [3, 2])?.column(1)?; // [2, 4, 6]
/// assert_eq!(odd.stride(), even.stride());
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[must_use]
pub struct Vector<'a, T> {
    /// From the first element to the last.
    pub(crate) view: View<'a, T>,
    pub(crate) len: usize,
    /// 1 if there are fewer than two elements. It can be 0, which few libraries take.
    pub(crate) stride: usize,
}

/// Evenly spaced elements in device memory that may be written. It is made as a [`Vector`] is.
pub struct VectorMut<'a, T> {
    /// From the first element to the last.
    pub(crate) view: ViewMut<'a, T>,
    pub(crate) len: usize,
    /// Never 0, and 1 if there are fewer than two elements.
    pub(crate) stride: usize,
}

macro_rules! vector {
    ($vector:ident, $matrix:ident, $view:ident, is_mutable: $is_mutable:literal) => {
        impl<'a, T: Pod> $vector<'a, T> {
            /// All the elements of a view.
            #[inline]
            pub fn new(view: impl Into<$view<'a, T>>) -> Self {
                let view = view.into();
                Self { len: view.len(), stride: 1, view }
            }

            /// `len` elements, of which element `i` is at `i * stride` in the view.
            ///
            /// # Errors
            ///
            /// `InvalidInput` if it reaches past the view, or is mutable and has a stride of 0.
            #[inline]
            pub fn with_stride(
                view: impl Into<$view<'a, T>>,
                len: usize,
                stride: usize,
            ) -> Result<Self> {
                let (view, stride) = (view.into(), if len > 1 { stride } else { 1 });
                let span = checked_span(len, stride, view.len(), $is_mutable)?;
                Ok(Self { view: view.slice(..span)?, len, stride })
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.len
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len == 0
            }

            /// The distance from one element to the next, in elements.
            pub fn stride(&self) -> usize {
                self.stride
            }

            /// The same memory as a matrix of one column.
            #[inline]
            pub fn into_column(self) -> $matrix<'a, T> {
                $matrix {
                    view: self.view,
                    layout: Layout::new([1, self.len, 1], [0, self.stride, 1]),
                }
            }
        }

        impl<T> fmt::Debug for $vector<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($vector))
                    .field("len", &self.len)
                    .field("stride", &self.stride)
                    .field("view", &self.view)
                    .finish()
            }
        }

        impl<'a, T> From<&'a $vector<'_, T>> for Vector<'a, T> {
            #[inline]
            fn from(vector: &'a $vector<'_, T>) -> Self {
                Self { view: (&vector.view).into(), len: vector.len, stride: vector.stride }
            }
        }
    };
}

vector!(Vector, Matrix, View, is_mutable: false);
vector!(VectorMut, MatrixMut, ViewMut, is_mutable: true);

/// How many elements lie from a vector's first to its last, if its view has that many.
fn checked_span(len: usize, stride: usize, view_len: usize, is_mutable: bool) -> Result<usize> {
    if is_mutable && stride == 0 {
        return Err(invalid("a vector with stride 0 overlaps itself, so it cannot be written"));
    }
    let span = len.checked_sub(1).map_or(0, |last| last as u128 * stride as u128 + 1);
    if span > view_len as u128 {
        return Err(invalid(format!(
            "a vector of length {len} with stride {stride} reaches over {span} elements, but its \
             view has {view_len}"
        ))
        .with_advice("check the length and the stride, which counts elements"));
    }
    Ok(span as usize)
}

macro_rules! contiguous {
    ($($source:ty $(where $memory:ident)? => $vector:ident),*) => {$(
        impl<'a, T: Pod $(, $memory)?> From<$source> for $vector<'a, T> {
            #[inline]
            fn from(source: $source) -> Self {
                Self::new(source)
            }
        }
    )*};
}

contiguous! {
    &'a Buffer<T, M> where M => Vector,
    &'a SharedBuffer<T, M> where M => Vector,
    View<'a, T> => Vector,
    &'a View<'_, T> => Vector,
    &'a ViewMut<'_, T> => Vector,
    &'a mut Buffer<T, M> where M => VectorMut,
    ViewMut<'a, T> => VectorMut,
    &'a mut ViewMut<'_, T> => VectorMut
}

impl<T: Pod> VectorMut<'_, T> {
    /// Borrows this vector for reading.
    pub fn view(&self) -> Vector<'_, T> {
        self.into()
    }

    /// Reborrows this vector without giving it up.
    pub fn view_mut(&mut self) -> VectorMut<'_, T> {
        self.into()
    }
}

impl<T> Clone for Vector<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Vector<'_, T> {}

impl<'a, T> From<VectorMut<'a, T>> for Vector<'a, T> {
    #[inline]
    fn from(vector: VectorMut<'a, T>) -> Self {
        Self { view: vector.view.into(), len: vector.len, stride: vector.stride }
    }
}

impl<'a, T> From<&'a mut VectorMut<'_, T>> for VectorMut<'a, T> {
    #[inline]
    fn from(vector: &'a mut VectorMut<'_, T>) -> Self {
        Self { view: (&mut vector.view).into(), len: vector.len, stride: vector.stride }
    }
}
