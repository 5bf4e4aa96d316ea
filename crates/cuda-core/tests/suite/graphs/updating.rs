//! Changing a graph that is instantiated.

use cuda_core::{LaunchConfig, Node};

use super::*;

fn a_whole_graph_is_updated_and_its_new_buffers_are_ordered(rig: &Rig) {
    let [x, mut y, mut other, mut z] = words(&rig.a, [1, 0, 2, 0]);
    let slow_copy = |from: &Word, to: &mut Word| {
        let graph = rig.a.capture(|stream| {
            rig.stall(stream);
            stream.copy(from, to)
        });
        graph.unwrap()
    };
    let mut instance = slow_copy(&x, &mut y).instantiate().unwrap();
    rig.b.replay(&mut instance).unwrap();
    instance.update(&slow_copy(&other, &mut z)).unwrap();
    drop(x);
    let _reused = words(&rig.a, [9]);
    let shorter = rig.a.capture(|stream| stream.fill(&mut z, 5)).unwrap();
    assert!(
        refusal(instance.update(&shorter))
            .ends_with("it has other nodes or edges; instantiate the new graph")
    );
    rig.b.replay(&mut instance).unwrap();
    rig.c.fill(&mut other, 3).unwrap();
    assert_eq!([&z, &y].map(|word| value(&rig.a, word)), [2, 1]);
}
on_fake_and_gpu!(a_whole_graph_is_updated_and_its_new_buffers_are_ordered);

fn captured_add(rig: &Rig, x: &Word, y: &mut Word) -> (Graph, Node) {
    let captured = rig.a.capture_returning(|stream| {
        assert!(refusal(stream.captured_launch()).contains("is not a launch"));
        rig.stall(stream);
        assert!(refusal(stream.fork()?.captured_launch()).contains("is not a launch"));
        // SAFETY: a grid with no blocks does nothing.
        unsafe { stream.launch(&rig.add, LaunchConfig::for_len(0), (0_u64, 0_u64, 0_u64, 0)) }?;
        assert!(refusal(stream.captured_launch()).contains("is not a launch"));
        add(rig, stream, x, y, 1).and(stream.captured_launch())
    });
    captured.unwrap()
}

fn one_launch_gets_new_arguments(rig: &Rig) -> [u32; 2] {
    let [x, mut y, mut other, mut z] = words(&rig.a, [1, 0, 10, 0]);
    let ((first, node), (second, twin)) =
        (captured_add(rig, &x, &mut y), captured_add(rig, &x, &mut y));
    let mut instance = first.instantiate().unwrap();
    drop(first);
    assert_eq!(refusal(instance.set_enabled(twin, true)), "the node is not one of this graph's");
    instance.update(&second).unwrap();
    // SAFETY: the kernel reads one element of each input, and writes one of the sum.
    unsafe {
        instance.set_kernel(node, &rig.add, one_thread(), (&x, &x, &mut y, 5)).unwrap();
        rig.b.replay(&mut instance).unwrap();
        instance.set_kernel(twin, &rig.add, one_thread(), (&other, &x, &mut z, 6)).unwrap();
        let mut refused =
            |config| refusal(instance.set_kernel(node, &rig.add, config, (&x, &x, &mut y, 7)));
        assert!(refused(one_thread().priority(-1)).contains("cannot change"));
        assert!(refused(LaunchConfig::for_len(0)).contains("set_enabled"));
        assert!(refused(LaunchConfig::new(1, 2048)).contains("2048"));
    }
    rig.b.replay(&mut instance).unwrap();
    rig.c.fill(&mut other, 0).unwrap();
    [&z, &y].map(|word| value(&rig.a, word))
}

