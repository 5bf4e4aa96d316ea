//! Capturing the code that was written for streams.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use cuda_core::{CopyOptions, Image, LaunchConfig, Region};

use super::*;

fn nothing_runs_until_a_replay_and_each_sees_its_inputs(rig: &Rig) {
    let [mut input, mut output] = words(&rig.a, [1, 2]);
    let graph = rig.a.capture(|stream| {
        rig.stall(stream);
        stream.copy(&input, &mut output)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    rig.a.upload_graph(&mut graph).unwrap();
    assert_eq!(value(&rig.a, &output), 2);
    let streams = [&rig.a, &rig.b, &rig.c];
    for round in 0..4 {
        streams[round / 2].fill(&mut input, round as u32).unwrap();
        streams[round % 3].replay(&mut graph).unwrap();
        streams[2 - round % 2].fill(&mut input, 99).unwrap();
        assert_eq!(value(streams[(round + 1) % 3], &output), round as u32);
    }
}
on_fake_and_gpu!(nothing_runs_until_a_replay_and_each_sees_its_inputs);

fn an_upload_from_a_temporary_outlives_it_and_every_buffer(rig: &Rig) {
    let mut output = rig.a.zeros::<u32>(8).unwrap();
    let (mut between, mut other) = (rig.a.alloc(4).unwrap(), rig.b.alloc(4).unwrap());
    let graph = rig.a.capture(|stream| {
        let mut temporary = vec![1, 2, 3, 4];
        stream.upload_into(&temporary, &mut between)?;
        stream.copy_with(&temporary, &mut other, &CopyOptions::new())?;
        stream.copy_region(&temporary, &mut other, &Region::new(1, 2, 1).source_pitch(3, 2))?;
        std::hint::black_box(&mut temporary).fill(0);
        stream.copy(&between, output.slice_mut(..4)?)?;
        stream.copy(&other, output.slice_mut(4..)?)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    drop((between, other));
    let neighbours = [&rig.a, &rig.a, &rig.b].map(|stream| stream.upload(&[7_u32; 4]).unwrap());
    rig.stall(&rig.c);
    rig.c.replay(&mut graph).unwrap();
    drop(graph);
    let _reused = [&rig.a, &rig.a, &rig.b].map(|stream| stream.upload(&[9_u32; 4]).unwrap());
    assert_eq!(rig.a.download(&output).unwrap(), [1, 2, 3, 4, 1, 4, 3, 4]);
    assert_eq!(neighbours.map(|buffer| value(&rig.a, &buffer)), [7; 3]);
}
on_fake_and_gpu!(an_upload_from_a_temporary_outlives_it_and_every_buffer);

fn forks_are_branches_that_buffers_and_joins_order(rig: &Rig) {
    let [mut x, mut y, mut z, mut w] = words(&rig.a, [0; 4]);
    let graph = rig.a.capture(|main| {
        main.fill(&mut x, 1)?;
        let (left, right) = (main.fork()?, main.fork()?);
        rig.stall(&left);
        left.copy(&x, &mut y)?;
        right.fill(&mut z, 3)?;
        main.fill(&mut x, 2)?;
        main.join(&right)?;
        main.copy(&x, &mut w)
    });
    let graph = graph.unwrap();
    assert_eq!(edges(&graph), [(0, 1), (0, 3), (1, 2), (2, 4), (3, 5), (4, 5)]);
    run_once(&rig.b, &graph);
    assert_eq!([&x, &y, &z, &w].map(|word| value(&rig.c, word)), [2, 1, 3, 2]);
}
on_fake_and_gpu!(forks_are_branches_that_buffers_and_joins_order);

fn one_stream_gives_a_plain_line(rig: &Rig) {
    let [mut x, mut y, mut z] = words(&rig.a, [1, 0, 0]);
    let graph = rig.a.capture(|stream| {
        add(rig, stream, &x, &mut y, 1)?;
        add(rig, stream, &y, &mut z, 2)?;
        // SAFETY: the kernel touches no memory, and a grid with no blocks is no node.
        unsafe { stream.launch(&rig.add, LaunchConfig::for_len(0), (0_u64, 0_u64, 0_u64, 0)) }?;
        add(rig, stream, &z, &mut x, 3)?;
        add(rig, stream, &y, &mut z, 4)
    });
    let graph = graph.unwrap();
    assert_eq!(edges(&graph), [(0, 1), (1, 2), (2, 3)]);
    run_once(&rig.a, &graph);
    let expected = if fake_driver::is_installed() { [1, 0, 0] } else { [19, 3, 10] };
    assert_eq!([&x, &y, &z].map(|word| value(&rig.a, word)), expected);
}
on_fake_and_gpu!(one_stream_gives_a_plain_line);

fn outside_a_capture_a_fork_and_a_join_order_streams(rig: &Rig) {
    let (sender, order) = mpsc::channel();
    let note = |stream: &Stream, number| {
        let sender = sender.clone();
        stream.launch_host(move || sender.send(number).unwrap()).unwrap();
    };
    rig.stall(&rig.a);
    note(&rig.a, 1);
    let fork = rig.a.fork().unwrap();
    note(&fork, 2);
    rig.b.join(&fork).unwrap();
    note(&rig.b, 3);
    rig.b.synchronize().unwrap();
    assert_eq!(Vec::from_iter(order.try_iter()), [1, 2, 3]);
}
on_fake_and_gpu!(outside_a_capture_a_fork_and_a_join_order_streams);

fn what_a_capture_allocates_is_reused_in_order_or_may_be_kept(rig: &Rig) {
    let [mut first, mut second] = words(&rig.a, [0, 0]);
    let captured = rig.a.capture_returning(|main| -> Result<_> {
        let (fork, temporary) = (main.fork()?, main.upload(&[1])?);
        let address = temporary.address();
        rig.stall(main);
        main.copy(&temporary, &mut first)?;
        drop(temporary);
        let again = fork.upload(&[2])?;
        let (kept, pinned) = (main.upload(&[3])?, main.alloc_pinned::<u32>(1)?);
        assert_eq!([again.address(), kept.address()].map(|own| own == address), [true, false]);
        fork.copy(&again, &mut second)?;
        Ok((kept, pinned))
    });
    let (graph, (kept, mut pinned)) = captured.unwrap();
    run_once(&rig.b, &graph);
    drop(graph);
    rig.c.copy(&kept, &mut pinned).unwrap();
    assert_eq!(
        [value(&rig.a, &first), value(&rig.a, &second), pinned.read().unwrap()[0]],
        [1, 2, 3]
    );
}
on_fake_and_gpu!(what_a_capture_allocates_is_reused_in_order_or_may_be_kept);

fn an_error_or_a_panic_leaves_everything_usable(rig: &Rig) {
    let [mut x] = words(&rig.a, [1]);
    let failed = rig.a.capture(|stream| stream.fill(&mut x, 2).and(stream.download(&x).map(drop)));
    assert!(refusal(failed).contains("cannot wait, download or replay"));
    let ignored = rig.a.capture(|stream| {
        // SAFETY: no device takes such a block.
        _ = unsafe {
            stream.launch(&rig.add, LaunchConfig::new(1, 2048), (0_u64, 0_u64, 0_u64, 0))
        };
        Ok(())
    });
    assert!(refusal(ignored).contains("2048"));
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        rig.a.capture(|stream| {
            stream.fork()?.fill(&mut x, 3).map(|()| resume_unwind(Box::new("on purpose")))
        })
    }));
    assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&"on purpose"));
    rig.device.synchronize().unwrap();
    assert_eq!(value(&rig.a, &x), 1);
    run_once(&rig.a, &rig.a.capture(|stream| stream.fill(&mut x, 4)).unwrap());
    assert_eq!(value(&rig.a, &x), 4);
}
on_fake_and_gpu!(an_error_or_a_panic_leaves_everything_usable);

