//! Clusters, cooperative and dependent launches, priorities, limits and host functions.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use cuda_core::{Ability, ErrorKind, LaunchConfig, Result};

use crate::support::heap::allocations_of;
use crate::support::*;

fn launch(rig: &Rig, config: LaunchConfig) -> Result<()> {
    // SAFETY: the kernel touches no memory.
    unsafe { rig.a.launch(&rig.module.kernel("spin").unwrap(), config, (0_u64,)) }
}

fn everything() -> LaunchConfig {
    let config =
        LaunchConfig::new((4, 3), 32).blocks_per_cluster((2, 3)).cooperative(true).priority(-2);
    // SAFETY: it is used only on the fake, which runs no kernel.
    unsafe { config.shared_memory(9).programmatic_dependency() }
}

#[test]
fn options_combine_in_one_driver_call_with_no_allocation() {
    run_each(every_driver(), |fake| {
        let rig = Rig::new();
        let spin = rig.module.kernel("spin").unwrap();
        // SAFETY: the kernel touches no memory.
        let launch = || unsafe { rig.a.launch(&spin, everything(), (0_u64,)) }.unwrap();
        launch();
        let mut calls = fake.calls_of(launch);
        calls.retain(|call| !call.starts_with("cuCtx"));
        assert_eq!((calls, allocations_of(launch)), (vec!["cuLaunchKernelEx"], 0));
        let launch = &fake.launches()[0];
        assert_eq!(launch.shape, ([4, 3, 1], [32, 1, 1], 9));
        assert_eq!(
            launch.options,
            [(4, [2, 3, 1]), (2, [1, 0, 0]), (6, [1, 0, 0]), (8, [-2, 0, 0])]
        );
    });
}

#[test]
fn an_older_device_drops_the_overlap_and_refuses_the_guarantees() {
    run(Config { arch: (8, 0), ..Config::cuda(13, 0) }, |fake| {
        fake.set_attribute(120, 0);
        fake.set_attribute(95, 0);
        let rig = Rig::new();
        for (config, ability) in [
            (one_thread().blocks_per_cluster(1), "Clusters"),
            (one_thread().cooperative(true), "CooperativeLaunch"),
        ] {
            assert_eq!(
                error_of(launch(&rig, config), ErrorKind::Unsupported).to_string(),
                format!("Ability::{ability} is missing: this device or platform cannot do it")
            );
        }
        // SAFETY: the fake runs no kernel.
        launch(&rig, unsafe { one_thread().programmatic_dependency() }).unwrap();
        assert_eq!(
            fake.launches().iter().map(|launch| launch.options.len()).collect::<Vec<_>>(),
            [0]
        );
    });
}

on_fake_and_gpu!(a_config_past_a_limit_names_the_limit);
fn a_config_past_a_limit_names_the_limit(rig: &Rig) {
    let limit = |config| {
        let error = refusal(launch(rig, config));
        error.split_once("for kernel `spin`, ").map_or(error.clone(), |(_, limit)| limit.to_owned())
    };
    let new = |grid: (u32, u32), block: (u32, u32, u32)| LaunchConfig::new(grid, block);
    assert_eq!(
        limit(new((1, 65536), (1, 1, 1))),
        "the grid has 65536 blocks along y, but the device's limit is 65535"
    );
    assert_eq!(
        limit(new((1, 1), (1, 1, 65))),
        "the block has 65 threads along z, but the device's limit is 64"
    );
    assert_eq!(
        limit(new((1, 1), (33, 32, 1)).priority(0)),
        "the block has 1056 threads, but the device's limit is 1024"
    );
    assert_eq!(limit(new((1, 1), (8, 0, 1))), "a block of 8 x 0 x 1 has no threads");
    let device = rig.device.limits().unwrap();
    assert_eq!(
        limit(one_thread().shared_memory(49153)),
        format!(
            "49153 bytes of dynamic shared memory are over its limit of 49152, which \
             `Kernel::allow_shared_memory` can raise to {}",
            device.shared_memory_per_block
        )
    );
    let each = rig
        .module
        .kernel("spin")
        .unwrap()
        .blocks_per_multiprocessor(LaunchConfig::new(1, 512))
        .unwrap();
    let most = each * device.multiprocessors;
    launch(rig, LaunchConfig::new(most, 512).cooperative(true)).unwrap();
    assert_eq!(
        limit(LaunchConfig::new(most + 1, 512).cooperative(true)),
        format!(
            "a cooperative grid has {} blocks, but the device runs at most {most} of them at once",
            most + 1
        )
    );
    if rig.device.supports(Ability::Clusters).is_ok() {
        let clusters =
            |grid: u32, cluster: u32| limit(LaunchConfig::new(grid, 1).blocks_per_cluster(cluster));
        assert_eq!(
            clusters(6, 4),
            "the grid counts blocks, and 6 x 1 x 1 is not a whole number of clusters of 4 x 1 x 1"
        );
        assert_eq!(
            clusters(16, 16),
            "the cluster has 16 blocks, but the limit is 8, which `Kernel::allow_large_clusters` may raise"
        );
        assert_eq!(
            clusters(1, 0),
            "a cluster of 0 x 1 x 1 has no blocks: give each size as 1 or more"
        );
    }
    rig.a.synchronize().unwrap();
}

on_fake_and_gpu!(the_shared_memory_limit_only_rises_and_stops_at_the_devices);
fn the_shared_memory_limit_only_rises_and_stops_at_the_devices(rig: &Rig) {
    let (add, most) = (&rig.add, rig.device.limits().unwrap().shared_memory_per_block);
    add.allow_shared_memory(most).unwrap();
    add.allow_shared_memory(1000).unwrap();
    assert_eq!(add.attributes().unwrap().max_dynamic_shared_memory, most);
    assert_eq!(
        refusal(add.allow_shared_memory(most + 1)),
        format!(
            "kernel `add` can have at most {most} bytes of dynamic shared memory on this device, not {}: use smaller tiles",
            most + 1
        )
    );
}

on_fake_and_gpu!(host_functions_run_in_stream_order_and_survive_a_panic);
fn host_functions_run_in_stream_order_and_survive_a_panic(rig: &Rig) {
    let order = Arc::new(Mutex::new(Vec::new()));
    let note = |number, pause| {
        let order = Arc::clone(&order);
        move || {
            std::thread::sleep(Duration::from_millis(pause));
            order.lock().unwrap().push(number);
        }
    };
    rig.stall(&rig.a);
    rig.a.launch_host(note(1, 20)).unwrap();
    // This unwinds as a panic does, but prints nothing.
    rig.a.launch_host(|| std::panic::resume_unwind(Box::new("on purpose"))).unwrap();
    rig.b.wait(&rig.a.record().unwrap()).unwrap();
    rig.b.launch_host(note(2, 0)).unwrap();
    rig.b.synchronize().unwrap();
    assert_eq!(*order.lock().unwrap(), [1, 2]);
}

on_fake_and_gpu!(a_host_function_can_own_what_waits_for_the_device_when_dropped);
fn a_host_function_can_own_what_waits_for_the_device_when_dropped(rig: &Rig) {
    let (sender, receiver) = mpsc::channel();
    // Fields are dropped in order, so the channel closes last.
    let owned = (Rig::new(), rig.a.zeros::<u32>(1).unwrap(), sender);
    rig.a
        .launch_host(move || {
            let all = &owned;
            all.2.send(all.1.len()).unwrap();
        })
        .unwrap();
    rig.a.launch_host(|| ()).unwrap();
    rig.a.synchronize().unwrap();
    assert_eq!(receiver.iter().collect::<Vec<_>>(), [1]);
}
