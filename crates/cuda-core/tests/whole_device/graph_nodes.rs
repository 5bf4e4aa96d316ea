//! Listing a graph's nodes, and replacing an instance's copies, fills and host functions.

use std::sync::{Arc, Mutex};

use cuda_core::listing::NodeKind::{self, *};
use cuda_core::{Ability, Graph, Node};

use crate::support::*;

/// The kinds of the nodes, and the edges by the nodes' positions.
fn outline(graph: &Graph) -> (Vec<NodeKind>, Vec<(usize, usize)>) {
    let position = |node: Node| graph.nodes().position(|other| other == node).unwrap();
    let kinds = graph.nodes().map(|node| graph.kind_of(node).unwrap()).collect();
    (kinds, graph.edges().map(|(from, to)| (position(from), position(to))).collect())
}

on_fake_and_gpu!(a_built_graph_lists_its_nodes_and_the_edges_that_buffers_need);
fn a_built_graph_lists_its_nodes_and_the_edges_that_buffers_need(Rig { device, a, add, .. }: &Rig) {
    let [mut x, mut y, mut z] = [(); 3].map(|()| a.zeros::<u32>(2).unwrap());
    let (mut graph, empty) = (Graph::new(device).unwrap(), Graph::new(device).unwrap());
    assert_eq!(outline(&empty), (vec![], vec![]));
    let fill = graph.add_fill(&[], &mut x, 1).unwrap();
    graph.add_copy(&[], &x, &mut y).unwrap();
    // SAFETY: it reads one element of two buffers, and writes one of the third.
    let sum = unsafe { graph.add_kernel(&[], add, one_thread(), (&x, &y, &mut z, 0_u32)) }.unwrap();
    let host = graph.add_host(&[fill], || ()).unwrap();
    let join = graph.add_empty(&[sum, host]).unwrap();
    let (record, event) = graph.add_record(&[join]).unwrap();
    graph.add_wait(&[record], &event).unwrap();
    graph.add_child(&[], &empty).unwrap();
    let kinds = vec![Fill, Copy, Kernel, Host, Empty, Record, Wait, Child];
    let edges = vec![(0, 1), (1, 2), (0, 3), (2, 4), (3, 4), (4, 5), (5, 6)];
    assert_eq!(outline(&graph), (kinds, edges));
    assert_eq!(refusal(empty.kind_of(fill)), "the node is not one of this graph's");
    if device.supports(Ability::ConditionalNodes).is_ok() {
        let node = graph.add_if(&[], z.slice(..1).unwrap(), &empty, None).unwrap();
        assert_eq!(graph.kind_of(node).unwrap(), Conditional);
        assert_eq!(graph.edges().last(), Some((sum, node)));
    }
}

on_fake_and_gpu!(a_capture_lists_one_node_for_each_call);
fn a_capture_lists_one_node_for_each_call(Rig { a, .. }: &Rig) {
    let [mut x, mut y] = [(); 2].map(|()| a.zeros::<u64>(8).unwrap());
    let (graph, copy) = a
        .capture_returning(|a| {
            a.fill(&mut x, 0)?;
            let fork = a.fork()?;
            a.fill(&mut x, 1)?;
            fork.launch_host(|| ())?;
            let none = refusal(a.capture_node(|a| a.fill(y.slice_mut(..0)?, 0)));
            assert!(none.starts_with("the work made 0 nodes, not 1"), "{none}");
            a.capture_node(|a| a.copy(&x, &mut y))
        })
        .unwrap();
    let kinds = vec![Fill, OtherTransfer, Host, Copy];
    assert_eq!(outline(&graph), (kinds, vec![(0, 1), (0, 2), (1, 3)]));
    assert_eq!(graph.nodes().next_back(), Some(copy));
    let outside = refusal(a.capture_node(|_| unreachable!()));
    assert_eq!(outside, "the stream is not being captured: call this inside a capture");
}

