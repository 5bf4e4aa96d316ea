//! Graphs beside many readers, many other graphs and many changes.

use cuda_core::{Graph, GraphExec, Node};

use crate::harness::heap::allocations_of;
use crate::harness::*;

test!(a_graph_and_the_threads_that_download_its_output_all_go_on: fake, gpu);
fn a_graph_and_the_threads_that_download_its_output_all_go_on(server: &Server) {
    const TURNS: usize = 50;
    let a = &server.a;
    let mut x = a.upload(&[2_u32; 4]).unwrap();
    let graph = a.capture(|stream| stream.fill(&mut x, 1).and(stream.fill(&mut x, 2)));
    let mut step = graph.unwrap().instantiate().unwrap();
    let streams = [(); 8].map(|()| server.device.stream().unwrap());
    let download = |reader: usize| {
        let mut found = [0; 4];
        streams[reader].download_into(&x, &mut found).unwrap();
        assert_eq!(found, [2; 4]);
    };
    beside_loops(streams.len(), download, |fewest_downloads| {
        while fewest_downloads() == 0 {
            std::thread::yield_now();
        }
        let (mut replays, enough) = (0, fewest_downloads() + TURNS);
        while replays < TURNS || fewest_downloads() < enough {
            a.replay(&mut step).and(a.synchronize()).unwrap();
            replays += 1;
        }
    });
}

fn idle_graphs(server: &Server, count: usize, x: &mut Word) -> Vec<GraphExec> {
    let mut graph = Graph::new(&server.device).unwrap();
    graph.add_fill(&[], x, 5).unwrap();
    (0..count).map(|_| graph.instantiate().unwrap()).collect()
}

test!(idle_graphs_add_no_call_to_a_launch_on_their_buffer: fake);
fn idle_graphs_add_no_call_to_a_launch_on_their_buffer(server: &Server) {
    let (a, input, mut x) = (&server.a, word(&server.a, 1), word(&server.a, 0));
    let cost_of_a_launch = |x: &mut Word| {
        server.double(a, &input, x);
        a.synchronize().unwrap();
        let mut allocations = 0;
        let launch = || allocations = allocations_of(|| server.double(a, &input, x));
        (server.fake().calls_of(launch), allocations)
    };
    // Now and then a launch allocates, with graphs or without.
    let least_cost = |x: &mut Word| (0..8).map(|_| cost_of_a_launch(x)).min_by_key(|cost| cost.1);
    let with_none = least_cost(&mut x);
    let _graphs = idle_graphs(server, 10_000, &mut x);
    assert_eq!(least_cost(&mut x), with_none);
}

test!(any_of_many_idle_graphs_takes_its_turn_between_launches: fake, gpu);
fn any_of_many_idle_graphs_takes_its_turn_between_launches(server: &Server) {
    let Rig { a, b, c, .. } = &**server;
    let (mut x, mut y) = (word(a, 0), word(a, 0));
    for graph in idle_graphs(server, 1000, &mut x).iter_mut().step_by(333) {
        server.stall(a);
        server.double(a, &word(a, 1), &mut x);
        b.replay(graph).unwrap();
        server.double(c, &x, &mut y);
        server.assert_computed(a, &y, 10);
    }
}

/// Gives each of a line of kernels a new output, within `measure`, and checks a replay.
fn change_every_node(server: &Server, count: u32, measure: impl FnOnce(&mut dyn FnMut())) {
    let (a, kernel) = (&server.a, &server.add);
    let (zero, mut first_output) = (word(a, 0), word(a, 0));
    let (mut graph, mut nodes) = (Graph::new(&server.device).unwrap(), Vec::<Node>::new());
    for _ in 0..count {
        let (after, args) = (nodes.last().copied(), (&zero, &zero, &mut first_output, 1_u32));
        // SAFETY: the kernel reads one element of each input, and writes one of the output.
        let node = unsafe { graph.add_kernel(after.as_slice(), kernel, one_thread(), args) };
        nodes.push(node.unwrap());
    }
    let mut instance = graph.instantiate().unwrap();
    let mut outputs = Vec::from_iter((0..count).map(|_| a.alloc::<u32>(1).unwrap()));
    measure(&mut || {
        for ((node, output), index) in nodes.iter().zip(&mut outputs).zip(0_u32..) {
            let args = (&zero, &zero, output, index);
            // SAFETY: as above.
            unsafe { instance.set_kernel(*node, kernel, one_thread(), args) }.unwrap();
        }
    });
    server.b.replay(&mut instance).unwrap();
    for index in [0, count / 2, count - 1] {
        server.assert_computed(a, &outputs[index as usize], index);
    }
    assert_eq!(value(a, &first_output), 0);
}

test!(changing_every_node_of_a_graph_takes_calls_and_allocations_in_proportion: fake);
fn changing_every_node_of_a_graph_takes_calls_and_allocations_in_proportion(server: &Server) {
    let [few, many] = [300, 3000].map(|count| {
        let (mut calls, mut allocations) = (0, 0);
        change_every_node(server, count, |change| {
            calls = server.fake().calls_of(|| allocations = allocations_of(change)).len();
        });
        (calls, allocations)
    });
    assert_eq!(many.0, 10 * few.0);
    assert!(many.1 <= 11 * few.1, "{many:?} against {few:?}");
}

test!(every_node_of_a_long_graph_gets_a_new_buffer: gpu);
fn every_node_of_a_long_graph_gets_a_new_buffer(server: &Server) {
    change_every_node(server, 3000, |change| change());
}