fn a_captures_stream_is_refused_elsewhere(rig: &Rig) {
    let [mut x] = words(&rig.a, [1]);
    let captured = rig.a.capture_returning(|stream| -> Result<_> {
        let aside = thread::scope(|scope| scope.spawn(|| stream.fill(&mut x, 2)).join().unwrap());
        assert!(refusal(aside).contains("takes no work here"));
        assert!(
            refusal(stream.lend((), |_| stream.fill(&mut x, 3))?).contains("takes no work here")
        );
        assert!(refusal(stream.join(&rig.b)).contains("only its own forks"));
        assert!(refusal(rig.b.join(stream)).contains("only records work"));
        assert!(refusal(stream.synchronize()).contains("only records work"));
        assert!(refusal(rig.device.synchronize()).contains("during a capture"));
        Ok(stream.clone())
    });
    let (graph, leaked) = captured.unwrap();
    assert!(refusal(leaked.fill(&mut x, 4)).contains("takes no work here"));
    run_once(&rig.a, &graph);
    assert_eq!(value(&rig.a, &x), 1);
}
on_fake_and_gpu!(a_captures_stream_is_refused_elsewhere);

fn anything_can_be_made_used_and_dropped_during_a_capture(rig: &Rig) {
    let load = || Image::from_ptx(PTX).unwrap().load(&rig.device).unwrap();
    let churn = || {
        let mut pinned = rig.b.alloc_pinned::<u32>(1).unwrap();
        let (large, managed) =
            (rig.b.zeros::<u8>(2 << 20).unwrap(), rig.b.alloc_managed::<u8>(8).unwrap());
        run_once(&rig.b, &rig.b.capture(|stream| stream.fill(&mut pinned, 5)).unwrap());
        assert_eq!(*pinned.read().unwrap(), [5]);
        drop((pinned, large, managed, load()));
    };
    let [x, mut y] = words(&rig.a, [1, 0]);
    let graph = thread::scope(|scope| {
        rig.a.capture(|stream| {
            let kernel = load().kernel("add")?;
            // SAFETY: the kernel reads one element of each input, and writes one of the sum.
            unsafe { stream.launch(&kernel, one_thread(), (&x, &x, &mut y, 5)) }?;
            drop(kernel);
            churn();
            scope.spawn(churn).join().unwrap();
            scope.spawn(|| rig.device.synchronize().unwrap());
            thread::sleep(Rig::STALL / 10);
            stream.prefetch(&stream.alloc_managed::<u8>(8)?, .., &rig.device)
        })
    });
    run_once(&rig.a, &graph.unwrap());
    assert_eq!(value(&rig.a, &y), if fake_driver::is_installed() { 0 } else { 7 });
}
on_fake_and_gpu!(anything_can_be_made_used_and_dropped_during_a_capture);

