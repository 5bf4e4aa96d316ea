//! `if`, `while` and `switch` nodes. The fake runs each body once, so results need a GPU.

use cuda_core::{ErrorKind, LaunchConfig, Module, Program};

use super::*;

fn setting(rig: &Rig, word: &mut Word, value: u32) -> Graph {
    rig.a.capture(|stream| stream.fill(word, value)).unwrap()
}

/// Whether the driver predates `switch` nodes, and says so.
fn lacks_switch(rig: &Rig) -> bool {
    is_too_old((12, 8), || {
        let [choice, mut x] = words(&rig.a, [0; 2]);
        Graph::new(&rig.device)?.add_switch(&[], &choice, &[&setting(rig, &mut x, 1)])
    })
}

#[test]
fn each_driver_takes_the_nodes_that_it_has_and_orders_their_bodies() {
    run_each(every_driver(), |fake| {
        let (rig, version) = (Rig::new(), fake.config().version);
        let [mut flag, mut x, mut y] = words(&rig.a, [1, 0, 0]);
        let (body, mut graph) = (setting(&rig, &mut x, 5), Graph::new(&rig.device).unwrap());
        let outcomes = [
            (graph.add_if(&[], &flag, &body, None), (12, 3)),
            (graph.add_while(&[], &flag, &body), (12, 3)),
            (graph.add_if(&[], &flag, &body, Some(&body)), (12, 8)),
            (graph.add_switch(&[], &flag, &[&body]), (12, 8)),
        ];
        for (outcome, since) in outcomes {
            let expected = (version < since).then_some(ErrorKind::Unsupported);
            assert_eq!(outcome.err().map(|error| error.kind()), expected);
        }
        let mut outer = Graph::new(&rig.device).unwrap();
        outer.add_child(&[], &graph).and(outer.add_copy(&[], &x, &mut y)).unwrap();
        drop((body, graph, x));
        run_once(&rig.b, &outer);
        rig.c.fill(&mut flag, 0).unwrap();
        assert_eq!(value(&rig.a, &y), if version < (12, 3) { 0 } else { 5 });
    });
}

