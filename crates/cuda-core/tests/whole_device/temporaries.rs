//! The memory and addresses that captures take, and which of two nested captures takes the work.

use cuda_core::capture::GraphMemory;
use cuda_core::{Buffer, Device, Graph, Result, Stream};

use crate::support::*;

const MIB: usize = 1 << 20;

/// The MiB that buffers and graphs have, once all that was dropped is released.
fn used_mib(device: &Device) -> usize {
    let pool = device.pool().unwrap();
    pool.trim().unwrap();
    pool.statistics().unwrap().used / MIB
}

/// A buffer whose last element is set to `value`.
fn ending_in(stream: &Stream, mib: usize, value: u32) -> Result<Buffer<u32>> {
    let mut buffer = stream.alloc(mib * MIB / 4)?;
    stream.fill(buffer.slice_mut(mib * MIB / 4 - 1..)?, value)?;
    Ok(buffer)
}

fn copy_last(stream: &Stream, from: &Buffer<u32>, to: &mut Buffer<u32>) -> Result<()> {
    stream.copy(from.slice(from.len() - 1..)?, to)
}

fn replay(stream: &Stream, graph: &Graph) {
    stream.replay(&mut graph.instantiate().unwrap()).unwrap();
}

on_fake_and_gpu!(the_innermost_graph_takes_the_work_of_every_handle);
fn the_innermost_graph_takes_the_work_of_every_handle(Rig { a, .. }: &Rig) {
    for (begun_on, filled_on) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let mut x = a.zeros::<u32>(3).unwrap();
        let (outer, inner) = a
            .capture_returning(|own| {
                let (handles, fork) = ([a, own], own.fork()?);
                let inner = handles[begun_on].capture(|_| {
                    fork.fill(x.slice_mut(2..)?, 3)?;
                    handles[filled_on].fill(x.slice_mut(..1)?, 1)
                })?;
                handles[filled_on].fill(x.slice_mut(1..2)?, 2).map(|()| inner)
            })
            .unwrap();
        replay(a, &outer);
        assert_eq!(a.download(&x).unwrap(), [0, 2, 3], "{begun_on} {filled_on}");
        a.fill(&mut x, 0).unwrap();
        replay(a, &inner);
        assert_eq!(a.download(&x).unwrap(), [1, 0, 0], "{begun_on} {filled_on}");
    }
}

on_fake_and_gpu!(an_inner_graph_goes_on_recording_after_the_outer_one_ends);
fn an_inner_graph_goes_on_recording_after_the_outer_one_ends(Rig { a, .. }: &Rig) {
    let mut x = a.zeros::<u32>(1).unwrap();
    let outer = a.begin_capture().unwrap();
    let inner = outer.stream().begin_capture().unwrap();
    assert_eq!(outer.finish().unwrap().nodes().count(), 0);
    a.fill(&mut x, 7).unwrap();
    assert_eq!(inner.finish().unwrap().nodes().count(), 1);
    assert_eq!(a.download(&x).unwrap(), [0]);
}

// The fake has 1 GiB, and so no room for the temporary twice.
on_fake_and_gpu!(alone a_graph_needs_no_more_room_to_share_its_memory);
fn a_graph_needs_no_more_room_to_share_its_memory(Rig { device, a, .. }: &Rig) {
    let (mut output, memory) = (a.zeros(1).unwrap(), GraphMemory::new(device).unwrap());
    let mut graph = a.capture(|a| copy_last(a, &ending_in(a, 768, 7)?, &mut output)).unwrap();
    let peak = || device.pool().unwrap().statistics().unwrap().peak_reserved;
    let before = peak();
    graph.share_temporaries(&memory).unwrap();
    assert_eq!((memory.bytes(), peak()), (768 * MIB, before));
    replay(a, &graph);
    assert_eq!(a.download(&output).unwrap(), [7]);
}

#[test]
fn a_graph_that_lost_its_pages_in_sharing_never_runs() {
    run_each(drivers(), |fake| {
        let Rig { device, a, .. } = &Rig::new();
        let memory = GraphMemory::new(device).unwrap();
        let capture = || a.capture(|a| ending_in(a, 8, 7).map(drop)).unwrap();
        let (mut graph, mut instance) = (capture(), capture().instantiate().unwrap());
        fake.fail_next("cuMemCreate", 1);
        graph.share_temporaries(&memory).unwrap_err();
        let errors = [
            graph.instantiate().unwrap_err(),
            instance.update(&graph).unwrap_err(),
            Graph::new(device).unwrap().add_child(&[], &graph).unwrap_err(),
        ];
        for error in errors {
            assert!(error.to_string().contains("make it again"), "{error}");
        }
        drop((graph, instance));
        assert_eq!(used_mib(device), 0);
    });
}

/// Graphs with a small buffer each. The first 128 take 8 TiB of addresses.
fn small_graphs(stream: &Stream, count: usize) -> Vec<(Graph, Buffer<u32>)> {
    (0..count).map(|_| stream.capture_returning(|it| ending_in(it, 2, 7)).unwrap()).collect()
}

fn closest_gib(graphs: &[(Graph, Buffer<u32>)]) -> u64 {
    let mut addresses = Vec::from_iter(graphs.iter().map(|(_, buffer)| buffer.address()));
    addresses.sort_unstable();
    addresses.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap() >> 30
}

