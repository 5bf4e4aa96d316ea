//! Owned parts of buffers, casts, and buffers of any kind of memory.

use cuda_core::storage::MemoryKind;
use cuda_core::storage::{AnyMemory, Divisible};
use cuda_core::{Advice, Buffer, DeviceMemory, PinnedMemory, Stream};

use crate::support::*;

fn into_pages<M: Divisible>(mut whole: Buffer<u32, M>, len: usize) -> Vec<Buffer<u32, M>> {
    (0..whole.len() / len).map(|_| whole.split_to(len).unwrap()).collect()
}

on_fake_and_gpu!(parts_go_to_other_threads_and_streams_and_join_again);
fn parts_go_to_other_threads_and_streams_and_join_again(rig @ Rig { a, b, c, .. }: &Rig) {
    let mut middle = a.alloc::<u32>(6).unwrap();
    rig.stall(a);
    a.fill(&mut middle, 9).unwrap();
    let (front, back) = (middle.split_to(1).unwrap(), middle.split_off(3).unwrap());
    assert_eq!(refusal(middle.split_off(4)), "the range 0..4 is not within 0..3");
    let fill = |stream: &Stream, mut part: Buffer<u32>, value| {
        let stream = stream.clone();
        std::thread::spawn(move || stream.fill(&mut part, value).map(|()| part).unwrap())
    };
    let threads = [fill(b, front, 1), fill(c, back, 3)];
    let [mut front, back] = threads.map(|thread| thread.join().unwrap());

    let (error, back) = front.unsplit(back).unwrap_err().into_parts();
    assert_eq!(error.to_string(), "the two parts are not next to each other");
    let error = front.unsplit(a.alloc(1).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "the two buffers were not split from one");
    middle.unsplit(front).unwrap();
    middle.unsplit(back).unwrap();
    assert_eq!(a.download(&middle).unwrap(), [1, 9, 9, 9, 3, 3]);
}

#[test]
fn parts_wait_only_for_their_own_work_and_the_last_frees_the_memory() {
    run_each(drivers(), |fake| {
        let Rig { a, b, device, .. } = &Rig::new();
        let waits = |work: &mut dyn FnMut()| {
            fake.calls_of(work).iter().filter(|call| **call == "cuStreamWaitEvent").count()
        };
        b.zeros::<u32>(1).unwrap();
        let mut first = a.alloc::<u32>(256).unwrap();
        device.synchronize().unwrap();
        let mut second = first.split_off(128).unwrap();
        let mut graph = a.capture(|a| a.fill(&mut first, 1)).unwrap().instantiate().unwrap();
        a.replay(&mut graph).unwrap();
        assert_eq!(waits(&mut || b.fill(&mut second, 2).unwrap()), 0);
        // The graph has kept its lease, so this is as if nothing had come between.
        assert!(!fake.calls_of(|| a.replay(&mut graph).unwrap()).contains(&"cuEventRecord"));
        assert_eq!(waits(&mut || b.fill(&mut first, 3).unwrap()), 1);
        assert_eq!(waits(&mut || a.replay(&mut graph).unwrap()), 1);

        let used = || device.pool().unwrap().statistics().unwrap().used;
        let pending = fake.pending();
        assert_eq!(fake.calls_of(|| drop(second)), [""; 0]);
        drop(graph);
        assert_eq!((used(), fake.pending()), (1024, pending));
        assert_eq!(b.download(&first).unwrap(), [1; 128]);
        drop(first);
        device.synchronize().unwrap();
        assert_eq!(used(), 0);
    });
}

on_fake_and_gpu!(the_host_has_one_part_while_a_graph_writes_another);
fn the_host_has_one_part_while_a_graph_writes_another(rig @ Rig { a, .. }: &Rig) {
    let mut front = a.alloc_pinned::<u32>(4).unwrap();
    let mut back = front.split_off(2).unwrap();
    let source = a.upload(&[7, 8]).unwrap();
    let mut graph = a.capture(|a| a.copy(&source, &mut back)).unwrap().instantiate().unwrap();
    let mut lent = front.write().unwrap();
    lent.copy_from_slice(&[5, 6]);
    rig.stall(a);
    a.replay(&mut graph).unwrap();
    let written = back.read().unwrap();
    assert_eq!((&*lent, &*written), (&[5, 6][..], &[7, 8][..]));
    assert!(refusal(a.replay(&mut graph)).starts_with("the graph cannot be replayed while"));
}

