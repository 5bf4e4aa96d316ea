//! Where the elements of a tensor lie, and the rules that it must keep.

use std::fmt;
use std::ops::{Deref, DerefMut};

use cuda_core::Result;

use crate::common::invalid;

/// A batch, channels and three spatial axes.
pub(super) const MOST_AXES: usize = 5;

/// A number for each axis, outermost first. Unused places hold 0, so that it can be compared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Axes {
    values: [usize; MOST_AXES],
    len: usize,
}

impl Axes {
    /// The first [`MOST_AXES`] of these values.
    pub(super) fn of(values: &[usize]) -> Self {
        Self {
            values: std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(0)),
            len: values.len().min(MOST_AXES),
        }
    }

    /// The product of the numbers, or `usize::MAX` if that is more.
    pub(super) fn product(&self) -> usize {
        self.iter().fold(1, |product, value| product.saturating_mul(*value))
    }
}

impl Deref for Axes {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.values[..self.len]
    }
}

impl DerefMut for Axes {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.values[..self.len]
    }
}

impl fmt::Debug for Axes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// The two ways in which a tensor with no gaps can lie. Its channels are its second axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Packing {
    /// NCHW.
    RowMajor,
    /// NHWC.
    ChannelsLast,
}

impl Packing {
    /// Gives `visit` each axis of a shape with the stride that it has in this packing.
    #[inline]
    fn for_each_stride(self, shape: &[usize], mut visit: impl FnMut(usize, usize)) {
        let mut stride = 1_usize;
        let mut place = |axis: usize| {
            visit(axis, stride);
            stride = stride.saturating_mul(shape[axis].max(1));
        };
        if self == Self::ChannelsLast && shape.len() > 1 {
            place(1);
            (2..shape.len()).rev().for_each(&mut place);
            place(0);
        } else {
            (0..shape.len()).rev().for_each(place);
        }
    }
}

/// A tensor's sizes, and its strides in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TensorLayout {
    pub(super) shape: Axes,
    pub(super) strides: Axes,
}

impl TensorLayout {
    /// A tensor with no gaps. If its size overflows, so does [`span`](Self::span).
    pub(super) fn packed(shape: Axes, packing: Packing) -> Self {
        let mut strides = shape;
        packing.for_each_stride(&shape, |axis, stride| strides[axis] = stride);
        Self { shape, strides }
    }

    /// Whether it lies so. The stride of an axis of size 1 does not matter.
    pub(super) fn is_packed(&self, packing: Packing) -> bool {
        let (shape, strides, mut is_packed) = (&*self.shape, &*self.strides, true);
        packing.for_each_stride(shape, |axis, stride| {
            is_packed &= shape[axis] <= 1 || strides[axis] == stride;
        });
        is_packed
    }

    /// Each axis's size and stride.
    pub(super) fn axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The number of elements, or `usize::MAX` if there are more.
    pub(super) fn len(&self) -> usize {
        self.shape.product()
    }

    /// How many elements lie from the first to the last, both included.
    pub(super) fn span(&self) -> Result<usize> {
        if self.is_empty() {
            return Ok(0);
        }
        let reach = |span: usize, (size, stride): (usize, usize)| {
            span.checked_add((size - 1).checked_mul(stride)?)
        };
        self.axes().try_fold(1, reach).ok_or_else(|| {
            invalid(format!("{self} has more elements than can be addressed"))
                .with_advice("check the shape and the strides")
        })
    }

    /// Whether each axis steps over all the finer ones, so that no two indices name one element. The
    /// span must not overflow.
    pub(super) fn has_distinct_elements(&self) -> bool {
        let mut axes = [(0, 1); MOST_AXES];
        axes.iter_mut()
            .zip(self.axes())
            .for_each(|(place, (size, stride))| *place = (stride, size));
        axes.sort_unstable();
        let step_over = |covered: usize, (stride, size): (usize, usize)| {
            (stride >= covered).then(|| covered + (size - 1) * stride)
        };
        self.is_empty()
            || axes.into_iter().filter(|axis| axis.1 > 1).try_fold(1, step_over).is_some()
    }

    /// The same elements with two axes exchanged.
    pub(super) fn swapped(mut self, first: usize, second: usize) -> Self {
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }
}

impl fmt::Display for TensorLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a tensor of shape {:?} with strides {:?}", self.shape, self.strides)
    }
}
