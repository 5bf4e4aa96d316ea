//! What is refused, or done, before cuSOLVER is loaded.

use cuda_core::{Buffer, Result, Stream};
use cuda_libs::{Matrix, MatrixMut, solver};

use crate::support::{on_fake, refusal};

fn zeros(stream: &Stream, [rows, columns]: [usize; 2]) -> Buffer<f64> {
    stream.zeros(rows * columns).unwrap()
}

fn system(stream: &Stream, is_square: bool, shapes: [[usize; 2]; 3]) -> Result<()> {
    let [a, b, mut x] = shapes.map(|shape| zeros(stream, shape));
    let (a, b, x) = (
        Matrix::new(&a, shapes[0])?,
        Matrix::new(&b, shapes[1])?,
        MatrixMut::new(&mut x, shapes[2])?,
    );
    if is_square { solver::solve(stream, a, b, x) } else { solver::least_squares(stream, a, b, x) }
}

fn svd(stream: &Stream, shapes: [[usize; 2]; 3], values: usize) -> Result<()> {
    let [a, mut u, mut vh] = shapes.map(|shape| zeros(stream, shape));
    let (u, vh) = (MatrixMut::new(&mut u, shapes[1])?, MatrixMut::new(&mut vh, shapes[2])?);
    solver::svd(stream, Matrix::new(&a, shapes[0])?, u, &mut zeros(stream, [values, 1]), vh)
}

fn eigh(stream: &Stream, shapes: [[usize; 2]; 2], values: usize) -> Result<()> {
    let [a, mut vectors] = shapes.map(|shape| zeros(stream, shape));
    let vectors = MatrixMut::new(&mut vectors, shapes[1])?;
    solver::eigh(stream, Matrix::new(&a, shapes[0])?, &mut zeros(stream, [values, 1]), vectors)
}

#[test]
fn each_wrong_shape_is_named() {
    on_fake(|stream| {
        let six = zeros(stream, [2, 3]);
        let wide = Matrix::new(&six, [2, 3]).unwrap();
        let huge = Matrix::with_strides(&six, [1 << 16, 1 << 15], [0, 0]).unwrap();
        let cases = [
            (refusal(solver::lu(stream, wide)), "a has the shape [2, 3], but must be square"),
            (refusal(solver::cholesky(stream, wide)), "a has the shape [2, 3], but must be square"),
            (
                refusal(solver::qr(stream, Matrix::batched(&six, [6, 1, 1]).unwrap())),
                "a is a batch of 6",
            ),
            (refusal(solver::qr(stream, huge)), "the number of elements of a is 2147483648"),
            (refusal(system(stream, true, [[3, 3], [2, 1], [3, 1]])), "b has 2 rows, but a has 3"),
            (
                refusal(system(stream, true, [[3, 3], [3, 2], [2, 3]])),
                "x has the shape [2, 3], but must have [3, 2]",
            ),
            (
                refusal(system(stream, false, [[5, 3], [5, 1], [5, 1]])),
                "x has the shape [5, 1], but must have [3, 1]",
            ),
            (refusal(eigh(stream, [[3, 3], [3, 3]], 2)), "values has 2 elements, but must have 3"),
            (
                refusal(eigh(stream, [[3, 3], [3, 2]], 3)),
                "vectors has the shape [3, 2], but must have [3, 3] for",
            ),
            (
                refusal(svd(stream, [[5, 3], [5, 3], [3, 3]], 5)),
                "s has 5 elements, but must have 3",
            ),
            (
                refusal(svd(stream, [[5, 3], [5, 4], [3, 3]], 3)),
                "u has the shape [5, 4], but must have [5, 3] or [5, 5]",
            ),
            (
                refusal(svd(stream, [[3, 5], [3, 3], [5, 3]], 3)),
                "vh has the shape [5, 3], but must have [3, 5] or [5, 5]",
            ),
        ];
        for (text, expected) in cases {
            assert!(text.starts_with(expected), "{text}");
        }
    });
}

#[test]
fn a_call_that_waits_is_refused_in_a_capture_which_goes_on() {
    on_fake(|stream| {
        let (a, mut values) = (zeros(stream, [2, 2]), zeros(stream, [2, 1]));
        let a = Matrix::new(&a, [2, 2]).unwrap();
        let graph = stream.capture(|stream| {
            let refusals = [
                ("lu", refusal(solver::lu(stream, a))),
                ("cholesky", refusal(solver::cholesky(stream, a))),
                ("qr", refusal(solver::qr(stream, a))),
                ("eigvalsh", refusal(solver::eigvalsh(stream, a, &mut values))),
                ("singular_values", refusal(solver::singular_values(stream, a, &mut values))),
            ];
            for (call, text) in refusals {
                assert!(
                    text.starts_with(&format!("`solver::{call}` waits for its status")),
                    "{text}"
                );
            }
            stream.fill(&mut values, 7.0)
        });
        stream.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
        assert_eq!(stream.download(&values).unwrap(), [7.0; 2]);
    });
}

#[test]
fn factors_of_an_empty_matrix_need_no_library_and_check_their_operands() {
    on_fake(|stream| {
        let (none, mut one) = (zeros(stream, [0, 0]), zeros(stream, [1, 1]));
        let (empty, mut one) =
            (Matrix::new(&none, [0, 0]).unwrap(), MatrixMut::new(&mut one, [1, 1]).unwrap());
        let (lu, cholesky) =
            (solver::lu(stream, empty).unwrap(), solver::cholesky(stream, empty).unwrap());
        let qr = solver::qr(stream, Matrix::new(&none, [0, 1]).unwrap()).unwrap();
        assert_eq!((lu.order(), cholesky.order(), qr.shape()), (0, 0, [0, 1]));
        assert_eq!(lu.permutation(stream).unwrap(), []);
        assert!(refusal(lu.solve(stream, empty, &mut one)).starts_with("x has the shape [1, 1]"));
        assert!(
            refusal(lu.factors(stream, &mut one)).starts_with("the output has the shape [1, 1]")
        );
        assert!(
            refusal(cholesky.solve(stream, empty, &mut one)).starts_with("x has the shape [1, 1]")
        );
        assert!(refusal(cholesky.lower(stream, &mut one)).starts_with("l has the shape [1, 1]"));
        assert!(refusal(qr.q(stream, &mut one)).starts_with("q has the shape [1, 1]"));
        assert!(refusal(qr.r(stream, &mut one)).starts_with("r has the shape [1, 1]"));
        let b = Matrix::new(&none, [0, 1]).unwrap();
        assert!(refusal(qr.solve(stream, b, &mut one)).contains("more unknowns than equations"));
    });
}
