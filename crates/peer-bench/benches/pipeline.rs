//! Upload, kernel and download on three streams: ordered by the library, and by events in raw calls.

use std::ffi::c_void;
use std::ptr;

use cuda_core::{Device, Image, ImageKind, LaunchConfig, Program};
use peer_bench::raw::sys;
use peer_bench::{Contender, Contest, raw, timed};

const SOURCE: &str = r#"extern "C" __global__ void churn(const float* x, float* y) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    float value = x[i];
    for (int step = 0; step < 1000; step++) value = value * 0.999f + 1.0f;
    y[i] = value;
}"#;
const BATCHES: usize = 64;
/// How many batches are on the device at once.
const DEPTH: usize = 3;

fn main() {
    let arch = Device::new(0).unwrap().arch();
    let image = Program::new(SOURCE).compile(ImageKind::Cubin, arch).unwrap();
    for len in [1 << 18, 1 << 22] {
        let contenders = vec![by_hand(&image, len), by_the_library(&image, len)];
        Contest::new(format!("pipeline of {} MiB batches", len >> 18), contenders).play(21);
    }
}

fn by_the_library(image: &Image, len: usize) -> Contender<'static> {
    let device = Device::new(0).unwrap();
    let kernel = image.load(&device).unwrap().kernel("churn").unwrap();
    let [up, compute, down] = [(); 3].map(|()| device.stream().unwrap());
    let [input, mut output] = [(); 2].map(|()| up.alloc_pinned::<f32>(BATCHES * len).unwrap());
    let mut slots = [(); DEPTH].map(|()| [(); 2].map(|()| compute.alloc::<f32>(len).unwrap()));
    let mut run = move || {
        for batch in 0..BATCHES {
            let ([x, y], range) = (&mut slots[batch % DEPTH], batch * len..(batch + 1) * len);
            up.copy(input.slice(range.clone()).unwrap(), &mut *x).unwrap();
            // SAFETY: it reads and writes one element a thread, and there are `len` threads.
            unsafe { compute.launch(&kernel, LaunchConfig::for_len(len), (&*x, &mut *y)) }.unwrap();
            down.copy(&*y, output.slice_mut(range).unwrap()).unwrap();
        }
        down.synchronize().unwrap();
    };
    ("cuda-core", Box::new(move || timed(1, &mut run)))
}

fn by_hand(image: &Image, len: usize) -> Contender<'static> {
    let ([up, compute, down], bytes) = ([(); 3].map(|()| raw::stream()), len * size_of::<f32>());
    // SAFETY: the image is a cubin, and each call writes only its result.
    let (kernel, [input, output], slots) = unsafe {
        let module = raw!(get cuModuleLoadData(image.as_bytes().as_ptr().cast()));
        let host: [*mut c_void; 2] = [(); 2].map(|()| raw!(get cuMemHostAlloc(BATCHES * bytes, 0)));
        let event = |()| -> sys::CUevent {
            raw!(get cuEventCreate(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING.0))
        };
        let slots = [(); DEPTH].map(|()| {
            ([(); 2].map(|()| -> u64 { raw!(get cuMemAlloc(bytes)) }), [(); 3].map(event))
        });
        (raw!(get cuModuleGetFunction(module, c"churn".as_ptr())), host, slots)
    };
    // SAFETY: the events order each slot's uses, and every range is inside its allocation.
    let run = move || unsafe {
        for batch in 0..BATCHES {
            let ([mut x, mut y], [uploaded, computed, downloaded]) = slots[batch % DEPTH];
            raw!(cuStreamWaitEvent(up, computed, 0));
            raw!(cuMemcpyHtoDAsync(x, input.byte_add(batch * bytes), bytes, up));
            raw!(cuEventRecord(uploaded, up));
            raw!(cuStreamWaitEvent(compute, uploaded, 0));
            raw!(cuStreamWaitEvent(compute, downloaded, 0));
            let mut values = [(&raw mut x).cast(), (&raw mut y).cast()];
            raw!(cuLaunchKernel(
                kernel,
                len as u32 / 256,
                1,
                1,
                256,
                1,
                1,
                0,
                compute,
                values.as_mut_ptr(),
                ptr::null_mut()
            ));
            raw!(cuEventRecord(computed, compute));
            raw!(cuStreamWaitEvent(down, computed, 0));
            raw!(cuMemcpyDtoHAsync(output.byte_add(batch * bytes), y, bytes, down));
            raw!(cuEventRecord(downloaded, down));
        }
        raw!(cuStreamSynchronize(down));
    };
    ("by hand", Box::new(move || timed(1, run)))
}
