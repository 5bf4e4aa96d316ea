//! Products of random shapes, layouts and options, for every choice of types.

use std::f64::consts::PI;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_core::Stream;
use cuda_core::element::ElementType;
use cuda_libs::blas::{self, Activation, Element, MatmulOptions, Product};
use cuda_libs::{Matrix, MatrixMut};
use fastrand::Rng;
use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use super::operands::{Number, Operand, size};
use crate::support::stream;

/// `BLAS_TEST_CASES` asks for a longer search, as a new cuBLAS or device deserves.
fn cases_per_type() -> u64 {
    std::env::var("BLAS_TEST_CASES").map_or(60, |count| count.parse().unwrap())
}

/// How a case reaches the device.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Stream,
    Graph,
}

/// The options of a case, as the reference takes them.
#[derive(Debug)]
struct Choices {
    alpha: Complex64,
    beta: Complex64,
    has_bias: bool,
    activation: Option<Activation>,
    conjugates: [bool; 2],
    scales: [Option<f32>; 3],
}

impl Choices {
    fn random(random: &mut Rng, factor: ElementType, result: ElementType) -> Self {
        let is_complex = [ElementType::COMPLEX_F32, ElementType::COMPLEX_F64].contains(&result);
        let mut coefficient = |usual: f64| match random.u8(..4) {
            0 => Complex64::new(-0.5, if is_complex { 2.0 } else { 0.0 }),
            1 => Complex64::from(1.0 - usual),
            _ => usual.into(),
        };
        let (mut alpha, mut beta) = (coefficient(1.0), coefficient(0.0));
        let mut has_bias = random.bool();
        let mut activation =
            [None, None, Some(Activation::Relu), Some(Activation::GeluTanh)][random.usize(..4)];
        let mut scales = [None; 3];
        if factor.bits() == 8 && factor != ElementType::I8 {
            scales = [random.bool().then_some(0.5), random.bool().then_some(-2.0), None];
        }
        match result {
            ElementType::I32 => {
                (alpha, beta, has_bias, activation) =
                    (1.0.into(), beta.re.abs().ceil().into(), false, None)
            }
            ElementType::F8E4M3 => (beta, scales[2]) = (0.0.into(), Some(0.125)),
            _ if is_complex => activation = None,
            _ => {}
        }
        Self {
            alpha,
            beta,
            has_bias,
            activation,
            conjugates: [random.bool(), random.bool()],
            scales,
        }
    }

    /// An element of the result and its tolerance, from the sum of products and what is added to it.
    fn finish(
        &self,
        sum: Complex64,
        old: Complex64,
        bias: Complex64,
        rounding: f64,
    ) -> (Complex64, f64) {
        let [scale_a, scale_b, scale_result] =
            self.scales.map(|scale| f64::from(scale.unwrap_or(1.0)));
        let old = if self.beta == Complex64::ZERO { Complex64::ZERO } else { self.beta * old };
        let terms = [self.alpha * scale_a * scale_b * sum, old, bias];
        let total: Complex64 = terms.iter().sum();
        // Some kernels round to the result's type before the epilogue too.
        let tolerance = 2.0 * rounding * terms.iter().map(|term| term.l1_norm()).sum::<f64>();
        let x = total.re;
        let (value, tolerance) = match self.activation {
            Some(Activation::Relu) => (x.max(0.0).into(), tolerance),
            Some(_) => {
                let tanh = ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh();
                // The device's own tanh is good to 11 bits.
                ((0.5 * x * (1.0 + tanh)).into(), tolerance + 2e-3)
            }
            None => (total, tolerance),
        };
        (value * scale_result, tolerance * scale_result + rounding / 32.0)
    }
}

