//! Several devices, other threads, and the current context.

use std::thread;

use cuda_core::Device;

use crate::support::*;

#[test]
fn each_call_runs_in_its_owners_context_and_a_copy_crosses_devices() {
    run_each(with_devices(3), |_| {
        let (zero, one) = (Rig::on(0), Rig::on(1));
        let foreign = make_current(2).addr();
        let (mut x, mut y) = (zero.a.alloc(3).unwrap(), one.a.zeros(3).unwrap());
        for (value, copier) in [(5, &one.b), (6, &zero.b)] {
            zero.stall(&zero.a);
            zero.a.fill(&mut x, value).unwrap();
            one.stall(&one.a);
            copier.copy(&x, &mut y).unwrap();
            assert_eq!(one.c.download(&y).unwrap(), [value; 3]);
        }
        one.a.wait(&zero.a.record().unwrap()).unwrap();
        drop((x, y, zero, one));
        assert_eq!(current_context(), foreign);
    });
}

#[test]
fn what_belongs_to_another_device_is_refused() {
    run_each(with_devices(2), |fake| {
        let (zero, one) = (Rig::on(0), Rig::on(1));
        let (x, mut y) = (zero.a.zeros::<u32>(1).unwrap(), zero.a.zeros::<u32>(1).unwrap());
        let foreign = "the buffer is on device 0, but the stream is on device 1: \
                       use a stream of the buffer's device, or `copy` the buffer over";
        assert_eq!(refusal(one.a.fill(&mut y, 1)), foreign);
        assert_eq!(refusal(one.a.download(&x)), foreign);
        assert_eq!(refusal(one.a.copy(&x, &mut y)), foreign);
        // SAFETY: neither launch happens.
        let mut launch =
            |kernel| refusal(unsafe { one.a.launch(kernel, one_thread(), (&x, &x, &mut y, 0)) });
        assert_eq!(launch(&one.add), foreign);
        assert_eq!(
            launch(&zero.add),
            "kernel `add` is loaded on device 0, but the stream is on device 1: load it on each device that runs it"
        );
        assert_eq!(
            refusal(one.a.record().unwrap().duration_since(&zero.a.record().unwrap())),
            "the events are from devices 0 and 1, whose clocks differ: record both on one device"
        );
        assert_eq!(fake.launches(), []);
    });
}

#[test]
fn listing_devices_starts_no_context() {
    run_each(with_devices(2), |fake| {
        let calls = fake.calls_of(|| {
            let names: Vec<_> =
                Device::all().unwrap().iter().map(|device| device.name().unwrap()).collect();
            assert_eq!(names, ["Fake 0", "Fake 1"]);
        });
        assert!(!calls.contains(&"cuDevicePrimaryCtxRetain"), "{calls:?}");
        assert_eq!(Device::new(1).unwrap(), Device::all().unwrap()[1]);
        assert_eq!(
            refusal(Device::new(1 << 32)),
            "there is no device 4294967296: this process sees 2: count from 0, and check CUDA_VISIBLE_DEVICES"
        );
    });
}

fn drop_on_a_new_thread(value: impl Send) {
    thread::scope(|scope| {
        scope.spawn(|| {
            drop(value);
            assert_eq!(current_context(), 0);
        });
    });
}

#[test]
fn drops_on_a_new_thread_wait_for_nothing_and_leave_it_no_context() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let pool = rig.device.pool().unwrap();
        rig.stall(&rig.a);
        drop_on_a_new_thread((rig.a.zeros::<u8>(9).unwrap(), rig.a.record().unwrap(), rig));
        assert_eq!(fake.pending(), 2);
        pool.trim().unwrap();
        assert_eq!(fake.live(), Default::default());
    });
}

#[test]
#[ignore = "needs a GPU"]
fn drops_on_a_new_thread_give_the_memory_back_on_gpu() {
    let Rig { a, .. } = &Rig::new();
    // In all this is 2 TiB, more than any device has.
    for _ in 0..2048 {
        drop_on_a_new_thread(a.alloc::<u8>(1 << 30).unwrap());
    }
    a.synchronize().unwrap();
    assert_eq!(current_context(), 0);
}