#[test]
fn what_a_body_or_a_condition_cannot_be_is_refused() {
    run_each(drivers(), |_| {
        let rig = Rig::new();
        let ([flag], pair) = (words(&rig.a, [1]), rig.a.zeros::<u32>(2).unwrap());
        let (mut graph, mut body) =
            (Graph::new(&rig.device).unwrap(), rig.a.capture(|_| Ok(())).unwrap());
        assert!(
            refusal(graph.add_while(&[], &pair, &body))
                .starts_with("a condition is one element, not 2")
        );
        let on_host = rig.a.capture(|stream| stream.launch_host(|| ())).unwrap();
        assert!(refusal(graph.add_while(&[], &flag, &on_host)).contains("host or event nodes"));
        body.add_if(&[], &flag, &graph, None).unwrap();
        assert!(refusal(graph.add_while(&[], &flag, &body)).contains("start with `Graph::new`"));
        assert_eq!(edges(&graph), []);
        graph.instantiate().unwrap();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn if_and_switch_choose_anew_at_each_replay_on_gpu() {
    let rig = Rig::new();
    if lacks_switch(&rig) {
        return;
    }
    let [mut choice, mut x, mut y, mut z] = words(&rig.a, [0; 4]);
    let mut graph = Graph::new(&rig.device).unwrap();
    graph.add_if(&[], &choice, &setting(&rig, &mut x, 1), None).unwrap();
    graph.add_if(&[], &choice, &setting(&rig, &mut y, 2), Some(&setting(&rig, &mut y, 3))).unwrap();
    let bodies = [10, 11, 12].map(|value| setting(&rig, &mut z, value));
    graph.add_switch(&[], &choice, &bodies.each_ref()).unwrap();
    let mut instance = graph.instantiate().unwrap();
    assert!(graph.instantiate().unwrap_err().to_string().ends_with("one instance at a time"));
    for (chosen, expected) in [(2, [1, 2, 12]), (0, [0, 3, 10]), (3, [1, 2, 0])] {
        [&mut x, &mut y, &mut z].into_iter().for_each(|word| rig.b.fill(word, 0).unwrap());
        rig.c.fill(&mut choice, chosen).unwrap();
        rig.a.replay(&mut instance).unwrap();
        assert_eq!([&x, &y, &z].map(|word| value(&rig.b, word)), expected);
    }
}

fn collatz_steps(rig: &Rig) -> Module {
    const SOURCE: &str = "#define STEP(name) extern \"C\" __global__ void name(unsigned* n, unsigned* parity, unsigned* again, unsigned* steps)
        STEP(halve) { *n /= 2; }
        STEP(triple) { *n = 3 * *n + 1; }
        STEP(count) { *parity = *n % 2; *again = *n != 1; ++*steps; }";
    Program::new(SOURCE).load(&rig.device).unwrap()
}

/// Counts the steps of a Collatz sequence: a `switch` inside a `while`.
fn collatz(rig: &Rig, module: &Module, start: u32) -> (Graph, Word) {
    let [mut n, mut parity, mut again, mut steps] = words(&rig.a, [start, start % 2, 1, 0]);
    let mut step = |name| {
        let (kernel, args) =
            (module.kernel(name).unwrap(), (&mut n, &mut parity, &mut again, &mut steps));
        // SAFETY: each kernel uses one element of each.
        rig.a.capture(|stream| unsafe { stream.launch(&kernel, one_thread(), args) }).unwrap()
    };
    let (halve, triple, count) = (step("halve"), step("triple"), step("count"));
    let [mut round, mut graph] = [(); 2].map(|()| Graph::new(&rig.device).unwrap());
    round.add_switch(&[], &parity, &[&halve, &triple]).and(round.add_child(&[], &count)).unwrap();
    graph.add_while(&[], &again, &round).unwrap();
    (graph, steps)
}

#[test]
#[ignore = "needs a GPU"]
fn conditionals_nest_update_and_may_be_dropped_while_queued_on_gpu() {
    let rig = Rig::new();
    if lacks_switch(&rig) {
        return;
    }
    let module = collatz_steps(&rig);
    let (graph, first) = collatz(&rig, &module, 27);
    let mut instance = graph.instantiate().unwrap();
    drop(graph);
    rig.b.replay(&mut instance).unwrap();
    let (graph, second) = collatz(&rig, &module, 97);
    instance.update(&graph).unwrap();
    drop(graph);
    rig.stall(&rig.b);
    rig.b.replay(&mut instance).unwrap();
    drop(instance);
    assert_eq!([&first, &second].map(|steps| value(&rig.a, steps)), [111, 118]);
}

#[test]
#[ignore = "needs a GPU"]
fn an_update_leaves_a_queued_replay_of_conditionals_alone_on_gpu() {
    let rig = Rig::new();
    if lacks_switch(&rig) {
        return;
    }
    let module = collatz_steps(&rig);
    let ((graph, first), (other, second)) =
        (collatz(&rig, &module, 27), collatz(&rig, &module, 97));
    let mut instance = graph.instantiate().unwrap();
    rig.stall(&rig.b);
    rig.b.replay(&mut instance).unwrap();
    instance.update(&other).unwrap();
    assert_eq!([&first, &second].map(|steps| value(&rig.a, steps)), [111, 0]);
    rig.b.replay(&mut instance).unwrap();
    assert_eq!([&first, &second].map(|steps| value(&rig.a, steps)), [111, 118]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_queued_replay_of_conditionals_outlives_its_instance_on_gpu() {
    let rig = Rig::new();
    if lacks_switch(&rig) {
        return;
    }
    let module = collatz_steps(&rig);
    let (graph, steps) = collatz(&rig, &module, 27);
    let mut instance = graph.instantiate().unwrap();
    rig.stall(&rig.b);
    rig.b.replay(&mut instance).unwrap();
    drop((graph, instance));
    assert_eq!(value(&rig.a, &steps), 111);
}

#[test]
#[ignore = "needs a GPU"]
fn a_while_node_iterates_a_solver_to_convergence_on_gpu() {
    /// Jacobi's method for `4 x[i] - x[i - 1] - x[i + 1] = b[i]`, rounded as the host rounds.
    const SOURCE: &str = r#"extern "C" __global__ void sweep(const double* b, const double* x, double* next, unsigned* again, unsigned* sweeps) {
        int i = threadIdx.x;
        next[i] = (b[i] + (i ? x[i - 1] : 0) + (i < 255 ? x[i + 1] : 0)) / 4;
        if (fabs(next[i] - x[i]) > 1e-12) atomicOr(again, 1);
        if (i == 0) ++*sweeps;
    }"#;
    let b: Vec<f64> = (0..256).map(|i| f64::from(i % 7)).collect();
    let (mut expected, mut rounds) = (vec![0.0_f64; 256], 0);
    loop {
        let at = |i: usize| expected.get(i).copied().unwrap_or(0.0);
        let next: Vec<_> =
            (0..256).map(|i: usize| (b[i] + at(i.wrapping_sub(1)) + at(i + 1)) / 4.0).collect();
        let moved = next.iter().zip(&expected).any(|(new, old)| (new - old).abs() > 1e-12);
        (expected, rounds) = (next, rounds + 1);
        if !moved {
            break;
        }
    }

    let Rig { device, a, .. } = &Rig::new();
    let sweep = Program::new(SOURCE).load(device).unwrap().kernel("sweep").unwrap();
    let (b, mut x, [mut again, mut sweeps]) =
        (a.upload(&b).unwrap(), a.zeros::<f64>(256).unwrap(), words(a, [0, 0]));
    let round = a.capture(|stream| {
        let mut next = stream.alloc::<f64>(256)?;
        stream.fill(&mut again, 0)?;
        // SAFETY: the kernel uses 256 elements of each vector, and one of each counter.
        unsafe {
            stream.launch(
                &sweep,
                LaunchConfig::new(1, 256),
                (&b, &x, &mut next, &mut again, &mut sweeps),
            )
        }?;
        stream.copy(&next, &mut x)
    });
    let mut solve = Graph::new(device).unwrap();
    let round = round.unwrap();
    if is_too_old((12, 3), || solve.add_while(&[], &again, &round)) {
        return;
    }
    solve.add_fill(&[], &mut again, 1).and(solve.add_while(&[], &again, &round)).unwrap();
    run_once(a, &solve);
    assert_eq!((value(a, &sweeps), a.download(&x).unwrap()), (rounds, expected));
}