/// Multiplies random operands with random options, and checks all of their memory.
pub fn check_random_product<A, B, C>(stream: &Stream, seed: u64, route: Route)
where
    A: Number + Product<B, C>,
    B: Number,
    C: Number + Element<Scalar: Number, Bias: Number>,
{
    let random = &mut Rng::with_seed(seed);
    let [m, mut n, k] = [(); 3].map(|()| size(random));
    let mut batches = [1, 1, 2, 3][random.usize(..4)];
    let is_matvec = random.u8(..6) == 0;
    if is_matvec {
        (batches, n) = (1, 1);
    }
    let [a_batches, b_batches] = [(); 2].map(|()| if random.u8(..3) == 0 { 1 } else { batches });
    let choices = Choices::random(random, A::ELEMENT_TYPE, C::ELEMENT_TYPE);
    let a = Operand::<A>::input(stream, random, [a_batches, m, k]);
    let b = Operand::<B>::input(stream, random, [b_batches, k, n]);
    let bias = Operand::<C::Bias>::input(stream, random, [1, 1, if is_matvec { m } else { n }]);
    let mut c = match choices.beta == Complex64::ZERO {
        true => Operand::<C>::with_values(stream, random, [batches, m, n], |_, _| f64::NAN.into()),
        false => Operand::<C>::output(stream, random, [batches, m, n]),
    };
    // Side by side, so that two of them are not aligned.
    let scales = stream.upload(&choices.scales.map(|scale| scale.unwrap_or(f32::NAN))).unwrap();

    let mut options = MatmulOptions::<C>::default()
        .alpha(Number::narrow(choices.alpha))
        .beta(Number::narrow(choices.beta))
        .conjugate_a(choices.conjugates[0])
        .conjugate_b(choices.conjugates[1]);
    if choices.has_bias {
        options = options.bias(bias.matrix().row(0).unwrap());
    }
    if let Some(activation) = choices.activation {
        options = options.activation(activation);
    }
    let setters = [MatmulOptions::scale_a, MatmulOptions::scale_b, MatmulOptions::scale_result];
    for at in (0..3).filter(|at| choices.scales[*at].is_some()) {
        options = setters[at](options, scales.slice(at..=at).unwrap());
    }
    let case =
        format!("seed {seed}, {choices:?}\n{:?}\n{:?}\n{:?}", a.matrix(), b.matrix(), c.matrix());
    let mut multiply = |stream: &Stream| match is_matvec {
        true => blas::matvec_with(
            stream,
            a.matrix(),
            b.matrix().column(0)?,
            c.matrix_mut().column(0)?,
            &options,
        ),
        false => blas::matmul_with(stream, a.matrix(), b.matrix(), c.matrix_mut(), &options),
    };
    let outcome = match route {
        Route::Stream => multiply(stream),
        Route::Graph => {
            stream.capture(multiply).and_then(|graph| stream.replay(&mut graph.instantiate()?))
        }
    };
    outcome.unwrap_or_else(|error| panic!("{error} in {case}"));

    let conjugate = |value: Complex64, which: usize| {
        if choices.conjugates[which] { value.conj() } else { value }
    };
    c.assert_holds(stream, &case, |[batch, i, j]| {
        let term = |at| conjugate(a.at([batch, i, at]), 0) * conjugate(b.at([batch, at, j]), 1);
        let bias = bias.at([0, 0, if is_matvec { i } else { j }]) * f64::from(choices.has_bias);
        choices.finish((0..k).map(term).sum(), c.at([batch, i, j]), bias, C::ROUNDING)
    });
    a.assert_unchanged(stream, &case);
    b.assert_unchanged(stream, &case);
}

macro_rules! random_products {
    ($($name:ident: $a:ty, $b:ty => $c:ty;)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $name() {
            let (stream, first) = (stream(), 1000 * stringify!($name).bytes().map(u64::from).sum::<u64>());
            let check = |seed| check_random_product::<$a, $b, $c>(&stream, seed, Route::Stream);
            // All are run, since what the failures have in common points at their cause.
            let fails = |seed: &u64| catch_unwind(AssertUnwindSafe(|| check(*seed))).is_err();
            assert_eq!((first..first + cases_per_type()).filter(fails).collect::<Vec<_>>(), [0; 0]);
        }
    )*};
}

