//! Products against the host's, over random shapes, types, layouts and alignments.

use cuda_core::Stream;
use cuda_libs::sparse::{self, Csr, MatmulOptions, SparseView};
use cuda_libs::{Matrix, MatrixMut};
use fastrand::Rng;
use num_complex::Complex64;

use super::reference::{Integer, Reference, Value, for_all_types, operand, random_size};
use crate::support::stream;
use crate::support::strided::assert_close;

fn check_dense_products<T: Value, I: Integer>(stream: &Stream, rng: &mut Rng) {
    let shape = [random_size(rng), random_size(rng)];
    let mut stored = Reference::random::<T>(rng, shape);
    let mut csr = stored.upload::<T, I>(stream);
    // Later rounds use the plan of earlier ones, with other values, vectors and coefficients.
    for _ in 0..4 {
        stored.entries.values_mut().for_each(|value| *value = T::random(rng));
        let values: Vec<_> = stored.entries.values().map(|value| T::narrowed(*value)).collect();
        stream.upload_into(&values, csr.values_mut()).unwrap();
        let (coo, form) = (csr.to_coo(stream).unwrap(), rng.usize(..8));
        let (a, reference): (SparseView<'_, T>, _) = match form {
            0 => (csr.transposed(), stored.transposed(false)),
            1 => (csr.adjoint(), stored.transposed(true)),
            2 => (coo.transposed(), stored.transposed(false)),
            3 => (coo.adjoint(), stored.transposed(true)),
            4 => ((&coo).into(), stored.clone()),
            _ => ((&csr).into(), stored.clone()),
        };
        let ([height, depth], width) = (a.shape(), if rng.bool() { 1 } else { random_size(rng) });
        let (b, b_place, b_strides) = operand::<T>(stream, rng, [depth, width], false);
        let (mut c, c_place, c_strides) = operand::<T>(stream, rng, [height, width], true);
        let (alpha, beta) = (T::random(rng), if rng.bool() { T::random(rng) } else { 0.0.into() });
        let old = c.initial(&c_place);
        if beta == 0.0.into() {
            c.poison(stream, &c_place);
        }
        let case = format!("{csr:?} in form {form}, {b_place:?}, {c_place:?}, {alpha}, {beta}");
        let options = MatmulOptions::default().alpha(T::narrowed(alpha)).beta(T::narrowed(beta));
        let from = Matrix::with_strides(b.view::<T>(), [depth, width], b_strides).unwrap();
        let to = MatrixMut::with_strides(c.view_mut::<T>(), [height, width], c_strides).unwrap();
        match width {
            1 => sparse::matvec_with(
                stream,
                a,
                from.column(0).unwrap(),
                to.column(0).unwrap(),
                &options,
            ),
            _ => sparse::matmul_with(stream, a, from, to, &options),
        }
        .expect(&case);
        let product = reference.times(&b.initial(&b_place), width);
        let expected: Vec<_> =
            product.iter().zip(old).map(|(new, old)| alpha * new + beta * old).collect();
        assert_close::<T::Part>(&c.outcome(stream, &[&c_place], &case), &expected, &case);
        b.outcome(stream, &[], &case);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn products_with_dense_operands_match_the_hosts_and_touch_nothing_else() {
    for_all_types!(20, check_dense_products);
}

fn check_sparse_product<T: Value, I: Integer>(stream: &Stream, rng: &mut Rng) {
    let [height, depth, width] = [(); 3].map(|()| random_size(rng));
    let (a, b) =
        (Reference::random::<T>(rng, [height, depth]), Reference::random::<T>(rng, [depth, width]));
    let terms = a.entries.iter().flat_map(|(&[row, inner], left)| {
        let times =
            move |(place, right): (&[usize; 2], &Complex64)| ([row, place[1]], left * right);
        b.entries.range([inner, 0]..[inner + 1, 0]).map(times)
    });
    let c = sparse::matmul_sparse(stream, &a.upload::<T, I>(stream), &b.upload(stream)).unwrap();
    let c = Reference::download(stream, &c.to_coo(stream).unwrap());
    assert_eq!(c, Reference::summed([height, width], terms));
}

#[test]
#[ignore = "needs a GPU"]
fn products_of_sparse_matrices_are_exact_and_sorted() {
    for_all_types!(15, check_sparse_product);
}

#[test]
#[ignore = "needs a GPU"]
fn a_result_with_more_columns_than_a_grid_has_blocks_is_whole() {
    let (stream, width) = (&stream(), 1_100_003);
    let a = Csr::<f32>::new(stream, [2, 2], &[0, 1, 2], &[1, 0], &[2.0, 2.0]).unwrap();
    let (mut b, mut c) = (stream.alloc(2 * width).unwrap(), stream.alloc(2 * width).unwrap());
    stream.fill(&mut b, 3.0_f32).unwrap();
    for strides in [[width, 1], [1, 2]] {
        stream.fill(&mut c, 0.0).unwrap();
        let to = MatrixMut::with_strides(&mut c, [2, width], strides).unwrap();
        sparse::matmul(stream, &a, Matrix::with_strides(&b, [2, width], strides).unwrap(), to)
            .unwrap();
        assert!(stream.download(&c).unwrap().iter().all(|value| *value == 6.0));
    }
}

#[test]
#[ignore = "needs a GPU with 40 GB"]
fn large_products_of_over_2_to_the_31_terms_are_computed_in_chunks() {
    let (stream, size) = (&stream(), 1300);
    let mut ones = stream.alloc::<f32>(size * size).unwrap();
    stream.fill(&mut ones, 1.0).unwrap();
    let a = Csr::<f32>::from_dense(stream, Matrix::new(&ones, [size, size]).unwrap()).unwrap();
    let square = sparse::matmul_sparse(stream, &a, &a).unwrap();
    assert!(stream.download(square.values()).unwrap() == vec![size as f32; size * size]);
}

#[test]
#[ignore = "needs a GPU with 40 GB"]
fn large_dense_operands_of_over_2_to_the_31_elements_work_with_i32_indices() {
    let (stream, size, width) = (&stream(), (1 << 25) + 8, 64);
    let last = size as i32 - 1;
    let a = Csr::from_triplets(stream, [size, size], &[last], &[last], &[2.0_f32]).unwrap();
    let (mut b, mut c) =
        (stream.zeros::<f32>(size * width).unwrap(), stream.alloc(size * width).unwrap());
    stream.fill(b.slice_mut(size * width - 1..).unwrap(), 3.0).unwrap();
    for strides in [[width, 1], [1, size]] {
        stream.fill(&mut c, f32::NAN).unwrap();
        let to = MatrixMut::with_strides(&mut c, [size, width], strides).unwrap();
        sparse::matmul(stream, &a, Matrix::with_strides(&b, [size, width], strides).unwrap(), to)
            .unwrap();
        assert_eq!(stream.download(c.slice(size * width - 2..).unwrap()).unwrap(), [0.0, 6.0]);
    }
}
