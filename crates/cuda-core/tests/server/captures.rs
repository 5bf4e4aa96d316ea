//! Captures of the stream that a program stores, other libraries' captures, and what a graph refuses.

use std::ptr;

use cuda_core::{Ability, ArrayShape, ErrorKind, Graph, Image, Result, Stream};

use crate::harness::*;

fn replay(stream: &Stream, graph: &Graph) {
    stream.replay(&mut graph.instantiate().unwrap()).unwrap();
}

test!(a_closure_that_uses_the_stored_stream_is_recorded_in_the_graph: fake, gpu);
fn a_closure_that_uses_the_stored_stream_is_recorded_in_the_graph(server: &Server) {
    let (a, mut x) = (&server.a, word(&server.a, 0));
    let graph = a.capture(|_| a.fill(&mut x, 7)).unwrap();
    assert_eq!((graph.nodes().len(), value(a, &x)), (1, 0));
    replay(a, &graph);
    assert_eq!(value(a, &x), 7);
}

test!(a_guard_records_a_graph_from_the_stream_its_clone_and_its_own_in_order: fake, gpu);
fn a_guard_records_a_graph_from_the_stream_its_clone_and_its_own_in_order(server: &Server) {
    let (a, clone) = (&server.a, server.a.clone());
    let [mut x, mut y, mut z] = [0; 3].map(|zero| word(a, zero));
    let capture = a.begin_capture().unwrap();
    assert_eq!([a, &clone, &server.b].map(Stream::is_capturing), [true, true, false]);
    a.fill(&mut x, 7).unwrap();
    clone.copy(&x, &mut y).unwrap();
    capture.stream().copy(&y, &mut z).unwrap();
    let graph = capture.finish().unwrap();
    assert_eq!((graph.nodes().len(), [&x, &y, &z].map(|it| value(a, it))), (3, [0; 3]));
    replay(&server.b, &graph);
    assert_eq!([&x, &y, &z].map(|it| value(&clone, it)), [7; 3]);
}

test!(a_dropped_guard_ends_the_capture_with_no_graph: fake, gpu);
fn a_dropped_guard_ends_the_capture_with_no_graph(server: &Server) {
    let (a, mut x) = (&server.a, word(&server.a, 0));
    let capture = a.begin_capture().unwrap();
    a.fill(&mut x, 7).unwrap();
    drop(capture);
    assert_eq!((a.is_capturing(), value(a, &x)), (false, 0));
    assert_eq!(server.fake.as_ref().map_or(0, |fake| fake.live().graphs), 0);
    a.fill(&mut x, 8).and(server.device.synchronize()).unwrap();
    assert_eq!(value(a, &x), 8);
    replay(a, &a.capture(|_| a.fill(&mut x, 9)).unwrap());
    assert_eq!(value(a, &x), 9);
}

test!(another_threads_work_on_the_stream_runs_and_stays_out_of_the_graph: fake, gpu);
fn another_threads_work_on_the_stream_runs_and_stays_out_of_the_graph(server: &Server) {
    let a = &server.a;
    let (mut ours, mut theirs) = (word(a, 0), word(a, 0));
    let capture = a.begin_capture().unwrap();
    a.fill(&mut ours, 7).unwrap();
    on_another_thread(|| {
        a.copy(&word(a, 3), &mut theirs).and(a.synchronize()).unwrap();
        assert_eq!((a.is_capturing(), value(a, &theirs)), (false, 3));
    });
    let graph = capture.finish().unwrap();
    a.fill(&mut theirs, 4).unwrap();
    replay(a, &graph);
    assert_eq!((graph.nodes().len(), value(a, &ours), value(a, &theirs)), (1, 7, 4));
}

/// Runs `work` during a capture that this thread makes by raw calls, and checks that capture.
fn during_foreign_capture(mode: raw::CUstreamCaptureMode, work: impl FnOnce()) {
    const NON_BLOCKING: u32 = 1;
    let (mut stream, mut graph) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: each result is writable, and each handle is used between its creation and its end.
    unsafe {
        assert_eq!(raw::cuStreamCreate(&mut stream, NON_BLOCKING).0, 0);
        assert_eq!(raw::cuStreamBeginCapture(stream, mode).0, 0);
        work();
        assert_eq!(raw::cuStreamEndCapture(stream, &mut graph).0, 0, "{mode:?}");
        assert_eq!((raw::cuGraphDestroy(graph).0, raw::cuStreamDestroy(stream).0), (0, 0));
    }
}

