use cuda_core::Stream;
use cuda_libs::solver;
use fastrand::Rng;

use super::{Host, Number, Placed, for_each_type};

for_each_type!(
    lu_factors_and_solves,
    cholesky_factors_and_solves,
    qr_gives_thin_and_full_factors,
    least_squares_fits_or_gives_the_shortest_solution,
    eigenvectors_diagonalize,
    singular_vectors_rebuild_the_matrix,
);

fn orders(rng: &mut Rng) -> [usize; 8] {
    [0, 1, 2, 7, 32, 67, rng.usize(3..50), rng.usize(3..50)]
}

fn shapes(rng: &mut Rng) -> Vec<[usize; 2]> {
    let mut shapes =
        vec![[0, 0], [0, 3], [3, 0], [1, 1], [1, 5], [5, 1], [13, 13], [67, 31], [17, 41]];
    shapes.extend((0..4).map(|_| [rng.usize(2..40), rng.usize(2..40)]));
    shapes
}

/// The matrix with NaN in what a routine for Hermitian matrices must not read.
fn lower_only(a: &Host) -> Host {
    Host::from_fn(a.shape, |row, column| match row.cmp(&column) {
        std::cmp::Ordering::Less => [f64::NAN; 2],
        std::cmp::Ordering::Equal => [a.at(row, row)[0], f64::NAN],
        std::cmp::Ordering::Greater => a.at(row, column),
    })
}

#[track_caller]
fn assert_orthonormal_columns<T: Number>(q: &Host) {
    q.adjoint().times(q).assert_near::<T>(&Host::identity(q.shape[1]), 1.0);
}

/// Checks `solve` with none, one and several right-hand sides.
fn check_solves<T: Number>(
    stream: &Stream,
    rng: &mut Rng,
    a: &Host,
    solve: impl Fn(&Placed<T>, &mut Placed<T>),
) {
    for count in [0, 1, 1, 5] {
        let b = Host::random::<T>(rng, [a.shape[0], count]);
        let (placed_b, mut x) = (Placed::new(stream, rng, &b), Placed::blank(stream, rng, b.shape));
        solve(&placed_b, &mut x);
        let x = x.read(stream);
        a.times(&x).assert_near::<T>(&b, a.largest() * x.largest());
        assert_eq!(placed_b.read(stream), b);
    }
}

fn lu_factors_and_solves<T: Number>(stream: &Stream, rng: &mut Rng) {
    for n in orders(rng) {
        let a = Host::random::<T>(rng, [n, n]);
        let (placed, mut factors) =
            (Placed::<T>::new(stream, rng, &a), Placed::blank(stream, rng, [n, n]));
        let lu = solver::lu(stream, placed.matrix()).unwrap();
        lu.factors(stream, factors.matrix_mut()).unwrap();
        let (factors, rows) = (factors.read(stream), lu.permutation(stream).unwrap());
        let l =
            Host::from_fn(
                [n, n],
                |i, j| if i > j { factors.at(i, j) } else { [f64::from(i == j), 0.0] },
            );
        let u = Host::from_fn([n, n], |i, j| if i <= j { factors.at(i, j) } else { [0.0; 2] });
        l.times(&u).assert_near::<T>(&Host::from_fn([n, n], |i, j| a.at(rows[i], j)), 1.0);
        check_solves(stream, rng, &a, |b, x| lu.solve(stream, b.matrix(), x.matrix_mut()).unwrap());
        check_solves(stream, rng, &a, |b, x| {
            solver::solve(stream, placed.matrix(), b.matrix(), x.matrix_mut()).unwrap()
        });
        assert_eq!(placed.read(stream), a);
    }
}

fn cholesky_factors_and_solves<T: Number>(stream: &Stream, rng: &mut Rng) {
    for n in orders(rng) {
        let a = Host::hermitian::<T>(rng, n, n as f64);
        let (placed, mut l) =
            (Placed::<T>::new(stream, rng, &lower_only(&a)), Placed::blank(stream, rng, [n, n]));
        let cholesky = solver::cholesky(stream, placed.matrix()).unwrap();
        cholesky.lower(stream, l.matrix_mut()).unwrap();
        let l = l.read(stream);
        assert!((0..n).all(|i| (i + 1..n).all(|j| l.at(i, j) == [0.0; 2])));
        l.times(&l.adjoint()).assert_near::<T>(&a, a.largest());
        check_solves(stream, rng, &a, |b, x| {
            cholesky.solve(stream, b.matrix(), x.matrix_mut()).unwrap()
        });
    }
}

