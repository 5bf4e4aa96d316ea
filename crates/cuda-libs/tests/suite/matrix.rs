//! What matrices and vectors accept and refuse.

use std::collections::HashSet;

use cuda_libs::{Matrix, MatrixMut, Vector, VectorMut};

use crate::support::{on_fake, refusal};

#[test]
fn a_shape_must_fit_its_view() {
    on_fake(|stream| {
        let numbers = stream.zeros::<f32>(12).unwrap();
        let text = refusal(Matrix::new(&numbers, [2, 5]));
        assert!(text.contains("has 10 elements, but its view has 12"), "{text}");
        let text = refusal(Matrix::with_strides(&numbers, [3, 3], [5, 1]));
        assert!(text.contains("reaches over 13 elements, but its view has 12"), "{text}");
        let text = refusal(Matrix::batched(&numbers, [1 << 32, 1 << 32, 12]));
        assert!(text.contains("more elements than can be addressed"), "{text}");
        let text = refusal(Vector::with_stride(&numbers, 5, 3));
        assert!(text.contains("reaches over 13 elements"), "{text}");
        refusal(Vector::with_stride(&numbers, usize::MAX, usize::MAX));
        assert!(
            Matrix::with_strides(&numbers, [0, usize::MAX], [usize::MAX; 2]).unwrap().is_empty()
        );
    });
}

#[test]
fn an_empty_matrix_has_strides_of_zero() {
    on_fake(|stream| {
        let numbers = stream.zeros::<f32>(12).unwrap();
        let strided = |shape| Matrix::batched_with_strides(&numbers, shape, [usize::MAX; 3]);
        let empties = [
            strided([2, 3, 0]),
            strided([2, 0, 3]),
            strided([0, 2, 3]),
            strided([1, 1, 1]).unwrap().slice(.., ..0),
            strided([1, 1, 1]).unwrap().broadcast(0),
            Matrix::batched(numbers.slice(..0).unwrap(), [0, usize::MAX, usize::MAX]),
        ];
        for empty in empties.map(Result::unwrap) {
            assert_eq!((empty.batch_stride(), empty.strides()), (0, [0, 0]), "{empty:?}");
        }
    });
}

#[test]
fn parts_keep_the_strides_of_the_whole() {
    on_fake(|stream| {
        let numbers = stream.zeros::<f32>(24).unwrap();
        let batch = Matrix::batched(&numbers, [2, 3, 4]).unwrap();
        let part = batch.slice(1.., ..3).unwrap().transposed();
        assert_eq!((part.shape(), part.strides()), ([3, 2], [1, 4]));
        assert_eq!((part.batch_count(), part.batch_stride()), (2, 12));
        let lone = batch.batch(1).unwrap();
        let lines = [lone.row(2), lone.column(3), lone.diagonal()].map(Result::unwrap);
        assert_eq!(lines.map(|line| (line.len(), line.stride())), [(4, 1), (3, 4), (3, 5)]);
        let repeated = lone.broadcast(7).unwrap();
        assert_eq!((repeated.batch_count(), repeated.batch_stride()), (7, 0));
        assert_eq!(batch.slice(3.., 4..).unwrap().shape(), [0, 0]);

        assert!(refusal(batch.slice(..4, ..)).contains("the rows 0..4 are not within 0..3"));
        assert!(refusal(batch.batch(2)).contains("the batches 2..3 are not within 0..2"));
        assert!(refusal(batch.row(0)).contains("a batch of 2"));
        assert!(refusal(batch.broadcast(4)).contains("a batch of 2 cannot be broadcast to 4"));
    });
}

#[test]
fn no_mutable_matrix_overlaps_itself() {
    on_fake(|stream| {
        let mut numbers = stream.zeros::<u8>(200).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..2000 {
            let shape = [(); 3].map(|()| random.usize(1..5));
            let strides = [(); 3].map(|()| random.usize(0..20));
            _ = Matrix::batched_with_strides(&numbers, shape, strides).unwrap();
            if MatrixMut::batched_with_strides(&mut numbers, shape, strides).is_ok() {
                let count = shape.iter().product();
                let place = |at: usize| {
                    let index = [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
                    index.iter().zip(strides).map(|(index, stride)| index * stride).sum()
                };
                assert_eq!((0..count).map(place).collect::<HashSet<usize>>().len(), count);
                accepted += 1;
            }
        }
        assert!(accepted > 500, "{accepted}");
        // Four heads that interleave in five rows.
        _ = MatrixMut::batched_with_strides(&mut numbers, [4, 5, 10], [10, 40, 1]).unwrap();
        let text = refusal(MatrixMut::with_strides(&mut numbers, [2, 3], [2, 1]));
        assert!(text.contains("may overlap itself"), "{text}");
        assert!(refusal(VectorMut::with_stride(&mut numbers, 2, 0)).contains("overlaps itself"));
    });
}