test!(another_librarys_graph_survives_our_allocations_copies_and_drops: fake, gpu);
fn another_librarys_graph_survives_our_allocations_copies_and_drops(server: &Server) {
    use raw::CUstreamCaptureMode as Mode;
    let Rig { a, b, device, .. } = &**server;
    make_current(0);
    for mode in [
        Mode::CU_STREAM_CAPTURE_MODE_GLOBAL,
        Mode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        Mode::CU_STREAM_CAPTURE_MODE_RELAXED,
    ] {
        for is_same_thread in [true, false] {
            let kernel = Image::from_ptx(PTX).unwrap().load(device).unwrap().kernel("add").unwrap();
            let work = || {
                let values = Vec::from_iter(0..100_000_u32);
                let x = a.upload(&values).unwrap();
                let mut pinned = a.alloc_pinned::<u32>(x.len()).unwrap();
                let mut managed = a.alloc_managed::<u32>(x.len()).unwrap();
                b.copy(&x, &mut pinned).and(a.copy(&pinned, &mut managed)).unwrap();
                assert!(b.download(&x).unwrap() == values && *managed.read().unwrap() == values);
                let array = a.alloc_array::<u32>(ArrayShape::Line(4)).unwrap();
                drop((x, pinned, managed, array, kernel));
                server.trim();
            };
            during_foreign_capture(mode, || match is_same_thread {
                true => work(),
                false => on_another_thread(work),
            });
        }
    }
}

#[test]
fn a_graph_copies_between_devices_once_it_has_access_and_says_so_before() {
    run_each(server_drivers().map(|config| Config { devices: 2, ..config }), |_| {
        let [own, peer] = [0, 1].map(Rig::on);
        let (theirs, mut ours) = (word(&peer.a, 7), word(&own.a, 0));
        assert_eq!(
            refusal(own.a.capture(|stream| stream.copy(&theirs, &mut ours))),
            "a capture cannot record a copy from or to memory that its device has no access to: \
             call `enable_peer_access` on that buffer's pool, or copy outside the capture"
        );
        peer.device.pool().unwrap().enable_peer_access(&own.device).unwrap();
        let graph = own.a.capture(|stream| stream.copy(&theirs, &mut ours)).unwrap();
        assert_eq!(value(&own.a, &ours), 0);
        replay(&own.b, &graph);
        assert_eq!(value(&own.a, &ours), 7);
    });
}

test!(a_conditional_graph_refuses_transfers_of_arrays_and_managed_memory_by_name: fake, gpu);
fn a_conditional_graph_refuses_transfers_of_arrays_and_managed_memory_by_name(server: &Server) {
    let Rig { a, device, .. } = &**server;
    let (flag, mut x) = (word(a, 1), word(a, 0));
    let mut array = a.alloc_array::<u32>(ArrayShape::Line(1)).unwrap();
    let (mut managed, mut pinned) = (a.alloc_managed(1).unwrap(), a.alloc_pinned(1).unwrap());
    let mut graph = Graph::new(device).unwrap();
    let mut add_if = |body: &mut dyn FnMut(&Stream) -> Result<()>| {
        graph.add_if(&[], &flag, &a.capture(body).unwrap(), None)
    };
    if device.supports(Ability::ConditionalNodes).is_err() {
        error_of(add_if(&mut |stream| stream.fill(&mut managed, 1)), ErrorKind::Unsupported);
        return;
    }
    for outcome in [
        add_if(&mut |stream| stream.copy_to_array(&x, &mut array)),
        add_if(&mut |stream| stream.copy_from_array(&array, &mut x)),
        add_if(&mut |stream| stream.copy(&x, &mut managed)),
        add_if(&mut |stream| stream.copy(&managed, &mut x)),
        add_if(&mut |stream| stream.fill(&mut managed, 1)),
    ] {
        assert_eq!(
            refusal(outcome),
            "a conditional body can copy and fill only device and pinned memory, and not arrays or \
             managed memory: do that with a kernel, or before or after the conditional node"
        );
    }
    add_if(&mut |stream| stream.fill(&mut x, 6).and(stream.copy(&x, &mut pinned))).unwrap();
    replay(a, &graph);
    assert_eq!(*pinned.read().unwrap(), [6]);
}
