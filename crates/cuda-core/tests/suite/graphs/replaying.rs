//! A replay's place in the order, and what it costs.

use std::thread;

use cuda_core::Image;

use super::*;

fn the_host_and_a_replay_never_have_a_buffer_at_once(rig: &Rig) {
    let [mut input, mut output] = [(); 2].map(|()| rig.a.alloc_pinned::<u32>(1).unwrap());
    let graph = rig.a.capture(|stream| {
        rig.stall(stream);
        stream.copy(&input, &mut output)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    for round in 1..3 {
        input.write().unwrap()[0] = round;
        let harmless = input.read().unwrap();
        rig.b.replay(&mut graph).unwrap();
        rig.b.replay(&mut graph).unwrap();
        let result = output.read().unwrap();
        assert!(refusal(rig.b.replay(&mut graph)).contains("lent out"));
        assert_eq!([harmless[0], result[0]], [round; 2]);
    }
    let written = input.write().unwrap();
    assert!(refusal(rig.b.replay(&mut graph)).contains("lent out"));
    drop(written);
    let within = rig.a.lend((&output,), |_| rig.b.replay(&mut graph)).unwrap();
    assert!(refusal(within).contains("lent out"));
}
on_fake_and_gpu!(the_host_and_a_replay_never_have_a_buffer_at_once);

fn a_download_never_sees_half_of_another_threads_replay(rig: &Rig) {
    let mut pair = rig.a.zeros::<u32>(2).unwrap();
    let graphs = [1, 2].map(|value| {
        let graph = rig.a.capture(|stream| {
            stream.fill(pair.slice_mut(..1)?, value)?;
            stream.fill(pair.slice_mut(1..)?, value)
        });
        graph.unwrap().instantiate().unwrap()
    });
    thread::scope(|scope| {
        for (stream, mut graph) in [&rig.a, &rig.b].into_iter().zip(graphs) {
            scope.spawn(move || (0..100).for_each(|_| stream.replay(&mut graph).unwrap()));
        }
        for _ in 0..100 {
            let seen = rig.c.download(&pair).unwrap();
            assert_eq!(seen[0], seen[1]);
        }
    });
}
on_fake_and_gpu!(a_download_never_sees_half_of_another_threads_replay);

#[test]
fn a_replay_waits_for_a_call_that_another_thread_is_in() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let [mut x, mut y] = words(&rig.a, [1, 0]);
        let mut graph =
            rig.a.capture(|stream| stream.fill(&mut x, 2)).unwrap().instantiate().unwrap();
        let pause = fake.pause_next("cuMemcpyDtoDAsync");
        thread::scope(|scope| {
            scope.spawn(|| rig.a.copy(&x, &mut y).unwrap());
            let replay = || rig.b.replay(&mut graph).unwrap();
            pause.during(move || {
                scope.spawn(replay);
                thread::sleep(Rig::STALL);
            });
        });
        assert_eq!([&x, &y].map(|word| value(&rig.c, word)), [2, 1]);
    });
}

#[test]
fn a_replay_is_one_call_at_home_and_on_buffers_that_nothing_else_has_used() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        let [mut x, mut y] = words(&rig.a, [1, 0]);
        let mut graph =
            rig.a.capture(|stream| stream.copy(&x, &mut y)).unwrap().instantiate().unwrap();
        let mut calls = |stream: &Stream| fake.calls_of(|| stream.replay(&mut graph).unwrap());
        assert_eq!(calls(&rig.a), ["cuGraphLaunch"]);
        assert_eq!(fake.calls_of(|| rig.a.fill(&mut x, 2).unwrap()), ["cuMemsetD32Async"]);
        calls(&rig.b);
        assert_eq!(value(&rig.c, &x), 2);
        assert_eq!(calls(&rig.b), ["cuGraphLaunch"]);
        rig.c.fill(&mut x, 3).unwrap();
        assert_eq!(
            work_among(calls(&rig.b)),
            ["cuEventRecord", "cuStreamWaitEvent", "cuGraphLaunch"]
        );
        // A replay that cannot wait for a write is not queued, and the next one still waits.
        rig.c.fill(&mut x, 4).unwrap();
        fake.fail_next("cuEventRecord", 999);
        assert_eq!(rig.b.replay(&mut graph).unwrap_err().status(), Some(999));
        assert_eq!(value(&rig.a, &y), 3);
        rig.b.replay(&mut graph).unwrap();
        assert_eq!(value(&rig.a, &y), 4);
    });
}

#[test]
fn a_write_waits_for_every_replay_whatever_was_read_between_them() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let [mut x, mut y] = words(&rig.a, [1, 0]);
        let mut graph =
            rig.a.capture(|stream| stream.copy(&x, &mut y)).unwrap().instantiate().unwrap();
        for _ in 0..40 {
            rig.b.replay(&mut graph).unwrap();
            fake.finish();
            assert_eq!([value(&rig.b, &x), value(&rig.device.stream().unwrap(), &x)], [1, 1]);
        }
        rig.b.replay(&mut graph).unwrap();
        rig.c.fill(&mut x, 2).and(rig.c.synchronize()).unwrap();
        assert_eq!(value(&rig.a, &y), 1);
    });
}

#[test]
fn the_host_waits_for_the_replay_that_it_reads_and_not_for_later_work() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut output = rig.a.alloc_pinned::<u32>(1).unwrap();
        let mut graph =
            rig.a.capture(|stream| stream.fill(&mut output, 1)).unwrap().instantiate().unwrap();
        for _ in 0..3 {
            (0..3).for_each(|_| rig.a.replay(&mut graph).unwrap());
            rig.stall(&rig.a);
            assert_eq!((output.read().unwrap()[0], fake.pending()), (1, 1));
        }
    });
}

#[test]
fn a_graph_keeps_what_it_refers_to_and_then_lets_all_of_it_go() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        rig.device.pool().unwrap().set_threshold(0).unwrap();
        let counts = || (fake.live().allocations, fake.live().modules, fake.live().graphs);
        let kernel =
            Image::from_ptx(PTX).unwrap().load(&rig.device).unwrap().kernel("add").unwrap();
        let [x, mut y] = words(&rig.a, [1, 0]);
        // SAFETY: the kernel reads one element of each input, and writes one of the sum.
        let graph = rig
            .a
            .capture(|stream| unsafe { stream.launch(&kernel, one_thread(), (&x, &x, &mut y, 0)) });
        let mut instance = graph.unwrap().instantiate().unwrap();
        drop((kernel, x, y));
        rig.b.replay(&mut instance).unwrap();
        assert_eq!(counts(), (2, 2, 2));
        drop(instance);
        assert_eq!((counts(), fake.pending() > 0), ((2, 2, 0), true));
        rig.device.synchronize().unwrap();
        assert_eq!(counts(), (0, 1, 0));
    });
}

fn memory_that_a_graph_holds_is_not_unregistered_and_not_lost(rig: &Rig) {
    // Large enough to have pages of its own.
    let mut registered = rig.a.register(vec![0_u32; 1 << 24]).unwrap();
    let graph = rig.a.capture(|stream| stream.fill(registered.slice_mut(..1)?, 5)).unwrap();
    run_once(&rig.b, &graph);
    let (error, again) = registered.unregister().map(drop).unwrap_err().into_parts();
    assert_eq!(error.to_string(), "a graph still holds the buffer: drop the graph first");
    drop(graph);
    assert_eq!(again.unwrap().unregister().unwrap()[..2], [5, 0]);
}
on_fake_and_gpu!(memory_that_a_graph_holds_is_not_unregistered_and_not_lost);
