//! All that is kept has a bound, shows in the statistics, and can be given back.

use cuda_core::{ArrayShape, Image, Pool, PoolOptions};

use crate::harness::*;

test!(pools_give_memory_back_while_another_library_synchronizes_the_device: fake, gpu);
fn pools_give_memory_back_while_another_library_synchronizes_the_device(server: &Server) {
    let Rig { a, b, device, .. } = &**server;
    let synchronize = |_| {
        make_current(0);
        // SAFETY: a context is current, and the result is writable.
        unsafe {
            assert_eq!(raw::cuCtxSynchronize().0, 0);
            assert_eq!(raw::cuCtxPopCurrent(&mut std::ptr::null_mut()).0, 0);
        }
    };
    let pools = [0, MIB].map(|it| Pool::new(device, &PoolOptions::new().threshold(it)).unwrap());
    beside_loops(1, synchronize, |synchronizations| {
        let mut round = 0;
        while round < 50 || synchronizations() < 50 {
            for pool in &pools {
                let mut x = pool.alloc::<u32>(a, 8 * MIB).unwrap();
                a.fill(x.slice_mut(..1).unwrap(), round).unwrap();
                let result = b.duplicate(x.slice(..1).unwrap()).unwrap();
                drop(x);
                assert_eq!(value(b, &result), round);
                if round % 2 == 1 {
                    pool.trim().unwrap();
                    assert_eq!(pool.statistics().unwrap().reserved, 0);
                }
            }
            round += 1;
        }
    });
}

test!(what_is_deferred_shows_in_the_statistics_and_goes_at_trim: fake, gpu);
fn what_is_deferred_shows_in_the_statistics_and_goes_at_trim(server: &Server) {
    let Rig { a, device, .. } = &**server;
    let deferred = || (server.statistics().deferred, server.statistics().deferred_objects);
    let live = || server.fake.as_ref().map(|fake| (fake.live().allocations, fake.live().modules));
    let before = live();
    drop(a.alloc_array::<u32>(ArrayShape::Plane(1024, 1024)).unwrap());
    assert_eq!(deferred(), (4 * MIB, 1));
    drop(a.alloc_array::<u8>(ArrayShape::Plane(1024, 1024)).unwrap());
    assert_eq!(deferred(), (5 * MIB, 2));
    drop(Image::from_ptx(PTX).unwrap().load(device).unwrap());
    // A module counts as its image, with a NUL and in whole words.
    assert_eq!(deferred(), (5 * MIB + (PTX.len() + 1).next_multiple_of(8), 3));
    server.trim();
    assert_eq!((deferred(), live()), ((0, 0), before));
}

test!(what_is_deferred_stays_within_its_bounds: fake, gpu);
fn what_is_deferred_stays_within_its_bounds(server: &Server) {
    // No two are alike, so none is used again.
    for rows in 8000..8020 {
        drop(server.a.alloc_array::<u32>(ArrayShape::Plane(8192, rows)).unwrap());
        let deferred = server.statistics().deferred;
        assert!(deferred <= GIB + 4 * 8192 * rows, "{deferred}");
    }
    for len in 1..=4200 {
        drop(server.a.alloc_array::<u8>(ArrayShape::Line(len)).unwrap());
        let objects = server.statistics().deferred_objects;
        assert!(objects <= 4096, "{objects}");
    }
}

