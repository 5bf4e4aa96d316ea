//! Warm products and solves beside cuSPARSE with kept descriptors and buffers, and beside PyTorch.
//!
//! The matrix is the five-point Laplacian of a square grid, in `f64` with `i32` indices.

use std::cell::{LazyCell, RefCell};
use std::ffi::c_void;
use std::ptr;

use cuda_core::ext::{self, Major, library_of, with_bindings};
use cuda_core::{Device, Stream};
use cuda_libs::sparse::{self, Csr, Triangle, Triangular};
use cuda_libs::{Matrix, MatrixMut};
use peer_bench::{Contender, play, timed};

use crate::python::Python;

const ROUNDS: usize = 11;
const SIDES: [usize; 5] = [32, 128, 512, 1024, 2048];
/// The columns of `matmul`'s dense operands.
const WIDTH: usize = 16;

const PYTORCH: &str = r#"
import sys, time, warnings, torch, scipy.sparse as sp
warnings.simplefilter("ignore")
print("ready")
built = None
for line in sys.stdin:
    name, count, side, width = line.split()
    count, side, width = int(count), int(side), int(width)
    if built != side:
        built, n = side, side * side
        band = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
        host = sp.kronsum(band, band, format="csr")
        parts = [torch.from_numpy(part).cuda() for part in (host.indptr, host.indices, host.data)]
        a = torch.sparse_csr_tensor(*parts, (n, n))
    x = torch.zeros((n, width), dtype=torch.float64, device="cuda")
    y = torch.zeros_like(x)
    u, v = x.view(-1), y.view(-1)
    call = {
        "matvec": lambda: torch.mv(a, u, out=v),
        "matmul": lambda: torch.addmm(y, a, x, beta=0, out=y),
        "solve": lambda: torch.triangular_solve(x, a, upper=False),
        "square": lambda: a @ a,
    }[name]
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    print((time.perf_counter() - start) / count)
"#;

pub fn run() {
    let python = LazyCell::new(|| Python::start("PyTorch", PYTORCH).map(RefCell::new));
    let stream = &LazyCell::new(|| Device::new(0).unwrap().stream().unwrap());
    for side in SIDES {
        let a = &LazyCell::new(|| laplacian(stream, side));
        let products = if side > 512 { 20 } else { 200 };
        for (function, count) in
            [("matvec", products), ("matmul", products), ("solve", 2), ("square", 2)]
        {
            let width = if function == "matmul" { WIDTH } else { 1 };
            play(&format!("sparse {function} {side}x{side}"), ROUNDS, || {
                let mut all = vec![ours(stream, a, function, width, count)];
                if function != "square" {
                    all.insert(0, raw(stream, a, function, width, count, false));
                }
                if function == "matvec" && side == SIDES[0] {
                    all.push(raw(stream, a, function, width, count, true));
                }
                if let Some(python) = &*python {
                    let request = format!("{function} {count} {side} {width}");
                    all.push(("PyTorch", Box::new(move || python.borrow_mut().ask(&request))));
                }
                all
            });
        }
    }
}

fn laplacian(stream: &Stream, side: usize) -> Csr<f64> {
    let (mut offsets, mut columns, mut values, step) =
        (vec![0], Vec::new(), Vec::new(), side as i32);
    for row in 0..step * step {
        let (y, x) = (row / step, row % step);
        let neighbours =
            [(-step, y > 0), (-1, x > 0), (0, true), (1, x + 1 < step), (step, y + 1 < step)];
        for (distance, _) in neighbours.into_iter().filter(|(_, exists)| *exists) {
            columns.push(row + distance);
            values.push(if distance == 0 { 4.0 } else { -1.0 });
        }
        offsets.push(columns.len() as i32);
    }
    Csr::new(stream, [side * side; 2], &offsets, &columns, &values).unwrap()
}

/// Seconds for each of `count` calls, until the device has done them.
fn time_calls(stream: &Stream, count: u32, mut call: impl FnMut()) -> f64 {
    let all = || {
        (0..count).for_each(|_| call());
        stream.synchronize().unwrap();
    };
    timed(1, all) / f64::from(count)
}

fn ours<'a>(
    stream: &'a Stream,
    a: &'a Csr<f64>,
    function: &'a str,
    width: usize,
    count: u32,
) -> Contender<'a> {
    let shape = [a.shape()[0], width];
    let [x, mut y] = [(); 2].map(|()| stream.zeros::<f64>(shape[0] * width).unwrap());
    let mut lower =
        (function == "solve").then(|| Triangular::new(stream, a, Triangle::Lower).unwrap());
    let mut call = move || match (function, &mut lower) {
        (_, Some(lower)) => lower.solve_vector(stream, &x, &mut y),
        ("matvec", _) => sparse::matvec(stream, a, &x, &mut y),
        ("matmul", _) => {
            sparse::matmul(stream, a, Matrix::new(&x, shape)?, MatrixMut::new(&mut y, shape)?)
        }
        _ => sparse::matmul_sparse(stream, a, a).map(drop),
    };
    ("ours", Box::new(move || time_calls(stream, count, || call().unwrap())))
}