#[test]
fn one_launch_gets_new_arguments_on_fake() {
    run_each(every_driver(), |fake| {
        one_launch_gets_new_arguments(&Rig::new());
        let extras =
            fake.launches().into_iter().filter_map(|launch| Some(launch.arguments.get(3)?[0]));
        assert_eq!(Vec::from_iter(extras), [5, 6]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn one_launch_gets_new_arguments_on_gpu() {
    assert_eq!(one_launch_gets_new_arguments(&Rig::new()), [17, 7]);
}

fn new_arguments_that_would_race_are_refused(rig: &Rig) {
    let [mut before, mut beside, mut after, x, mut y] = words(&rig.a, [0; 5]);
    let mut graph = Graph::new(&rig.device).unwrap();
    let first = graph.add_fill(&[], &mut before, 1).unwrap();
    graph.add_fill(&[first], &mut beside, 2).unwrap();
    let between = graph.add_empty(&[first]).unwrap();
    // SAFETY: the kernel reads one element of each input, and writes one of the sum.
    unsafe {
        let node =
            graph.add_kernel(&[between], &rig.add, one_thread(), (&x, &x, &mut y, 0)).unwrap();
        let last = graph.add_fill(&[node], &mut after, 3).unwrap();
        let mut instance = graph.instantiate().unwrap();
        let mut read = |node, word| {
            instance.set_kernel(node, &rig.add, one_thread(), (word, &after, &mut y, 0))
        };
        assert!(refusal(read(node, &beside)).contains("would race"));
        assert!(refusal(read(last, &before)).contains("is not a launch"));
        read(node, &before).unwrap();
        rig.a.replay(&mut instance).unwrap();
    }
    assert_eq!(value(&rig.a, &y), u32::from(!fake_driver::is_installed()));
}
on_fake_and_gpu!(new_arguments_that_would_race_are_refused);

fn a_node_is_turned_off_and_on(rig: &Rig) {
    let [mut x, mut y] = words(&rig.a, [1, 0]);
    let mut graph = Graph::new(&rig.device).unwrap();
    let fill = graph.add_fill(&[], &mut x, 2).unwrap();
    let copy = graph.add_copy(&[], &x, &mut y).unwrap();
    let host = graph.add_host(&[], || ()).unwrap();
    let mut instance = graph.instantiate().unwrap();
    assert!(refusal(instance.set_enabled(host, false)).starts_with("only a launch"));
    assert!(
        refusal(instance.set_enabled(graph.add_empty(&[]).unwrap(), false)).contains("not one of")
    );
    for (fills, copies, expected) in
        [(false, true, [1, 1]), (true, false, [2, 1]), (true, true, [2, 2])]
    {
        instance.set_enabled(fill, fills).and(instance.set_enabled(copy, copies)).unwrap();
        rig.a.replay(&mut instance).unwrap();
        assert_eq!([&x, &y].map(|word| value(&rig.a, word)), expected);
    }
}
on_fake_and_gpu!(a_node_is_turned_off_and_on);

fn nodes_are_not_guessed_at_after_an_update_with_hidden_work(rig: &Rig) {
    let [x, mut y] = words(&rig.a, [1, 0]);
    let captured = rig.a.capture_returning(|stream| {
        stream.lend((), |_| ()).and(add(rig, stream, &x, &mut y, 0)).and(stream.captured_launch())
    });
    let (graph, node) = captured.unwrap();
    let mut instance = graph.instantiate().unwrap();
    instance.set_enabled(node, true).and(instance.update(&graph)).unwrap();
    assert!(refusal(instance.set_enabled(node, false)).contains("cannot be told apart"));
}
on_fake_and_gpu!(nodes_are_not_guessed_at_after_an_update_with_hidden_work);

fn an_update_turns_every_node_on(rig: &Rig) {
    let [mut x] = words(&rig.a, [0]);
    let mut graph = Graph::new(&rig.device).unwrap();
    let (fill, mut instance) =
        (graph.add_fill(&[], &mut x, 1).unwrap(), graph.instantiate().unwrap());
    instance.set_enabled(fill, false).unwrap();
    instance.update(&rig.a.capture(|stream| stream.fill(&mut x, 2)).unwrap()).unwrap();
    rig.a.replay(&mut instance).unwrap();
    assert_eq!(value(&rig.a, &x), 2);
}
on_fake_and_gpu!(an_update_turns_every_node_on);

fn a_launch_that_starts_early_stays_one_that_is_ready_to(rig: &Rig) {
    let [x, mut y] = words(&rig.a, [1, 0]);
    let mut pair = |config| {
        let captured = rig.a.capture_returning(|stream| -> Result<_> {
            let first = add(rig, stream, &x, &mut y, 0).and(stream.captured_launch())?;
            // SAFETY: the graph is never replayed.
            unsafe { stream.launch(&rig.add, config, (&x, &x, &mut y, 1)) }?;
            let second = stream.captured_launch()?;
            add(rig, stream, &x, &mut y, 2).map(|()| [first, second])
        });
        captured.unwrap()
    };
    // SAFETY: as above.
    let early = unsafe { one_thread().programmatic_dependency() };
    let ((graph, nodes), (plain, _)) = (pair(early), pair(one_thread()));
    let mut instance = graph.instantiate().unwrap();
    let refusals = [
        instance.update(&plain),
        instance.set_enabled(nodes[0], false),
        instance.set_enabled(nodes[1], false),
    ];
    assert_eq!(
        refusals.map(|outcome| refusal(outcome).contains("programmatic dependency")),
        [true; 3]
    );
    // SAFETY: as above.
    let mut set =
        |config| unsafe { instance.set_kernel(nodes[1], &rig.add, config, (&x, &x, &mut y, 3)) };
    assert!(refusal(set(one_thread())).contains("cannot change"));
    set(early).and(instance.update(&graph)).unwrap();
}
on_fake_and_gpu!(a_launch_that_starts_early_stays_one_that_is_ready_to);