on_fake_and_gpu!(alone graphs_take_few_addresses_while_there_are_many);
fn graphs_take_few_addresses_while_there_are_many(Rig { device, a, .. }: &Rig) {
    let graphs = small_graphs(a, 144);
    assert_eq!([&graphs[..128], &graphs[128..]].map(closest_gib), [64, 1]);
    drop(graphs);
    assert_eq!(used_mib(device), 0);
    assert_eq!(closest_gib(&small_graphs(a, 16)), 64);
}

#[test]
fn large_temporaries_take_only_their_peak() {
    run_each(drivers().into_iter().map(|config| Config { memory: 4 << 30, ..config }), |_| {
        let Rig { device, a, .. } = &Rig::new();
        let step = |a: &Stream| {
            [2, 768, 1536].into_iter().try_for_each(|mib| ending_in(a, mib, 7).map(drop))
        };
        let _graph = a.capture(step).unwrap();
        assert_eq!(used_mib(device), 1536);
    });
}

#[test]
fn a_graph_that_outgrows_its_addresses_shares_all_its_temporaries() {
    run_each(drivers().into_iter().map(|config| Config { memory: 2 << 30, ..config }), |_| {
        let Rig { device, a, .. } = &Rig::new();
        let (mut output, memory) = (a.zeros(1).unwrap(), GraphMemory::new(device).unwrap());
        let _many = small_graphs(a, 128);
        let step = |a: &Stream| {
            let (first, mut second) = (ending_in(a, 2, 7)?, a.alloc::<u32>(256 * MIB)?);
            a.copy(first.slice(first.len() - 1..)?, second.slice_mut(256 * MIB - 1..)?)?;
            copy_last(a, &second, &mut output)
        };
        let mut graph = a.capture(step).unwrap();
        graph.share_temporaries(&memory).unwrap();
        replay(a, &graph);
        assert_eq!((memory.bytes(), a.download(&output).unwrap()), (1026 * MIB, vec![7]));
    });
}

on_fake_and_gpu!(alone a_buffer_that_outlives_its_graph_is_freed_by_itself);
fn a_buffer_that_outlives_its_graph_is_freed_by_itself(rig @ Rig { device, a, b, .. }: &Rig) {
    let [mut copied, mut kept] = [(); 2].map(|()| a.zeros(1).unwrap());
    let (graph, (output, constant)) =
        a.capture_returning(|a| Result::<_>::Ok((ending_in(a, 64, 7)?, a.upload(&[9])?))).unwrap();
    replay(a, &graph);
    drop(graph);
    assert_eq!(used_mib(device), 66);
    // A graph that holds the constant does not keep the output.
    let reader = a.capture(|a| copy_last(a, &constant, &mut kept)).unwrap();
    rig.stall(b);
    copy_last(b, &output, &mut copied).unwrap();
    drop(output);
    assert_eq!(used_mib(device), 2);
    replay(a, &reader);
    assert_eq!([&copied, &kept].map(|it| a.download(it).unwrap()), [[7], [9]]);
    drop((reader, constant));
    assert_eq!(used_mib(device), 0);
}

on_fake_and_gpu!(alone a_graph_keeps_the_pages_of_another_captures_buffer);
fn a_graph_keeps_the_pages_of_another_captures_buffer(rig @ Rig { device, a, b, .. }: &Rig) {
    for is_nested in [false, true] {
        let mut copied = a.zeros(1).unwrap();
        let capture = a.begin_capture().unwrap();
        let (output, _other) = (ending_in(a, 64, 7).unwrap(), a.alloc::<u8>(2 * MIB).unwrap());
        let read = || {
            let output = output;
            a.capture(|a| copy_last(a, &output, &mut copied)).unwrap().instantiate().unwrap()
        };
        let (mut reader, graph) = if is_nested {
            (read(), capture.finish().unwrap())
        } else {
            let graph = capture.finish().unwrap();
            (read(), graph)
        };
        replay(a, &graph);
        drop(graph);
        assert_eq!(used_mib(device), 66);
        rig.stall(b);
        b.replay(&mut reader).unwrap();
        drop(reader);
        assert_eq!(used_mib(device), 2);
        assert_eq!(a.download(&copied).unwrap(), [7]);
    }
}

on_fake_and_gpu!(alone a_graph_keeps_the_pages_that_its_dropped_temporary_passed_on);
fn a_graph_keeps_the_pages_that_its_dropped_temporary_passed_on(Rig { device, a, .. }: &Rig) {
    let mut copied = a.zeros(1).unwrap();
    let (graph, unused) = a
        .capture_returning(|a| {
            copy_last(a, &ending_in(a, 64, 7)?, &mut copied)?;
            a.alloc::<u8>(64 * MIB)
        })
        .unwrap();
    drop(unused);
    assert_eq!(used_mib(device), 64);
    replay(a, &graph);
    assert_eq!(a.download(&copied).unwrap(), [7]);
}

#[test]
fn a_buffer_from_a_failed_capture_keeps_only_its_own_pages() {
    run_each(drivers(), |fake| {
        let Rig { device, a, .. } = &Rig::new();
        let capture = a.begin_capture().unwrap();
        let [mut kept, later, dropped] = [2, 16, 64].map(|mib| ending_in(a, mib, 7).unwrap());
        drop(dropped);
        fake.fail_next("cuMemsetD32Async", 1);
        a.fill(&mut kept, 7).unwrap_err();
        capture.finish().unwrap_err();
        assert_eq!(used_mib(device), 18);
        drop(later);
        assert_eq!(used_mib(device), 2);
        a.fill(&mut kept, 8).unwrap();
        assert_eq!(a.download(kept.slice(..1).unwrap()).unwrap(), [8]);
    });
}
