//! Green contexts.

use std::collections::BTreeSet;

use cuda_core::{Ability, Device, ErrorKind, Kernel, LaunchConfig, Partition, Program};

use crate::support::*;

#[test]
fn every_driver_that_can_split_gives_the_same_parts_by_its_best_call() {
    run_each(every_driver(), |fake| {
        let (device, version) = (Device::new(0).unwrap(), fake.config().version);
        if version < (12, 5) {
            assert_eq!(
                error_of(device.split(&[8]), ErrorKind::Unsupported).to_string(),
                format!(
                    "Ability::Partitions is missing: it needs a driver for CUDA 12.5, found 12.{}",
                    version.1
                )
            );
            return;
        }
        let (parts, rest) = device.split(&[16, 1, 20]).unwrap();
        let sizes: Vec<_> = parts.iter().chain(&rest).map(Partition::multiprocessors).collect();
        assert_eq!(sizes, [16, 8, 24, 84]);
        let _stream = parts[1].stream().unwrap();
        let expected = [(0..16, 0), (16..24, 1), (24..48, 0), (48..132, 0)];
        assert_eq!(fake.partitions(), expected.map(|(ids, streams)| (ids.collect(), streams)));
        assert_eq!(
            fake.calls_of(|| device.split(&[8]).unwrap()).contains(&"cuDevSmResourceSplit"),
            version >= (13, 1) && cfg!(feature = "cuda-13")
        );
    });
}

#[test]
fn a_split_that_cannot_be_made_says_what_can() {
    run_each(drivers(), |fake| {
        let device = Device::new(0).unwrap();
        for sizes in [&[64, 57][..], &[133], &[u32::MAX, u32::MAX]] {
            assert_eq!(
                refusal(device.split(sizes)),
                format!(
                    "device 0 cannot be split into parts of {sizes:?}: sizes are rounded up to a \
                     multiple of 8, and 120 of its 132 multiprocessors can be set apart so"
                )
            );
        }
        for sizes in [&[][..], &[8, 0]] {
            assert!(
                refusal(device.split(sizes)).ends_with("at least one size, and none that is 0")
            );
        }
        assert_eq!(fake.partitions(), []);
    });
}

/// Whether the driver predates green contexts, and says so.
fn lacks_partitions(device: &Device) -> bool {
    is_too_old((12, 5), || device.split(&[8]))
}

/// The buffer's history, and a user's event, outlive the part that they speak of.
fn work_outlives_its_part(rig: &Rig, check_kept: impl FnOnce()) {
    let (source, mut copy) = (rig.a.upload(&[7, 8]).unwrap(), rig.a.zeros::<u32>(2).unwrap());
    let stream = rig.device.split(&[8]).unwrap().0[0].stream().unwrap();
    check_kept();
    rig.stall(&stream);
    let mut between = stream.alloc(2).unwrap();
    stream.copy(&source, &mut between).unwrap();
    stream.copy(&between, &mut copy).unwrap();
    let event = stream.record().unwrap();
    drop((stream, between, source));
    assert_eq!(rig.b.download(&copy).unwrap(), [7, 8]);
    rig.c.wait(&event).unwrap();
    assert!(event.is_complete().unwrap());
    for stream in [&rig.a, &rig.b, &rig.c] {
        stream.fill(&mut copy, 9).unwrap();
    }
    assert_eq!(rig.a.download(&copy).unwrap(), [9, 9]);
}

#[test]
fn a_part_lives_as_long_as_its_streams_and_their_work() {
    run_each(drivers(), |fake| {
        work_outlives_its_part(&Rig::new(), || assert_eq!(fake.partitions().len(), 1));
        assert_once_released(|| fake.partitions(), vec![]);
    });
}

