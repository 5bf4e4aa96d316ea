//! Dot products, norms and scaled sums of vectors. Inside, a vector is a matrix of one column.

use std::hash::Hash;

use cuda_core::ext::{self, library_call};
use cuda_core::{Result, Stream, ViewMut};

use super::element::{Coefficient, data_type_of, is_complex, scalar_type_of};
use super::handle::{Scalars, with_handle};
use super::library::check;
use super::operand::{Input, Output, Temporary};
use super::{Dot, Float, Norm};
use crate::common::invalid;
use crate::matrix::Order;
use crate::{Vector, VectorMut};

/// Room for each block's partial sum. With too little, cuBLAS would allocate its own.
const REDUCTION_WORKSPACE_BYTES: usize = 1 << 20;

/// The most elements that a vector may reach over in one call for a norm. cuBLAS 13.1's 64-bit call
/// gives 0 for a vector of more than 2³¹.
const MOST_NORM_SPAN: usize = 1 << 30;

/// Queues the sum of `x[i] * y[i]`, and writes it to the one element of `result`.
///
/// The result stays on the device, so nothing waits. Types narrower than `f32` are summed in `f32`,
/// and the sum is then rounded to the result's type, so an `f16` one past 65,504 is infinite.
///
/// ```no_run
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// let (x, mut sum) = (stream.upload(&[3.0_f32, 4.0])?, stream.alloc::<f32>(1)?);
/// cuda_libs::blas::dot(&stream, &x, &x, &mut sum)?;
/// assert_eq!(stream.download(&sum)?, [25.0]);
/// # Ok::<(), cuda_core::Error>(())
/// ```
///
/// # Errors
///
/// `InvalidInput` if the lengths differ or `result` is not one element, and `Unavailable` if cuBLAS
/// is not installed.
#[doc(alias = "cublasDotEx", alias = "cublasSdot")]
pub fn dot<'x, 'y, 'r, T: Dot<R>, R: Float>(
    stream: &Stream,
    x: impl Into<Vector<'x, T>>,
    y: impl Into<Vector<'y, T>>,
    result: impl Into<ViewMut<'r, R>>,
) -> Result<()> {
    reduce(
        stream,
        Reduction::Dot,
        input(x.into())?,
        input(y.into())?,
        output(result.into().into())?,
    )
}

/// Queues the sum of `conj(x[i]) * y[i]`, the inner product of complex vectors, as [`dot`] does.
#[doc(alias = "cublasDotcEx", alias = "vdot")]
pub fn dot_conjugated<'x, 'y, 'r, T: Dot<R>, R: Float>(
    stream: &Stream,
    x: impl Into<Vector<'x, T>>,
    y: impl Into<Vector<'y, T>>,
    result: impl Into<ViewMut<'r, R>>,
) -> Result<()> {
    let reduction =
        if is_complex(T::ELEMENT_TYPE) { Reduction::ConjugatedDot } else { Reduction::Dot };
    reduce(stream, reduction, input(x.into())?, input(y.into())?, output(result.into().into())?)
}

/// Queues the Euclidean norm of `x`, and writes it to the one element of `result`, as [`dot`] does.
#[doc(alias = "cublasNrm2Ex", alias = "nrm2")]
pub fn norm<'x, 'r, T: Norm<R>, R: Float>(
    stream: &Stream,
    x: impl Into<Vector<'x, T>>,
    result: impl Into<ViewMut<'r, R>>,
) -> Result<()> {
    let x = input(x.into())?;
    reduce(stream, Reduction::Norm, x, x, output(result.into().into())?)
}

/// Queues `y += alpha x`.
///
/// # Errors
///
/// `InvalidInput` if the lengths differ, and `Unavailable` if cuBLAS is not installed.
#[doc(alias = "cublasAxpyEx", alias = "cublasSaxpy")]
pub fn axpy<'x, 'y, T: Float>(
    stream: &Stream,
    alpha: T::Scalar,
    x: impl Into<Vector<'x, T>>,
    y: impl Into<VectorMut<'y, T>>,
) -> Result<()> {
    add_scaled(stream, Coefficient::new(alpha), input(x.into())?, output(y.into())?)
}

