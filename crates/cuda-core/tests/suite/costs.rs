//! The driver calls and heap allocations that safety adds.

use cuda_core::ArgList;

use crate::support::heap::allocations_of;
use crate::support::*;

#[test]
fn a_launch_at_home_is_one_driver_call_and_no_allocation() {
    run_each(drivers(), |fake| {
        let Rig { a, add, .. } = &Rig::new();
        let [x, y, mut sum] = [(); 3].map(|()| a.zeros::<u32>(1).unwrap());
        // SAFETY: it reads one element of each input and writes one.
        let mut launch = || unsafe { a.launch(add, one_thread(), (&x, &y, &mut sum, 1)) }.unwrap();
        let (bare, in_context): (&[_], &[_]) = match fake.config().version.0 {
            12 => (
                &["cuCtxGetCurrent", "cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"],
                &["cuCtxGetCurrent", "cuLaunchKernel"],
            ),
            _ => (&["cuLaunchKernel"], &["cuLaunchKernel"]),
        };
        assert_eq!(fake.calls_of(&mut launch), bare);
        assert_eq!(allocations_of(&mut launch), 0);
        make_current(0);
        assert_eq!(fake.calls_of(&mut launch), in_context);

        let mut list = ArgList::new();
        list.push(&x).push(&y).push(&mut sum).push(1);
        // SAFETY: as above.
        let launch = || unsafe { a.launch(add, one_thread(), &mut list) }.unwrap();
        assert_eq!(allocations_of(launch), 0);
        assert_eq!(allocations_of(|| drop(std::hint::black_box(Box::new(1)))), 1);
    });
}

#[test]
fn a_shared_buffer_is_waited_for_once_and_reuses_its_events() {
    run(Config::cuda(13, 0), |fake| {
        let Rig { a, b, add, .. } = &Rig::new();
        let (weights, mut sum) = (a.zeros::<u32>(1).unwrap(), b.zeros::<u32>(1).unwrap());
        // SAFETY: it reads one element of each input and writes one.
        let mut launch =
            || unsafe { b.launch(add, one_thread(), (&weights, &weights, &mut sum, 1)) }.unwrap();
        let waits = [(); 3].map(|()| {
            fake.calls_of(&mut launch).iter().filter(|call| **call == "cuStreamWaitEvent").count()
        });
        assert_eq!(waits, [1, 0, 0]);
        b.synchronize().unwrap();
        // A launch records the event of the one before it, unless that is known to be complete.
        assert_eq!(fake.calls_of(&mut launch), ["cuLaunchKernel"]);
        assert_eq!(fake.calls_of(&mut launch), ["cuEventRecord", "cuLaunchKernel"]);
        // The program never waits, so only the stream's own queries show which events are free.
        let events = [(); 2].map(|()| {
            for _ in 0..500 {
                launch();
                fake.finish();
            }
            fake.live().events
        });
        assert_eq!(events, [158; 2]);
    });
}

#[test]
fn readers_do_not_wait_for_each_other() {
    run(Config::cuda(13, 0), |_| {
        let rig = Rig::new();
        let (x, mut copy) = (rig.a.upload(&[1]).unwrap(), rig.b.alloc(1).unwrap());
        rig.b.copy(&x, &mut copy).unwrap();
        assert_eq!(rig.c.download(&x).unwrap(), [1]);
        assert!(!rig.b.is_complete().unwrap());
    });
}

#[test]
fn readers_that_come_and_go_leave_nothing_behind() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        let x = rig.a.upload(&[1]).unwrap();
        for _ in 0..500 {
            assert_eq!(rig.device.stream().unwrap().download(&x).unwrap(), [1]);
        }
        assert_eq!((fake.live().streams, fake.live().events), (3, 1));
    });
}
