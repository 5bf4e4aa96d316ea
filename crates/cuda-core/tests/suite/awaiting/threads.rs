//! The threads behind futures: idle, crowded, and at the end of the process.

use fake_driver::Fake;

use super::*;

/// For each thread that waits for futures, how often it was switched out and its ticks of CPU time.
#[cfg(target_os = "linux")]
fn waiters() -> Vec<[u64; 2]> {
    let activity = |task: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(task.path().join(name)).ok();
        let (status, stat) = (read("status")?, read("stat")?);
        let switches = status.lines().filter_map(|line| line.split_once("ctxt_switches:"));
        let ticks = stat.split_once("(cuda waiter) ")?.1.split(' ').skip(11).take(2);
        let number = |text: &str| text.trim().parse::<u64>().unwrap();
        Some([switches.map(|line| number(line.1)).sum(), ticks.map(number).sum()])
    };
    std::fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(activity).collect()
}

#[cfg(target_os = "linux")]
fn assert_asleep(threads: usize) {
    thread::sleep(Duration::from_millis(200));
    let before = waiters();
    thread::sleep(Duration::from_millis(400));
    assert_eq!((before.len(), waiters()), (threads, before));
}

#[test]
#[cfg(target_os = "linux")]
fn ten_thousand_waiters_share_a_thread_that_sleeps_when_they_are_done() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        rig.stall(&rig.a);
        let (event, pause) = (rig.a.record().unwrap(), fake.pause_next("cuEventSynchronize"));
        let mut futures: Vec<_> = (0..10).map(|_| event.synchronize_async()).collect();
        pause.during(|| {
            futures.extend((0..4990).map(|_| event.synchronize_async()));
            futures.extend((0..5000).map(|_| rig.a.synchronize_async()));
        });
        assert_eq!(futures.into_iter().map(finish).filter(Result::is_ok).count(), 10_000);
        assert_eq!(fake.calls_of(|| assert_asleep(1)), [""; 0]);
        assert_eq!(fake.live().events, 1);
    });
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a GPU"]
fn no_waiter_runs_while_a_kernel_does_or_afterwards_on_gpu() {
    isolate(
        &[()],
        |(), _| (),
        |()| {
            let rig = Rig::new();
            (0..3).for_each(|_| stall_long(&rig, &rig.a));
            let (event, (shareable, _)) =
                (rig.a.record().unwrap(), rig.a.record_shareable().unwrap());
            let futures = [
                event.synchronize_async(),
                rig.a.synchronize_async(),
                shareable.synchronize_async(),
            ];
            assert_asleep(2);
            assert!(!rig.a.is_complete().unwrap());
            futures.into_iter().try_for_each(finish).unwrap();
            assert_asleep(2);
        },
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_process_can_end_while_a_future_waits_on_gpu() {
    isolate(
        &[()],
        |(), _| (),
        |()| {
            let rig = Box::leak(Box::new(Rig::new()));
            stall_long(rig, &rig.a);
            let mut future = rig.a.synchronize_async();
            thread::sleep(Rig::STALL);
            assert!(poll(&mut future, || ()).is_pending());
        },
    );
}

#[test]
fn a_crowd_takes_few_of_the_events_that_can_be_slept_on() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        let mut number = rig.a.zeros::<u32>(1).unwrap();
        let pause = fake.pause_next("cuEventSynchronize");
        let mut futures = vec![rig.a.download_async(&number)];
        pause.during(|| {
            futures.extend((1..200).map(|value| {
                rig.a.fill(&mut number, value).unwrap();
                rig.a.download_async(&number)
            }));
            let _event = rig.a.record().unwrap();
            assert_eq!(fake.blocking_sync_events(), 5);
        });
        let values = futures.into_iter().flat_map(|future| finish(future).unwrap());
        assert_eq!(Vec::from_iter(values), Vec::from_iter(0..200));
    });
}

#[test]
fn many_streams_take_no_more_such_events_than_a_hardware_queue_holds() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        let wait = || {
            let stream = rig.device.stream().unwrap();
            rig.stall(&stream);
            stream.synchronize_async()
        };
        // Each turn holds one more thread in its sleep.
        fn hold(fake: &Fake, count: usize, wait: &dyn Fn() -> Completion) {
            if count == 0 {
                let mut more = [(); 10].map(|()| wait());
                thread::sleep(Rig::STALL);
                assert_eq!(fake.blocking_sync_events(), 48);
                assert!(more.iter_mut().all(|future| poll(future, || ()).is_pending()));
                return;
            }
            let (pause, future) = (fake.pause_next("cuEventSynchronize"), wait());
            pause.during(|| hold(fake, count - 1, wait));
            finish(future).unwrap();
        }
        hold(fake, 48, &wait);
        finish(wait()).unwrap();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn ten_thousand_waiters_begin_without_blocking_on_gpu() {
    isolate(
        &[()],
        |(), _| (),
        |()| {
            let rig = Rig::new();
            let streams = [(); 100].map(|()| rig.device.stream().unwrap());
            (0..3).for_each(|_| stall_long(&rig, &rig.a));
            let end = rig.a.record().unwrap();
            streams.iter().for_each(|stream| stream.wait(&end).unwrap());
            let all = streams.iter().cycle().take(5000).chain([&rig.a; 5000]);
            let futures: Vec<_> = all.map(Stream::synchronize_async).collect();
            assert!(!end.is_complete().unwrap());
            futures.into_iter().rev().try_for_each(finish).unwrap();
            assert!(end.is_complete().unwrap());
        },
    );
}
