//! Uploads and downloads, which go through pinned memory in pieces.

use std::thread;

use crate::support::*;

const MIB: usize = 1 << 20;

/// No two pieces of it are alike, so one in the wrong place shows.
fn pattern(len: usize) -> Vec<u8> {
    let words: Vec<u32> =
        (0..len.div_ceil(4) as u32).map(|index| index.wrapping_mul(2_654_435_761)).collect();
    bytemuck::cast_slice(&words)[..len].to_vec()
}

fn round_trips(rig: &Rig) {
    let all = pattern(11 * MIB);
    let alone = [1, (24 << 10) + 1, 64 << 10, (64 << 10) + 1, 128 << 10, (256 << 10) + 1, MIB - 1];
    for len in alone.into_iter().chain([MIB, 2 * MIB, 5 * MIB + 1, 10 * MIB + 3]) {
        let (mut source, mut back) = (all[..len].to_vec(), vec![0; len + 2]);
        let mut buffer = rig.a.alloc(len).unwrap();
        rig.stall(&rig.b);
        rig.b.upload_into(&source, &mut buffer).unwrap();
        std::hint::black_box(&mut source).fill(0);
        rig.c.download_into(&buffer, &mut back[1..=len]).unwrap();
        assert!(back[1..=len] == all[..len] && [back[0], back[len + 1]] == [0, 0], "{len}");
        assert!(rig.a.download(&buffer).unwrap() == all[..len], "{len}");
    }
}

fn from_three_threads(rig: &Rig) {
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| round_trips(rig))));
}

#[test]
fn every_size_arrives_whole_from_several_threads() {
    run_each(drivers(), |_| from_three_threads(&Rig::new()));
}

#[test]
#[ignore = "needs a GPU"]
fn every_size_arrives_whole_from_several_threads_on_gpu() {
    from_three_threads(&Rig::new());
}

#[test]
fn staging_stays_within_its_limit_and_works_with_none() {
    let limits = [0, 2 * MIB, 5 * MIB];
    run_each(
        limits.map(|limit| Config { memory: (1 << 30) + limit, ..Config::cuda(13, 0) }),
        |fake| {
            let limit = fake.config().memory - (1 << 30);
            cuda_core::set_staging_limit(limit);
            round_trips(&Rig::new());
            assert_eq!(fake.live().host_bytes, limit / (2 * MIB) * (2 * MIB));
        },
    );
}

#[test]
fn a_small_upload_does_not_wait_for_its_stream_or_for_another() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        rig.stall(&rig.a);
        let held: Vec<_> = (0..100).map(|value| rig.a.upload(&[value]).unwrap()).collect();
        assert_eq!(rig.b.download(&rig.b.upload(&[7]).unwrap()).unwrap(), [7]);
        assert_eq!(fake.pending(), 1 + 100);
        let values: Vec<_> = held.iter().map(|buffer| rig.a.download(buffer).unwrap()[0]).collect();
        assert_eq!(values, (0..100).collect::<Vec<_>>());
    });
}

#[test]
fn a_small_upload_does_not_wait_after_large_ones_have_pinned_all_that_may_be() {
    run_each(drivers(), |fake| {
        cuda_core::set_staging_limit(2 * MIB);
        let rig = Rig::new();
        rig.a.upload(&pattern(MIB / 2)).and(rig.a.synchronize()).unwrap();
        rig.stall(&rig.a);
        let small = rig.a.upload(&[7]).unwrap();
        assert_eq!((fake.pending(), fake.live().host_bytes), (2, 2 * MIB));
        assert_eq!(rig.a.download(&small).unwrap(), [7]);
    });
}

#[test]
fn a_slot_is_reused_with_no_query_only_once_its_stream_was_waited_for() {
    run(Config::cuda(13, 0), |fake| {
        let Rig { a, b, .. } = &Rig::new();
        let [mut first, mut second] = [1, 2].map(|value| a.upload(&[value]).unwrap());
        a.synchronize().unwrap();
        let calls = fake.calls_of(|| a.upload_into(&[3], &mut first).unwrap());
        assert_eq!(work_among(calls), ["cuMemcpyHtoDAsync"]);
        b.synchronize().unwrap();
        for value in 4..8 {
            a.upload_into(&[value], &mut second).unwrap();
        }
        assert_eq!([&first, &second].map(|buffer| a.download(buffer).unwrap()[0]), [3, 7]);
    });
}

fn long_round_trip(Rig { a, .. }: &Rig, len: usize) {
    let (source, mut back) = (pattern(len), vec![0; len + 2]);
    let buffer = a.upload(&source).unwrap();
    a.download_into(&buffer, &mut back[1..=len]).unwrap();
    assert!(back[1..=len] == source && [back[0], back[len + 1]] == [0, 0], "{len}");
    assert!(a.download(&buffer).unwrap() == source, "{len}");
}

#[test]
fn a_copy_too_long_for_the_slots_arrives_whole() {
    run(Config::cuda(13, 0), |_| {
        [64, 128].into_iter().for_each(|len| long_round_trip(&Rig::new(), len * MIB + 5));
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_copy_too_long_for_the_slots_arrives_whole_on_gpu() {
    for mebibytes in [31, 33, 64, 257] {
        long_round_trip(&Rig::new(), mebibytes * MIB + 5);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn helpers_start_with_the_first_large_copy_unless_turned_off() {
    run(Config::cuda(13, 0), |_| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let (Rig { a, .. }, large, before) = (&Rig::new(), pattern(8 * MIB), threads());
        a.upload(&large[..MIB - 1]).unwrap();
        cuda_core::set_copy_threads(1);
        a.upload(&large).unwrap();
        assert_eq!(threads(), before);
        cuda_core::set_copy_threads(3);
        (0..2).for_each(|_| _ = a.upload(&large).unwrap());
        assert_eq!(threads() - before, thread::available_parallelism().unwrap().get().min(3) - 1);
    });
}

#[test]
fn a_slice_that_is_pinned_already_is_not_staged() {
    run(Config::cuda(13, 0), |fake| {
        let Rig { a, .. } = &Rig::new();
        let pinned = a.alloc_pinned::<u8>(8 * MIB).unwrap();
        let _held = a.upload(&pinned.read().unwrap()).unwrap();
        assert_eq!((fake.live().host_bytes, fake.pending()), (8 * MIB, 0));
    });
}

#[test]
fn after_a_failure_the_device_never_touches_the_slice_and_copies_still_work() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let calls = ["cuEventQuery", "cuMemcpyDtoHAsync", "cuEventRecord", "cuEventSynchronize"];
        // The first fits in the slots whole. The second does not, and relies on no query.
        for (len, calls) in [(4 * MIB, &calls[..]), (33 * MIB, &calls[1..])] {
            let source = vec![1_u8; len];
            let mut buffer = rig.a.upload(&source).unwrap();
            rig.a.synchronize().unwrap();
            for function in calls {
                let mut slice = vec![0; len];
                fake.fail_next(function, 999);
                let error = rig.a.download_into(&buffer, &mut slice).unwrap_err();
                assert_eq!(error.status(), Some(999), "{function}");
                slice.fill(0);
                fake.finish();
                assert!(slice == vec![0; len], "{function}");
            }
            fake.misreport_next("cuMemcpyHtoDAsync", 999);
            assert_eq!(rig.a.upload_into(&source, &mut buffer).unwrap_err().status(), Some(999));
        }
        round_trips(&rig);
    });
}
