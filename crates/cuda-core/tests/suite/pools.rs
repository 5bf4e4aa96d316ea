//! Pools, and the memory that is kept for reuse.

use std::sync::mpsc;
use std::time::Duration;

use cuda_core::{Ability, ErrorKind, Pool, PoolOptions, Stream};

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn a_small_buffer_is_made_again_with_no_driver_call_on_its_own_stream_only() {
    run_each(drivers(), |fake| {
        let Rig { a, b, .. } = &Rig::new();
        let address = a.alloc::<u8>(4000).unwrap().address();
        assert_eq!(
            fake.calls_of(|| assert_eq!(a.alloc::<u32>(1024).unwrap().address(), address)),
            [""; 0]
        );
        assert_ne!(b.alloc::<u8>(4096).unwrap().address(), address);
    });
}

#[test]
fn what_is_kept_is_bounded_visible_and_can_be_trimmed() {
    run_each(drivers(), |fake| {
        let Rig { a, device, .. } = &Rig::new();
        let pool = device.pool().unwrap();
        let sizes = || {
            a.synchronize().unwrap();
            let statistics = pool.statistics().unwrap();
            (statistics.used / MIB, statistics.reserved / MIB)
        };
        assert_eq!(pool.statistics().unwrap().threshold, 128 * MIB);
        pool.set_threshold(20 * MIB).unwrap();
        drop([(); 50].map(|()| a.alloc::<u8>(MIB).unwrap()));
        assert_eq!((sizes(), fake.live().allocations), ((0, 20), 10));
        pool.trim().unwrap();
        assert_eq!((sizes(), fake.live().allocations), ((0, 0), 0));

        // However much is in use, some is still kept. Blocks of this size have pages of 16 MiB.
        let held = a.alloc::<u8>(60 * MIB).unwrap();
        drop(a.alloc::<u8>(30 * MIB).unwrap());
        assert_eq!(sizes(), (60, 80));
        drop(held);
        assert_eq!((sizes(), pool.statistics().unwrap().peak_reserved / MIB), ((0, 16), 96));
    });
}

#[test]
fn the_variable_turns_keeping_off_and_a_wrong_value_is_named() {
    run(Config::cuda(13, 0), |fake| {
        // SAFETY: this process runs nothing but this test.
        unsafe {
            std::env::set_var("CUDA_CORE_POOL_THRESHOLD", " 0\r\n");
            std::env::set_var("CUDA_CORE_STAGING_LIMIT", "64M");
        }
        let Rig { a, device, .. } = &Rig::new();
        let odd = a.alloc::<u8>(1001).unwrap();
        let statistics = device.pool().unwrap().statistics().unwrap();
        assert_eq!((statistics.used, statistics.reserved), (1001, 1001));
        assert_eq!(work_among(fake.calls_of(|| drop(odd))), ["cuStreamQuery", "cuMemFreeAsync"]);
        assert_eq!(
            refusal(a.download(&a.zeros::<u8>(1).unwrap())),
            "CUDA_CORE_STAGING_LIMIT is \"64M\": set it to a whole number, with no unit, or unset it"
        );
    });
}

#[test]
fn kept_memory_is_given_back_before_memory_is_said_to_be_out() {
    run_each(drivers().into_iter().map(|config| Config { memory: 64 * MIB, ..config }), |_| {
        let Rig { a, b, device, .. } = &Rig::new();
        let other = Pool::new(device, &PoolOptions::new().threshold(usize::MAX)).unwrap();
        drop((other.alloc::<u8>(a, 40 * MIB).unwrap(), b.alloc::<u8>(MIB).unwrap()));
        let most = a.alloc::<u8>(64 * MIB - 100).unwrap();
        assert_eq!(
            error_of(a.alloc::<u8>(2 * MIB), ErrorKind::OutOfMemory).to_string(),
            "cuMemCreate failed with CUDA_ERROR_OUT_OF_MEMORY (2): 2097152 bytes were asked for, \
             and 0 are free on device 0; drop other buffers, or ask for less"
        );
        drop(most);
        a.alloc_growable::<u8>(64 * MIB).unwrap().grow(64 * MIB).unwrap();
    });
}

on_fake_and_gpu!(a_limit_bounds_the_live_buffers_of_a_pool_that_they_keep_alive);
fn a_limit_bounds_the_live_buffers_of_a_pool_that_they_keep_alive(Rig { a, b, device, .. }: &Rig) {
    let pool = Pool::new(device, &PoolOptions::new().limit(1000)).unwrap();
    let first = pool.alloc::<u8>(a, 600).unwrap();
    assert_eq!(
        error_of(pool.alloc::<u8>(a, 401), ErrorKind::OutOfMemory).to_string(),
        "401 bytes were asked for, and 400 of the pool's limit of 1000 are free: drop some of its buffers, or raise the limit"
    );
    drop(first);
    let mut second = pool.alloc::<u32>(a, 250).unwrap();
    assert_eq!(pool.statistics().unwrap().used, 1000);
    drop(pool);
    b.fill(&mut second, 7).unwrap();
    assert_eq!(a.download(&second).unwrap(), [7; 250]);
}