on_fake_and_gpu!(new_buffers_are_ordered_and_queued_replays_keep_the_old_ones);
fn new_buffers_are_ordered_and_queued_replays_keep_the_old_ones(rig: &Rig) {
    let Rig { device, a, b, c, .. } = rig;
    for is_captured in [false, true] {
        let [mut x, mut y] = [(); 2].map(|()| a.zeros::<u32>(4).unwrap());
        let mut graph = Graph::new(device).unwrap();
        if is_captured {
            graph = a.capture(|a| a.fill(&mut x, 1).and(a.copy(&x, &mut y))).unwrap();
        } else {
            graph.add_fill(&[], &mut x, 1).and(graph.add_copy(&[], &x, &mut y)).unwrap();
        }
        let [fill, copy] = Vec::from_iter(graph.nodes()).try_into().unwrap();
        let mut step = graph.instantiate().unwrap();
        rig.stall(a);
        a.replay(&mut step).unwrap();
        drop((graph, x));

        rig.stall(b);
        let [mut p, mut q] = [(); 2].map(|()| b.upload(&[9_u32; 4]).unwrap());
        step.set_fill(fill, &mut p, 2).unwrap();
        step.set_copy(copy, p.slice(..3).unwrap(), q.slice_mut(1..).unwrap()).unwrap();
        drop(p);
        a.replay(&mut step).unwrap();
        assert_eq!(c.download(&q).unwrap(), [9, 2, 2, 2]);
        assert_eq!(c.download(&y).unwrap(), [1; 4]);

        step.set_enabled(copy, false).unwrap();
        step.set_fill(fill, &mut y, 3).unwrap();
        b.fill(&mut q, 5).unwrap();
        a.replay(&mut step).unwrap();
        assert_eq!([c.download(&y).unwrap(), c.download(&q).unwrap()], [[3; 4], [5; 4]]);
    }
}

on_fake_and_gpu!(alone a_node_can_change_after_its_first_buffers_are_unmapped);
fn a_node_can_change_after_its_first_buffers_are_unmapped(Rig { device, a, .. }: &Rig) {
    const LEN: usize = 8 << 20;
    let pair = || [(); 2].map(|()| a.alloc::<u32>(LEN).unwrap());
    let [mut x, mut y] = pair();
    let graph = a.capture(|a| a.fill(&mut x, 1).and(a.copy(&x, &mut y))).unwrap();
    let [fill, copy] = Vec::from_iter(graph.nodes()).try_into().unwrap();
    let mut step = graph.instantiate().unwrap();
    drop((graph, x, y));
    for round in 2..6 {
        let [mut x, mut y] = pair();
        step.set_fill(fill, &mut x, round).and(step.set_copy(copy, &x, &mut y)).unwrap();
        a.replay(&mut step).unwrap();
        assert_eq!(a.download(y.slice(LEN - 2..).unwrap()).unwrap(), [round; 2]);
        device.pool().unwrap().trim().unwrap();
        assert!(device.pool().unwrap().statistics().unwrap().reserved < 3 * 4 * LEN);
    }
}

on_fake_and_gpu!(a_refused_change_says_why_and_changes_nothing);
fn a_refused_change_says_why_and_changes_nothing(Rig { device, a, .. }: &Rig) {
    let [mut x, mut y, mut z] = [7, 0, 0].map(|value| a.upload(&[value as u32; 2]).unwrap());
    let (mut pinned, mut wide) = (a.alloc_pinned::<u32>(2).unwrap(), a.zeros::<u64>(1).unwrap());
    let mut graph = Graph::new(device).unwrap();
    let copy = graph.add_copy(&[], &x, &mut y).unwrap();
    let fill = graph.add_fill(&[], &mut z, 3).unwrap();
    let foreign = Graph::new(device).unwrap().add_empty(&[]).unwrap();
    let mut step = graph.instantiate().unwrap();
    for (outcome, why) in [
        (step.set_copy(copy, &z, &mut y), "the copy would race with another node"),
        (step.set_fill(fill, &mut x, 1), "the fill would race with another node"),
        (step.set_copy(fill, &x, &mut y), "the node is not a copy of one range"),
        (step.set_fill(copy, &mut y, 1), "the node is not a fill that repeats"),
        (step.set_host(copy, || ()), "the node is not a host function"),
        (step.set_fill(foreign, &mut z, 1), "the node is not one of this graph's"),
        (
            step.set_fill(fill, z.slice_mut(..0).unwrap(), 1),
            "a node's copy or fill cannot be made empty",
        ),
        (step.set_fill(fill, &mut wide, 1), "a fill node's value must repeat within 4 bytes"),
        (step.set_copy(copy, &x, y.slice_mut(..1).unwrap()), "cannot copy 2 elements into 1"),
        (
            step.set_copy(copy, &x, &mut pinned),
            "a node's memory of device 0 cannot be replaced by pinned memory",
        ),
    ] {
        let error = refusal(outcome);
        assert!(error.starts_with(why), "{error}");
    }
    a.replay(&mut step).unwrap();
    assert_eq!([&x, &y, &z].map(|it| a.download(it).unwrap()), [[7; 2], [7; 2], [3; 2]]);
}

