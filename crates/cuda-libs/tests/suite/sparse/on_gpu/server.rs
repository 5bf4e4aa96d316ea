//! Sparse matrices as a server uses them: shared by many streams, and in graphs.

use cuda_core::{Buffer, Result, Stream};
use cuda_libs::sparse::{self, Csr, Triangle, Triangular};
use cuda_libs::{Matrix, MatrixMut};

use crate::support::{alone_on_gpu, hold, on_threads, stream};

const SIZE: usize = 20_011;

/// Each row adds up to 3, and the lower triangle's rows to 1 or 3.
fn matrix(stream: &Stream) -> Csr<f32> {
    let rows: Vec<_> = (0..2 * SIZE as i32).map(|at| at / 2).collect();
    let columns: Vec<_> =
        rows.chunks(2).flat_map(|row| [row[0], SIZE as i32 - 1 - row[0]]).collect();
    Csr::from_triplets(stream, [SIZE, SIZE], &rows, &columns, &[1.0, 2.0].repeat(SIZE)).unwrap()
}

fn filled(stream: &Stream, value: f32) -> Buffer<f32> {
    stream.upload(&vec![value; 2 * SIZE]).unwrap()
}

/// Multiplies both columns of `x` by 9.
fn twice(stream: &Stream, a: &Csr<f32>, x: &mut Buffer<f32>) -> Result<()> {
    let mut y = stream.alloc(2 * SIZE)?;
    sparse::matmul(stream, a, Matrix::new(&*x, [SIZE, 2])?, MatrixMut::new(&mut y, [SIZE, 2])?)?;
    sparse::matvec(stream, a, y.slice(..SIZE)?, x.slice_mut(..SIZE)?)?;
    sparse::matvec(stream, a, y.slice(SIZE..)?, x.slice_mut(SIZE..)?)
}

#[track_caller]
fn assert_filled(stream: &Stream, buffer: &Buffer<f32>, value: f32) {
    assert!(stream.download(buffer).unwrap() == vec![value; buffer.len()]);
}

#[test]
#[ignore = "needs a GPU"]
fn many_threads_and_short_lived_streams_share_a_matrix() {
    let a = matrix(&stream());
    on_threads(8, |index, _| {
        for _ in 0..10 {
            let stream = &stream();
            let mut x = filled(stream, index as f32);
            (0..3).for_each(|_| twice(stream, &a, &mut x).unwrap());
            assert_filled(stream, &x, 729.0 * index as f32);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_captured_at_first_use_sees_new_values_and_outlives_the_matrix() {
    alone_on_gpu(|stream| {
        let (mut a, mut x) = (matrix(stream), filled(stream, 1.0));
        let mut graph =
            stream.capture(|stream| twice(stream, &a, &mut x)).unwrap().instantiate().unwrap();
        twice(stream, &a, &mut x).unwrap();
        stream.replay(&mut graph).unwrap();
        assert_filled(stream, &x, 81.0);
        stream.fill(a.values_mut(), 0.0).unwrap();
        drop(a);
        stream.replay(&mut graph).unwrap();
        assert_filled(stream, &x, 0.0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_that_writes_the_arrays_a_matrix_was_made_from_does_not_change_it() {
    let stream = &stream();
    let (offsets, mut columns) = (stream.upload(&[0, 1]).unwrap(), stream.upload(&[0]).unwrap());
    let spoil = stream.capture(|stream| stream.fill(&mut columns, i32::MAX)).unwrap();
    let (values, mut y) = (stream.upload(&[3.0_f32]).unwrap(), stream.zeros(1).unwrap());
    let a = Csr::from_device(stream, [1, 1], &offsets, &columns, &values).unwrap();
    stream.replay(&mut spoil.instantiate().unwrap()).unwrap();
    sparse::matvec(stream, &a, &values, &mut y).unwrap();
    assert_eq!(stream.download(&y).unwrap(), [9.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn warm_calls_and_drops_do_not_wait_for_a_held_stream() {
    alone_on_gpu(|held| {
        let other = &stream();
        let (a, mut first, mut second) = (matrix(other), filled(held, 1.0), filled(other, 2.0));
        let mut lower = Triangular::new(other, &a, Triangle::Lower).unwrap();
        let mut solution = other.zeros(SIZE).unwrap();
        twice(other, &a, &mut second).unwrap();
        lower.solve_vector(other, second.slice(..SIZE).unwrap(), &mut solution).unwrap();
        let new = a.to_transposed(other).unwrap().to_coo(other).unwrap().to_csr(other).unwrap();
        sparse::matmul_sparse(other, &a, &a).unwrap();
        other.synchronize().unwrap();

        let hold = hold(held);
        let after = |step: &str| hold.assert_nothing_waited(step);
        twice(held, &a, &mut first).unwrap();
        after("a product on the held stream");
        lower.solve_vector(held, first.slice(..SIZE).unwrap(), &mut solution).unwrap();
        after("a solve");
        twice(other, &new, &mut second).unwrap();
        after("a product with a new matrix");
        twice(other, &a, &mut second).unwrap();
        assert_filled(other, &second, 1458.0);
        after("a product with the same matrix");
        a.to_coo(held).unwrap();
        after("a conversion");
        drop((new, lower));
        after("a drop");
        a.to_transposed(other).unwrap();
        after("a transposition on another stream");
        sparse::matmul_sparse(other, &a, &a).unwrap();
        after("a sparse product on another stream");
        Triangular::new(other, &a, Triangle::Lower).unwrap();
        after("an analysis on another stream");
        hold.release();
        assert_filled(held, &first, 9.0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn thousands_of_streams_leave_a_matrix_few_plans() {
    alone_on_gpu(|home| {
        let (a, mut x) = (matrix(home), filled(home, 0.0));
        let mut used_after = |streams| {
            (0..streams).for_each(|_| twice(&stream(), &a, &mut x).unwrap());
            home.device().synchronize().unwrap();
            home.device().pool().unwrap().statistics().unwrap().used
        };
        let (early, late) = (used_after(50), used_after(1000));
        assert!(late <= early + (64 << 10), "{early} bytes were used, then {late}");
    });
}
