//! The host's time for one launch with three buffers and a scalar.

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::ptr::{self, NonNull};

use cuda_core::{Device, Image, LaunchConfig};
use cudarc::driver::{CudaContext, PushKernelArg};

use crate::raw::sys;
use crate::{Contender, raw, timed};

/// A kernel that does nothing, so that the device keeps up with the host.
pub const PTX: &str = ".version 7.0\n.target sm_52\n.address_size 64\n\
    .visible .entry nothing(.param .u64 x, .param .u64 y, .param .u64 z, .param .u32 n) { ret; }\n";

/// Few enough that the driver's queue never fills, which would time the device instead.
const BATCH: u32 = 200;

/// `cuLaunchKernel` through a function pointer, with its arguments prepared in advance.
pub fn raw(name: &'static str) -> Contender<'static> {
    type Launch = unsafe extern "C" fn(
        sys::CUfunction,
        u32,
        u32,
        u32,
        u32,
        u32,
        u32,
        u32,
        sys::CUstream,
        *const *const c_void,
        *const c_void,
    ) -> u32;
    let (stream, ptx) = (crate::raw::stream(), CString::new(PTX).unwrap());
    // SAFETY: each call writes only its result, and `Launch` is the function's type.
    let (launch, kernel, buffers) = unsafe {
        let address = sys::functions::cuLaunchKernel.address().unwrap();
        let module = raw!(get cuModuleLoadData(ptx.as_ptr().cast()));
        let buffers: [u64; 3] = [(); 3].map(|()| raw!(get cuMemAllocAsync(4096, stream)));
        let kernel = raw!(get cuModuleGetFunction(module, c"nothing".as_ptr()));
        (std::mem::transmute::<NonNull<c_void>, Launch>(address), kernel, buffers)
    };
    let run = move || {
        let ([x, y, z], n) = (&buffers, &1024_u32);
        let values = [
            ptr::from_ref(x).cast(),
            ptr::from_ref(y).cast(),
            ptr::from_ref(z).cast(),
            ptr::from_ref(n).cast(),
        ];
        // SAFETY: the values are of the kernel's types, and it touches no memory.
        unsafe {
            let time = timed(BATCH, || {
                assert_eq!(
                    launch(kernel, 1, 1, 1, 32, 1, 1, 0, stream, values.as_ptr(), ptr::null()),
                    0
                );
            });
            raw!(cuStreamSynchronize(stream));
            time
        }
    };
    (name, Box::new(run))
}

/// `Stream::launch`, with all its checks and ordering.
pub fn cuda_core() -> Contender<'static> {
    let device = Device::new(0).unwrap();
    let stream = device.stream().unwrap();
    let kernel = Image::from_ptx(PTX).unwrap().load(&device).unwrap().kernel("nothing").unwrap();
    let [x, y, mut z] = [(); 3].map(|()| stream.zeros::<f32>(1024).unwrap());
    let run = move || {
        let time = timed(BATCH, || {
            // Hidden from the optimizer, so that no check is lifted out of the loop.
            let (stream, kernel, args) = black_box((&stream, &kernel, (&x, &y, &mut z, 1024_u32)));
            // SAFETY: the kernel touches no memory.
            unsafe { stream.launch(kernel, LaunchConfig::new(1, 32), args) }.unwrap();
        });
        stream.synchronize().unwrap();
        time
    };
    ("cuda-core", Box::new(run))
}

/// cudarc's launch builder, with its event tracking on (the default) or off.
pub fn cudarc(is_tracking: bool) -> Contender<'static> {
    let context = CudaContext::new(0).unwrap();
    if !is_tracking {
        // SAFETY: the buffers stay on one stream.
        unsafe { context.disable_event_tracking() };
    }
    let stream = context.new_stream().unwrap();
    let kernel = context.load_module(PTX.into()).unwrap().load_function("nothing").unwrap();
    let [x, y, mut z] = [(); 3].map(|()| stream.alloc_zeros::<f32>(1024).unwrap());
    let config = cudarc::driver::LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (32, 1, 1),
        shared_mem_bytes: 0,
    };
    let run = move || {
        let time = timed(BATCH, || {
            // SAFETY: the kernel touches no memory.
            unsafe {
                stream
                    .launch_builder(&kernel)
                    .arg(&x)
                    .arg(&y)
                    .arg(&mut z)
                    .arg(&1024_u32)
                    .launch(config)
            }
            .unwrap();
        });
        stream.synchronize().unwrap();
        time
    };
    (if is_tracking { "cudarc" } else { "cudarc, tracking off" }, Box::new(run))
}
