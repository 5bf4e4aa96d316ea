//! What is checked, sorted or refused before cuSPARSE is loaded.

use std::fmt::Debug;

use cuda_core::{ErrorKind, Result};
use cuda_libs::sparse::{self, Coo, Csr, Triangle, Triangular};
use cuda_libs::{Matrix, MatrixMut};

use crate::support::{error_of, on_fake, refusal};

#[track_caller]
fn says<T: Debug>(outcome: Result<T>, text: &str) {
    let message = refusal(outcome);
    assert!(message.starts_with(text), "{message}");
}

#[test]
fn each_wrong_index_or_length_is_named() {
    on_fake(|stream| {
        let csr = |offsets: &[i32], columns: &[i32]| {
            Csr::new(stream, [2, 3], offsets, columns, &[1.0_f32; 2])
        };
        says(csr(&[0, 2], &[0, 1]), "a matrix of 2 rows needs 3 row offsets, but there are 2");
        says(csr(&[0, 1, 2], &[0]), "there are 1 column indices for 2 values");
        says(csr(&[1, 1, 2], &[0, 1]), "the first row offset is 1");
        says(csr(&[0, 3, 2], &[0, 1]), "row offset 2 is 2, which is less than the 3 before it");
        says(csr(&[0, -1, 2], &[0, 1]), "row offset 1 is -1, which is less than the 0 before it");
        says(csr(&[0, 1, 3], &[0, 1]), "the last row offset is 3, but there are 2 values");
        says(
            csr(&[0, 1, 2], &[0, 3]),
            "entry 1 has the column index 3, but the matrix has 3 columns",
        );
        says(csr(&[0, 1, 2], &[-1, 0]), "entry 0 has the column index -1");
        let coo = |rows: &[i64]| Coo::new(stream, [2, 3], rows, &[0, 1], &[1.0_f32; 2]);
        says(coo(&[0]), "there are 1 row indices for 2 values");
        says(coo(&[0, 1 << 32]), "entry 1 has the row index 4294967296, but the matrix has 2 rows");
        says(
            Coo::<f32, i32>::new(stream, [1 << 31, 1], &[], &[], &[]),
            "a sparse matrix of shape [2147483648, 1] with 0 entries is too large for i32 indices",
        );
        says(
            Csr::<f32, i64>::new(stream, [usize::MAX, 1], &[], &[], &[]),
            "a sparse matrix of shape",
        );
    });
}

#[test]
fn entries_are_sorted_and_those_at_one_position_add_up() {
    on_fake(|stream| {
        let values = [1.0_f64, 2.0, 4.0, 8.0, -8.0];
        let a = Csr::new(stream, [4, 3], &[0, 0, 3, 5, 5], &[2, 0, 2, 1, 1], &values).unwrap();
        assert_eq!(stream.download(a.row_offsets()).unwrap(), [0, 0, 2, 3, 3]);
        assert_eq!(stream.download(a.column_indices()).unwrap(), [0, 2, 1]);
        assert_eq!(stream.download(a.values()).unwrap(), [2.0, 5.0, 0.0]);
        let a = Coo::new(stream, [4, 3], &[3, 0, 3, 0, 1], &[2, 1, 2, 0, 1], &values).unwrap();
        assert_eq!(stream.download(a.row_indices()).unwrap(), [0, 0, 1, 3]);
        assert_eq!(stream.download(a.column_indices()).unwrap(), [0, 1, 1, 2]);
        assert_eq!(stream.download(a.values()).unwrap(), [8.0, 2.0, -8.0, 5.0]);
    });
}

#[test]
fn wrong_shapes_of_operands_are_named() {
    on_fake(|stream| {
        let a = Csr::new(stream, [2, 3], &[0, 1, 2], &[0, 1], &[1.0_f32; 2]).unwrap();
        let zeros = |len| stream.zeros::<f32>(len).unwrap();
        let matvec = |x, y| sparse::matvec(stream, &a, &zeros(x), &mut zeros(y));
        says(
            matvec(2, 2),
            "x has 2 elements, but a has the shape [2, 3]: give x one for each column",
        );
        says(matvec(3, 3), "y has 3 elements, but a has the shape [2, 3]: give y one for each row");
        error_of(matvec(3, 2), ErrorKind::Unavailable);
        let outcome = sparse::matvec(stream, a.transposed(), &zeros(3), &mut zeros(2));
        says(outcome, "x has 3 elements, but a has the shape [3, 2]");
        let matmul = |b: [usize; 3], c: [usize; 2]| {
            let (from, mut to) = (zeros(b.iter().product()), zeros(c[0] * c[1]));
            sparse::matmul(stream, &a, Matrix::batched(&from, b)?, MatrixMut::new(&mut to, c)?)
        };
        says(matmul([1, 2, 4], [2, 4]), "a has the shape [2, 3], but b has the shape [2, 4]");
        says(
            matmul([1, 3, 4], [4, 2]),
            "c has the shape [4, 2], but the product of a and b has [2, 4]",
        );
        says(matmul([5, 3, 4], [2, 4]), "b is a batch of 5, but must be one matrix");
        says(
            sparse::matmul_sparse(stream, &a, &a),
            "a has the shape [2, 3], but b has the shape [2, 3]",
        );
        says(
            a.to_dense(stream, MatrixMut::new(&mut zeros(6), [3, 2]).unwrap()),
            "the dense matrix has the shape [3, 2], but the sparse one has [2, 3]",
        );
        says(
            Triangular::new(stream, &a, Triangle::Lower),
            "a has the shape [2, 3], but a solve needs",
        );
    });
}

/// Its indices would be arbitrary until a replay.
#[test]
fn no_matrix_is_made_in_a_graph_and_the_capture_goes_on() {
    on_fake(|stream| {
        let a = Csr::new(stream, [1, 1], &[0, 1], &[0], &[1.0_f32]).unwrap();
        let mut dense = stream.zeros::<f32>(1).unwrap();
        let graph = stream.capture(|capture| {
            for stream in [stream, capture] {
                let text = "a sparse matrix cannot be made in a capture: do that before";
                says(Csr::new(stream, [1, 1], &[0, 1], &[0], &[1.0_f32]), text);
                says(
                    Csr::from_device(
                        stream,
                        [1, 1],
                        a.row_offsets(),
                        a.column_indices(),
                        a.values(),
                    ),
                    text,
                );
                says(Csr::<f32>::from_dense(stream, Matrix::new(&dense, [1, 1])?), text);
                says(a.to_coo(stream), text);
                says(a.to_transposed(stream), text);
                says(a.to_index_type::<i64>(stream), text);
                says(sparse::matmul_sparse(stream, &a, &a), text);
                says(
                    Triangular::new(stream, &a, Triangle::Lower),
                    "a triangular matrix cannot be analysed in",
                );
            }
            capture.fill(&mut dense, 7.0)
        });
        stream.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
        assert_eq!(stream.download(&dense).unwrap(), [7.0]);
    });
}
