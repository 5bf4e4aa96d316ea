//! Matrix products in bf16: the host's time beside raw cuBLASLt and cudarc, and the device's beside
//! PyTorch. A shape `m×n×k` is a linear layer with `m` outputs and `k` inputs, on `n` rows.

use std::cell::RefCell;
use std::hint::black_box;
use std::ptr;

use cuda_core::sys_13::cublaslt::*;
use cuda_core::{Buffer, Device, Result, Stream, ext};
use cuda_libs::{Matrix, MatrixMut, blas};
use cudarc::cublaslt::{CudaBlasLT, Matmul, MatmulConfig};
use half::bf16;
use peer_bench::{Contender, is_wanted, on_threads, play, timed};

use crate::python::Python;

const SMALL: [usize; 3] = [576, 1, 576];
const SHAPES: [[usize; 3]; 10] = [
    SMALL,
    [1536, 1, 576],
    [49_152, 1, 576],
    [4096, 1, 4096],
    [4096, 16, 4096],
    [4096, 128, 14_336],
    [1024, 1024, 1024],
    [14_336, 2048, 4096],
    [4096, 4096, 4096],
    [8192, 8192, 8192],
];
/// Few enough that a stream's queue never fills, even when sixteen threads share the device.
const CALLS_PER_ROUND: u32 = 100;

/// Answers "m n k repeats" with the time of one product in a graph of that many.
const PYTORCH: &str = r#"
import sys, time, torch
request = None
torch.zeros(1, device="cuda")
print("ready")
for line in sys.stdin:
    m, n, k, repeats = map(int, line.split())
    if line != request:
        request, graph = line, torch.cuda.CUDAGraph()
        w, x = (torch.empty(rows, k, device="cuda").uniform_(-1, 1).bfloat16() for rows in (m, n))
        y = torch.mm(x, w.T)
        with torch.cuda.graph(graph):
            for _ in range(repeats):
                torch.mm(x, w.T, out=y)
    graph.replay()
    torch.cuda.synchronize()
    start = time.perf_counter()
    graph.replay()
    torch.cuda.synchronize()
    print((time.perf_counter() - start) / repeats)
"#;

pub fn run() {
    let stream = new_stream();
    let contenders =
        || vec![raw(&stream, Ordered::No), ours(&stream), raw(&stream, Ordered::Yes), cudarc()];
    play("blas, host time with one stream", 300, contenders);
    // Once a second stream has had work, cuda-core follows each operation with an event.
    let other = new_stream();
    let _work = other.zeros::<u8>(1).unwrap();
    play("blas, host time with several streams", 300, contenders);
    std::thread::scope(|scope| {
        play("blas, host time on 16 threads", 40, || {
            vec![
                on_threads(scope, "raw", || raw(&new_stream(), Ordered::No)),
                on_threads(scope, "cuda-libs", || ours(&new_stream())),
            ]
        });
    });
    let name = |[m, n, k]: [usize; 3]| format!("blas, device time of {m}x{n}x{k}");
    let shapes: Vec<_> = SHAPES.into_iter().filter(|shape| is_wanted(&name(*shape))).collect();
    if shapes.is_empty() {
        return;
    }
    let Some(python) = Python::start("PyTorch", PYTORCH).map(RefCell::new) else { return };
    for shape @ [m, n, k] in shapes {
        // A graph takes about 5 ms. Below 300 rows, the time goes by the weights' size.
        let repeats = (3_000_000_000_000 / (2 * m * n.max(300) * k)).clamp(3, 1000);
        let pytorch = || python.borrow_mut().ask(&format!("{m} {n} {k} {repeats}"));
        play(&name(shape), 20, || {
            vec![("PyTorch", Box::new(pytorch)), ours_in_a_graph(shape, repeats)]
        });
    }
}

fn new_stream() -> Stream {
    Device::new(0).unwrap().stream().unwrap()
}

struct Layer {
    stream: Stream,
    shape: [usize; 3],
    weights: Buffer<bf16>,
    input: Buffer<bf16>,
    output: Buffer<bf16>,
}

impl Layer {
    fn new(stream: &Stream, shape @ [m, n, k]: [usize; 3]) -> Self {
        let [weights, input, output] = [m * k, n * k, m * n].map(|len| stream.zeros(len).unwrap());
        Self { stream: stream.clone(), shape, weights, input, output }
    }

    /// Gives it random values as PyTorch's has, because the device's clock depends on them.
    fn randomize(&mut self) {
        let mut random = fastrand::Rng::with_seed(1);
        for buffer in [&mut self.weights, &mut self.input] {
            let len = buffer.len();
            let tile = (0..len.min(1_000_003)).map(|_| bf16::from_f32(2.0 * random.f32() - 1.0));
            let tile: Vec<_> = tile.collect();
            *buffer = self.stream.upload(&tile.repeat(len.div_ceil(tile.len()))[..len]).unwrap();
        }
    }

    fn multiply(&mut self) -> Result<()> {
        let [m, n, k] = black_box(self.shape);
        let (input, weights) =
            (Matrix::new(&self.input, [n, k])?, Matrix::new(&self.weights, [m, k])?);
        blas::matmul(
            &self.stream,
            input,
            weights.transposed(),
            MatrixMut::new(&mut self.output, [n, m])?,
        )
    }
}

