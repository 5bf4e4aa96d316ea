//! Graphs built node by node.

use std::sync::mpsc;

use cuda_core::{Device, ErrorKind, LaunchConfig};

use super::*;

fn every_kind_of_node_runs_after_its_edges_and_its_buffers(rig: &Rig) {
    let [mut x, mut y, mut z] = words(&rig.a, [0; 3]);
    let (sender, heard) = mpsc::channel();
    let child = rig.a.capture(|stream| stream.copy(&y, &mut z)).unwrap();
    let mut graph = Graph::new(&rig.device).unwrap();
    let waited = graph.add_wait(&[], &rig.c.record().unwrap()).unwrap();
    graph.add_fill(&[], &mut x, 0x0102_0304).unwrap();
    let copied = graph.add_copy(&[waited], &x, &mut y).unwrap();
    graph.add_child(&[], &child).unwrap();
    // SAFETY: the kernel reads one element of each input, and writes one of the sum.
    let added =
        unsafe { graph.add_kernel(&[], &rig.add, one_thread(), (&z, &z, &mut x, 1)) }.unwrap();
    let both = graph.add_empty(&[copied, added, added]).unwrap();
    let told = graph.add_host(&[both], move || sender.send(()).unwrap()).unwrap();
    let (_, event) = graph.add_record(&[told]).unwrap();
    drop(child);
    assert_eq!(edges(&graph), [(0, 2), (1, 2), (1, 4), (2, 3), (3, 4), (4, 5), (5, 6), (6, 7)]);
    let mut instance = graph.instantiate().unwrap();
    rig.stall(&rig.b);
    rig.b.replay(&mut instance).unwrap();
    event.synchronize().unwrap();
    assert_eq!(heard.try_iter().count(), 1);
    let sum = if fake_driver::is_installed() { 0x0102_0304 } else { 0x0204_0609 };
    assert_eq!([&x, &y, &z].map(|word| value(&rig.a, word)), [sum, 0x0102_0304, 0x0102_0304]);
}
on_fake_and_gpu!(every_kind_of_node_runs_after_its_edges_and_its_buffers);

fn readers_run_side_by_side_and_a_writer_follows_them_all(rig: &Rig) {
    let [mut x, mut y, mut z] = words(&rig.a, [1, 0, 0]);
    let mut graph = Graph::new(&rig.device).unwrap();
    graph.add_copy(&[], &x, &mut y).unwrap();
    graph.add_copy(&[], &x, &mut z).unwrap();
    graph.add_fill(&[], &mut x, 2).unwrap();
    assert_eq!(edges(&graph), [(0, 2), (1, 2)]);
    run_once(&rig.a, &graph);
    assert_eq!([&x, &y, &z].map(|word| value(&rig.a, word)), [2, 1, 1]);
}
on_fake_and_gpu!(readers_run_side_by_side_and_a_writer_follows_them_all);

fn any_value_and_any_length_can_be_filled_and_copied(rig: &Rig) {
    let (mut wide, mut narrow) =
        (rig.a.zeros::<[u16; 3]>(5).unwrap(), rig.a.zeros::<u16>(4).unwrap());
    let (mut pinned, mut none) = (rig.a.alloc_pinned(4).unwrap(), rig.a.zeros::<u16>(0).unwrap());
    let mut graph = Graph::new(&rig.device).unwrap();
    run_once(&rig.a, &graph);
    graph.add_fill(&[], &mut wide, [1, 2, 3]).unwrap();
    graph.add_fill(&[], narrow.slice_mut(1..).unwrap(), 0x0102).unwrap();
    graph.add_copy(&[], &narrow, &mut pinned).unwrap();
    graph.add_fill(&[], &mut none, 1).unwrap();
    graph.add_copy(&[], narrow.slice(..0).unwrap(), &mut none).unwrap();
    graph.add_child(&[], &rig.a.capture(|_| Ok(())).unwrap()).unwrap();
    // SAFETY: a grid with no blocks does nothing.
    unsafe { graph.add_kernel(&[], &rig.add, LaunchConfig::for_len(0), (0_u64, 0_u64, 0_u64, 0)) }
        .unwrap();
    run_once(&rig.a, &graph);
    assert_eq!(rig.a.download(&wide).unwrap(), [[1, 2, 3]; 5]);
    assert_eq!(*pinned.read().unwrap(), [0, 0x0102, 0x0102, 0x0102]);
}
on_fake_and_gpu!(any_value_and_any_length_can_be_filled_and_copied);

