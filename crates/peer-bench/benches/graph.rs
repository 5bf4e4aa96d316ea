//! The host's time to replay 100 kernels over 10 buffers.

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::ptr;

use cuda_core::{Device, Image, LaunchConfig};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, PushKernelArg};
use peer_bench::launch::PTX;
use peer_bench::raw::sys;
use peer_bench::{Contender, Contest, raw, timed};

/// Few enough that the driver's queue never fills, which would time the device instead.
const BATCH: u32 = 20;

/// The buffers that each kernel reads, and the one that it writes.
fn kernels() -> impl Iterator<Item = [usize; 3]> {
    (0..100).map(|index| [index % 10, (index + 1) % 10, (index + 2) % 10])
}

fn bare(name: &'static str) -> Contender<'static> {
    let (stream, ptx) = (raw::stream(), CString::new(PTX).unwrap());
    // SAFETY: each call writes only its result, and the kernel touches no memory.
    let graph = unsafe {
        let module = raw!(get cuModuleLoadData(ptx.as_ptr().cast()));
        let kernel = raw!(get cuModuleGetFunction(module, c"nothing".as_ptr()));
        let mut buffers: [u64; 10] = [(); 10].map(|()| raw!(get cuMemAllocAsync(4096, stream)));
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        raw!(cuStreamBeginCapture(stream, mode));
        for used in kernels() {
            let ([x, y, z], mut n) = (used.map(|at| (&raw mut buffers[at]).cast()), 1024_u32);
            let mut values: [*mut c_void; 4] = [x, y, z, (&raw mut n).cast()];
            raw!(cuLaunchKernel(
                kernel,
                1,
                1,
                1,
                32,
                1,
                1,
                0,
                stream,
                values.as_mut_ptr(),
                ptr::null_mut()
            ));
        }
        let mut graph = ptr::null_mut();
        raw!(cuStreamEndCapture(stream, &mut graph));
        raw!(get cuGraphInstantiateWithFlags(graph, 0))
    };
    // SAFETY: both live for good.
    let run = move || unsafe {
        let time = timed(BATCH, || raw!(cuGraphLaunch(graph, stream)));
        raw!(cuStreamSynchronize(stream));
        time
    };
    (name, Box::new(run))
}

fn ours(name: &'static str, is_at_home: bool) -> Contender<'static> {
    let device = Device::new(0).unwrap();
    let home = device.stream().unwrap();
    let kernel = Image::from_ptx(PTX).unwrap().load(&device).unwrap().kernel("nothing").unwrap();
    let mut buffers = [(); 10].map(|()| home.zeros::<f32>(1024).unwrap());
    let graph = home.capture(|stream| {
        kernels().try_for_each(|used| {
            let [x, y, z] = buffers.get_disjoint_mut(used).unwrap();
            // SAFETY: the kernel touches no memory.
            unsafe { stream.launch(&kernel, LaunchConfig::new(1, 32), (&*x, &*y, z, 1024_u32)) }
        })
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    let stream = if is_at_home { home } else { device.stream().unwrap() };
    let run = move || {
        let time = timed(BATCH, || black_box(&stream).replay(black_box(&mut graph)).unwrap());
        stream.synchronize().unwrap();
        time
    };
    (name, Box::new(run))
}

/// Its graphs neither order their buffers nor keep them alive.
fn theirs() -> Contender<'static> {
    let context = CudaContext::new(0).unwrap();
    // SAFETY: the buffers stay on one stream.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream().unwrap();
    let kernel = context.load_module(PTX.into()).unwrap().load_function("nothing").unwrap();
    let buffers = [(); 10].map(|()| stream.alloc_zeros::<f32>(1024).unwrap());
    let config = cudarc::driver::LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (32, 1, 1),
        shared_mem_bytes: 0,
    };
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    for [x, y, z] in kernels().map(|used| used.map(|at| &buffers[at])) {
        // SAFETY: the kernel touches no memory.
        unsafe {
            stream.launch_builder(&kernel).arg(x).arg(y).arg(z).arg(&1024_u32).launch(config)
        }
        .unwrap();
    }
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags).unwrap().unwrap();
    let run = move || {
        let (_kept, time) = ((&kernel, &buffers), timed(BATCH, || graph.launch().unwrap()));
        stream.synchronize().unwrap();
        time
    };
    ("cudarc, tracking off", Box::new(run))
}

fn main() {
    let contenders = vec![
        bare("raw"),
        bare("raw again"),
        ours("cuda-core", true),
        ours("cuda-core, on another stream", false),
        theirs(),
    ];
    Contest::new("replay", contenders).play(150);
}