fn ours_in_a_graph(shape: [usize; 3], repeats: usize) -> Contender<'static> {
    let stream = new_stream();
    let mut layer = Layer::new(&stream, shape);
    layer.randomize();
    let graph = stream.capture(|_| (0..repeats).try_for_each(|_| layer.multiply()));
    let mut graph = graph.unwrap().instantiate().unwrap();
    let mut replay = move || stream.replay(&mut graph).and_then(|()| stream.synchronize()).unwrap();
    let run = move || {
        // The first replay pays for the device's switch from the other process.
        replay();
        timed(1, &mut replay) / repeats as f64
    };
    ("cuda-libs", Box::new(run))
}

fn ours<'a>(stream: &Stream) -> Contender<'a> {
    let mut layer = Layer::new(stream, SMALL);
    let run = move || {
        let time = timed(CALLS_PER_ROUND, || layer.multiply().unwrap());
        layer.stream.synchronize().unwrap();
        time
    };
    ("cuda-libs", Box::new(run))
}

/// Whether each raw call is an operation of cuda-core's, which tells its share of our time.
#[derive(Clone, Copy, PartialEq)]
enum Ordered {
    No,
    Yes,
}

/// `cublasLtMatmul` alone, with descriptors and an algorithm that were made beforehand and leak.
fn raw<'a>(stream: &Stream, ordered: Ordered) -> Contender<'a> {
    let (mut layer, [m, n, k]) = (Layer::new(stream, SMALL), SMALL);
    let ok = |status| assert_eq!(status, cublasStatus_t::CUBLAS_STATUS_SUCCESS);
    let (mut handle, mut operation, mut preference) =
        (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    let (mut layouts, mut choice) =
        ([ptr::null_mut(); 3], cublasLtMatmulHeuristicResult_t::default());
    // SAFETY: each call writes only what it creates, and the attribute has its own type.
    let mut plan = || unsafe {
        ok(cublasLtCreate(&mut handle));
        ok(cublasLtMatmulDescCreate(
            &mut operation,
            cublasComputeType_t::CUBLAS_COMPUTE_32F,
            cudaDataType::CUDA_R_32F,
        ));
        let transposed = cuda_core::sys_13::cublas::cublasOperation_t::CUBLAS_OP_T;
        let attribute = cublasLtMatmulDescAttributes_t::CUBLASLT_MATMUL_DESC_TRANSA;
        ok(cublasLtMatmulDescSetAttribute(operation, attribute, (&raw const transposed).cast(), 4));
        for (layout, (rows, columns)) in layouts.iter_mut().zip([(k, m), (k, n), (m, n)]) {
            ok(cublasLtMatrixLayoutCreate(
                layout,
                cudaDataType::CUDA_R_16BF,
                rows as u64,
                columns as u64,
                rows as i64,
            ));
        }
        ok(cublasLtMatmulPreferenceCreate(&mut preference));
        let [a, b, c] = layouts;
        ok(cublasLtMatmulAlgoGetHeuristic(
            handle,
            operation,
            a,
            b,
            c,
            c,
            preference,
            1,
            &mut choice,
            &mut 0,
        ));
    };
    ext::with_context(stream.device(), || {
        plan();
        Ok(())
    })
    .unwrap();
    let run = move || {
        let ([a, b, c], [one, zero]) = (layouts, [1.0_f32, 0.0]);
        let [weights, input, output] =
            [&layer.weights, &layer.input, &layer.output].map(Buffer::address);
        // SAFETY: the buffers have the layouts' sizes, and only this stream uses them.
        let multiply = |stream: *mut std::ffi::c_void| unsafe {
            let (alpha, beta) = ((&raw const one).cast(), (&raw const zero).cast());
            #[rustfmt::skip]
            ok(cublasLtMatmul(
                handle, operation, alpha, weights as _, a, input as _, b, beta, output as _, c,
                output as _, c, &choice.algo, ptr::null_mut(), 0, stream.cast(),
            ));
        };
        let Layer { stream, weights, input, output, .. } = &mut layer;
        let time = match ordered {
            Ordered::No => {
                ext::submit(stream, (), |raw, ()| Ok(timed(CALLS_PER_ROUND, || multiply(raw))))
                    .unwrap()
            }
            Ordered::Yes => timed(CALLS_PER_ROUND, || {
                let enqueue = |raw, _| {
                    multiply(raw);
                    Ok(())
                };
                ext::submit(stream, (&*weights, &*input, &mut *output), enqueue).unwrap();
            }),
        };
        stream.synchronize().unwrap();
        time
    };
    (if ordered == Ordered::Yes { "raw inside ext::submit" } else { "raw" }, Box::new(run))
}

fn cudarc() -> Contender<'static> {
    let stream = cudarc::driver::CudaContext::new(0).unwrap().new_stream().unwrap();
    let (library, [m, n, k]) = (CudaBlasLT::new(stream.clone()).unwrap(), SMALL);
    let [weights, input, mut output] =
        [m * k, n * k, m * n].map(|len| stream.alloc_zeros::<bf16>(len).unwrap());
    let config = MatmulConfig {
        transa: true,
        transb: false,
        transc: false,
        m: m as u64,
        n: n as u64,
        k: k as u64,
        alpha: 1.0,
        lda: k as i64,
        ldb: k as i64,
        beta: 0.0,
        ldc: m as i64,
        stride_a: None,
        stride_b: None,
        stride_c: None,
        stride_bias: None,
        batch_size: None,
    };
    let run = move || {
        let multiply = || {
            // SAFETY: the buffers have the sizes that the configuration gives.
            unsafe { library.matmul(config, &weights, &input, &mut output, None, None) }.unwrap()
        };
        let time = timed(CALLS_PER_ROUND, multiply);
        stream.synchronize().unwrap();
        time
    };
    ("cudarc", Box::new(run))
}
