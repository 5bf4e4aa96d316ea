//! The calls that multiply, and the checks of their arguments.

use cuda_core::element::ElementType;
use cuda_core::{Result, Stream, TensorElement};

use super::element::{Coefficient, is_complex, is_float8};
use super::operand::{Input, Output};
use super::options::Settings;
use super::product::{self, MOST_TERMS};
use super::{Element, MatmulOptions, Product};
use crate::common::invalid;
use crate::{Matrix, MatrixMut, Vector, VectorMut};

/// Queues the matrix product `c = a b`, for each matrix of a batch.
///
/// A factor that is a lone matrix is used for every matrix of `c`. [`Product`] lists the types.
///
/// # Errors
///
/// `InvalidInput` if the shapes do not fit, `Unavailable` if cuBLASLt is not installed, and
/// `Unsupported` if the device lacks the types.
#[doc(alias = "cublasLtMatmul", alias = "cublasGemmEx", alias = "gemm", alias = "bmm")]
#[inline]
pub fn matmul<'a, 'b, 'c, A: Product<B, C>, B: TensorElement, C: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, A>>,
    b: impl Into<Matrix<'b, B>>,
    c: impl Into<MatrixMut<'c, C>>,
) -> Result<()> {
    matmul_with(stream, a, b, c, &MatmulOptions::default())
}

/// Queues `c = activation(alpha a b + beta c + bias)`, as [`matmul`] does the plain product.
///
/// # Errors
///
/// Those of [`matmul`], and `InvalidInput` for an option that does not suit the types or shapes.
#[inline]
pub fn matmul_with<'a, 'b, 'c, A: Product<B, C>, B: TensorElement, C: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, A>>,
    b: impl Into<Matrix<'b, B>>,
    c: impl Into<MatrixMut<'c, C>>,
    options: &MatmulOptions<'_, C>,
) -> Result<()> {
    let (a, b) = (factor(a.into(), options.conjugates_a)?, factor(b.into(), options.conjugates_b)?);
    checked_matmul(stream, a, b, Output::new(c.into())?, &options.settings()?)
}

/// Queues the matrix-vector product `y = a x`.
///
/// # Errors
///
/// Those of [`matmul`].
#[doc(alias = "gemv", alias = "cublasSgemv")]
#[inline]
pub fn matvec<'a, 'x, 'y, A: Product<B, C>, B: TensorElement, C: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, A>>,
    x: impl Into<Vector<'x, B>>,
    y: impl Into<VectorMut<'y, C>>,
) -> Result<()> {
    matvec_with(stream, a, x, y, &MatmulOptions::default())
}

/// Queues `y = activation(alpha a x + beta y + bias)`, where the bias is as long as `y`. The options
/// call `x` and `y` by the names `b` and `c`.
///
/// # Errors
///
/// Those of [`matmul_with`].
#[inline]
pub fn matvec_with<'a, 'x, 'y, A: Product<B, C>, B: TensorElement, C: Element>(
    stream: &Stream,
    a: impl Into<Matrix<'a, A>>,
    x: impl Into<Vector<'x, B>>,
    y: impl Into<VectorMut<'y, C>>,
    options: &MatmulOptions<'_, C>,
) -> Result<()> {
    let a = factor(a.into(), options.conjugates_a)?;
    let x = factor(x.into().into_column().transposed(), options.conjugates_b)?;
    let y = Output::new(y.into().into_column().transposed())?;
    checked_matvec(stream, a, x, y, options.settings()?)
}