#[test]
fn a_graph_keeps_the_parts_that_it_was_captured_on() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let capture = |size| {
            let stream = rig.device.split(&[size]).unwrap().0[0].stream().unwrap();
            let graph = stream.capture(|stream| {
                rig.stall(stream);
                Ok(())
            });
            graph.unwrap()
        };
        let mut step = capture(8).instantiate().unwrap();
        step.update(&capture(16)).unwrap();
        rig.a.replay(&mut step).unwrap();
        assert_eq!(fake.partitions(), [((0..8).collect(), 0), ((0..16).collect(), 0)]);
        drop(step);
        assert_eq!((fake.partitions().len(), fake.pending()), (2, 1));
        rig.a.synchronize().unwrap();
        assert_once_released(|| fake.partitions(), vec![]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_part_lives_as_long_as_its_streams_and_their_work_on_gpu() {
    let rig = Rig::new();
    if !lacks_partitions(&rig.device) {
        work_outlives_its_part(&rig, || ());
    }
}

/// Each block writes the number of its multiprocessor.
fn locate(device: &Device) -> Kernel {
    const SOURCE: &str = r#"extern "C" __global__ void locate(unsigned* ids) {
        for (long long start = clock64(); clock64() - start < 100000;) {}
        asm("mov.u32 %0, %%smid;" : "=r"(ids[blockIdx.x]));
    }"#;
    Program::new(SOURCE).load(device).unwrap().kernel("locate").unwrap()
}

fn multiprocessors_of(part: &Partition, locate: &Kernel) -> BTreeSet<u32> {
    let stream = part.stream().unwrap();
    let mut ids = stream.alloc::<u32>(8192).unwrap();
    // SAFETY: each block writes one element.
    unsafe { stream.launch(locate, LaunchConfig::new(8192, 1), (&mut ids,)) }.unwrap();
    BTreeSet::from_iter(stream.download(&ids).unwrap())
}

#[test]
#[ignore = "needs a GPU"]
fn the_kernels_of_two_parts_never_share_a_multiprocessor_on_gpu() {
    let device = Device::new(0).unwrap();
    if lacks_partitions(&device) {
        return;
    }
    let is_structured = cuda_core::driver_version().unwrap() >= cuda_core::Version::new(13, 1);
    assert_eq!(
        device.supports(Ability::NativeSplit).is_ok(),
        is_structured && cfg!(feature = "cuda-13")
    );
    let locate = locate(&device);
    let (parts, rest) = device.split(&[8, 16]).unwrap();
    let total = device.limits().unwrap().multiprocessors;
    let mut seen = BTreeSet::new();
    for (part, size) in parts.iter().chain(&rest).zip([8, 16, total - 24]) {
        let ids = multiprocessors_of(part, &locate);
        assert_eq!((part.multiprocessors(), ids.len()), (size, size as usize));
        assert!(seen.is_disjoint(&ids), "{seen:?} and {ids:?}");
        seen.extend(ids);
    }
    assert_eq!(seen.len(), total as usize);
    assert!(refusal(device.split(&[total, 8])).contains("multiprocessors can be set apart"));
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_keeps_the_part_where_it_was_captured_and_stays_on_it_on_gpu() {
    let device = Device::new(0).unwrap();
    if lacks_partitions(&device) {
        return;
    }
    let (locate, whole) = (locate(&device), device.stream().unwrap());
    let (parts, rest) = device.split(&[8, 16]).unwrap();
    let expected = multiprocessors_of(&parts[0], &locate);
    // Not from a pool, whose free compute-sanitizer takes for a race with such a replay.
    let mut ids = whole.alloc_pinned::<u32>(8192).unwrap();
    ids.write().unwrap().fill(u32::MAX);
    let graph = parts[0].stream().unwrap().capture(|stream| {
        // SAFETY: each block writes one element.
        unsafe { stream.launch(&locate, LaunchConfig::new(8192, 1), (&mut ids,)) }
    });
    let mut step = graph.unwrap().instantiate().unwrap();
    drop((parts, rest));
    whole.replay(&mut step).unwrap();
    assert_eq!(BTreeSet::from_iter(ids.read().unwrap().to_vec()), expected);
}
