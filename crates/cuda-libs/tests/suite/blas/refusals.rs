//! What is refused before cuBLAS is loaded.

use cuda_libs::blas::{self, Activation, MatmulOptions, Side, Triangle, TriangularOptions};
use cuda_libs::{Matrix, MatrixMut};

use crate::support::{on_fake, refusal};

#[track_caller]
fn assert_refused(result: cuda_core::Result<()>, reason: &str) {
    let text = refusal(result);
    assert!(text.contains(reason), "{text}");
}

#[test]
fn a_product_needs_shapes_that_fit() {
    on_fake(|stream| {
        let (input, mut output) =
            (stream.zeros::<f32>(1).unwrap(), stream.zeros::<f32>(99).unwrap());
        let factor = |shape| Matrix::batched_with_strides(&input, shape, [0; 3]).unwrap();
        let mut multiply = |a, b, c| {
            let c = MatrixMut::batched_with_strides(&mut output, c, [25, 5, 1]).unwrap();
            blas::matmul(stream, factor(a), factor(b), c)
        };
        assert_refused(multiply([1, 2, 3], [1, 4, 5], [1, 2, 5]), "a is 2×3 and b is 4×5");
        assert_refused(
            multiply([1, 2, 3], [1, 3, 5], [1, 5, 2]),
            "c is 5×2, but the product of a and b is 2×5",
        );
        assert_refused(
            multiply([1, 2, 3], [2, 3, 5], [3, 2, 5]),
            "b is a batch of 2, but c is one of 3",
        );
        assert_refused(
            multiply([3, 2, 3], [1, 3, 5], [1, 2, 5]),
            "a is a batch of 3, but c is one of 1",
        );
        assert_refused(
            multiply([1, 1, 1 << 31], [1, 1 << 31, 1], [1, 1, 1]),
            "a has 2147483648 columns",
        );
        // An empty result needs no library.
        multiply([1, 0, 3], [1, 3, 5], [1, 0, 5]).unwrap();
        multiply([1, 2, 3], [0, 3, 5], [0, 2, 5]).unwrap();
    });
}

#[test]
fn options_must_suit_the_types_and_shapes() {
    on_fake(|stream| {
        let (floats, mut output) =
            (stream.zeros::<f32>(4).unwrap(), stream.zeros::<f32>(4).unwrap());
        let a = Matrix::new(&floats, [2, 2]).unwrap();
        let mut multiply = |options| {
            blas::matmul_with(stream, a, a, MatrixMut::new(&mut output, [2, 2])?, &options)
        };
        let plain = MatmulOptions::default();
        assert_refused(
            multiply(plain.bias(&floats)),
            "the bias has 4 elements, but each row of the result has 2",
        );
        assert_refused(multiply(plain.scale_b(&floats)), "b has a scale, but it is of f32");

        let (bytes, mut sums) = (stream.zeros::<i8>(4).unwrap(), stream.zeros::<i32>(4).unwrap());
        let (a, plain) = (Matrix::new(&bytes, [2, 2]).unwrap(), MatmulOptions::<i32>::default());
        for options in [plain.alpha(2), plain.beta(2), plain.activation(Activation::Relu)] {
            let c = MatrixMut::new(&mut sums, [2, 2]).unwrap();
            assert_refused(blas::matmul_with(stream, a, a, c, &options), "make the result f32");
        }
    });
}

#[test]
#[cfg(all(feature = "float8", feature = "half", feature = "num-complex"))]
fn fp8_and_complex_results_refuse_what_they_lack() {
    on_fake(|stream| {
        let [input, mut output] = [(); 2].map(|()| stream.zeros::<float8::F8E4M3>(1).unwrap());
        let (a, scales) = (Matrix::new(&input, [1, 1]).unwrap(), stream.zeros::<f32>(2).unwrap());
        let mut multiply = |options| blas::matvec_with(stream, a, &input, &mut output, &options);
        assert_refused(multiply(MatmulOptions::default().beta(1.0)), "an fp8 result takes no beta");
        assert_refused(
            multiply(MatmulOptions::default().scale_a(&scales)),
            "the scale of a has 2 elements",
        );

        let [input, mut output] =
            [(); 2].map(|()| stream.zeros::<num_complex::Complex32>(1).unwrap());
        let (a, options) = (Matrix::new(&input, [1, 1]).unwrap(), MatmulOptions::default());
        let result = blas::matvec_with(
            stream,
            a,
            &input,
            &mut output,
            &options.activation(Activation::GeluTanh),
        );
        assert_refused(result, "a complex result takes no activation");
    });
}

#[test]
fn vectors_need_lengths_that_fit() {
    on_fake(|stream| {
        let [six, three, mut two] = [6, 3, 2].map(|len| stream.zeros::<f64>(len).unwrap());
        assert_refused(blas::dot(stream, &six, &three, &mut two), "x has 6 elements and y has 3");
        assert_refused(blas::axpy(stream, 1.0, &six, &mut two), "x has 6 elements and y has 2");
        assert_refused(
            blas::norm(stream, &six, &mut two),
            "the result has 2 elements, but must have 1",
        );
        let a = Matrix::new(&six, [2, 3]).unwrap();
        assert_refused(
            blas::matvec(stream, a, &six, &mut two),
            "x has 6 elements, but a is 2×3, so it must have 3",
        );
        assert_refused(
            blas::matvec(stream, a, &three, two.slice_mut(1..).unwrap()),
            "y has 1 elements",
        );
        assert_refused(
            blas::matvec(stream, a.broadcast(2).unwrap(), &three, &mut two),
            "a is a batch of 2",
        );
    });
}

#[test]
fn a_triangular_system_needs_shapes_that_fit() {
    on_fake(|stream| {
        let (input, mut output) =
            (stream.zeros::<f32>(1).unwrap(), stream.zeros::<f32>(6).unwrap());
        let mut solve = |shape, side| {
            let a = Matrix::batched_with_strides(&input, shape, [0; 3])?;
            let (b, options) = (MatrixMut::new(&mut output, [2, 3])?, TriangularOptions::default());
            blas::solve_triangular_in_place_with(stream, a, Triangle::Lower, b, &options.side(side))
        };
        assert_refused(solve([1, 2, 3], Side::Left), "a is 2×3, but a triangular matrix is square");
        assert_refused(solve([1, 3, 3], Side::Left), "b must have 3 rows");
        assert_refused(solve([1, 2, 2], Side::Right), "b must have 2 columns");
        assert_refused(solve([2, 2, 2], Side::Left), "a is a batch of 2, but b is one of 1");
    });
}