#[inline]
fn factor<T: TensorElement>(matrix: Matrix<'_, T>, conjugates: bool) -> Result<Input<'_>> {
    Ok(Input { is_conjugated: conjugates && is_complex(T::ELEMENT_TYPE), ..Input::new(matrix)? })
}

fn checked_matmul(
    stream: &Stream,
    a: Input<'_>,
    b: Input<'_>,
    mut c: Output<'_>,
    settings: &Settings<'_>,
) -> Result<()> {
    let [[_, m, k], [_, b_rows, n]] = [a.layout.shape(), b.layout.shape()];
    let [batches, c_rows, c_columns] = c.layout.shape();
    if k != b_rows {
        return Err(invalid(format!(
            "a is {m}×{k} and b is {b_rows}×{n}, but a must have as many columns as b has rows"
        ))
        .with_advice("check the shapes, or whether one needs `transposed`"));
    }
    if [c_rows, c_columns] != [m, n] {
        return Err(invalid(format!(
            "c is {c_rows}×{c_columns}, but the product of a and b is {m}×{n}"
        )));
    }
    for (name, count) in [("a", a.layout.batches), ("b", b.layout.batches)] {
        if count != 1 && count != batches {
            return Err(invalid(format!(
                "{name} is a batch of {count}, but c is one of {batches}"
            ))
            .with_advice("give each factor one matrix, or as many as c"));
        }
    }
    check_settings(&a, &c, settings)?;
    product::multiply(stream, a.without_repeats(), b.without_repeats(), &mut c, settings)
}

/// `x` and `y` are rows, so that the bias runs along `y`.
fn checked_matvec(
    stream: &Stream,
    a: Input<'_>,
    x: Input<'_>,
    mut y: Output<'_>,
    mut settings: Settings<'_>,
) -> Result<()> {
    let [batches, rows, columns] = a.layout.shape();
    if batches != 1 {
        return Err(invalid(format!("a is a batch of {batches}, but x and y are single vectors"))
            .with_advice("use `matmul` with matrices of one column"));
    }
    for (name, len, needed) in [("x", x.layout.columns, columns), ("y", y.layout.columns, rows)] {
        if len != needed {
            return Err(invalid(format!(
                "{name} has {len} elements, but a is {rows}×{columns}, so it must have {needed}"
            )));
        }
    }
    check_settings(&a, &y, &settings)?;
    settings.scales.swap(0, 1);
    product::multiply(
        stream,
        x.without_repeats(),
        a.without_repeats().transposed(),
        &mut y,
        &settings,
    )
}

#[inline]
fn check_settings(a: &Input<'_>, c: &Output<'_>, settings: &Settings<'_>) -> Result<()> {
    let Settings { alpha, beta, bias, activation, scales, .. } = settings;
    let (terms, columns, result) = (a.layout.columns, c.layout.columns, c.element);
    if terms > MOST_TERMS {
        return Err(invalid(format!(
            "a has {terms} columns, but a product takes at most {MOST_TERMS}"
        ))
        .with_advice("multiply it in parts, and add them up with a beta of 1"));
    }
    if let Some(len) = bias.map(|bias| bias.layout.columns).filter(|len| *len != columns) {
        return Err(invalid(format!(
            "the bias has {len} elements, but each row of the result has {columns}"
        )));
    }
    for (index, scale) in scales.iter().enumerate() {
        let Some(scale) = scale else { continue };
        let (name, element) = [("a", a.element), ("b", a.element), ("c", result)][index];
        if !is_float8(element) {
            return Err(invalid(format!("{name} has a scale, but it is of {element} and not fp8"))
                .with_advice("use alpha"));
        }
        if scale.len() != 1 {
            let len = scale.len();
            return Err(invalid(format!(
                "the scale of {name} has {len} elements, but must have 1"
            )));
        }
    }
    let has_plain_sum =
        *alpha == Coefficient::ONE && [Coefficient::ZERO, Coefficient::ONE].contains(beta);
    if result == ElementType::I32 && (!has_plain_sum || bias.is_some() || activation.is_some()) {
        return Err(invalid(
            "an i32 result takes a beta of 0 or 1, and no alpha, bias or activation",
        )
        .with_advice("make the result f32"));
    }
    if is_float8(result) && *beta != Coefficient::ZERO {
        return Err(invalid("an fp8 result takes no beta").with_advice("make the result bf16"));
    }
    if is_complex(result) && activation.is_some() {
        return Err(invalid("a complex result takes no activation"));
    }
    Ok(())
}
