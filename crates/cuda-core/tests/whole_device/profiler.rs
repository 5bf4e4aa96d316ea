//! Starting and stopping a profiler.

use cuda_core::Device;

use crate::support::*;

#[test]
fn the_profiler_is_told_in_the_devices_own_context() {
    run_each(with_devices(2), |fake| {
        let device = Device::new(1).unwrap();
        device.start_profiler().and(device.stop_profiler()).unwrap();
        assert_eq!(fake.take_descriptions(), ["profile 1", "stop 1"]);
        assert_eq!(current_context(), 0);
    });
}

// Under `nsys profile --capture-range=cudaProfilerApi`, this records one launch of `add`.
on_fake_and_gpu!(work_and_captures_go_on_around_the_profiler);
fn work_and_captures_go_on_around_the_profiler(rig: &Rig) {
    let Rig { device, a, add, .. } = rig;
    let (x, mut sum) = (a.zeros::<u32>(1).unwrap(), a.zeros::<u32>(1).unwrap());
    rig.stall(a);
    a.synchronize().unwrap();
    let graph = a.capture(|a| device.start_profiler().and(a.fill(&mut sum, 7))).unwrap();
    // SAFETY: it reads one element of two buffers, and writes one of the third.
    unsafe { a.launch(add, one_thread(), (&x, &x, &mut sum, 0_u32)) }.unwrap();
    a.synchronize().and(device.stop_profiler()).unwrap();
    rig.stall(a);
    a.replay(&mut graph.instantiate().unwrap()).unwrap();
    assert_eq!((graph.nodes().len(), a.download(&sum).unwrap()), (1, vec![7]));
}
