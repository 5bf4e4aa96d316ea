//! What a product can do beyond `c = a b`.

use cuda_core::{Result, View};

use super::Element;
use super::element::Coefficient;
use super::operand::Input;
use crate::Vector;

/// A function that is applied to each element of a product, after the bias is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// GELU by its approximation with `tanh`, which is PyTorch's `approximate="tanh"`. PyTorch's
    /// default, with `erf`, is another function, which cuBLASLt lacks.
    GeluTanh,
}

/// The options of a product `c = activation(alpha a b + beta c + bias)`, whose `c` has elements of
/// type `C`. The default is the plain product.
///
/// ```no_run
/// use cuda_libs::blas::{self, Activation, MatmulOptions};
/// use cuda_libs::{Matrix, MatrixMut};
///
/// # let stream = cuda_core::Device::new(0)?.stream()?;
/// # let [x, weights, bias, mut y] = [8 * 64, 32 * 64, 32, 8 * 32].map(|len| stream.zeros::<f32>(len).unwrap());
/// // A linear layer, whose weights are [outputs, inputs] as PyTorch keeps them.
/// let (x, weights) = (Matrix::new(&x, [8, 64])?, Matrix::new(&weights, [32, 64])?);
/// let options = MatmulOptions::default().bias(&bias).activation(Activation::GeluTanh);
/// blas::matmul_with(&stream, x, weights.transposed(), MatrixMut::new(&mut y, [8, 32])?, &options)?;
/// # Ok::<(), cuda_core::Error>(())
/// ```
#[doc(alias = "cublasLtMatmulDesc_t", alias = "epilogue")]
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MatmulOptions<'a, C: Element> {
    /// Its own bias is `None`.
    settings: Settings<'a>,
    bias: Option<Vector<'a, C::Bias>>,
    pub(super) conjugates_a: bool,
    pub(super) conjugates_b: bool,
}

/// The options without their type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings<'a> {
    pub(super) alpha: Coefficient,
    pub(super) beta: Coefficient,
    /// One row.
    pub(super) bias: Option<Input<'a>>,
    pub(super) activation: Option<Activation>,
    /// Those of `a`, `b` and `c`.
    pub(super) scales: [Option<View<'a, f32>>; 3],
    pub(super) allows_tf32: bool,
}

impl Settings<'_> {
    pub(super) const PLAIN: Self = Self {
        alpha: Coefficient::ONE,
        beta: Coefficient::ZERO,
        bias: None,
        activation: None,
        scales: [None; 3],
        allows_tf32: false,
    };
}

impl<C: Element> Default for MatmulOptions<'_, C> {
    #[inline]
    fn default() -> Self {
        Self { settings: Settings::PLAIN, bias: None, conjugates_a: false, conjugates_b: false }
    }
}

impl<'a, C: Element> MatmulOptions<'a, C> {
    /// Multiplies `a b` by this. The default is 1, and an `i32` result takes no other. With 0, `a`
    /// and `b` are not read.
    pub fn alpha(mut self, alpha: C::Scalar) -> Self {
        self.settings.alpha = Coefficient::new(alpha);
        self
    }

    /// Adds this multiple of what `c` held. With 0, the default, `c` is not read, so it may hold
    /// anything, NaN too. An `i32` result takes only 0 or 1, and an `F8E4M3` one only 0.
    pub fn beta(mut self, beta: C::Scalar) -> Self {
        self.settings.beta = Coefficient::new(beta);
        self
    }

    /// Adds a vector to each row of `c`, so it has an element for each column. Not for `i32` results.
    pub fn bias(mut self, bias: impl Into<Vector<'a, C::Bias>>) -> Self {
        self.bias = Some(bias.into());
        self
    }

    /// Applies a function to each element last. Not for `i32` or complex results.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.settings.activation = Some(activation);
        self
    }

    /// Whether `f32` and `Complex<f32>` factors may be rounded to TF32's 11 significant bits, which
    /// lets tensor cores multiply them. The default is `false`. Other types ignore it.
    pub fn allow_tf32(mut self, is_allowed: bool) -> Self {
        self.settings.allows_tf32 = is_allowed;
        self
    }

    /// Multiplies an fp8 `a` by one number in device memory.
    pub fn scale_a(mut self, scale: impl Into<View<'a, f32>>) -> Self {
        self.settings.scales[0] = Some(scale.into());
        self
    }

    /// Multiplies an fp8 `b` by one number in device memory.
    pub fn scale_b(mut self, scale: impl Into<View<'a, f32>>) -> Self {
        self.settings.scales[1] = Some(scale.into());
        self
    }

    /// Multiplies the result by one number in device memory, just before it is rounded to an fp8 `c`.
    pub fn scale_result(mut self, scale: impl Into<View<'a, f32>>) -> Self {
        self.settings.scales[2] = Some(scale.into());
        self
    }

    /// Whether to take the complex conjugates of `a`'s elements. With
    /// [`transposed`](crate::Matrix::transposed), that is its adjoint. Real types ignore it.
    pub fn conjugate_a(mut self, conjugates: bool) -> Self {
        self.conjugates_a = conjugates;
        self
    }

    /// Whether to take the complex conjugates of `b`'s elements. Real types ignore it.
    pub fn conjugate_b(mut self, conjugates: bool) -> Self {
        self.conjugates_b = conjugates;
        self
    }

    #[inline]
    pub(super) fn settings(&self) -> Result<Settings<'a>> {
        let bias = self.bias.map(|bias| Input::new(bias.into_column().transposed())).transpose()?;
        Ok(Settings { bias, ..self.settings })
    }
}