test!(dropped_shareable_memory_goes_back_with_no_further_call: fake, gpu);
fn dropped_shareable_memory_goes_back_with_no_further_call(server: &Server) {
    let live = || server.fake.as_ref().map(|fake| fake.live().allocations);
    let before = live();
    let mut x = server.a.alloc_shareable::<u32>(MIB).unwrap();
    server.stall(&server.a);
    server.a.fill(x.slice_mut(..1).unwrap(), 1).unwrap();
    drop(x);
    server.fake.iter().for_each(|fake| fake.let_release_thread_work());
    while server.statistics().deferred_objects > 0 || live() != before {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(server.a.is_complete().unwrap());
}

mod full {
    use std::collections::VecDeque;
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    fn percent_of_free_memory(server: &Server, percent: usize) -> usize {
        server.device.free_memory().unwrap() / 100 * percent
    }

    test!(trim_gives_a_dropped_buffer_back_to_the_device: fake, gpu);
    fn trim_gives_a_dropped_buffer_back_to_the_device(server: &Server) {
        let x = server.a.alloc::<u8>(4 * GIB).unwrap();
        assert_eq!(server.statistics().reserved, 4 * GIB);
        let free_before = server.device.free_memory().unwrap();
        drop(x);
        server.trim();
        assert_eq!(server.statistics().reserved, 0);
        let gained = server.device.free_memory().unwrap() - free_before;
        assert!(gained >= 4 * GIB, "{gained}");
    }

    /// Each kind of allocation follows the drop of another, for which the device has no room beside it.
    fn take_most_of_the_device_in_every_way(server: &Server) {
        let Rig { a, b, device, .. } = &**server;
        let bytes = percent_of_free_memory(server, 60);
        let use_end = |buffer: cuda_core::ViewMut<'_, u8>| {
            let mut end = buffer.slice(bytes - 1..).unwrap();
            b.fill(&mut end, 7).unwrap();
            assert_eq!(a.download(&end).unwrap(), [7]);
            // The drop then finds work pending.
            b.fill(&mut end, 8).unwrap();
        };
        let other_pool = Pool::new(device, &PoolOptions::new()).unwrap();
        let from_own_pool = || use_end(a.alloc(bytes).unwrap().view_mut());
        from_own_pool();
        use_end(other_pool.alloc(a, bytes).unwrap().view_mut());
        from_own_pool();
        use_end(a.alloc_shareable(bytes).unwrap().view_mut());
        from_own_pool();
        let mut growable = a.alloc_growable(bytes).unwrap();
        growable.grow(bytes).unwrap();
        use_end(growable.view_mut());
    }

    test!(dropped_memory_serves_any_other_kind_of_allocation: fake, gpu);
    fn dropped_memory_serves_any_other_kind_of_allocation(server: &Server) {
        take_most_of_the_device_in_every_way(server);
    }

    test!(dropped_memory_is_found_while_another_thread_captures_a_graph: fake, gpu);
    fn dropped_memory_is_found_while_another_thread_captures_a_graph(server: &Server) {
        let (c, mut x) = (&server.c, word(&server.c, 0));
        let has_begun = Barrier::new(2);
        let graph = thread::scope(|scope| {
            let allocator = scope.spawn(|| {
                has_begun.wait();
                take_most_of_the_device_in_every_way(server);
            });
            c.capture(|stream| {
                has_begun.wait();
                allocator.join().unwrap();
                stream.fill(&mut x, 7)
            })
        });
        c.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
        assert_eq!(value(c, &x), 7);
    }

    test!(small_survivors_of_mixed_allocations_leave_the_device_free: fake, gpu);
    fn small_survivors_of_mixed_allocations_leave_the_device_free(server: &Server) {
        let a = &server.a;
        let (most_live, wanted) =
            (percent_of_free_memory(server, 40), percent_of_free_memory(server, 70));
        let (mut kept, mut live, mut live_bytes) = (Vec::new(), VecDeque::new(), 0);
        let steps: u32 = if server.fake.is_some() { 4000 } else { 20_000 };
        for step in 0..steps {
            // The golden ratio spreads the exponents evenly and in no simple order.
            let exponent = 21.0 * (f64::from(step) * 0.618_033_988_749_895).fract();
            let bytes = 512 * exponent.exp2() as usize;
            let buffer = a.alloc::<u8>(bytes).unwrap();
            if bytes < 64 << 10 {
                kept.push(buffer);
                continue;
            }
            live_bytes += bytes;
            live.push_back(buffer);
            while live_bytes > most_live {
                live_bytes -= live.pop_front().unwrap().len();
            }
        }
        drop(live);
        server.trim();
        let (statistics, kept_bytes) = (server.statistics(), kept.iter().map(|it| it.len()).sum());
        assert_eq!(statistics.used, kept_bytes);
        assert!(statistics.reserved < 4 * kept_bytes, "{statistics:?}");
        assert_eq!(a.alloc::<u8>(wanted).unwrap().len(), wanted);
    }

    test!(a_stream_for_each_request_strands_no_memory: fake, gpu);
    fn a_stream_for_each_request_strands_no_memory(server: &Server) {
        const THRESHOLD: usize = 128 * MIB;
        // Each of the fake's queries takes time in proportion to the work that is pending.
        let requests = if server.fake.is_some() { 30 } else { 2000 };
        server.device.pool().unwrap().set_threshold(THRESHOLD).unwrap();
        let serve = |request: u32| {
            let stream = server.device.stream().unwrap();
            let mut temporaries = [(); 16].map(|()| stream.alloc::<u32>(MIB / 4).unwrap());
            for temporary in &mut temporaries {
                stream.fill(temporary.slice_mut(..1).unwrap(), request).unwrap();
            }
            stream.duplicate(temporaries[15].slice(..1).unwrap()).unwrap()
        };
        let results = Vec::from_iter((0..requests).map(serve));
        // One request's temporaries, and the results' page, are in use beside what is kept.
        let statistics = server.statistics();
        assert!(statistics.peak_reserved <= THRESHOLD + 20 * MIB, "{statistics:?}");
        server.trim();
        assert_eq!(server.statistics().reserved, 2 * MIB);
        for request in (0..requests).step_by(19) {
            assert_eq!(value(&server.a, &results[request as usize]), request);
        }
    }
}

#[test]
fn registered_memory_is_usable_on_a_second_device_where_its_two_addresses_differ() {
    run_each(server_drivers().map(|config| Config { devices: 2, ..config }), |fake| {
        const CAN_USE_HOST_POINTER_FOR_REGISTERED_MEMORY: u32 = 91;
        fake.set_attribute(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEMORY, 0);
        let [own, second] = [0, 1].map(Rig::on);
        let mut registered = own.a.register(vec![1_u32, 2]).unwrap();
        assert_ne!(registered.address(), registered.read().unwrap().as_ptr().addr() as u64);
        let copy = second.a.duplicate(&registered).unwrap();
        second.a.fill(registered.slice_mut(1..).unwrap(), 7).unwrap();
        assert_eq!(second.a.download(&copy).unwrap(), [1, 2]);
        assert_eq!(registered.unregister().unwrap(), [1, 7]);
    });
}
