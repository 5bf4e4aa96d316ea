//! Lending and adopting modules and kernels.

use std::ptr::null_mut;
use std::sync::Arc;

use cuda_core::{Image, Kernel, Module, Version};

use crate::assert_computed;
use crate::support::*;

on_fake_and_gpu!(alone an_adopted_module_or_kernel_runs_and_its_owner_outlives_the_work);
fn an_adopted_module_or_kernel_runs_and_its_owner_outlives_the_work(
    rig @ Rig { a, device, .. }: &Rig,
) {
    let token = Arc::new(());
    let theirs = Image::from_ptx(PTX).unwrap().load(device).unwrap();
    let their_add = theirs.kernel("add").unwrap();
    // SAFETY: each owner keeps the module loaded.
    let (module, adopted) = unsafe {
        assert_eq!(
            refusal(Module::from_raw(device, null_mut(), ())),
            "a null module cannot be adopted"
        );
        assert_eq!(
            refusal(Kernel::from_raw(device, null_mut(), ())),
            "a null kernel cannot be adopted"
        );
        let module = Module::from_raw(device, theirs.as_raw(), (theirs, Arc::clone(&token)));
        let kernel = Kernel::from_raw(device, their_add.as_raw(), (their_add, Arc::clone(&token)));
        (module.unwrap(), kernel.unwrap())
    };
    assert_eq!(adopted.module().as_raw(), module.as_raw());
    let driver = cuda_core::driver_version().unwrap();
    let name =
        if driver < Version::new(12, 3) { format!("{:p}", adopted.as_raw()) } else { "add".into() };
    assert_eq!(adopted.name(), name);
    if !fake_driver::is_installed() && driver >= Version::new(12, 4) {
        assert_eq!(module.kernel_names(), rig.module.kernel_names());
    }

    let x = a.upload(&[1_u32]).unwrap();
    let [mut y, mut z] = [(); 2].map(|()| a.zeros::<u32>(1).unwrap());
    // SAFETY: it reads one element of two buffers, and writes one of the third.
    let graph = unsafe {
        if driver >= Version::new(12, 4) {
            assert!(refusal(a.launch(&adopted, one_thread(), ())).contains("takes 4 arguments"));
        }
        a.launch(&module.kernel("add").unwrap(), one_thread(), (&x, &x, &mut y, 10_u32)).unwrap();
        a.capture(|a| a.launch(&adopted, one_thread(), (&x, &y, &mut z, 100_u32))).unwrap()
    };
    drop((module, adopted));
    device.pool().unwrap().trim().unwrap();
    assert_eq!(Arc::strong_count(&token), 2);
    rig.stall(a);
    a.replay(&mut graph.instantiate().unwrap()).unwrap();
    drop(graph);
    assert_eq!(Arc::strong_count(&token), 2);
    assert_computed(a, &z, &[113]);
    device.pool().unwrap().trim().unwrap();
    assert_eq!(Arc::strong_count(&token), 1);
}

on_fake_and_gpu!(other_code_launches_a_lent_kernel);
fn other_code_launches_a_lent_kernel(Rig { a, b, add, .. }: &Rig) {
    let x = a.upload(&[4_u32]).unwrap();
    let mut sum = a.zeros::<u32>(1).unwrap();
    let (mut from, mut to, mut extra) = (x.address(), sum.address(), 1_u32);
    let from = (&raw mut from).cast();
    let mut values = [from, from, (&raw mut to).cast(), (&raw mut extra).cast()];
    // SAFETY: it reads one element of `x`, and writes one of `sum`.
    let launch = |stream: *mut std::ffi::c_void| unsafe {
        let (kernel, values) = (add.as_raw().cast(), values.as_mut_ptr());
        raw::cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream.cast(), values, null_mut()).0
    };
    assert_eq!(b.lend((&x, &mut sum), launch).unwrap(), 0);
    assert_computed(a, &sum, &[9]);
}