// Pools share one bound, so those of other tests would take from what this one keeps.
on_fake_and_gpu!(alone a_pool_keeps_up_to_its_threshold_until_it_is_trimmed);
fn a_pool_keeps_up_to_its_threshold_until_it_is_trimmed(Rig { a, device, .. }: &Rig) {
    for (threshold, kept) in [(64 * MIB, 32 * MIB), (0, 0)] {
        let pool = Pool::new(device, &PoolOptions::new().threshold(threshold)).unwrap();
        drop(pool.alloc::<u8>(a, 32 * MIB).unwrap());
        a.synchronize().unwrap();
        assert_eq!(pool.statistics().unwrap().reserved, kept);
        pool.trim().unwrap();
        assert_eq!(pool.statistics().unwrap().reserved, 0);
    }
}

on_fake_and_gpu!(alone a_new_pool_has_nothing_of_a_dropped_one);
fn a_new_pool_has_nothing_of_a_dropped_one(Rig { a, device, .. }: &Rig) {
    let new = |threshold| Pool::new(device, &PoolOptions::new().threshold(threshold)).unwrap();
    let sizes = |pool: &Pool| pool.statistics().map(|it| [it.reserved, it.peak_reserved]).unwrap();
    for _ in 0..2 {
        drop(new(usize::MAX).alloc::<u8>(a, 64 * MIB).unwrap());
        a.synchronize().unwrap();
        let pool = new(0);
        assert_eq!(sizes(&pool), [0, 0]);
        drop(pool.alloc::<u8>(a, 32 * MIB).unwrap());
        a.synchronize().unwrap();
        assert_eq!(sizes(&pool), [0, 32 * MIB]);
    }
}

#[test]
fn dropped_pools_keep_no_memory_and_pass_no_access_on() {
    run_each(with_devices(2), |fake| {
        let (zero, one, options) = (Rig::on(0), Rig::on(1), PoolOptions::new());
        for Rig { a, device, .. } in [&zero, &one, &zero] {
            let free = device.free_memory().unwrap();
            let taken = || (free - device.free_memory().unwrap(), fake.live().host_bytes);
            let on_device = Pool::new(device, &options).unwrap().alloc::<u8>(a, MIB).unwrap();
            let pinned = Pool::pinned(device, &options).unwrap().alloc::<u8>(a, MIB).unwrap();
            assert_eq!(taken(), (2 * MIB, 2 * MIB));
            drop((on_device, pinned));
            // Freeing pinned memory stalls the driver, so it waits for a time when that does no harm.
            assert_eq!(taken(), (0, 2 * MIB));
            device.synchronize().unwrap();
            assert_eq!(taken(), (0, 0));
        }

        Pool::new(&zero.device, &options).unwrap().enable_peer_access(&one.device).unwrap();
        let mut x = Pool::new(&zero.device, &options).unwrap().alloc::<u32>(&zero.a, 1).unwrap();
        assert!(refusal(one.a.fill(&mut x, 1)).starts_with("the buffer is on device 0"));
    });
}

#[test]
fn pools_that_are_dropped_while_busy_are_counted_and_give_their_memory_back() {
    run_each(drivers().into_iter().map(|config| Config { memory: 64 * MIB, ..config }), |fake| {
        let Rig { a, device, .. } = &Rig::new();
        for _ in 0..10 {
            let pool = Pool::new(device, &PoolOptions::new()).unwrap();
            a.fill(&mut pool.alloc::<u8>(a, 4).unwrap(), 1).unwrap();
        }
        let statistics = device.pool().unwrap().statistics().unwrap();
        assert_eq!((statistics.deferred, statistics.deferred_objects), (20 * MIB, 10));
        assert_eq!((device.free_memory().unwrap(), fake.pending()), (44 * MIB, 10));
        a.alloc_growable::<u8>(64 * MIB).unwrap().grow(64 * MIB).unwrap();
    });
}

on_fake_and_gpu!(pools_come_and_go_while_other_threads_wait);
fn pools_come_and_go_while_other_threads_wait(Rig { device, .. }: &Rig) {
    fn use_once<M>(pool: Pool<M>, stream: &Stream, value: u32) {
        let mut x = pool.alloc::<u32>(stream, 4).unwrap();
        drop(pool);
        stream.fill(&mut x, value).unwrap();
        assert_eq!(stream.download(&x).unwrap(), [value; 4]);
    }
    let churn = || {
        let (stream, options) = (device.stream().unwrap(), PoolOptions::new());
        for value in 0..20 {
            use_once(Pool::new(device, &options).unwrap(), &stream, value);
            use_once(Pool::pinned(device, &options).unwrap(), &stream, value);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(churn)));
}