fn input<T: Float>(vector: Vector<'_, T>) -> Result<Input<'_>> {
    Input::new(vector.into_column())
}

fn output<T: Float>(vector: VectorMut<'_, T>) -> Result<Output<'_>> {
    Output::new(vector.into_column())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reduction {
    Dot,
    ConjugatedDot,
    /// Of `x` alone.
    Norm,
}

fn reduce(
    stream: &Stream,
    reduction: Reduction,
    x: Input<'_>,
    y: Input<'_>,
    mut result: Output<'_>,
) -> Result<()> {
    check_lengths(&x, &y)?;
    if result.layout.rows != 1 {
        let len = result.layout.rows;
        return Err(invalid(format!("the result has {len} elements, but must have 1"))
            .with_advice("slice it"));
    }
    if x.layout.is_empty() {
        return stream.fill(result.view, 0);
    }
    if !result.as_input().is_aligned() {
        return result.through_copy(stream, |result| reduce(stream, reduction, x, y, result));
    }
    let x_copy = copy_if_unreadable(stream, x)?;
    let x = x_copy.as_ref().map_or(x, Temporary::as_input);
    if reduction == Reduction::Norm && x.layout.span()? > MOST_NORM_SPAN {
        return norm_in_parts(stream, x, result);
    }
    let y = if reduction == Reduction::Norm { x } else { y };
    let y_copy = copy_if_unreadable(stream, y)?;
    let y = y_copy.as_ref().map_or(y, Temporary::as_input);

    // A norm is summed in a real type.
    let types = [x.element, result.element, scalar_type_of(result.element)].map(data_type_of);
    let [len, x_step, y_step] =
        [x.layout.rows, x.layout.row_stride, y.layout.row_stride].map(|size| size as i64);
    let kind = (reduction, kernel_choice(&x), kernel_choice(&y));
    with_handle(stream, kind, REDUCTION_WORKSPACE_BYTES, |handle, workspace| {
        let operands = (handle, workspace, x.view, y.view, &mut result.view);
        // SAFETY: the handle is this thread's. Each vector has `len` aligned elements with its step
        // inside its view, and the result has one.
        ext::submit(stream, operands, |raw_stream, (handle, workspace, x, y, result)| unsafe {
            handle.prepare(
                raw_stream,
                (workspace, REDUCTION_WORKSPACE_BYTES),
                Scalars::OnDevice,
            )?;
            let (major, raw, [element, result_type, sum]) = (handle.major, handle.raw, types);
            macro_rules! dot_by {
                ($function:ident) => {
                    library_call!(
                        major,
                        cublas::$function(
                            raw.cast(),
                            len,
                            x.cast(),
                            cublas::cudaDataType(element as _),
                            x_step,
                            y.cast(),
                            cublas::cudaDataType(element as _),
                            y_step,
                            result.cast(),
                            cublas::cudaDataType(result_type as _),
                            cublas::cudaDataType(sum as _),
                        )
                    )
                };
            }
            check(match reduction {
                Reduction::Dot => dot_by!(cublasDotEx_64),
                Reduction::ConjugatedDot => dot_by!(cublasDotcEx_64),
                Reduction::Norm => library_call!(
                    major,
                    cublas::cublasNrm2Ex_64(
                        raw.cast(),
                        len,
                        x.cast(),
                        cublas::cudaDataType(element as _),
                        x_step,
                        result.cast(),
                        cublas::cudaDataType(result_type as _),
                        cublas::cudaDataType(sum as _),
                    )
                ),
            })
        })
    })
}

/// A norm is the norm of its parts' norms.
fn norm_in_parts(stream: &Stream, x: Input<'_>, result: Output<'_>) -> Result<()> {
    let (len, step) = (x.layout.rows, MOST_NORM_SPAN.div_ceil(x.layout.row_stride));
    let shape = [1, len.div_ceil(step), 1];
    let mut norms = Temporary::new(stream, result.element, shape, Order::ColumnMajor)?;
    for (index, start) in (0..len).step_by(step).enumerate() {
        let mut part = x.part([0..1, start..len.min(start + step), 0..1])?;
        if part.layout.rows == 1 {
            part.layout.row_stride = 1;
        }
        let mut norms = norms.as_output();
        reduce(stream, Reduction::Norm, part, part, norms.part([0..1, index..index + 1, 0..1])?)?;
    }
    reduce(stream, Reduction::Norm, norms.as_input(), norms.as_input(), result)
}

fn add_scaled(stream: &Stream, alpha: Coefficient, x: Input<'_>, mut y: Output<'_>) -> Result<()> {
    check_lengths(&x, &y.as_input())?;
    if x.layout.is_empty() {
        return Ok(());
    }
    if !is_readable(&y.as_input()) {
        return y.through_copy(stream, |y| add_scaled(stream, alpha, x, y));
    }
    let x_copy = copy_if_unreadable(stream, x)?;
    let x = x_copy.as_ref().map_or(x, Temporary::as_input);

    let [element, scalar] = [x.element, scalar_type_of(x.element)].map(data_type_of);
    let alpha = alpha.to_raw(x.element);
    let [len, x_step, y_step] =
        [x.layout.rows, x.layout.row_stride, y.layout.row_stride].map(|size| size as i64);
    let kind = ("cublasAxpyEx", kernel_choice(&x), kernel_choice(&y.as_input()));
    with_handle(stream, kind, 0, |handle, workspace| {
        let operands = (handle, workspace, x.view, &mut y.view);
        // SAFETY: the handle is this thread's, and each vector has `len` aligned elements with its
        // step inside its view.
        ext::submit(stream, operands, |raw_stream, (handle, workspace, x, y)| unsafe {
            handle.prepare(raw_stream, (workspace, 0), Scalars::OnHost)?;
            check(library_call!(
                handle.major,
                cublas::cublasAxpyEx_64(
                    handle.raw.cast(),
                    len,
                    alpha.as_ptr(),
                    cublas::cudaDataType(scalar as _),
                    x.cast(),
                    cublas::cudaDataType(element as _),
                    x_step,
                    y.cast(),
                    cublas::cudaDataType(element as _),
                    y_step,
                    cublas::cudaDataType(scalar as _),
                )
            ))
        })
    })
}

fn check_lengths(x: &Input<'_>, y: &Input<'_>) -> Result<()> {
    let (x_len, y_len) = (x.layout.rows, y.layout.rows);
    if x_len == y_len {
        return Ok(());
    }
    Err(invalid(format!("x has {x_len} elements and y has {y_len}, but they must be equally long")))
}

fn is_readable(vector: &Input<'_>) -> bool {
    vector.is_aligned() && vector.layout.row_stride > 0
}

fn copy_if_unreadable(stream: &Stream, vector: Input<'_>) -> Result<Option<Temporary>> {
    (!is_readable(&vector))
        .then(|| Temporary::copy_of(stream, vector, Order::ColumnMajor))
        .transpose()
}

/// What cuBLAS may choose a kernel by.
fn kernel_choice(vector: &Input<'_>) -> impl Hash + use<> {
    let Input { view, layout, element, .. } = vector;
    (*element, layout.rows.ilog2(), layout.row_stride == 1, view.address().is_multiple_of(16))
}
