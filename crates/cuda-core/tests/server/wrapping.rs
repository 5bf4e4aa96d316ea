//! `ext`, with the driver's own calls standing for a library's.

use std::error::Error as _;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use cuda_core::ext::{
    self, CallStatus, Destroy, DestroyCost, Major, Object, OperandList, Workspace,
};
use cuda_core::listing::NodeKind;
use cuda_core::{Error, ErrorKind, Result, Stream};

use crate::harness::heap::allocations_of;
use crate::harness::*;

/// A library's call that copies one word.
fn copy_word(raw_stream: *mut c_void, from: *const u32, to: *mut u32) -> Result<()> {
    // SAFETY: callers name a word at each address to `submit`, which gave the stream.
    let status = unsafe { raw::cuMemcpyDtoDAsync(to as u64, from as u64, 4, raw_stream.cast()) };
    CallStatus::new("copy_word", status.0, None).ok().map_err(|it| it.to_error(ErrorKind::Other))
}

fn copy(stream: &Stream, from: &Word, to: &mut Word) -> Result<()> {
    ext::submit(stream, (from, to), |raw_stream, (from, to)| copy_word(raw_stream, from, to))
}

/// A library's plan, whose state is a word on the device that only the library knows of.
struct Plan<const STALLS: bool> {
    state: u64,
    destroyed: Arc<AtomicUsize>,
}

impl<const STALLS: bool> Plan<STALLS> {
    fn new(server: &Server, state: &Word) -> (Object<Self>, Arc<AtomicUsize>) {
        server.device.synchronize().unwrap();
        let destroyed = Arc::default();
        let plan = Self { state: state.address(), destroyed: Arc::clone(&destroyed) };
        (Object::new(&server.device, plan).unwrap(), destroyed)
    }
}

impl<const STALLS: bool> Destroy for Plan<STALLS> {
    const COST: DestroyCost = if STALLS { DestroyCost::Stalls } else { DestroyCost::Quick };

