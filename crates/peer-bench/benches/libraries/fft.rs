//! Warm transforms beside cuFFT with a kept plan, and beside PyTorch.

use std::cell::{LazyCell, RefCell};
use std::ptr;

use cuda_core::ext::{self, Major, library_call, library_of};
use cuda_core::{Device, Stream};
use cuda_libs::fft::{self, Complex, Normalization, Transform};
use peer_bench::{play, timed};

use crate::python::Python;

const ROUNDS: usize = 15;

/// Batches, and then the transformed axes.
const SHAPES: [&[usize]; 7] = [
    &[1, 1024],
    &[1, 1 << 20],
    &[64, 10_007],
    &[4096, 4096],
    &[32, 480, 640],
    &[1, 2048, 2048],
    &[1, 256, 256, 256],
];

const PYTORCH: &str = r#"
import sys, time, torch
print("ready")
case = None
for line in sys.stdin:
    name, count, *shape = line.split()
    count, shape = int(count), [int(size) for size in shape]
    if case != (name, shape):
        case, axes = (name, shape), list(range(1, len(shape)))
        sizes = shape[:-1] + [shape[-1] // 2 + 1] if name == "irfftn" else shape
        x = torch.zeros(sizes, dtype=torch.float32 if name == "rfftn" else torch.complex64, device="cuda")
        call = getattr(torch.fft, name)
        options = {"dim": axes, "s": shape[1:]} if name == "irfftn" else {"dim": axes}
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call(x, **options)
    torch.cuda.synchronize()
    print((time.perf_counter() - start) / count)
"#;

pub fn run() {
    let python = LazyCell::new(|| Python::start("PyTorch", PYTORCH).map(RefCell::new));
    let stream = &LazyCell::new(|| Device::new(0).unwrap().stream().unwrap());
    for function in ["fftn", "ifftn", "rfftn", "irfftn"] {
        for shape in SHAPES {
            let count = if shape.iter().product::<usize>() > 1 << 20 { 20 } else { 200 };
            play(&format!("fft {function} {shape:?}"), ROUNDS, || {
                let mut all = vec![("cuFFT", raw(stream, function, shape, count, false))];
                if shape == SHAPES[0] {
                    all.push(("cuFFT in submit", raw(stream, function, shape, count, true)));
                }
                all.push(("ours", ours(stream, function, shape, Normalization::Backward, count)));
                if function == "ifftn" {
                    all.push((
                        "ours unscaled",
                        ours(stream, function, shape, Normalization::None, count),
                    ));
                }
                if let Some(python) = &*python {
                    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
                    let request = format!("{function} {count} {}", sizes.join(" "));
                    all.push(("PyTorch", Box::new(move || python.borrow_mut().ask(&request))));
                }
                all
            });
        }
    }
}

/// Seconds for each of `count` calls, until the device has done them.
fn time_calls(stream: &Stream, count: u32, mut call: impl FnMut()) -> f64 {
    let all = || {
        (0..count).for_each(|_| call());
        stream.synchronize().unwrap();
    };
    timed(1, all) / f64::from(count)
}

fn transform_of(shape: &[usize]) -> Transform {
    Transform::along(shape, &[1, 2, 3][..shape.len() - 1]).unwrap()
}

fn ours<'a>(
    stream: &'a Stream,
    function: &'a str,
    shape: &[usize],
    normalization: Normalization,
    count: u32,
) -> Box<dyn FnMut() -> f64 + 'a> {
    let (transform, len) =
        (transform_of(shape).normalization(normalization), shape.iter().product());
    let spectrum_len = if function.contains('r') { transform.half_spectrum_len() } else { len };
    let mut real = stream.zeros::<f32>(len).unwrap();
    let mut complex = stream.zeros::<Complex<f32>>(len).unwrap();
    let mut spectrum = stream.zeros::<Complex<f32>>(spectrum_len).unwrap();
    Box::new(move || {
        time_calls(stream, count, || {
            match function {
                "fftn" => fft::forward(stream, &transform, &complex, &mut spectrum),
                "ifftn" => fft::inverse(stream, &transform, &spectrum, &mut complex),
                "rfftn" => fft::forward_real(stream, &transform, &real, &mut spectrum),
                _ => fft::inverse_real(stream, &transform, &spectrum, &mut real),
            }
            .unwrap();
        })
    })
}

/// It does not scale. For `irfftn` it copies the input, which cuFFT overwrites. With `is_ordered` it
/// sets the stream and goes through `ext::submit` at each call, as any safe wrapper must.
fn raw<'a>(
    stream: &'a Stream,
    function: &'a str,
    shape: &[usize],
    count: u32,
    is_ordered: bool,
) -> Box<dyn FnMut() -> f64 + 'a> {
    let major = Major::newest_with(|major| library_of!(major, cufft)).unwrap();
    let mut buffers =
        [(); 3].map(|()| stream.zeros::<Complex<f32>>(shape.iter().product()).unwrap());
    let half_bytes = transform_of(shape).half_spectrum_len() * size_of::<Complex<f32>>();
    let mut lens: Vec<_> = shape[1..].iter().map(|len| *len as i32).collect();
    let (mut plan, none) = (0, ptr::null_mut());
    // SAFETY: `lens` has a length for each axis, and the stream outlives the plan's use.
    #[rustfmt::skip]
    let make = || unsafe {
        library_call!(major, cufft::cufftPlanMany(
            &mut plan, lens.len() as i32, lens.as_mut_ptr(), none, 1, 0, none, 1, 0,
            match function {
                "rfftn" => cufft::cufftType_t::CUFFT_R2C,
                "irfftn" => cufft::cufftType_t::CUFFT_C2R,
                _ => cufft::cufftType_t::CUFFT_C2C,
            },
            shape[0] as i32,
        )).ok().unwrap();
        library_call!(major, cufft::cufftSetStream(plan, stream.as_raw().cast())).ok().unwrap();
        Ok(())
    };
    ext::set_up(stream.device(), make).unwrap();
    let sign = if function.starts_with('i') { 1 } else { -1 };
    let round = move || {
        let [kept, input, output] = buffers.each_ref().map(|buffer| buffer.address());
        // SAFETY: each buffer is as large as any operand, and only this stream uses them.
        let call = || unsafe {
            if function == "irfftn" {
                let to = stream.as_raw();
                library_call!(
                    major,
                    driver::cuMemcpyDtoDAsync_v2(input, kept, half_bytes, to.cast())
                )
                .ok()
                .unwrap();
            }
            library_call!(major, cufft::cufftXtExec(plan, input as _, output as _, sign))
                .ok()
                .unwrap();
        };
        if !is_ordered {
            return ext::with_context(stream.device(), || Ok(time_calls(stream, count, call)))
                .unwrap();
        }
        let [_, input, output] = &mut buffers;
        time_calls(stream, count, || {
            let queue = ext::submit(stream, (&mut *input, &mut *output), |to, _| {
                // SAFETY: no other thread uses the plan.
                unsafe { library_call!(major, cufft::cufftSetStream(plan, to.cast())) }
                    .ok()
                    .unwrap();
                call();
                Ok(())
            });
            queue.unwrap();
        })
    };
    Box::new(round)
}