fn qr_gives_thin_and_full_factors<T: Number>(stream: &Stream, rng: &mut Rng) {
    for [m, n] in shapes(rng) {
        let a = Host::random::<T>(rng, [m, n]);
        let placed = Placed::<T>::new(stream, rng, &a);
        let qr = solver::qr(stream, placed.matrix()).unwrap();
        for k in [m.min(n), m] {
            let [mut q, mut r] = [[m, k], [k, n]].map(|shape| Placed::blank(stream, rng, shape));
            qr.q(stream, q.matrix_mut()).unwrap();
            qr.r(stream, r.matrix_mut()).unwrap();
            let (q, r) = (q.read(stream), r.read(stream));
            assert!((0..k).all(|i| (0..i.min(n)).all(|j| r.at(i, j) == [0.0; 2])));
            assert_orthonormal_columns::<T>(&q);
            q.times(&r).assert_near::<T>(&a, 1.0);
        }
        if m == n {
            check_solves(stream, rng, &a, |b, x| {
                qr.solve(stream, b.matrix(), x.matrix_mut()).unwrap()
            });
        }
        assert_eq!(placed.read(stream), a);
    }
}

fn least_squares_fits_or_gives_the_shortest_solution<T: Number>(stream: &Stream, rng: &mut Rng) {
    for [m, n] in shapes(rng) {
        let (a, count) = (Host::random::<T>(rng, [m, n]), rng.usize(1..4));
        // The shortest solution is the one that is a combination of a's rows.
        let (random, is_tall) = (Host::random::<T>(rng, [m, count]), m >= n);
        let shortest = a.adjoint().times(&random);
        let b = if is_tall { random } else { a.times(&shortest) };
        let [placed_a, placed_b] = [&a, &b].map(|host| Placed::<T>::new(stream, rng, host));
        let mut x = Placed::blank(stream, rng, [n, count]);
        solver::least_squares(stream, placed_a.matrix(), placed_b.matrix(), x.matrix_mut())
            .unwrap();
        let x = x.read(stream);
        if is_tall {
            a.adjoint()
                .times(&a.times(&x))
                .assert_near::<T>(&a.adjoint().times(&b), 1.0 + x.largest());
        } else {
            x.assert_near::<T>(&shortest, 10.0 * shortest.largest());
        }
    }
}

fn eigenvectors_diagonalize<T: Number>(stream: &Stream, rng: &mut Rng) {
    for n in orders(rng) {
        let a = Host::hermitian::<T>(rng, n, 0.0);
        let (placed, mut vectors) =
            (Placed::<T>::new(stream, rng, &lower_only(&a)), Placed::blank(stream, rng, [n, n]));
        let [mut values, mut alone] =
            [(); 2].map(|()| Placed::<T::Real>::blank(stream, rng, [n, 1]));
        solver::eigh(stream, placed.matrix(), values.column_mut(), vectors.matrix_mut()).unwrap();
        solver::eigvalsh(stream, placed.matrix(), alone.column_mut()).unwrap();
        let (values, vectors) = (values.read(stream), vectors.read(stream));
        assert!(values.values.is_sorted());
        assert_orthonormal_columns::<T>(&vectors);
        a.times(&vectors).assert_near::<T>(&vectors.times(&Host::diagonal([n, n], &values)), 1.0);
        alone.read(stream).assert_near::<T>(&values, values.largest());
    }
}

fn singular_vectors_rebuild_the_matrix<T: Number>(stream: &Stream, rng: &mut Rng) {
    for [m, n] in shapes(rng) {
        let (a, k) = (Host::random::<T>(rng, [m, n]), m.min(n));
        let (placed, mut alone) =
            (Placed::<T>::new(stream, rng, &a), Placed::blank(stream, rng, [k, 1]));
        solver::singular_values(stream, placed.matrix(), alone.column_mut()).unwrap();
        for inner in [[k, k], [m, n]] {
            let [mut u, mut vh] =
                [[m, inner[0]], [inner[1], n]].map(|shape| Placed::blank(stream, rng, shape));
            let mut s = Placed::blank(stream, rng, [k, 1]);
            solver::svd(stream, placed.matrix(), u.matrix_mut(), s.column_mut(), vh.matrix_mut())
                .unwrap();
            let (u, s, vh) = (u.read(stream), s.read(stream), vh.read(stream));
            assert!(
                s.values.iter().rev().is_sorted() && s.values.iter().all(|value| value[0] >= 0.0)
            );
            assert_orthonormal_columns::<T>(&u);
            assert_orthonormal_columns::<T>(&vh.adjoint());
            u.times(&Host::diagonal(inner, &s)).times(&vh).assert_near::<T>(&a, 1.0);
            alone.read(stream).assert_near::<T>(&s, s.largest());
        }
        assert_eq!(placed.read(stream), a);
    }
}
