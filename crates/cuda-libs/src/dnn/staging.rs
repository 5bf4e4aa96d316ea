//! Operands as bytes, and copying those that cuDNN cannot take as they lie.
//!
//! cuDNN is only given addresses that are multiples of [`ALIGNMENT`]. Its quick engines need that, and
//! one plan then serves every address.

use std::cmp::Reverse;

use cuda_core::{Buffer, Result, Stream, View, ViewMut};

use super::layout::TensorLayout;
use super::{Element, TensorView, TensorViewMut};
use crate::matrix::{self, Layout};

/// In bytes.
pub(super) const ALIGNMENT: usize = 16;

/// A tensor that is read, without its element type.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) bytes: View<'a, u8>,
    pub(super) layout: TensorLayout,
    pub(super) element_bytes: usize,
}

/// A tensor that is written, without its element type.
pub(super) struct Output<'a> {
    pub(super) bytes: ViewMut<'a, u8>,
    pub(super) layout: TensorLayout,
    pub(super) element_bytes: usize,
}

impl<'a> Input<'a> {
    pub(super) fn of<T: Element>(tensor: TensorView<'a, T>) -> Result<Self> {
        Ok(Self {
            bytes: tensor.view.cast()?,
            layout: tensor.layout,
            element_bytes: size_of::<T>(),
        })
    }

    pub(super) fn is_aligned(&self) -> bool {
        self.bytes.address().is_multiple_of(ALIGNMENT as u64)
    }

    /// A copy that lies as `layout` says. That may have larger sizes, and the rest is then zeros.
    pub(super) fn staged(self, stream: &Stream, layout: &TensorLayout) -> Result<Buffer<u8>> {
        let (Self { element_bytes, .. }, shape) = (self, self.layout.shape);
        let bytes = layout.span()?.saturating_mul(element_bytes);
        let mut buffer =
            if layout.shape == shape { stream.alloc(bytes) } else { stream.zeros(bytes) }?;
        let layout = TensorLayout { shape, ..*layout };
        copy(stream, self, Output { bytes: buffer.view_mut(), layout, element_bytes })?;
        Ok(buffer)
    }
}

impl<'a> Output<'a> {
    pub(super) fn of<T: Element>(tensor: TensorViewMut<'a, T>) -> Result<Self> {
        Ok(Self {
            bytes: tensor.view.cast()?,
            layout: tensor.layout,
            element_bytes: size_of::<T>(),
        })
    }

    pub(super) fn as_input(&self) -> Input<'_> {
        Input {
            bytes: (&self.bytes).into(),
            layout: self.layout,
            element_bytes: self.element_bytes,
        }
    }

    pub(super) fn reborrow(&mut self) -> Output<'_> {
        Output { bytes: (&mut self.bytes).into(), ..*self }
    }

    /// Has `write` fill a temporary that lies as `layout` says, and copies that here. The temporary may
    /// have larger sizes.
    pub(super) fn write_staged(
        self,
        stream: &Stream,
        layout: &TensorLayout,
        write: impl FnOnce(ViewMut<'_, u8>) -> Result<()>,
    ) -> Result<()> {
        let element_bytes = self.element_bytes;
        let mut buffer = stream.alloc(layout.span()?.saturating_mul(element_bytes))?;
        write(buffer.view_mut())?;
        let layout = TensorLayout { shape: self.layout.shape, ..*layout };
        copy(stream, Input { bytes: buffer.view(), layout, element_bytes }, self)
    }
}

/// One axis of a copy.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: usize,
    to: usize,
}

/// Copies each element to its place in a tensor of the same shape.
pub(super) fn copy(stream: &Stream, source: Input<'_>, mut destination: Output<'_>) -> Result<()> {
    if destination.layout.is_empty() {
        return Ok(());
    }
    // A launch copies three axes. Should more remain after merging, the shortest are stepped through.
    let mut axes = merged_axes(&source.layout, &destination.layout);
    axes.sort_by_key(|axis| Reverse(axis.size));
    axes.resize(axes.len().max(3), Axis { size: 1, from: 0, to: 0 });
    let (launched, stepped) = ([axes[0], axes[1], axes[2]], &axes[3..]);
    let layout = |stride: fn(Axis) -> usize| {
        Layout::new(launched.map(|axis| axis.size), launched.map(stride))
    };
    let element_bytes = source.element_bytes;
    for step in 0..stepped.iter().map(|axis| axis.size).product() {
        let (mut rest, mut from, mut to) = (step, 0, 0);
        for axis in stepped {
            from += rest % axis.size * axis.from * element_bytes;
            to += rest % axis.size * axis.to * element_bytes;
            rest /= axis.size;
        }
        let from = (source.bytes.slice(from..)?, layout(|axis| axis.from));
        let to = (destination.reborrow().bytes.slice(to..)?, layout(|axis| axis.to));
        matrix::copy_bytes(stream, element_bytes, from, to, false)?;
    }
    Ok(())
}

/// The fewest axes that describe a copy: two are one if they follow on each other on both sides.
fn merged_axes(source: &TensorLayout, destination: &TensorLayout) -> Vec<Axis> {
    let mut axes: Vec<_> = (source.axes().zip(destination.axes()))
        .map(|((size, from), (_, to))| Axis { size, from, to })
        .filter(|axis| axis.size > 1)
        .collect();
    axes.sort_by_key(|axis| axis.to);
    axes.dedup_by(|outer, inner| {
        let follows = outer.from == inner.from * inner.size && outer.to == inner.to * inner.size;
        if follows {
            inner.size *= outer.size;
        }
        follows
    });
    axes
}