on_fake_and_gpu!(alone dropping_a_pool_neither_waits_nor_disturbs_the_capture_of_a_graph);
fn dropping_a_pool_neither_waits_nor_disturbs_the_capture_of_a_graph(rig: &Rig) {
    let mut x = rig.a.zeros::<u32>(1).unwrap();
    let options = PoolOptions::new();
    let [first, second] = [(); 2].map(|()| {
        let pool = Pool::new(&rig.device, &options).unwrap();
        let pinned = Pool::pinned(&rig.device, &options).unwrap();
        drop(pool.alloc::<u8>(&rig.a, 32 * MIB).unwrap());
        drop(pinned.alloc::<u8>(&rig.a, MIB).unwrap());
        (pool, pinned)
    });
    rig.a.synchronize().unwrap();
    let ((release, released), (report, reported)) = (mpsc::channel(), mpsc::channel());
    let hold = move || _ = report.send(released.recv_timeout(Duration::from_secs(20)));
    rig.b.launch_host(hold).unwrap();
    drop(first);
    _ = release.send(());
    rig.b.synchronize().unwrap();
    assert_eq!(reported.recv(), Ok(Ok(())));
    let graph = rig.a.capture(|stream| {
        drop(second);
        drop(Pool::new(&rig.device, &options)?);
        stream.fill(&mut x, 7)
    });
    rig.a.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
    assert_eq!(rig.a.download(&x).unwrap(), [7]);
}

on_fake_and_gpu!(pinned_and_managed_pools_work_where_the_driver_has_them);
fn pinned_and_managed_pools_work_where_the_driver_has_them(rig: &Rig) {
    fn check<M: cuda_core::HostAccessible>(
        rig: &Rig,
        needs: Option<Ability>,
        pool: cuda_core::Result<Pool<M>>,
    ) {
        if needs.is_some_and(|ability| rig.device.supports(ability).is_err()) {
            return assert_eq!(pool.err().map(|error| error.kind()), Some(ErrorKind::Unsupported));
        }
        let pool = pool.unwrap();
        for value in [1, 2] {
            let mut x = pool.alloc::<u32>(&rig.a, 4).unwrap();
            x.write().unwrap().fill(value);
            rig.stall(&rig.b);
            rig.b.fill(x.slice_mut(1..).unwrap(), 9).unwrap();
            assert_eq!(*x.read().unwrap(), [value, 9, 9, 9]);
        }
    }
    let on_node = PoolOptions::new().location(cuda_core::Location::HostNuma(0));
    check(rig, None, Pool::pinned(&rig.device, &PoolOptions::new()));
    check(rig, Some(Ability::PinnedPools), Pool::pinned(&rig.device, &on_node));
    check(rig, Some(Ability::ManagedMemory), Pool::managed(&rig.device, &PoolOptions::new()));
}

on_fake_and_gpu!(alone a_managed_pool_gives_a_block_out_again_after_its_last_use);
fn a_managed_pool_gives_a_block_out_again_after_its_last_use(rig: &Rig) {
    let options = PoolOptions::new().threshold(16).limit(48).location(cuda_core::Location::Host);
    let (pool, mut copy) =
        (Pool::managed(&rig.device, &options).unwrap(), rig.a.zeros::<u32>(4).unwrap());
    let sizes = || pool.statistics().map(|it| [it.used, it.reserved, it.peak_reserved]).unwrap();
    let mut first = pool.alloc::<u32>(&rig.a, 4).unwrap();
    first.write().unwrap().fill(1);
    rig.stall(&rig.b);
    rig.b.copy(&first, &mut copy).unwrap();
    let address = first.address();
    drop(first);
    let (larger, mut second) =
        (pool.alloc::<u32>(&rig.c, 8).unwrap(), pool.alloc::<u32>(&rig.c, 4).unwrap());
    second.write().unwrap().fill(2);
    assert_eq!(rig.a.download(&copy).unwrap(), [1; 4]);
    error_of(pool.alloc::<u8>(&rig.a, 1), ErrorKind::OutOfMemory);
    assert_eq!(sizes(), [48, 2 * MIB, 2 * MIB]);
    rig.b.synchronize().unwrap();
    drop(second);
    assert_eq!(pool.alloc::<u32>(&rig.b, 4).unwrap().address(), address);
    drop(larger);
    pool.set_threshold(16).unwrap();
    assert_eq!(sizes(), [0, 0, 2 * MIB]);
    // Its last block is freed only after the fill.
    rig.stall(&rig.a);
    rig.a.fill(&mut pool.alloc::<u32>(&rig.a, 4).unwrap(), 3).unwrap();
}

#[test]
fn peer_access_lets_another_devices_kernels_in() {
    run_each(with_devices(3), |fake| {
        let [zero, one, two] = [0, 1, 2].map(Rig::on);
        let (x, mut sum) = (zero.a.zeros::<u32>(1).unwrap(), one.a.zeros::<u32>(1).unwrap());
        // SAFETY: it reads one element of each input and writes one.
        let mut launch = || unsafe { one.a.launch(&one.add, one_thread(), (&x, &x, &mut sum, 1)) };
        assert!(refusal(launch()).starts_with("the buffer is on device 0"));
        let pool = zero.device.pool().unwrap();
        pool.enable_peer_access(&one.device).unwrap();
        launch().unwrap();
        assert_eq!(fake.launches().len(), 1);
        assert_eq!(
            error_of(pool.enable_peer_access(&two.device), ErrorKind::Unsupported).to_string(),
            "Device(2) cannot reach the memory of Device(0): `copy` the buffers over"
        );
    });
}
