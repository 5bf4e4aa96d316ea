//! Making matrices from arrays on the device, and converting them.

use cuda_core::Stream;
use cuda_libs::sparse::{self, Coo, Csr};
use cuda_libs::{Matrix, MatrixMut};
use fastrand::Rng;
use num_complex::Complex64;

use super::reference::{Integer, Reference, Value, for_all_types, operand, random_size, triplets};
use crate::support::stream;

fn check_conversions<T: Value, I: Integer>(stream: &Stream, rng: &mut Rng) {
    let shape = [random_size(rng), random_size(rng)];
    let terms = Reference::random_terms::<T>(rng, shape);
    let (rows, columns, values) = triplets::<T, I>(&terms);
    let [rows, columns] = [rows, columns].map(|indices| stream.upload(&indices).unwrap());
    let coo =
        Coo::from_device(stream, shape, &rows, &columns, &stream.upload(&values).unwrap()).unwrap();
    let mut expected = Reference::summed(shape, terms);
    let of_coo = |a: &Coo<T, I>| Reference::download(stream, a);
    let of_csr = |a: &Csr<T, I>| of_coo(&a.to_coo(stream).unwrap());
    assert_eq!(of_coo(&coo), expected);

    let csr = coo.to_csr(stream).unwrap();
    let copy =
        Csr::from_device(stream, shape, csr.row_offsets(), csr.column_indices(), csr.values());
    assert_eq!(of_csr(&copy.unwrap()), expected);
    let widened = csr.to_index_type::<i64>(stream).unwrap().to_index_type::<i32>(stream).unwrap();
    assert_eq!(of_csr(&widened.to_index_type(stream).unwrap()), expected);
    assert_eq!(of_csr(&csr.to_transposed(stream).unwrap()), expected.transposed(false));
    assert_eq!(of_coo(&coo.to_transposed(stream).unwrap()), expected.transposed(false));

    let (mut dense, placement, strides) = operand::<T>(stream, rng, shape, true);
    dense.poison(stream, &placement);
    let to = MatrixMut::with_strides(dense.view_mut::<T>(), shape, strides).unwrap();
    if rng.bool() { csr.to_dense(stream, to) } else { coo.to_dense(stream, to) }.unwrap();
    let element =
        |at| expected.entries.get(&[at / shape[1], at % shape[1]]).copied().unwrap_or_default();
    let elements: Vec<_> = (0..shape[0] * shape[1]).map(element).collect();
    assert_eq!(dense.outcome(stream, &[&placement], "to_dense"), elements);

    expected.entries.retain(|_, value| *value != Complex64::default());
    let from = Matrix::with_strides(dense.view::<T>(), shape, strides).unwrap();
    assert_eq!(of_csr(&Csr::from_dense(stream, from).unwrap()), expected);
}

#[test]
#[ignore = "needs a GPU"]
fn conversions_keep_every_entry() {
    for_all_types!(12, check_conversions);
}

#[test]
#[ignore = "needs a GPU"]
fn any_indices_on_the_device_give_what_they_give_on_the_host() {
    let (stream, rng) = (&stream(), &mut Rng::with_seed(1));
    let values = [1.0_f32, 2.0, 4.0, 8.0, 16.0];
    let on_device = stream.upload(&values).unwrap();
    let arrays = |a: Coo<f32>| Reference::download(stream, &a);
    let mut refused = 0;
    for round in 0..300 {
        let is_csr = round % 2 == 0;
        let rows = if is_csr { [0, 2, 2, 3, 5] } else { [0, 0, 2, 3, 3] };
        let mut both = [rows, [0, 2, 1, 0, 3]];
        both[rng.usize(..2)][rng.usize(..5)] =
            [i32::MIN, -1, 0, 1, 2, 3, 4, 5, i32::MAX][rng.usize(..9)];
        let [rows, columns] = both.map(|indices| stream.upload(&indices).unwrap());
        let [device, host] = if is_csr {
            let device = Csr::from_device(stream, [4, 4], &rows, &columns, &on_device);
            [device, Csr::new(stream, [4, 4], &both[0], &both[1], &values)]
                .map(|a| a?.to_coo(stream))
        } else {
            let device = Coo::from_device(stream, [4, 4], &rows, &columns, &on_device);
            [device, Coo::new(stream, [4, 4], &both[0], &both[1], &values)]
        }
        .map(|outcome| outcome.map(arrays).map_err(|error| error.to_string()));
        assert_eq!(device, host, "{both:?}");
        refused += usize::from(host.is_err());
    }
    assert!((100..250).contains(&refused), "{refused}");
}

#[test]
#[ignore = "needs a GPU"]
fn nan_and_subnormal_elements_are_entries_and_negative_zero_is_not() {
    let stream = &stream();
    let dense = stream.upload(&[-0.0, f32::NAN, 0.0, 1e-45]).unwrap();
    let a = Coo::<f32>::from_dense(stream, Matrix::new(&dense, [1, 4]).unwrap()).unwrap();
    assert_eq!(stream.download(a.column_indices()).unwrap(), [1, 3]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_matrix_too_wide_for_i32_is_transposed_and_never_narrowed() {
    let (stream, far) = (&stream(), 1_i64 << 40);
    let a = Coo::new(stream, [2, far as usize + 1], &[0, 1], &[far, 5], &[1.0_f32, 2.0]).unwrap();
    let transposed = a.to_transposed(stream).unwrap();
    assert_eq!(stream.download(transposed.row_indices()).unwrap(), [5, far]);
    assert_eq!(stream.download(transposed.values()).unwrap(), [2.0, 1.0]);
    crate::support::refusal(a.to_index_type::<i32>(stream));
    // x would have to be copied, which takes more memory than there is.
    let (one, mut y) = (stream.zeros::<f32>(1).unwrap(), stream.zeros(2).unwrap());
    let x = cuda_libs::Vector::with_stride(&one, far as usize + 1, 0).unwrap();
    crate::support::error_of(
        sparse::matvec(stream, &a, x, &mut y),
        cuda_core::ErrorKind::OutOfMemory,
    );
}