    unsafe fn destroy(&self) -> Result<()> {
        assert_ne!(current_context(), 0);
        self.destroyed.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

fn store<const S: bool>(stream: &Stream, from: &Word, plan: &mut Object<Plan<S>>) -> Result<()> {
    ext::submit(stream, (from, plan), |raw, (from, plan)| copy_word(raw, from, plan.state as _))
}

fn load<const S: bool>(stream: &Stream, plan: &Object<Plan<S>>, to: &mut Word) -> Result<()> {
    ext::submit(stream, (plan, to), |raw, (plan, to)| copy_word(raw, plan.state as _, to))
}

test!(work_follows_earlier_uses_and_precedes_later_ones_even_if_it_panics: fake, gpu);
fn work_follows_earlier_uses_and_precedes_later_ones_even_if_it_panics(server: &Server) {
    let (mut x, mut y) = (word(&server.a, 0), word(&server.a, 0));
    server.stall(&server.a);
    server.a.fill(&mut x, 1).unwrap();
    copy(&server.b, &x, &mut y).unwrap();
    assert_eq!(value(&server.c, &y), 1);

    server.a.fill(&mut x, 2).unwrap();
    server.stall(&server.b);
    let panics = |raw_stream, (x, y)| -> Result<()> {
        copy_word(raw_stream, x, y)?;
        std::panic::resume_unwind(Box::new(()))
    };
    catch_unwind(AssertUnwindSafe(|| ext::submit(&server.b, (&x, &mut y), panics))).unwrap_err();
    server.a.fill(&mut x, 3).unwrap();
    assert_eq!((value(&server.c, &y), current_context()), (2, 0));
}

test!(each_operand_gets_its_own_address_and_none_gets_null: fake, gpu);
fn each_operand_gets_its_own_address_and_none_gets_null(server: &Server) {
    let (x, mut y) = (server.a.zeros::<u32>(4).unwrap(), word(&server.a, 0));
    let expected = [x.address() + 8, y.address(), 0, 0];
    let mut nothing = Workspace::new(&server.a, 0).unwrap();
    let operands = (x.slice(2..).unwrap(), Some(&mut y), None::<&Word>, &mut nothing);
    let addresses = ext::submit(&server.b, operands, |_, (x, y, none, workspace)| {
        Ok([x as u64, y as u64, none as u64, workspace as u64])
    });
    assert_eq!(addresses.unwrap(), expected);
}

test!(a_list_orders_all_its_operands: fake, gpu);
fn a_list_orders_all_its_operands(server: &Server) {
    let (mut inputs, mut outputs) = (words(&server.a, [0; 20]), words(&server.a, [0; 20]));
    server.stall(&server.a);
    inputs.iter_mut().zip(1..).for_each(|(input, n)| server.a.fill(input, n).unwrap());
    let mut list = OperandList::new();
    let pairs = Vec::from_iter(
        inputs.iter().zip(&mut outputs).map(|(from, to)| (list.push(from), list.push(to))),
    );
    ext::submit(&server.b, &mut list, |raw_stream, ()| {
        pairs.iter().try_for_each(|(from, to)| copy_word(raw_stream, *from, *to))
    })
    .unwrap();
    let found = Vec::from_iter(outputs.iter().map(|output| value(&server.c, output)));
    assert_eq!(found, Vec::from_iter(1..=20));
}

test!(a_warm_call_allocates_nothing: fake, gpu);
fn a_warm_call_allocates_nothing(server: &Server) {
    let (state, mut y) = (word(&server.a, 5), word(&server.a, 0));
    let (plan, _) = Plan::<false>::new(server, &state);
    let mut call = || {
        drop(Workspace::new(&server.a, 0).unwrap());
        load(&server.a, &plan, &mut y).unwrap();
    };
    (0..20).for_each(|_| call());
    server.a.synchronize().unwrap();
    assert_eq!(allocations_of(call), 0);
    assert_eq!(value(&server.b, &y), 5);
}

test!(an_objects_state_is_ordered_as_a_buffer_is: fake, gpu);
fn an_objects_state_is_ordered_as_a_buffer_is(server: &Server) {
    let [state, first, second, mut y] = [0, 1, 2, 0].map(|n| word(&server.a, n));
    let (mut plan, _) = Plan::<false>::new(server, &state);
    server.stall(&server.a);
    store(&server.a, &first, &mut plan).unwrap();
    server.stall(&server.b);
    load(&server.b, &plan, &mut y).unwrap();
    store(&server.c, &second, &mut plan).unwrap();
    assert_eq!(value(&server.c, &y), 1);
    server.device.synchronize().unwrap();
}

test!(a_graph_keeps_its_objects_and_workspace_until_it_goes: fake, gpu);
fn a_graph_keeps_its_objects_and_workspace_until_it_goes(server: &Server) {
    let (state, mut y) = (word(&server.a, 7), word(&server.a, 0));
    let (mut plan, destroyed) = Plan::<false>::new(server, &state);
    let graph = server.a.capture(|stream| {
        let mut workspace = Workspace::new(stream, 100)?;
        ext::submit(stream, (&plan, &mut workspace, &mut y), |raw, (plan, workspace, y)| {
            assert_eq!(workspace.addr() % Workspace::ALIGNMENT, 0);
            copy_word(raw, plan.state as _, workspace.cast())?;
            copy_word(raw, workspace.cast(), y)
        })
    });
    let mut step = graph.unwrap().instantiate().unwrap();
    assert!(!plan.is_free_for(&server.a).unwrap());
    drop(plan);
    server.trim();
    server.b.replay(&mut step).unwrap();
    assert_eq!((value(&server.c, &y), destroyed.load(Ordering::SeqCst)), (7, 0));
    drop(step);
    server.trim();
    assert_eq!(destroyed.load(Ordering::SeqCst), 1);
}

test!(a_wrappers_own_nodes_in_a_graph_cannot_be_changed: fake, gpu);
fn a_wrappers_own_nodes_in_a_graph_cannot_be_changed(server: &Server) {
    let [mut x, mut y, mut z, mut other] = [0; 4].map(|n| word(&server.a, n));
    let graph = server.a.capture(|stream| {
        ext::as_library_work(|| {
            stream.fill(&mut x, 4)?;
            server.double(stream, &x, &mut y);
            Result::<()>::Ok(())
        })?;
        stream.copy(&y, &mut z)
    });
    let graph = graph.unwrap();
    let nodes = Vec::from_iter(graph.nodes());
    let kinds = Vec::from_iter(nodes.iter().map(|node| graph.kind_of(*node).unwrap()));
    assert_eq!(kinds, [NodeKind::Foreign, NodeKind::Foreign, NodeKind::Copy]);
    let mut step = graph.instantiate().unwrap();
    refusal(step.set_enabled(nodes[1], false));
    refusal(step.set_fill(nodes[0], &mut other, 1));
    server.a.replay(&mut step).unwrap();
    server.assert_computed(&server.a, &z, 8);
}

test!(setting_up_gives_back_kept_memory_and_tries_again: fake, gpu);
fn setting_up_gives_back_kept_memory_and_tries_again(server: &Server) {
    let (state, mut attempts) = (word(&server.a, 0), 0);
    let (plan, destroyed) = Plan::<true>::new(server, &state);
    drop(plan);
    let outcome = ext::set_up(&server.device, || {
        attempts += 1;
        match destroyed.load(Ordering::SeqCst) {
            0 => Err(Error::new(ErrorKind::OutOfMemory, "no room for a plan")),
            _ => Ok(current_context()),
        }
    });
    assert_eq!((outcome.unwrap(), attempts), (server.device.raw_context().unwrap().addr(), 3));
}

test!(setting_up_voids_no_graph_capture: fake, gpu);
fn setting_up_voids_no_graph_capture(server: &Server) {
    let (x, mut y, mut address) = (word(&server.a, 4), word(&server.a, 0), 0);
    let graph = server.a.capture(|stream| {
        // SAFETY: the result is all that it writes.
        let allocate = || Ok(unsafe { raw::cuMemAlloc(&mut address, 4) }.0);
        assert_eq!(ext::set_up(stream.device(), allocate)?, 0);
        ext::set_up(stream.device(), || copy(stream, &x, &mut y))
    });
    server.a.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
    assert_eq!(value(&server.a, &y), 4);
    // SAFETY: nothing has used the memory.
    let free = || Ok(unsafe { raw::cuMemFree(address) }.0);
    assert_eq!(ext::with_context(&server.device, free).unwrap(), 0);
}

test!(setting_up_between_graph_captures_is_refused_in_one: fake, gpu);
fn setting_up_between_graph_captures_is_refused_in_one(server: &Server) {
    let plan = || ext::set_up_between_captures(&server.device, "plan", || Ok(current_context()));
    let graph = server.a.capture(|_| {
        let message = error_of(plan(), ErrorKind::InvalidInput).to_string();
        assert!(message.starts_with("a capture cannot plan, which waits"), "{message}");
        Ok(())
    });
    graph.unwrap();
    assert_eq!(plan().unwrap(), server.device.raw_context().unwrap().addr());
}

/// A handle whose destruction waits for the whole context, as cuBLAS's does.
struct Handle {
    device_bytes: usize,
    destroyed: Arc<AtomicUsize>,
}

impl Destroy for Handle {
    const COST: DestroyCost = DestroyCost::Stalls;

    unsafe fn destroy(&self) -> Result<()> {
        self.destroyed.fetch_add(1, Ordering::SeqCst);
        // SAFETY: it acts on the current context.
        assert_eq!(unsafe { raw::cuCtxSynchronize() }.0, 0);
        Ok(())
    }

    fn device_bytes(&self) -> usize {
        self.device_bytes
    }
}

test!(a_handle_is_destroyed_only_between_graph_captures: fake, gpu);
fn a_handle_is_destroyed_only_between_graph_captures(server: &Server) {
    let (x, mut y, destroyed) = (word(&server.a, 6), word(&server.a, 0), Arc::default());
    let handle = Handle { device_bytes: 2 * GIB, destroyed: Arc::clone(&destroyed) };
    let handle = Object::new(&server.device, handle).unwrap();
    let graph = server.a.capture(|stream| {
        drop(handle);
        on_another_thread(|| server.trim());
        // The handle is past the bound on what is deferred.
        ext::set_up(stream.device(), || copy(stream, &x, &mut y))
    });
    assert_eq!(destroyed.load(Ordering::SeqCst), 0);
    server.a.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
    assert_eq!(value(&server.a, &y), 6);
    server.trim();
    assert_eq!(destroyed.load(Ordering::SeqCst), 1);
}

test!(handles_that_are_made_only_in_graph_captures_stay_within_the_bound: fake, gpu);
fn handles_that_are_made_only_in_graph_captures_stay_within_the_bound(server: &Server) {
    let (mut x, destroyed) = (word(&server.a, 0), Arc::<AtomicUsize>::default());
    for made in 1..=12 {
        let graph = server.a.capture(|stream| {
            let make = || Ok(Handle { device_bytes: 300 * MIB, destroyed: Arc::clone(&destroyed) });
            drop(Object::new(stream.device(), ext::set_up(stream.device(), make)?)?);
            stream.fill(&mut x, 1)
        });
        graph.unwrap();
        let kept = made - destroyed.load(Ordering::SeqCst);
        assert!(kept <= 4, "{kept} of {made} handles are kept");
    }
}

test!(handles_stay_within_the_bound_while_graph_captures_overlap: fake, gpu);
fn handles_stay_within_the_bound_while_graph_captures_overlap(server: &Server) {
    let (begun, destroyed) = (AtomicUsize::new(0), Arc::<AtomicUsize>::default());
    // Each capture stays open until the other thread's next has begun, or has clearly had to wait.
    let capture_in_turn = |stream: &Stream| {
        for _ in 0..10 {
            let capture = stream.begin_capture().unwrap();
            let number = begun.fetch_add(1, Ordering::SeqCst) + 1;
            let kept = number.saturating_sub(destroyed.load(Ordering::SeqCst));
            assert!(kept <= 8, "{kept} of {number} handles are kept");
            let handle = Handle { device_bytes: 300 * MIB, destroyed: Arc::clone(&destroyed) };
            drop(Object::new(&server.device, handle).unwrap());
            for _ in (0..20).take_while(|_| begun.load(Ordering::SeqCst) == number) {
                thread::sleep(Duration::from_millis(1));
            }
            capture.finish().unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| capture_in_turn(&server.a));
        capture_in_turn(&server.b);
    });
}

test!(trim_destroys_a_handle_beside_a_call_that_holds_off_graph_captures_and_panics: fake, gpu);
fn trim_destroys_a_handle_beside_a_call_that_holds_off_graph_captures_and_panics(server: &Server) {
    let (destroyed, is_inside) = (Arc::<AtomicUsize>::default(), Barrier::new(2));
    let handle = Handle { device_bytes: MIB, destroyed: Arc::clone(&destroyed) };
    let handle = Object::new(&server.device, handle).unwrap();
    let plan = || -> Result<()> {
        is_inside.wait();
        thread::sleep(Duration::from_millis(50));
        std::panic::resume_unwind(Box::new(()))
    };
    thread::scope(|scope| {
        let planner = scope.spawn(|| ext::set_up_between_captures(&server.device, "plan", plan));
        is_inside.wait();
        drop(handle);
        server.trim();
        assert_eq!(destroyed.load(Ordering::SeqCst), 1);
        planner.join().unwrap_err();
    });
}

test!(a_librarys_failure_after_a_fault_is_blamed_on_the_fault: fake);
fn a_librarys_failure_after_a_fault_is_blamed_on_the_fault(server: &Server) {
    let status = CallStatus::new("vendorRun", 13, Some("VENDOR_EXECUTION_FAILED"));
    let fail =
        || ext::submit(&server.a, (), |_, ()| Err::<(), _>(status.to_error(ErrorKind::Other)));
    let error = error_of(fail(), ErrorKind::Other);
    assert_eq!(error.to_string(), "vendorRun failed with VENDOR_EXECUTION_FAILED (13)");
    assert_eq!((error.library_status(), error.status()), (Some(status), None));

    server.fake().fail_next("cuStreamQuery", 700);
    let error = error_of(fail(), ErrorKind::Fatal);
    let source: &Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!((error.status(), source.library_status()), (Some(700), Some(status)));
}

test!(a_library_that_no_major_has_is_an_error_about_the_newest_that_could_run: fake);
fn a_library_that_no_major_has_is_an_error_about_the_newest_that_could_run(_: &Server) {
    let newest = Major::usable().next().unwrap().number();
    let outcome = Major::newest_with(|major| ext::library_of!(major, nvrtc));
    let text = error_of(outcome, ErrorKind::Unavailable).to_string();
    assert!(text.starts_with(&format!("could not load NVRTC for CUDA {newest} ")), "{text}");
}

#[test]
fn a_wrappers_error_has_its_advice_and_its_source() {
    let cause = std::io::Error::from(std::io::ErrorKind::NotFound);
    let error = Error::new(ErrorKind::Io, "no plan").with_advice("make one").with_source(cause);
    assert_eq!(format!("{error:?}"), "Io: no plan: make one\nentity not found");
    let source: &std::io::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!((source.kind(), error.driver_log()), (std::io::ErrorKind::NotFound, None));
}

mod held {
    use super::*;