/// `matvec` is preprocessed, and `solve` analysed, beforehand. The handle and descriptors leak. With
/// `is_ordered` each call goes through `ext::submit`, as any safe wrapper's must.
fn raw<'a>(
    stream: &'a Stream,
    a: &'a Csr<f64>,
    function: &'a str,
    width: usize,
    count: u32,
    is_ordered: bool,
) -> Contender<'a> {
    let major = Major::newest_with(|major| library_of!(major, cusparse)).unwrap();
    let (size, entries, columns) = (a.shape()[0] as i64, a.nnz() as i64, width as i64);
    let mut dense = [(); 2].map(|()| stream.zeros::<f64>(a.shape()[0] * width).unwrap());
    let [x, y] = dense.each_ref().map(|buffer| buffer.address() as *mut c_void);
    let [one, zero] =
        [&1.0_f64, &0.0].map(|scalar: &'static f64| ptr::from_ref(scalar).cast::<c_void>());
    // SAFETY: the descriptors are of `a` and of buffers that the closure owns, and the workspace has
    // the size that cuSPARSE asks for. Only this stream uses them.
    #[rustfmt::skip]
    let prepare = || -> Box<dyn FnMut() + 'a> { with_bindings!(major, cusparse => unsafe {
        use cusparse::*;
        let ok = |status: cusparseStatus_t| assert_eq!(status.0, 0);
        let (real, index) = (cudaDataType_t::CUDA_R_64F, cusparseIndexType_t::CUSPARSE_INDEX_32I);
        let plain = cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE;
        let (mut handle, mut matrix, mut bytes) = (ptr::null_mut(), ptr::null_mut(), 0);
        ok(cusparseCreate(&mut handle));
        ok(cusparseSetStream(handle, stream.as_raw().cast()));
        ok(cusparseCreateCsr(
            &mut matrix, size, size, entries, a.row_offsets().address() as _,
            a.column_indices().address() as _, a.values().address() as _,
            index, index, cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO, real,
        ));
        let [u, v] = [x, y].map(|values| {
            let mut vector = ptr::null_mut();
            ok(cusparseCreateDnVec(&mut vector, size, values, real));
            vector
        });
        match function {
            "matvec" => {
                let algorithm = cusparseSpMVAlg_t::CUSPARSE_SPMV_ALG_DEFAULT;
                ok(cusparseSpMV_bufferSize(handle, plain, one, matrix, u, zero, v, real, algorithm, &mut bytes));
                let work = stream.alloc::<u8>(bytes).unwrap();
                ok(cusparseSpMV_preprocess(handle, plain, one, matrix, u, zero, v, real, algorithm, work.address() as _));
                Box::new(move || ok(cusparseSpMV(handle, plain, one, matrix, u, zero, v, real, algorithm, work.address() as _)))
            }
            "matmul" => {
                let [b, c] = [x, y].map(|values| {
                    let mut dense = ptr::null_mut();
                    ok(cusparseCreateDnMat(&mut dense, size, columns, columns, values, real, cusparseOrder_t::CUSPARSE_ORDER_ROW));
                    dense
                });
                let algorithm = cusparseSpMMAlg_t::CUSPARSE_SPMM_ALG_DEFAULT;
                ok(cusparseSpMM_bufferSize(handle, plain, plain, one, matrix, b, zero, c, real, algorithm, &mut bytes));
                let work = stream.alloc::<u8>(bytes).unwrap();
                Box::new(move || ok(cusparseSpMM(handle, plain, plain, one, matrix, b, zero, c, real, algorithm, work.address() as _)))
            }
            _ => {
                let (mut analysis, algorithm) = (ptr::null_mut(), cusparseSpSVAlg_t::CUSPARSE_SPSV_ALG_DEFAULT);
                ok(cusparseSpSV_createDescr(&mut analysis));
                ok(cusparseSpSV_bufferSize(handle, plain, one, matrix, u, v, real, algorithm, analysis, &mut bytes));
                let work = stream.alloc::<u8>(bytes).unwrap();
                ok(cusparseSpSV_analysis(handle, plain, one, matrix, u, v, real, algorithm, analysis, work.address() as _));
                Box::new(move || {
                    let _kept = &work;
                    ok(cusparseSpSV_solve(handle, plain, one, matrix, u, v, real, algorithm, analysis));
                })
            }
        }
    })};
    let mut call = ext::with_context(stream.device(), || Ok(prepare())).unwrap();
    let round = move || {
        let [x, y] = &mut dense;
        if is_ordered {
            return time_calls(stream, count, || {
                let operands = (a.row_offsets(), a.column_indices(), a.values(), &*x, &mut *y);
                ext::submit(stream, operands, |_, _| {
                    call();
                    Ok(())
                })
                .unwrap();
            });
        }
        ext::with_context(stream.device(), || Ok(time_calls(stream, count, &mut call))).unwrap()
    };
    (if is_ordered { "cuSPARSE in submit" } else { "cuSPARSE" }, Box::new(round))
}