random_products! {
    f64_matches_the_cpu: f64, f64 => f64;
    f32_matches_the_cpu: f32, f32 => f32;
    f16_matches_the_cpu: f16, f16 => f16;
    f16_to_f32_matches_the_cpu: f16, f16 => f32;
    bf16_matches_the_cpu: bf16, bf16 => bf16;
    bf16_to_f32_matches_the_cpu: bf16, bf16 => f32;
    complex_f32_matches_the_cpu: Complex32, Complex32 => Complex32;
    complex_f64_matches_the_cpu: Complex64, Complex64 => Complex64;
    i8_to_i32_matches_the_cpu: i8, i8 => i32;
    i8_to_f32_matches_the_cpu: i8, i8 => f32;
    fp8_to_bf16_matches_the_cpu: F8E4M3, F8E4M3 => bf16;
    fp8_to_f16_matches_the_cpu: F8E4M3, F8E5M2 => f16;
    fp8_to_f32_matches_the_cpu: F8E5M2, F8E4M3 => f32;
    fp8_to_fp8_matches_the_cpu: F8E4M3, F8E4M3 => F8E4M3;
}

/// The one value that fills `a bᵀ`, where each factor repeats a pattern along its rows.
fn uniform_product<T: Number + Element + Product<T, T>>(
    [m, n, k]: [usize; 3],
    [a, b]: [&[T]; 2],
    options: &MatmulOptions<'_, T>,
) -> f64 {
    let stream = stream();
    let [a, b] = [a.repeat(m * k / a.len()), b.repeat(n * k / b.len())]
        .map(|host| stream.upload(&host).unwrap());
    let (a, b) = (Matrix::new(&a, [m, k]).unwrap(), Matrix::new(&b, [n, k]).unwrap());
    let mut c = stream.alloc::<T>(m * n).unwrap();
    blas::matmul_with(&stream, a, b.transposed(), MatrixMut::new(&mut c, [m, n]).unwrap(), options)
        .unwrap();
    let c: Vec<_> = stream.download(&c).unwrap().into_iter().map(Number::widen).collect();
    assert!(c.iter().all(|element| *element == c[0]), "{}", T::ELEMENT_TYPE);
    c[0].re
}

#[test]
#[ignore = "needs a GPU"]
fn empty_factors_may_have_any_strides() {
    let stream = stream();
    let (input, mut output) =
        (stream.zeros::<f32>(1).unwrap(), stream.upload(&[7.0_f32; 24]).unwrap());
    let empty = |shape| Matrix::batched_with_strides(&input, shape, [usize::MAX; 3]).unwrap();
    let c = MatrixMut::batched(&mut output, [2, 3, 4]).unwrap();
    let options = MatmulOptions::<f32>::default().beta(2.0);
    blas::matmul_with(&stream, empty([2, 3, 0]), empty([2, 0, 4]), c, &options).unwrap();
    assert_eq!(stream.download(&output).unwrap(), [14.0; 24]);
}

#[test]
#[ignore = "needs a GPU"]
fn tf32_is_used_only_on_request() {
    let (factors, plain) = ([&[1.0 + 1.0 / 8192.0_f32][..], &[1.0]], MatmulOptions::default());
    assert_eq!(uniform_product([512; 3], factors, &plain), 512.0625);
    assert_eq!(uniform_product([512; 3], factors, &plain.allow_tf32(true)), 512.0);
}

#[test]
#[ignore = "needs a GPU"]
fn long_sums_are_not_rounded_on_the_way() {
    // The halves nearly cancel, and each part of either is too large for f16.
    for [m, n, k] in [[16, 16, 65_536], [64, 64, 16_384], [1, 128, 32_768], [37, 41, 20_002]] {
        let mut row =
            [vec![f16::from_f32(64.0); k / 2], vec![f16::from_f32(-64.0); k / 2]].concat();
        row[0] = f16::from_f32(65.0);
        let factors = [&row[..], &[f16::from_f32(16.0)]];
        assert_eq!(
            uniform_product([m, n, k], factors, &MatmulOptions::default()),
            16.0,
            "{m} {n} {k}"
        );
    }
}