on_fake_and_gpu!(a_graph_that_took_the_whole_buffer_is_ordered_with_its_parts);
fn a_graph_that_took_the_whole_buffer_is_ordered_with_its_parts(rig @ Rig { a, b, c, .. }: &Rig) {
    let mut front = a.zeros::<u32>(4).unwrap();
    let graph = a.capture(|a| {
        a.fill(&mut front, 1)?;
        a.fill(front.slice_mut(1..3)?, 2)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    let mut back = front.split_off(2).unwrap();
    for _ in 0..2 {
        rig.stall(a);
        a.replay(&mut graph).unwrap();
        assert_eq!(b.download(&back).unwrap(), [2, 1]);
        rig.stall(c);
        c.fill(&mut back, 3).unwrap();
    }
    a.replay(&mut graph).unwrap();
    front.unsplit(back).unwrap();
    assert_eq!(b.download(&front).unwrap(), [1, 2, 2, 1]);
}

on_fake_and_gpu!(a_node_may_move_to_a_free_part_but_not_to_one_that_would_race);
fn a_node_may_move_to_a_free_part_but_not_to_one_that_would_race(Rig { a, add, .. }: &Rig) {
    let x = a.upload(&[1_u32]).unwrap();
    let mut parts = into_pages(a.zeros::<u32>(3).unwrap(), 1);
    let captured = a.capture_returning(|a| {
        a.fork()?.fill(&mut parts[0], 7)?;
        // SAFETY: it reads one element of `x`, and writes one of the part.
        unsafe { a.launch(add, one_thread(), (&x, &x, &mut parts[1], 0_u32)) }?;
        a.captured_launch()
    });
    let (graph, node) = captured.unwrap();
    let mut graph = graph.instantiate().unwrap();
    // SAFETY: as above.
    let mut move_to = |part: &mut Buffer<u32>| unsafe {
        graph.set_kernel(node, add, one_thread(), (&x, &x, part, 0_u32))
    };
    assert!(refusal(move_to(&mut parts[0])).starts_with("the launch would race"));
    move_to(&mut parts[2]).unwrap();
    a.replay(&mut graph).unwrap();
    parts.iter().zip([7, 0, 2]).for_each(|(part, value)| crate::assert_computed(a, part, &[value]));
}

on_fake_and_gpu!(a_temporary_is_used_again_only_once_all_its_parts_are_dropped);
fn a_temporary_is_used_again_only_once_all_its_parts_are_dropped(Rig { a, .. }: &Rig) {
    let (graph, kept) = a
        .capture_returning(|a| {
            let mut temporary = a.alloc::<u32>(4)?;
            a.fill(&mut temporary, 1)?;
            let kept = temporary.split_off(2)?.into_shared();
            drop(temporary);
            let mut next = a.alloc::<u32>(4)?;
            a.fill(&mut next, 2)?;
            let address = next.address();
            drop((next.split_to(1)?, next));
            assert_eq!(a.alloc::<u32>(4)?.address(), address);
            cuda_core::Result::<_>::Ok(kept)
        })
        .unwrap();
    a.replay(&mut graph.instantiate().unwrap()).unwrap();
    assert_eq!(a.download(&kept).unwrap(), [1, 1]);
}

/// Each step would take many minutes if it visited the other parts.
fn many_parts(Rig { a, b, .. }: &Rig, count: u32) {
    let mut parts = into_pages(a.alloc_pinned::<u32>(count as usize + 1).unwrap(), 1);
    let (source, mut last) = (a.upload(&[7]).unwrap(), parts.pop().unwrap());
    let mut graph = a.capture(|a| a.copy(&source, &mut last)).unwrap().instantiate().unwrap();
    let mut loans = Vec::new();
    for (part, value) in parts.iter_mut().zip(0..) {
        let mut loan = part.write().unwrap();
        loan[0] = value;
        loans.push(loan);
    }
    a.replay(&mut graph).unwrap();
    drop(loans);
    while let Some(part) = parts.pop() {
        last.unsplit(part).unwrap();
    }
    assert!(b.download(&last).unwrap().into_iter().eq((0..count).chain([7])));
}

#[test]
fn the_host_can_have_100_000_parts_at_once() {
    run(Config::cuda(13, 0), |_| many_parts(&Rig::new(), 100_000));
}

#[test]
#[ignore = "needs a GPU"]
fn streams_and_a_graph_use_100_000_parts_on_gpu() {
    let rig @ Rig { a, b, .. } = &Rig::new();
    for count in [10_000, 100_000] {
        let start = std::time::Instant::now();
        many_parts(rig, count);
        let mut parts = into_pages(a.alloc::<u32>(count as usize).unwrap(), 1);
        let graph = a.capture(|a| parts.iter_mut().step_by(10).try_for_each(|it| a.fill(it, 0)));
        let mut graph = graph.unwrap().instantiate().unwrap();
        for (part, value) in parts.iter_mut().zip(0..) {
            [a, b][value as usize % 2].fill(part, value).unwrap();
        }
        b.replay(&mut graph).unwrap();
        let whole =
            parts.into_iter().reduce(|mut all, part| all.unsplit(part).map(|()| all).unwrap());
        let expected = (0..count).map(|value| if value % 10 == 0 { 0 } else { value });
        assert!(a.download(&whole.unwrap()).unwrap().into_iter().eq(expected));
        println!("{count} parts: {:?}", start.elapsed());
    }
}

on_fake_and_gpu!(a_cast_keeps_the_bytes_and_a_refused_one_gives_the_buffer_back);
fn a_cast_keeps_the_bytes_and_a_refused_one_gives_the_buffer_back(Rig { a, .. }: &Rig) {
    let mut bytes = a.upload(&[1.0_f32, -2.0, 0.5]).unwrap().cast::<u8>().unwrap();
    let last = bytes.split_off(8).unwrap().cast::<u32>().unwrap();
    assert_eq!(a.download(&last).unwrap(), [0.5_f32.to_bits()]);
    let (error, last) = last.cast::<u64>().unwrap_err().into_parts();
    assert_eq!(
        (error.to_string().as_str(), last.len()),
        ("4 bytes are not a whole number of u64", 1)
    );
    let error = bytes.split_to(5).unwrap().split_off(1).unwrap().cast::<u32>().unwrap_err();
    assert_eq!(
        error.to_string(),
        "the memory does not start on the 4-byte boundary that u32 needs"
    );
}

on_fake_and_gpu!(one_type_holds_every_kind_of_memory);
fn one_type_holds_every_kind_of_memory(Rig { a, b, .. }: &Rig) {
    let mut growable = a.alloc_growable::<u32>(8).unwrap();
    growable.grow(2).unwrap();
    let all: [(Buffer<u32, AnyMemory>, _); 6] = [
        (a.alloc(2).unwrap().into_any(), MemoryKind::Device),
        (growable.into_any(), MemoryKind::Device),
        (a.alloc_shareable(2).unwrap().into_any(), MemoryKind::Device),
        (a.alloc_managed(2).unwrap().into_any(), MemoryKind::Managed),
        (a.alloc_pinned(2).unwrap().into_any(), MemoryKind::Pinned),
        (a.register(vec![0; 2]).unwrap().into_any(), MemoryKind::Pinned),
    ];
    for (mut buffer, kind) in all {
        a.copy(&a.upload(&[4, 5]).unwrap(), &mut buffer).unwrap();
        let second = buffer.split_off(1).unwrap();
        let duplicate = b.duplicate(&second).unwrap();
        assert_eq!((second.memory_kind(), b.download(&duplicate).unwrap()), (kind, vec![5]));
        match second.downcast::<PinnedMemory>() {
            Ok(pinned) => {
                assert_eq!((kind, &*pinned.read().unwrap()), (MemoryKind::Pinned, &[5][..]))
            }
            Err(error) => assert_eq!(
                error.to_string(),
                format!(
                    "the buffer's memory is {kind:?}, not Pinned: `copy` it into a buffer of that kind"
                )
            ),
        }
        assert_eq!(buffer.downcast::<DeviceMemory>().is_ok(), kind == MemoryKind::Device);
    }
    assert_eq!(a.alloc_pinned::<u32>(0).unwrap().into_any().memory_kind(), MemoryKind::Pinned);
}

on_fake_and_gpu!(a_duplicate_has_the_values_of_its_moment_in_a_capture_too);
fn a_duplicate_has_the_values_of_its_moment_in_a_capture_too(rig @ Rig { a, b, .. }: &Rig) {
    let mut x = a.upload(&[1_u32, 2]).unwrap();
    let (graph, captured) = a.capture_returning(|a| a.duplicate(&x)).unwrap();
    rig.stall(b);
    let duplicate = b.duplicate(&x).unwrap();
    a.fill(&mut x, 3).unwrap();
    a.replay(&mut graph.instantiate().unwrap()).unwrap();
    assert_eq!([&duplicate, &captured].map(|it| a.download(it).unwrap()), [[1, 2], [3, 3]]);
    assert!(a.duplicate(x.slice(..0).unwrap()).unwrap().is_empty());
}

on_fake_and_gpu!(registered_memory_is_given_back_only_by_its_last_part);
fn registered_memory_is_given_back_only_by_its_last_part(Rig { a, .. }: &Rig) {
    let mut front = a.register(vec![1_u32; 4]).unwrap();
    let mut back = front.split_off(3).unwrap();
    back.write().unwrap()[0] = 2;
    let (error, front) = front.unregister().unwrap_err().into_parts();
    assert!(error.to_string().starts_with("another part of the buffer is still alive"));
    drop(back);
    assert_eq!(front.unwrap().unregister().unwrap(), [1, 1, 1, 2]);
}

#[test]
fn the_advice_of_every_part_is_undone() {
    run_each(drivers(), |fake| {
        let Rig { a, device, .. } = &Rig::new();
        for part in into_pages(a.alloc_managed::<u32>(2048).unwrap(), 1024) {
            part.advise(.., Advice::ReadMostly(true)).unwrap();
        }
        device.synchronize().unwrap();
        let hints: Vec<_> = fake.take_hints().iter().map(|hint| (hint[0], hint[3])).collect();
        assert_eq!(hints, [(1, 4096), (1, 4096), (2, 8192)]);
    });
}