fn another_librarys_work_is_captured_and_its_unsafe_calls_refused(rig: &Rig) {
    let [mut x, mut y] = words(&rig.a, [0, 0]);
    let graph = rig.a.capture(|main| {
        let (fork, address) = (main.fork()?, x.address());
        // SAFETY: the word is lent.
        let set = |stream: *mut std::ffi::c_void| unsafe {
            raw::cuMemsetD32Async(address, 6, 1, stream.cast())
        };
        assert_eq!(fork.lend((&mut x,), set)?.0, 0);
        main.copy(&x, &mut y)
    });
    let graph = graph.unwrap();
    assert_eq!(edges(&graph), [(0, 1)]);
    run_once(&rig.a, &graph);
    assert_eq!(value(&rig.a, &y), 6);
    // SAFETY: the result is all that it writes.
    let allocate = |_| assert_eq!(unsafe { raw::cuMemAlloc(&mut 0, 4) }.0, 900);
    let error = rig.a.capture(|stream| stream.lend((), allocate)).unwrap_err();
    assert_eq!(error.status(), Some(901), "{error}");
}
on_fake_and_gpu!(another_librarys_work_is_captured_and_its_unsafe_calls_refused);

fn host_functions_and_events_are_replayed(rig: &Rig) {
    let count = Arc::new(AtomicU32::new(0));
    let (own, earlier) = (Arc::clone(&count), rig.b.record().unwrap());
    let captured = rig.a.capture_returning(|main| -> Result<_> {
        let fork = main.fork()?;
        main.wait(&earlier)?;
        rig.stall(main);
        main.launch_host(move || _ = own.fetch_add(1, Ordering::SeqCst))?;
        fork.wait(&main.record()?)?;
        fork.record()
    });
    let (graph, end) = captured.unwrap();
    assert_eq!(edges(&graph), [(0, 1), (1, 2), (2, 3), (3, 4)]);
    let mut instance = graph.instantiate().unwrap();
    drop((graph, earlier));
    rig.a.replay(&mut instance).unwrap();
    end.synchronize().unwrap();
    assert_eq!(count.load(Ordering::SeqCst), 1);
    rig.c.replay(&mut instance).unwrap();
    drop(instance);
    if fake_driver::is_installed() {
        // The drop waits for no replay, and the one that is queued keeps its function.
        assert_eq!((count.load(Ordering::SeqCst), Arc::strong_count(&count) > 1), (1, true));
    }
    rig.c.synchronize().unwrap();
    assert_eq!(count.load(Ordering::SeqCst), 2);
}
on_fake_and_gpu!(host_functions_and_events_are_replayed);

#[test]
fn running_out_of_memory_on_another_thread_does_not_wait_for_the_capture() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let captured = rig.a.capture_returning(|stream| {
            assert_eq!([stream, &rig.a, &rig.b].map(Stream::is_capturing), [true, true, false]);
            // The second failure makes it wait for all that was dropped.
            (0..2).for_each(|_| fake.fail_next("cuMemCreate", 2));
            let allocate = || {
                assert!(!rig.a.is_capturing());
                rig.b.zeros::<u32>(1)
            };
            let mut zero = None;
            let calls = fake.calls_of(|| zero = thread::scope(|it| it.spawn(allocate).join()).ok());
            assert_eq!(calls.iter().filter(|call| **call == "cuMemCreate").count(), 3);
            zero.unwrap()
        });
        assert_eq!(value(&rig.a, &captured.unwrap().1), 0);
    });
}
