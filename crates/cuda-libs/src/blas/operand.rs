//! Matrices whose element type is a value, so that one body serves every type.

use std::ops::Range;

use cuda_core::element::ElementType;
use cuda_core::{Buffer, Result, Stream, TensorElement, View, ViewMut};

use super::element::bytes_of;
use crate::matrix::{self, Layout, Matrix, MatrixMut, Order};

/// A [`Matrix`] without its type. The layout counts elements, and lies within the view.
#[derive(Clone, Copy, Debug)]
pub(super) struct Input<'a> {
    pub(super) view: View<'a, u8>,
    pub(super) layout: Layout,
    pub(super) element: ElementType,
    /// Whether it stands for the complex conjugates of what is in memory.
    pub(super) is_conjugated: bool,
}

/// A [`MatrixMut`] without its type. The layout counts elements, and lies within the view.
#[derive(Debug)]
pub(super) struct Output<'a> {
    pub(super) view: ViewMut<'a, u8>,
    pub(super) layout: Layout,
    pub(super) element: ElementType,
}

/// Packed matrices that stand in for an operand which the library cannot take as it lies.
pub(super) struct Temporary {
    buffer: Buffer<u8>,
    layout: Layout,
    element: ElementType,
}

impl<'a> Input<'a> {
    #[inline]
    pub(super) fn new<T: TensorElement>(matrix: Matrix<'a, T>) -> Result<Self> {
        let (view, layout) = (matrix.view.cast()?, matrix.layout);
        Ok(Self { view, layout, element: T::ELEMENT_TYPE, is_conjugated: false })
    }

    #[inline]
    pub(super) fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Whether its address is a multiple of its elements' size, which a `Complex`'s need not be.
    #[inline]
    pub(super) fn is_aligned(&self) -> bool {
        self.view.address() as usize & (bytes_of(self.element) - 1) == 0
    }

    /// The same with one matrix, if every matrix of the batch is that one.
    #[inline]
    pub(super) fn without_repeats(self) -> Self {
        match self.layout.batch_stride == 0 || self.layout.batches == 1 {
            true => Self { layout: Layout { batches: 1, batch_stride: 0, ..self.layout }, ..self },
            false => self,
        }
    }

    /// These batches, rows and columns, which must be in range. A lone matrix stands for any batches.
    pub(super) fn part(self, mut ranges: [Range<usize>; 3]) -> Result<Self> {
        if self.layout.batches == 1 {
            ranges[0] = 0..1;
        }
        let (layout, bytes) = part_in_bytes(&self.layout, self.element, ranges)?;
        Ok(Self { view: self.view.slice(bytes)?, layout, ..self })
    }
}

impl<'a> Output<'a> {
    #[inline]
    pub(super) fn new<T: TensorElement>(matrix: MatrixMut<'a, T>) -> Result<Self> {
        Ok(Self { view: matrix.view.cast()?, layout: matrix.layout, element: T::ELEMENT_TYPE })
    }

    #[inline]
    pub(super) fn as_input(&self) -> Input<'_> {
        let Self { layout, element, .. } = *self;
        Input { view: self.view.view(), layout, element, is_conjugated: false }
    }

    /// These batches, rows and columns, which must be in range.
    pub(super) fn part(&mut self, ranges: [Range<usize>; 3]) -> Result<Output<'_>> {
        let (layout, bytes) = part_in_bytes(&self.layout, self.element, ranges)?;
        Ok(Output { view: self.view.view_mut().slice(bytes)?, layout, element: self.element })
    }

    /// Runs `work`, which reads and writes its argument, on a packed copy, and copies that back.
    pub(super) fn through_copy(
        &mut self,
        stream: &Stream,
        work: impl FnOnce(Output<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut copy = Temporary::copy_of(stream, self.as_input(), Order::ColumnMajor)?;
        work(copy.as_output())?;
        self.copy_from(stream, copy.as_input())
    }

    /// Copies in matrices of the same shape and type.
    pub(super) fn copy_from(&mut self, stream: &Stream, source: Input<'_>) -> Result<()> {
        let (from, to) = ((source.view, source.layout), (self.view.view_mut(), self.layout));
        matrix::copy_bytes(stream, bytes_of(self.element), from, to, source.is_conjugated)
    }
}

fn part_in_bytes(
    layout: &Layout,
    element: ElementType,
    ranges: [Range<usize>; 3],
) -> Result<(Layout, Range<usize>)> {
    let (layout, elements) = layout.part(ranges)?;
    Ok((layout, elements.start * bytes_of(element)..elements.end * bytes_of(element)))
}

impl Temporary {
    /// Matrices with arbitrary contents.
    pub(super) fn new(
        stream: &Stream,
        element: ElementType,
        shape: [usize; 3],
        order: Order,
    ) -> Result<Self> {
        let layout = Layout::packed(shape, order);
        let buffer = stream.alloc(layout.span()?.saturating_mul(bytes_of(element)))?;
        Ok(Self { buffer, layout, element })
    }

    pub(super) fn copy_of(stream: &Stream, source: Input<'_>, order: Order) -> Result<Self> {
        Self::padded_copy_of(stream, source, [source.layout.rows, source.layout.columns], order)
    }

    /// A copy whose matrices are filled out with zeros to this shape.
    pub(super) fn padded_copy_of(
        stream: &Stream,
        source: Input<'_>,
        [rows, columns]: [usize; 2],
        order: Order,
    ) -> Result<Self> {
        let shape = [source.layout.batches, rows, columns];
        let mut copy = Self::new(stream, source.element, shape, order)?;
        if shape != source.layout.shape() {
            stream.fill(&mut copy.buffer, 0)?;
        }
        copy.as_output()
            .part(source.layout.shape().map(|size| 0..size))?
            .copy_from(stream, source)?;
        Ok(copy)
    }

    pub(super) fn as_input(&self) -> Input<'_> {
        let Self { layout, element, .. } = *self;
        Input { view: (&self.buffer).into(), layout, element, is_conjugated: false }
    }

    pub(super) fn as_output(&mut self) -> Output<'_> {
        Output { view: (&mut self.buffer).into(), layout: self.layout, element: self.element }
    }
}
