//! Factorizations among threads, streams and graphs, and with little memory.

use cuda_core::{ErrorKind, Result, Stream};
use cuda_libs::solver::{self, Cholesky, Lu, Qr};
use cuda_libs::{Matrix, MatrixMut};
use fastrand::Rng;

use super::{Host, Placed};
use crate::support::{self, alone_on_gpu, error_of, hold, on_threads, stream};

const ORDER: usize = 131;

/// A positive definite matrix, factored in each way.
struct Factored {
    a: Host,
    lu: Lu<f64>,
    cholesky: Cholesky<f64>,
    qr: Qr<f64>,
}

/// Right-hand sides, and room for each factorization's solution.
struct System {
    b: Placed<f64>,
    xs: [Placed<f64>; 3],
}

impl Factored {
    fn new(stream: &Stream, rng: &mut Rng) -> Self {
        let a = Host::hermitian::<f64>(rng, ORDER, ORDER as f64);
        let placed = Placed::new(stream, rng, &a);
        let (lu, qr) = (
            solver::lu(stream, placed.matrix()).unwrap(),
            solver::qr(stream, placed.matrix()).unwrap(),
        );
        Self { a, lu, qr, cholesky: solver::cholesky(stream, placed.matrix()).unwrap() }
    }

    fn solve(&self, stream: &Stream, System { b, xs }: &mut System) -> Result<()> {
        self.lu.solve(stream, b.matrix(), xs[0].matrix_mut())?;
        self.cholesky.solve(stream, b.matrix(), xs[1].matrix_mut())?;
        self.qr.solve(stream, b.matrix(), xs[2].matrix_mut())
    }
}

impl System {
    fn new(stream: &Stream, rng: &mut Rng, count: usize) -> Self {
        let b = Host::random::<f64>(rng, [ORDER, count]);
        Self {
            b: Placed::new(stream, rng, &b),
            xs: [(); 3].map(|()| Placed::blank(stream, rng, b.shape)),
        }
    }

    #[track_caller]
    fn assert_solved(&self, stream: &Stream, a: &Host) {
        let b = self.b.read(stream);
        self.xs.iter().for_each(|x| a.times(&x.read(stream)).assert_near::<f64>(&b, 1.0));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn threads_share_factorizations_and_make_their_own() {
    let shared = Factored::new(&stream(), &mut Rng::with_seed(100));
    on_threads(8, |index, stream| {
        let mut rng = Rng::with_seed(index);
        for factored in [&shared, &Factored::new(stream, &mut rng)] {
            let mut system = System::new(stream, &mut rng, 1 + index as usize % 3);
            (0..20).for_each(|_| factored.solve(stream, &mut system).unwrap());
            system.assert_solved(stream, &factored.a);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_of_the_first_solves_outlives_the_factorizations() {
    alone_on_gpu(|stream| {
        let mut rng = Rng::with_seed(1);
        let factored = Factored::new(stream, &mut rng);
        let mut systems = [1, 4].map(|count| System::new(stream, &mut rng, count));
        let graph = stream.capture(|stream| {
            systems.iter_mut().try_for_each(|system| factored.solve(stream, system))
        });
        let (mut graph, a) = (graph.unwrap().instantiate().unwrap(), factored.a.clone());
        drop(factored);
        // This would take the memory of the factors, had they been freed.
        let _other = Factored::new(stream, &mut rng);
        for _ in 0..2 {
            stream.replay(&mut graph).unwrap();
            systems.iter().for_each(|system| system.assert_solved(stream, &a));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn warm_calls_do_not_wait_for_a_held_stream() {
    alone_on_gpu(|stream| {
        let (mut rng, other) = (Rng::with_seed(1), support::stream());
        let factored = Factored::new(stream, &mut rng);
        let [mut warm, mut held] = [(); 2].map(|()| System::new(stream, &mut rng, 3));
        let (a, mut values) =
            (Placed::<f64>::new(stream, &mut rng, &factored.a), stream.zeros(ORDER).unwrap());
        let mut everything = |stream: &Stream| {
            Factored::new(stream, &mut Rng::with_seed(1)).solve(stream, &mut warm).unwrap();
            solver::eigvalsh(stream, a.matrix(), &mut values).unwrap();
            solver::singular_values(stream, a.matrix(), &mut values).unwrap();
            warm.assert_solved(stream, &factored.a);
        };
        // Making a handle waits for the device. While a graph has the first, a second is made.
        let graph = stream.capture(|stream| factored.solve(stream, &mut held)).unwrap();
        everything(&other);
        drop(graph);
        everything(stream);
        let hold = hold(stream);
        factored.solve(stream, &mut held).unwrap();
        everything(&other);
        hold.release();
        held.assert_solved(stream, &factored.a);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn large_random_matrices_are_not_taken_for_singular() {
    let (stream, mut rng, n) = (stream(), Rng::with_seed(1), 2503);
    let host: Vec<f32> = (0..n * n).map(|_| rng.f32() - 0.5).collect();
    let (a, mut x) = (stream.upload(&host).unwrap(), stream.zeros(n).unwrap());
    let a = Matrix::new(&a, [n, n]).unwrap();
    // With a's last column as b, the solution is the last unit vector.
    for is_by_lu in [true, false] {
        let solve = if is_by_lu { solver::solve } else { solver::least_squares };
        solve(&stream, a, a.slice(.., n - 1..).unwrap(), MatrixMut::new(&mut x, [n, 1]).unwrap())
            .unwrap();
        let found = stream.download(&x).unwrap();
        assert!(
            found
                .iter()
                .enumerate()
                .all(|(at, value)| (value - f32::from(at == n - 1)).abs() < 0.02)
        );
    }
}

/// These measure or fill the device's memory, so they need it to themselves.
mod full {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    #[ignore = "needs a GPU"]
    fn short_lived_streams_and_many_shapes_leave_memory_bounded() {
        alone_on_gpu(|stream| {
            let (four, ones) =
                (stream.upload(&[4.0_f32]).unwrap(), stream.upload(&[1.0_f32; 2000]).unwrap());
            let requests = |count: usize| {
                for len in 1..=count {
                    let (stream, b) =
                        (support::stream(), Matrix::new(ones.slice(..len)?, [1, len])?);
                    let mut x = stream.alloc(len)?;
                    solver::solve(
                        &stream,
                        Matrix::new(&four, [1, 1])?,
                        b,
                        MatrixMut::new(&mut x, [1, len])?,
                    )?;
                    assert_eq!(stream.download(&x)?, vec![0.25; len]);
                }
                stream.device().free_memory()
            };
            let (before, after) = (requests(100).unwrap(), requests(2000).unwrap());
            assert!(before < after + 128 * MIB, "{before} bytes were free, and then {after}");
        });
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn the_first_call_on_a_full_device_is_out_of_memory_and_the_next_succeeds() {
        alone_on_gpu(|stream| {
            let four = stream.upload(&[4.0_f32]).unwrap();
            let (a, mut ballast) = (Matrix::new(&four, [1, 1]).unwrap(), Vec::new());
            for bytes in [4096 * MIB, 256 * MIB, 16 * MIB, 2 * MIB] {
                ballast.extend(std::iter::from_fn(|| stream.alloc::<u8>(bytes).ok()));
            }
            error_of(solver::lu(stream, a), ErrorKind::OutOfMemory);
            drop(ballast);
            assert_eq!(solver::lu(stream, a).unwrap().permutation(stream).unwrap(), [0]);
        });
    }
}