fn a_refused_node_leaves_the_graph_as_it_was(rig: &Rig) {
    let [x, mut y] = words(&rig.a, [1, 0]);
    let (mut graph, mut other) =
        (Graph::new(&rig.device).unwrap(), Graph::new(&rig.device).unwrap());
    let stranger = other.add_empty(&[]).unwrap();
    assert_eq!(refusal(graph.add_empty(&[stranger])), "the node is not one of this graph's");
    let too_short = graph.add_copy(&[], &x, y.slice_mut(..0).unwrap());
    assert!(refusal(too_short).starts_with("cannot copy 1 elements into 0"));
    // SAFETY: no device takes such a block.
    let too_wide =
        unsafe { graph.add_kernel(&[], &rig.add, LaunchConfig::new(1, 2048), (&x, &x, &mut y, 0)) };
    assert!(refusal(too_wide).contains("2048"));
    assert!(
        refusal(graph.write_dot("no such folder/graph.dot")).starts_with("cannot write no such")
    );
    graph.add_copy(&[], &x, &mut y).unwrap();
    assert_eq!(edges(&graph), []);
    run_once(&rig.a, &graph);
    assert_eq!(value(&rig.a, &y), 1);
}
on_fake_and_gpu!(a_refused_node_leaves_the_graph_as_it_was);

fn a_node_has_its_launchs_options(rig: &Rig) {
    let [x, mut y] = words(&rig.a, [1, 0]);
    let mut graph = Graph::new(&rig.device).unwrap();
    let config = LaunchConfig::new(2, 1).blocks_per_cluster(2).priority(-1);
    // SAFETY: both blocks write the same sum, and neither starts early, as nothing comes before.
    unsafe {
        graph.add_kernel(&[], &rig.add, config.programmatic_dependency(), (&x, &x, &mut y, 1))
    }
    .unwrap();
    run_once(&rig.a, &graph);
    assert_eq!(value(&rig.a, &y), if fake_driver::is_installed() { 0 } else { 3 });
}

#[test]
fn a_node_has_its_launchs_options_on_fake() {
    run_each(drivers(), |fake| {
        a_node_has_its_launchs_options(&Rig::new());
        assert_eq!(fake.launches()[0].options, [(4, [2, 1, 1]), (8, [-1, 0, 0])]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_node_has_its_launchs_options_on_gpu() {
    a_node_has_its_launchs_options(&Rig::new());
}

#[test]
fn a_graph_that_may_have_a_part_of_a_node_is_never_run() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let (mut graph, [mut x]) = (Graph::new(&rig.device).unwrap(), words(&rig.a, [0]));
        fake.misreport_next("cuGraphAddMemsetNode", 999);
        error_of(graph.add_fill(&[], &mut x, 1), ErrorKind::Other);
        assert!(
            error_of(graph.instantiate(), ErrorKind::Other).to_string().ends_with("make it again")
        );
    });
}

#[test]
fn what_is_of_another_device_is_refused() {
    run_each(with_devices(2), |_| {
        let (here, there) = (Rig::on(0), Rig::on(1));
        let (mut graph, [mut x]) = (Graph::new(&here.device).unwrap(), words(&there.a, [0]));
        let other = Graph::new(&Device::new(1).unwrap()).unwrap();
        let mut instance = graph.instantiate().unwrap();
        let refusals = [
            graph.add_fill(&[], &mut x, 1).map(drop),
            here.a.capture(|stream| stream.fill(&mut x, 1)).map(drop),
            graph.add_child(&[], &other).map(drop),
            there.a.replay(&mut instance),
            instance.update(&other),
        ];
        for text in refusals.map(refusal) {
            assert!(text.contains("device 0") && text.contains("device 1"), "{text}");
        }
    });
}
