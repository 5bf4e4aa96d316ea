//! Sizes past what one call or an `int` holds.

use cuda_core::{Buffer, Stream};
use cuda_libs::blas::{self, MatmulOptions};
use cuda_libs::{Matrix, MatrixMut, Vector, VectorMut};
use half::bf16;

use crate::support::stream;

const PAST_INT: usize = (1 << 31) + 4096;

fn counting(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at % 251) as f32).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn a_product_that_is_divided_has_every_part_in_its_place() {
    let stream = stream();
    for shape @ [batches, m, n] in [[70_000, 2, 3], [1, 600_000, 2], [1, 2, 600_000]] {
        let [a, b, bias] = [batches * m, batches * n, n].map(counting);
        let [a_buffer, b_buffer, bias_buffer] =
            [&a, &b, &bias].map(|host| stream.upload(host).unwrap());
        let mut c = stream.alloc::<f32>(batches * m * n).unwrap();
        blas::matmul_with(
            &stream,
            Matrix::batched(&a_buffer, [batches, m, 1]).unwrap(),
            Matrix::batched(&b_buffer, [batches, 1, n]).unwrap(),
            MatrixMut::batched(&mut c, shape).unwrap(),
            &MatmulOptions::default().bias(&bias_buffer),
        )
        .unwrap();
        let element = |at: usize| a[at / n] * b[at / n / m * n + at % n] + bias[at % n];
        assert!(
            stream.download(&c).unwrap().into_iter().eq((0..c.len()).map(element)),
            "{shape:?}"
        );
    }
}

fn element(stream: &Stream, buffer: &Buffer<bf16>, at: usize) -> f32 {
    stream.download(buffer.slice(at..=at).unwrap()).unwrap()[0].to_f32()
}

#[test]
#[ignore = "needs a GPU"]
fn matrices_can_have_more_elements_than_an_int_counts() {
    let (stream, number) = (stream(), bf16::from_f32);
    let (rows, columns) = (65_536, 32_776);
    let mut big = stream.zeros::<bf16>(rows * columns).unwrap();
    let last = big.len() - 1;

    // As a result: ones times a row that is 0 but for its end.
    let ones = stream.upload(&vec![bf16::ONE; rows]).unwrap();
    let mut row = stream.zeros::<bf16>(columns).unwrap();
    stream.fill(row.slice_mut(columns - 1..).unwrap(), number(3.0)).unwrap();
    let (a, b) = (Matrix::new(&ones, [rows, 1]).unwrap(), Matrix::new(&row, [1, columns]).unwrap());
    blas::matmul(&stream, a, b, MatrixMut::new(&mut big, [rows, columns]).unwrap()).unwrap();
    assert_eq!([last - 1, last].map(|at| element(&stream, &big, at)), [0.0, 3.0]);

    // As a factor, in both orders.
    let mut column = stream.zeros::<bf16>(rows).unwrap();
    stream.fill(big.slice_mut(last..).unwrap(), number(5.0)).unwrap();
    let a = Matrix::new(&big, [rows, columns]).unwrap();
    blas::matvec(&stream, a, &row, &mut column).unwrap();
    assert_eq!([rows - 2, rows - 1].map(|at| element(&stream, &column, at)), [9.0, 15.0]);
    blas::matvec(
        &stream,
        a.slice(1.., 1..).unwrap(),
        row.slice(1..).unwrap(),
        column.slice_mut(..rows - 1).unwrap(),
    )
    .unwrap();
    assert_eq!([rows - 3, rows - 2].map(|at| element(&stream, &column, at)), [9.0, 15.0]);
    stream.fill(column.slice_mut(..rows - 1).unwrap(), bf16::ZERO).unwrap();
    blas::matvec(&stream, a.transposed(), &column, &mut row).unwrap();
    assert_eq!([columns - 2, columns - 1].map(|at| element(&stream, &row, at)), [0.0, 75.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn vectors_can_reach_further_than_an_int_counts() {
    let (stream, number) = (stream(), bf16::from_f32);
    let (mut big, mut sums) =
        (stream.zeros::<bf16>(PAST_INT + 1).unwrap(), stream.zeros::<bf16>(3).unwrap());
    let mut found = Vec::new();
    // Every vector has 3 at its start, 4 at its end, and zeros between.
    for stride in [1, 2, 4096, PAST_INT / 2, PAST_INT] {
        stream.fill(big.slice_mut(..1).unwrap(), number(3.0)).unwrap();
        stream.fill(big.slice_mut(PAST_INT..).unwrap(), number(4.0)).unwrap();
        stream.fill(&mut sums, number(-1.0)).unwrap();
        let len = PAST_INT / stride + 1;
        let x = Vector::with_stride(&big, len, stride).unwrap();
        blas::norm(&stream, x, sums.slice_mut(..1).unwrap()).unwrap();
        blas::dot(&stream, x, x, sums.slice_mut(1..2).unwrap()).unwrap();
        let terms = stream.duplicate(&big).unwrap();
        let x = Vector::with_stride(&terms, len, stride).unwrap();
        blas::axpy(&stream, 2.0, x, VectorMut::with_stride(&mut big, len, stride).unwrap())
            .unwrap();
        if stride > 2 {
            let row = x.into_column().transposed();
            blas::matvec(&stream, row, x, sums.slice_mut(2..).unwrap()).unwrap();
        }
        let [norm, dot, product] = [0, 1, 2].map(|at| element(&stream, &sums, at));
        found.push([
            norm,
            dot,
            product,
            element(&stream, &big, 0),
            element(&stream, &big, PAST_INT),
        ]);
    }
    // The first two have too many terms for a quick product.
    assert_eq!(
        found,
        [-1.0, -1.0, 25.0, 25.0, 25.0].map(|product| [5.0, 25.0, product, 9.0, 12.0])
    );
}