    test!(an_object_outlives_its_work_and_its_drop_waits_for_nothing: fake, gpu);
    fn an_object_outlives_its_work_and_its_drop_waits_for_nothing(server: &Server) {
        let (state, mut y) = (word(&server.a, 9), word(&server.a, 0));
        let (mut quick, quick_destroyed) = Plan::<false>::new(server, &state);
        let (unused, stalling_destroyed) = Plan::<true>::new(server, &state);
        let destroyed =
            || [&quick_destroyed, &stalling_destroyed].map(|it| it.load(Ordering::SeqCst));
        let hold = server.hold(&server.a);
        load(&server.a, &quick, &mut y).unwrap();
        let is_free = [&server.a, &server.b].map(|stream| quick.is_free_for(stream).unwrap());
        assert_eq!((is_free, quick.is_idle().unwrap()), ([true, false], false));
        drop((quick, unused));
        server.serve_a_bystander();
        assert_eq!(destroyed(), [0, 0]);
        hold.release();
        server.trim();
        assert_eq!((value(&server.b, &y), destroyed()), (9, [1, 1]));
    }
}

fn watched(server: &Server, state: &Word) -> (Object<Plan<false>>, ext::Watch) {
    server.device.synchronize().unwrap();
    let plan = Plan { state: state.address(), destroyed: Arc::default() };
    Object::watched(&server.device, plan).unwrap()
}

test!(a_watch_sees_progress_on_the_streams_that_held_work_waits_for: fake);
fn a_watch_sees_progress_on_the_streams_that_held_work_waits_for(server: &Server) {
    use ext::Progress::{Advancing, Idle, Unchanged};
    let (state, x) = (word(&server.a, 0), word(&server.a, 1));
    let (mut plan, mut watch) = watched(server, &state);
    assert_eq!(watch.look().unwrap(), Idle);
    let short_lived = server.device.stream().unwrap();
    let (first, last) = (server.hold(&short_lived), server.hold(&server.b));
    store(&short_lived, &x, &mut plan).unwrap();
    let stored = short_lived.record().unwrap();
    drop(short_lived);
    store(&server.b, &x, &mut plan).unwrap();
    assert_eq!([(); 2].map(|()| watch.look().unwrap()), [Advancing, Unchanged]);
    first.release();
    stored.synchronize().unwrap();
    assert_eq!([(); 2].map(|()| watch.look().unwrap()), [Advancing, Unchanged]);
    last.release();
    server.b.synchronize().unwrap();
    assert_eq!((watch.look().unwrap(), watch.is_last_owner()), (Idle, false));
    drop(plan);
    assert!(watch.is_last_owner());
}

test!(a_reported_failure_fails_waits_until_it_is_cleared_and_its_graphs_for_good: fake);
fn a_reported_failure_fails_waits_until_it_is_cleared_and_its_graphs_for_good(server: &Server) {
    let (state, x, mut y) = (word(&server.a, 0), word(&server.a, 1), word(&server.a, 0));
    let (mut plan, watch) = watched(server, &state);
    let holding = server.a.capture(|stream| store(stream, &x, &mut plan));
    let unrelated = server.a.capture(|stream| copy(stream, &x, &mut y));
    let [mut holding, mut unrelated] =
        [holding, unrelated].map(|it| it.unwrap().instantiate().unwrap());
    let (pinned, event) = (server.a.alloc_pinned::<u32>(1).unwrap(), server.a.record().unwrap());
    watch.failure_reporter().report(Error::new(ErrorKind::Communication, "lost"));
    for outcome in [
        server.b.synchronize(),
        server.b.is_complete().map(drop),
        server.b.download(&x).map(drop),
        pollster::block_on(server.b.download_async(&x)).map(drop),
        pollster::block_on(event.synchronize_async()),
        event.synchronize(),
        event.is_complete().map(drop),
        pinned.read().map(drop),
        server.device.synchronize(),
    ] {
        assert_eq!(outcome.unwrap_err().to_string(), "lost");
    }
    assert_eq!(server.device.clear_failure().unwrap().kind(), ErrorKind::Communication);
    assert_eq!(server.a.replay(&mut holding).unwrap_err().to_string(), "lost");
    server.a.replay(&mut unrelated).unwrap();
    assert_eq!(value(&server.b, &y), 1);
}
