//! Matrices without their element type: the caller's, and the column-major ones that cuSOLVER works on.

use cuda_core::{Buffer, Result, Stream, View, ViewMut};

use super::Element;
use super::element::ElementType;
use crate::common::invalid;
use crate::matrix::{self, Layout, Order};
use crate::{Matrix, MatrixMut};

/// One matrix that is read.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) bytes: View<'a, u8>,
    pub(super) layout: Layout,
    pub(super) element: ElementType,
}

/// One matrix that is written.
pub(super) struct Output<'a> {
    pub(super) bytes: ViewMut<'a, u8>,
    pub(super) layout: Layout,
    pub(super) element: ElementType,
}

/// A matrix of our own, column-major and with no gaps.
#[derive(Debug)]
pub(super) struct Dense {
    pub(super) bytes: Buffer<u8>,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) element: ElementType,
}

fn lone(name: &str, layout: Layout) -> Result<Layout> {
    match layout.batches {
        1 => Ok(layout),
        count => {
            Err(invalid(format!("{name} is a batch of {count}, but the solver takes one matrix"))
                .with_advice("make a call for each, with `batch`"))
        }
    }
}

impl<'a> Input<'a> {
    pub(super) fn of<T: Element>(name: &str, matrix: Matrix<'a, T>) -> Result<Self> {
        Ok(Self {
            bytes: matrix.view.cast()?,
            layout: lone(name, matrix.layout)?,
            element: T::TYPE,
        })
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.layout.rows, self.layout.columns]
    }

    /// The size of `a`, which must be square.
    pub(super) fn order(&self) -> Result<usize> {
        match self.shape() {
            [rows, columns] if rows == columns => Ok(rows),
            shape => Err(invalid(format!("a has the shape {shape:?}, but must be square"))
                .with_advice("`least_squares`, `qr` and `svd` take any shape")),
        }
    }

    pub(super) fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Its first rows and columns, of which it must have as many.
    pub(super) fn corner(self, [rows, columns]: [usize; 2]) -> Self {
        Self { layout: Layout { rows, columns, ..self.layout }, ..self }
    }

    pub(super) fn copy_to(self, stream: &Stream, output: Output<'_>) -> Result<()> {
        let (from, to) = ((self.bytes, self.layout), (output.bytes, output.layout));
        matrix::copy_bytes(stream, self.element.bytes(), from, to, false)
    }
}

impl<'a> Output<'a> {
    pub(super) fn of<T: Element>(name: &str, matrix: MatrixMut<'a, T>) -> Result<Self> {
        Ok(Self {
            bytes: matrix.view.cast()?,
            layout: lone(name, matrix.layout)?,
            element: T::TYPE,
        })
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.layout.rows, self.layout.columns]
    }

    /// Checks that it has one of the shapes that go with an `a` of the shape `given`.
    pub(super) fn expect(
        &self,
        name: &str,
        shapes: &[[usize; 2]],
        given: [usize; 2],
    ) -> Result<()> {
        if shapes.contains(&self.shape()) {
            return Ok(());
        }
        let mut shapes: Vec<_> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
        shapes.dedup();
        Err(invalid(format!(
            "{name} has the shape {:?}, but must have {} for an a of {given:?}",
            self.shape(),
            shapes.join(" or "),
        )))
    }

    /// Checks that a column has an element for each of `a`'s eigenvalues or singular values.
    pub(super) fn expect_values(&self, name: &str, given: [usize; 2]) -> Result<()> {
        let (len, count) = (self.layout.rows, given[0].min(given[1]));
        if len == count {
            return Ok(());
        }
        Err(invalid(format!(
            "{name} has {len} elements, but must have {count} for an a of {given:?}"
        )))
    }

    pub(super) fn reborrow(&mut self) -> Output<'_> {
        Output { bytes: (&mut self.bytes).into(), ..*self }
    }

    pub(super) fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Its first rows and columns, of which it must have as many.
    pub(super) fn corner(self, [rows, columns]: [usize; 2]) -> Self {
        Self { layout: Layout { rows, columns, ..self.layout }, ..self }
    }

    /// Whether it lies as a [`Dense`] does, so that cuSOLVER can write it.
    pub(super) fn is_dense(&self) -> bool {
        self.layout.leading_dimension(Order::ColumnMajor) == Some(self.layout.rows)
            && self.bytes.address().is_multiple_of(self.element.bytes() as u64)
    }
}

impl Dense {
    /// With arbitrary elements.
    pub(super) fn new(
        stream: &Stream,
        element: ElementType,
        [rows, columns]: [usize; 2],
    ) -> Result<Self> {
        let bytes = stream.alloc(rows.saturating_mul(columns).saturating_mul(element.bytes()))?;
        Ok(Self { bytes, rows, columns, element })
    }

    pub(super) fn zeros(stream: &Stream, element: ElementType, shape: [usize; 2]) -> Result<Self> {
        let mut zeros = Self::new(stream, element, shape)?;
        stream.fill(&mut zeros.bytes, 0)?;
        Ok(zeros)
    }

    pub(super) fn identity(stream: &Stream, element: ElementType, order: usize) -> Result<Self> {
        let mut identity = Self::zeros(stream, element, [order, order])?;
        let one = match element.is_double {
            true => stream.upload(bytemuck::bytes_of(&[1.0_f64, 0.0])),
            false => stream.upload(bytemuck::bytes_of(&[1.0_f32, 0.0])),
        }?;
        let column = |stride| Layout::new([1, order, 1], [0, stride, 1]);
        let diagonal = Output { layout: column(order + 1), ..identity.output() };
        Input { bytes: one.view(), layout: column(0), element }.copy_to(stream, diagonal)?;
        Ok(identity)
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    fn layout(&self) -> Layout {
        Layout::packed([1, self.rows, self.columns], Order::ColumnMajor)
    }

    pub(super) fn input(&self) -> Input<'_> {
        Input { bytes: self.bytes.view(), layout: self.layout(), element: self.element }
    }

    pub(super) fn output(&mut self) -> Output<'_> {
        Output { layout: self.layout(), element: self.element, bytes: self.bytes.view_mut() }
    }
}

/// Checks the shapes of `a x = b`.
pub(super) fn check_system(a: [usize; 2], b: &Input<'_>, x: &Output<'_>) -> Result<()> {
    let [rows, count] = b.shape();
    if rows != a[0] {
        return Err(invalid(format!("b has {rows} rows, but a has {}", a[0]))
            .with_advice("each right-hand side is a column of b"));
    }
    x.expect("x", &[[a[1], count]], a)
}

/// Puts `b` where `solve` can turn it into `x` in place, which is in `x` itself if that is dense.
pub(super) fn solve_in_columns(
    stream: &Stream,
    b: Input<'_>,
    mut x: Output<'_>,
    solve: impl FnOnce(Output<'_>) -> Result<()>,
) -> Result<()> {
    if x.is_dense() {
        b.copy_to(stream, x.reborrow())?;
        return solve(x);
    }
    let mut columns = Dense::new(stream, b.element, b.shape())?;
    b.copy_to(stream, columns.output())?;
    solve(columns.output())?;
    columns.input().copy_to(stream, x)
}
