//! Tensors over a view.

use std::fmt;

use bytemuck::Pod;
use cuda_core::{Result, View, ViewMut};

use super::layout::{Axes, MOST_AXES, Packing, TensorLayout};
use crate::common::invalid;

/// A tensor of up to five axes in device memory that may be read.
///
/// It borrows a view, and has checked that all its elements lie inside. As in PyTorch, the order of a
/// shape's axes is fixed, such as `[batch, channels, height, width]`, and the strides say how they lie.
///
/// ```no_run
/// use cuda_libs::dnn::TensorView;
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let pixels = stream.zeros::<f32>(8 * 32 * 32 * 3)?;
/// let images = TensorView::channels_last(&pixels, [8, 3, 32, 32])?;
/// assert_eq!(images.strides(), [32 * 32 * 3, 1, 32 * 3, 3]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[must_use]
pub struct TensorView<'a, T> {
    /// Exactly the layout's span.
    pub(super) view: View<'a, T>,
    pub(super) layout: TensorLayout,
}

/// A tensor in device memory that may be written.
///
/// It is made as a [`TensorView`] is, but no two of its elements may be in one place. Calls take it by
/// value or by `&mut`.
pub struct TensorViewMut<'a, T> {
    /// Exactly the layout's span.
    pub(super) view: ViewMut<'a, T>,
    pub(super) layout: TensorLayout,
}

macro_rules! tensor {
    ($tensor:ident, $view:ident, is_mutable: $is_mutable:literal) => {
        impl<'a, T: Pod> $tensor<'a, T> {
            /// A row-major tensor that fills the view: NCHW, for images.
            ///
            /// # Errors
            ///
            /// `InvalidInput` if the view has another number of elements, or there are over five axes.
            #[doc(alias = "NCHW")]
            pub fn new(view: impl Into<$view<'a, T>>, shape: impl AsRef<[usize]>) -> Result<Self> {
                let view = view.into();
                Ok(Self { layout: filling(shape.as_ref(), Packing::RowMajor, view.len())?, view })
            }

            /// A tensor that fills the view, and whose second axis is the innermost in memory: NHWC,
            /// for images. The shape is still `[batch, channels, height, width]`.
            #[doc(alias = "NHWC")]
            pub fn channels_last(
                view: impl Into<$view<'a, T>>,
                shape: impl AsRef<[usize]>,
            ) -> Result<Self> {
                let view = view.into();
                let layout = filling(shape.as_ref(), Packing::ChannelsLast, view.len())?;
                Ok(Self { layout, view })
            }

            /// A tensor with a stride for each axis, in elements.
            ///
            /// # Errors
            ///
            /// `InvalidInput` if it reaches past the view, or is mutable and overlaps itself.
            pub fn with_strides(
                view: impl Into<$view<'a, T>>,
                shape: impl AsRef<[usize]>,
                strides: impl AsRef<[usize]>,
            ) -> Result<Self> {
                let view = view.into();
                let layout = within(shape.as_ref(), strides.as_ref(), view.len(), $is_mutable)?;
                Ok(Self { view: view.slice(..layout.span()?)?, layout })
            }

            /// The size of each axis.
            pub fn shape(&self) -> &[usize] {
                &self.layout.shape
            }

            /// The elements from one index to the next, along each axis.
            pub fn strides(&self) -> &[usize] {
                &self.layout.strides
            }

            /// The same memory with two axes exchanged, as when `[batch, position, head, feature]` is
            /// given to attention.
            #[doc(alias = "transpose")]
            pub fn swap_axes(self, first: usize, second: usize) -> Result<Self> {
                let (layout, last) = (self.layout, first.max(second));
                if last >= layout.shape.len() {
                    return Err(invalid(format!("{layout} has no axis {last}")));
                }
                Ok(Self { layout: layout.swapped(first, second), ..self })
            }
        }

        impl<T> fmt::Debug for $tensor<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($tensor))
                    .field("shape", &self.layout.shape)
                    .field("strides", &self.layout.strides)
                    .field("view", &self.view)
                    .finish()
            }
        }

        impl<'a, T> From<&'a $tensor<'_, T>> for TensorView<'a, T> {
            fn from(tensor: &'a $tensor<'_, T>) -> Self {
                Self { view: (&tensor.view).into(), layout: tensor.layout }
            }
        }
    };
}

tensor!(TensorView, View, is_mutable: false);
tensor!(TensorViewMut, ViewMut, is_mutable: true);

impl<T> Clone for TensorView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for TensorView<'_, T> {}

impl<'a, T> From<&'a mut TensorViewMut<'_, T>> for TensorViewMut<'a, T> {
    fn from(tensor: &'a mut TensorViewMut<'_, T>) -> Self {
        Self { view: (&mut tensor.view).into(), layout: tensor.layout }
    }
}

fn axes_of(shape: &[usize]) -> Result<Axes> {
    if shape.len() > MOST_AXES {
        return Err(invalid(format!("the shape {shape:?} has more than {MOST_AXES} axes")));
    }
    Ok(Axes::of(shape))
}

/// The layout of a packed tensor that is exactly a view of `len` elements.
fn filling(shape: &[usize], packing: Packing, len: usize) -> Result<TensorLayout> {
    let layout = TensorLayout::packed(axes_of(shape)?, packing);
    let span = layout.span()?;
    if span != len {
        return Err(invalid(format!("{layout} has {span} elements, but its view has {len}"))
            .with_advice("check the shape, or slice the view"));
    }
    Ok(layout)
}

/// The layout of a strided tensor that lies inside a view of `len` elements.
fn within(
    shape: &[usize],
    strides: &[usize],
    len: usize,
    is_mutable: bool,
) -> Result<TensorLayout> {
    if shape.len() != strides.len() {
        return Err(invalid(format!("the shape {shape:?} cannot have the strides {strides:?}"))
            .with_advice("give one stride for each axis"));
    }
    let layout = TensorLayout { shape: axes_of(shape)?, strides: Axes::of(strides) };
    let span = layout.span()?;
    if span > len {
        return Err(invalid(format!(
            "{layout} reaches over {span} elements, but its view has {len}"
        ))
        .with_advice("check the shape and the strides, which count elements"));
    }
    if is_mutable && !layout.has_distinct_elements() {
        return Err(invalid(format!("{layout} may overlap itself, so it cannot be written"))
            .with_advice(
                "make each stride step over all the elements of the axes with smaller strides",
            ));
    }
    Ok(layout)
}
