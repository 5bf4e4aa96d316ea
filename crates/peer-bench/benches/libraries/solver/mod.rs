//! Dense factorizations in `f64`, beside cuSOLVER with a kept workspace, PyTorch and CuPy.

mod raw;

use std::cell::RefCell;
use std::time::Instant;

use cuda_core::{Buffer, Device, Stream, ext};
use cuda_libs::{Matrix, MatrixMut, solver};
use peer_bench::{Contender, is_wanted, play};

use crate::python::Python;

const LARGEST_ORDER: usize = 4096;
/// About how long each contender's turn takes, and all of its turns.
const TURN_SECONDS: f64 = 2e-3;
const CONTEST_SECONDS: f64 = 0.03;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Routine {
    Lu,
    /// One right-hand side, with kept LU factors.
    Solve,
    Cholesky,
    Qr,
    Eigh,
    Svd,
}

pub fn run() {
    if !is_wanted("solver") {
        return;
    }
    let python = Python::start("PyTorch and CuPy", include_str!("peer.py")).map(RefCell::new);
    let stream = &Device::new(0).unwrap().stream().unwrap();
    let raw = ext::with_context(stream.device(), || Ok(raw::Cusolver::new(stream, LARGEST_ORDER)))
        .unwrap();
    for order in [64, 256, 1024, 2048, LARGEST_ORDER] {
        let a = positive_definite(stream, order);
        for routine in [Routine::Lu, Routine::Solve, Routine::Cholesky, Routine::Qr] {
            contest(stream, &raw, python.as_ref(), routine, &a);
        }
    }
    for order in [32, 64, 128, 256, 512] {
        let a = positive_definite(stream, order);
        [Routine::Eigh, Routine::Svd]
            .into_iter()
            .for_each(|routine| contest(stream, &raw, python.as_ref(), routine, &a));
    }
}

fn positive_definite(stream: &Stream, order: usize) -> Buffer<f64> {
    let element = |at: usize| {
        let (row, column) = (at / order, at % order);
        let noise = fastrand::Rng::with_seed((row.max(column) * order + row.min(column)) as u64)
            .f64()
            - 0.5;
        if row == column { noise + order as f64 } else { noise }
    };
    stream.upload(&(0..order * order).map(element).collect::<Vec<_>>()).unwrap()
}

/// Each turn makes some calls and waits for them. Ours comes first, so others are given as multiples of it.
fn contest(
    stream: &Stream,
    raw: &raw::Cusolver<'_>,
    python: Option<&RefCell<Python>>,
    routine: Routine,
    input: &Buffer<f64>,
) {
    let order = input.len().isqrt();
    let (a, b) = (
        Matrix::new(input, [order; 2]).unwrap(),
        Matrix::new(input.slice(..order).unwrap(), [order, 1]).unwrap(),
    );
    let [mut u, mut vh, mut values] =
        [input.len(), input.len(), order].map(|len| stream.alloc(len).unwrap());
    let [mut u, mut vh] =
        [&mut u, &mut vh].map(|buffer| MatrixMut::new(buffer, [order; 2]).unwrap());
    let lu = solver::lu(stream, a).unwrap();
    let mut ours = || {
        match routine {
            Routine::Lu => solver::lu(stream, a).map(drop),
            Routine::Solve => lu.solve(stream, b, MatrixMut::new(&mut values, [order, 1]).unwrap()),
            Routine::Cholesky => solver::cholesky(stream, a).map(drop),
            Routine::Qr => solver::qr(stream, a).map(drop),
            Routine::Eigh => solver::eigh(stream, a, &mut values, &mut u),
            Routine::Svd => solver::svd(stream, a, &mut u, &mut values, &mut vh),
        }
        .unwrap();
    };
    let turn = |count: u32, call: &mut dyn FnMut()| {
        // The GPU takes a while to come back from Python's process.
        drop(stream.zeros::<u32>(1).unwrap());
        stream.synchronize().unwrap();
        let start = Instant::now();
        (0..count).for_each(|_| call());
        stream.synchronize().unwrap();
        start.elapsed().as_secs_f64() / f64::from(count)
    };
    turn(1, &mut ours);
    let each = turn(1, &mut ours);
    let (count, rounds) =
        ((TURN_SECONDS / each).ceil() as u32, ((CONTEST_SECONDS / each) as usize).clamp(3, 15));
    play(&format!("solver {routine:?} {order}"), rounds, || {
        // SAFETY: the input has that order, and the contest of a solve follows that of its factorization.
        let raw_calls = move || Ok(turn(count, &mut || unsafe { raw.run(routine, input, order) }));
        let mut contenders: Vec<Contender<'_>> = vec![
            ("cuda-libs", Box::new(|| turn(count, &mut ours))),
            ("raw", Box::new(move || ext::with_context(stream.device(), raw_calls).unwrap())),
        ];
        // CuPy calls `getrs` and `gesvd` as we do. PyTorch's SVD is by another method, Jacobi's.
        let peers: &[_] = match routine {
            Routine::Solve | Routine::Svd => &["PyTorch", "CuPy"],
            _ => &["PyTorch"],
        };
        for (python, peer) in
            python.into_iter().flat_map(|python| peers.iter().map(move |peer| (python, *peer)))
        {
            contenders.push((
                peer,
                Box::new(move || {
                    python.borrow_mut().ask(&format!("{count} {peer} {routine:?} {order}"))
                }),
            ));
        }
        contenders
    });
}
