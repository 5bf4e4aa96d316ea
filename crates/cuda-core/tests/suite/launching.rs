//! Arguments and shapes of launches.

use cuda_core::{ArgList, ErrorKind, LaunchConfig, Program};
use fake_driver::Launch;

use crate::support::*;

#[test]
fn a_tuple_and_a_list_give_the_driver_the_same_launch() {
    run_each(drivers(), |fake| {
        let Rig { a, add, .. } = &Rig::new();
        let (x, mut y) = (a.zeros::<u32>(4).unwrap(), a.zeros::<u32>(4).unwrap());
        let addresses = [x.address(), x.address() + 4, y.address() + 8];
        let config = LaunchConfig::new((2, 3), (4, 5, 6)).shared_memory(7);
        // SAFETY: the fake runs no kernel.
        unsafe {
            a.launch(add, config, (&x, x.slice(1..).unwrap(), y.slice_mut(2..).unwrap(), 9))
                .unwrap();
            let mut list = ArgList::new();
            list.push(&x)
                .push(x.slice(1..).unwrap())
                .push(y.slice_mut(2..).unwrap())
                .push_bytes(&[9, 0, 0, 0]);
            a.launch(add, config, &mut list).unwrap();
        }
        let mut arguments = addresses.map(|address| address.to_ne_bytes().to_vec()).to_vec();
        arguments.push(vec![9, 0, 0, 0]);
        let launch = Launch {
            kernel: "add".to_owned(),
            shape: ([2, 3, 1], [4, 5, 6], 7),
            options: Vec::new(),
            arguments,
        };
        assert_eq!(fake.launches(), [launch.clone(), launch]);
    });
}

on_fake_and_gpu!(wrong_arguments_name_the_kernel_and_the_parameter);
fn wrong_arguments_name_the_kernel_and_the_parameter(Rig { a, add, device, .. }: &Rig) {
    if device.supports(cuda_core::Ability::ArgumentChecks).is_err() {
        return assert!(cuda_core::driver_version().unwrap() < cuda_core::Version::new(12, 4));
    }
    let (x, mut y) = (a.zeros::<u32>(1).unwrap(), a.zeros::<u32>(1).unwrap());
    // SAFETY: none of these launches happens.
    unsafe {
        assert_eq!(
            refusal(a.launch(add, one_thread(), (&x, &x, &mut y, 1_usize))),
            "parameter 4 of kernel `add` is 4 bytes, but the argument is 8: \
             use the Rust type of the same size; `1.0` is a double, and `usize` a size_t"
        );
        assert_eq!(
            refusal(a.launch(add, LaunchConfig::for_len(0), (&x, &x, &mut y))),
            "kernel `add` takes 4 arguments, but got 3: parameter 4 has none"
        );
        assert_eq!(
            refusal(a.launch(
                add,
                one_thread(),
                ArgList::new().push(&x).push(&x).push(&mut y).push(1).push(2)
            )),
            "kernel `add` takes 4 arguments, but got 5: it has no parameter 5"
        );
    }
}

on_fake_and_gpu!(a_length_past_the_largest_grid_is_an_error);
fn a_length_past_the_largest_grid_is_an_error(Rig { a, add, .. }: &Rig) {
    let (x, mut y) = (a.zeros::<u32>(1).unwrap(), a.zeros::<u32>(1).unwrap());
    // This many blocks would wrap around to one.
    let config = LaunchConfig::for_len((1 << 40) + 1);
    // SAFETY: the launch does not happen.
    let error =
        error_of(unsafe { a.launch(add, config, (&x, &x, &mut y, 1)) }, ErrorKind::InvalidInput);
    assert_eq!(error.status(), Some(1));
}

#[test]
fn a_module_stays_loaded_until_its_kernels_are_dropped_and_done() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        rig.stall(&rig.a);
        let (kernel, device) = (rig.add.clone(), rig.device.clone());
        drop(rig);
        device.synchronize().unwrap();
        assert_eq!((fake.live().modules, fake.pending()), (1, 0));
        let stream = device.stream().unwrap();
        let (x, mut y) = (stream.alloc::<u32>(1).unwrap(), stream.alloc::<u32>(1).unwrap());
        // SAFETY: it reads one element of each input and writes one.
        unsafe { stream.launch(&kernel, one_thread(), (&x, &x, &mut y, 0)) }.unwrap();
        drop(kernel);
        assert_eq!((fake.live().modules, fake.pending()), (1, 1));
        device.synchronize().unwrap();
        assert_eq!((fake.live().modules, fake.pending()), (0, 0));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn structs_and_scalars_of_every_size_arrive_on_gpu() {
    #[derive(Clone, Copy, bytemuck::NoUninit)]
    #[repr(C)]
    struct Line {
        slope: f64,
        offset: i32,
        steps: [u16; 2],
    }
    let source = r#"
        struct Line { double slope; int offset; unsigned short steps[2]; };
        extern "C" __global__ void k(bool negate, Line line, short s, double* out, signed char c) {
            out[0] = (negate ? -1 : 1) * line.slope;
            out[1] = line.offset; out[2] = line.steps[1]; out[3] = s; out[4] = c;
        }"#;
    let Rig { a, device, .. } = &Rig::new();
    let kernel = Program::new(source).load(device).unwrap().kernel("k").unwrap();
    let line = Line { slope: 0.25, offset: -3, steps: [4, 5] };
    let mut out = a.zeros::<f64>(10).unwrap();
    let (front, back) = out.view_mut().split_at(5).unwrap();
    // SAFETY: it writes five elements.
    unsafe {
        a.launch(&kernel, one_thread(), (true, line, -6_i16, front, -7_i8)).unwrap();
        a.launch(
            &kernel,
            one_thread(),
            ArgList::new().push(false).push(line).push(6_i16).push(back).push(7_i8),
        )
        .unwrap();
    }
    assert_eq!(
        a.download(&out).unwrap(),
        [-0.25, -3.0, 5.0, -6.0, -7.0, 0.25, -3.0, 5.0, 6.0, 7.0]
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_over_more_than_four_billion_elements_reaches_the_last_on_gpu() {
    let source = r#"extern "C" __global__ void mark(unsigned char* out, size_t n) {
        size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
        if (i < n) out[i] = 1 + (i >> 32);
    }"#;
    let (Rig { a, device, .. }, n) = (&Rig::new(), (1 << 32) + 1);
    let mark = Program::new(source).load(device).unwrap().kernel("mark").unwrap();
    let mut out = a.zeros::<u8>(n + 1).unwrap();
    // SAFETY: it writes n elements.
    unsafe { a.launch(&mark, LaunchConfig::for_len(n), (&mut out, n)) }.unwrap();
    assert_eq!(a.download(out.slice(n - 2..).unwrap()).unwrap(), [1, 2, 0]);
}