on_fake_and_gpu!(copies_to_and_from_pinned_memory_can_be_replaced);
fn copies_to_and_from_pinned_memory_can_be_replaced(Rig { a, .. }: &Rig) {
    let [mut first, mut second, mut out, mut other_out] =
        [(); 4].map(|()| a.alloc_pinned::<u32>(2).unwrap());
    a.fill(&mut first, 1).and(a.fill(&mut second, 2)).and(a.fill(&mut out, 0)).unwrap();
    let mut x = a.zeros::<u32>(2).unwrap();
    let graph = a.capture(|a| a.copy(&first, &mut x).and(a.copy(&x, &mut out))).unwrap();
    let [inward, outward] = Vec::from_iter(graph.nodes()).try_into().unwrap();
    let mut step = graph.instantiate().unwrap();
    step.set_copy(inward, &second, &mut x).and(step.set_copy(outward, &x, &mut other_out)).unwrap();
    a.replay(&mut step).unwrap();
    assert_eq!([other_out.read().unwrap()[1], out.read().unwrap()[1]], [2, 0]);
}

on_fake_and_gpu!(a_built_copy_can_be_updated_by_a_captured_one_and_then_replaced);
fn a_built_copy_can_be_updated_by_a_captured_one_and_then_replaced(Rig { device, a, .. }: &Rig) {
    let [x, y, z, mut out] = [1, 2, 3, 0_u32].map(|value| a.upload(&[value]).unwrap());
    let mut built = Graph::new(device).unwrap();
    let copy = built.add_copy(&[], &x, &mut out).unwrap();
    let mut step = built.instantiate().unwrap();
    step.update(&a.capture(|a| a.copy(&y, &mut out)).unwrap()).and(a.replay(&mut step)).unwrap();
    assert_eq!(a.download(&out).unwrap(), [2]);
    step.set_copy(copy, &z, &mut out).and(a.replay(&mut step)).unwrap();
    assert_eq!(a.download(&out).unwrap(), [3]);
}

on_fake_and_gpu!(a_replaced_host_function_serves_the_queued_replays);
fn a_replaced_host_function_serves_the_queued_replays(rig: &Rig) {
    let calls = Arc::new(Mutex::new(Vec::new()));
    let note = |number: u32| {
        let calls = Arc::clone(&calls);
        move || calls.lock().unwrap().push(number)
    };
    let (graph, host) =
        rig.a.capture_returning(|a| a.capture_node(|a| a.launch_host(note(0)))).unwrap();
    let mut step = graph.instantiate().unwrap();
    drop(graph);
    rig.stall(&rig.a);
    for number in 1..=4 {
        rig.a.replay(&mut step).unwrap();
        step.set_host(host, note(number)).unwrap();
    }
    rig.b.replay(&mut step).and(rig.b.synchronize()).unwrap();
    assert_eq!(*calls.lock().unwrap(), [0, 1, 2, 3, 4]);
}

on_fake_and_gpu!(a_copy_between_transfers_that_may_have_traded_nodes_is_not_changed);
fn a_copy_between_transfers_that_may_have_traded_nodes_is_not_changed(Rig { a, .. }: &Rig) {
    // A fill with a long value is several nodes, and how many is not known.
    let [mut x, mut y] = [(); 2].map(|()| a.zeros::<u64>(4).unwrap());
    let mut capture = || {
        let work = |a: &cuda_core::Stream| {
            a.fill(&mut x, 1)?;
            a.copy(&x, &mut y)?;
            a.fill(&mut x, 2)
        };
        a.capture(work).unwrap()
    };
    let (first, second) = (capture(), capture());
    let (mut step, copy) = (first.instantiate().unwrap(), first.nodes().nth(1).unwrap());
    step.set_copy(copy, &x, &mut y).unwrap();
    step.update(&second).unwrap();
    let error = refusal(step.set_copy(copy, &x, &mut y));
    assert!(error.starts_with("since its last update, the graph's copies and fills"), "{error}");
}

#[test]
fn changing_every_node_of_a_long_graph_takes_one_change_each() {
    run(Config::cuda(13, 0), |fake| {
        let Rig { device, a, .. } = &Rig::new();
        let [mut x, mut y] =
            [(); 2].map(|()| Vec::from_iter((0..2000).map(|_| a.alloc::<u32>(1).unwrap())));
        let mut graph = Graph::new(device).unwrap();
        x.iter_mut().for_each(|x| _ = graph.add_fill(&[], x, 0).unwrap());
        let mut step = graph.instantiate().unwrap();
        let calls = fake.calls_of(|| {
            for (index, (node, y)) in graph.nodes().zip(&mut y).enumerate() {
                step.set_fill(node, y, index as u32).unwrap();
            }
        });
        assert_eq!(calls.iter().filter(|call| call.starts_with("cuGraph")).count(), 2000);
        fake.fail_next("cuGraphExecMemsetNodeSetParams", 1);
        let refused = refusal(step.set_fill(graph.nodes().next_back().unwrap(), &mut x[0], 5));
        assert!(refused.contains("the driver cannot make this change in place"), "{refused}");
        a.replay(&mut step).unwrap();
        assert_eq!(a.download(&y[1999]).unwrap(), [1999]);
    });
}
