//! Prefetching and discarding many ranges at once.

use cuda_core::Location;

use crate::support::*;

const KIB: usize = 1 << 10;

on_fake_and_gpu!(batches_keep_their_order_and_all_values_that_are_not_discarded);
fn batches_keep_their_order_and_all_values_that_are_not_discarded(rig: &Rig) {
    let mut bytes = rig.a.alloc_managed::<u8>(1024 * KIB).unwrap();
    rig.stall(&rig.a);
    rig.a.fill(&mut bytes, 1).unwrap();
    let (front, back) = bytes.view().split_at(300 * KIB + 1).unwrap();
    rig.b.prefetch_batch([(front, Location::Host), (back, (&rig.device).into())]).unwrap();

    let discarded = [100..200 * KIB + 7, 512 * KIB..900 * KIB];
    let (front, back) = bytes.view_mut().split_at(512 * KIB).unwrap();
    let parts = [front.slice(discarded[0].clone()).unwrap(), back.slice(..388 * KIB).unwrap()];
    rig.c.discard_batch(parts.map(|part| (part, &rig.device))).unwrap();
    let mut expected = vec![1; 1024 * KIB];
    for range in discarded {
        rig.a.fill(bytes.slice_mut(range.clone()).unwrap(), 2).unwrap();
        expected[range].fill(2);
    }
    assert!(*bytes.read().unwrap() == expected);
}

#[test]
#[ignore = "needs a GPU"]
fn on_gpu_each_range_goes_to_its_own_place() {
    const LAST_PREFETCH_LOCATION: raw::CUmem_range_attribute = raw::CUmem_range_attribute(4);
    const PART: usize = 2048 * KIB;
    let rig = Rig::new();
    let mut bytes = rig.a.alloc_managed::<u8>(2 * PART).unwrap();
    let start = bytes.address();
    let places = || {
        rig.a.synchronize().unwrap();
        [start + PART as u64 / 2, start + 3 * PART as u64 / 2].map(|address| {
            let mut place = 99_i32;
            // SAFETY: the range is managed memory, and there is room for the result.
            let query = |_| unsafe {
                raw::cuMemRangeGetAttribute(
                    (&raw mut place).cast(),
                    4,
                    LAST_PREFETCH_LOCATION,
                    address,
                    1,
                )
            };
            assert_eq!(rig.a.lend((), query).unwrap().0, 0);
            place
        })
    };
    let (front, back) = bytes.view().split_at(PART).unwrap();
    rig.a.prefetch_batch([(front, Location::Host), (back, (&rig.device).into())]).unwrap();
    assert_eq!(places(), [-1, 0]);
    let (front, back) = bytes.view_mut().split_at(PART).unwrap();
    rig.a.discard_batch([(front, (&rig.device).into()), (back, Location::Host)]).unwrap();
    assert_eq!(places(), [0, -1]);
}

#[test]
fn a_batch_is_one_call_where_the_driver_has_it_and_discards_only_whole_pages() {
    run_each(every_driver(), |fake| {
        let rig = Rig::new();
        let is_native = cfg!(feature = "cuda-13") && fake.config().version >= (13, 0);
        let mut bytes = rig.a.alloc_managed::<u8>(256 * KIB).unwrap();
        let prefetches = |calls: Vec<&'static str>| {
            Vec::from_iter(calls.into_iter().filter(|call| call.contains("Prefetch")))
        };
        let sizes =
            || Vec::from_iter(fake.take_hints().iter().map(|hint| (hint[1], hint[3] as usize)));

        let (front, back) = bytes.view().split_at(100).unwrap();
        let ranges = [
            (front, Location::Host),
            (back.slice(..0).unwrap(), Location::Host),
            (back, (&rig.device).into()),
        ];
        let calls = prefetches(fake.calls_of(|| rig.a.prefetch_batch(ranges).unwrap()));
        assert_eq!(
            calls,
            if is_native { &["cuMemPrefetchBatchAsync"][..] } else { &["cuMemPrefetchAsync"; 2] }
        );
        assert_eq!(sizes(), [(2, 100), (1, 256 * KIB - 100)]);

        rig.a.discard_batch([(bytes.slice_mut(KIB..194 * KIB).unwrap(), Location::Host)]).unwrap();
        let parts = if is_native {
            &[(2, 128 * KIB), (2, 63 * KIB), (2, 2 * KIB)][..]
        } else {
            &[(2, 193 * KIB)]
        };
        assert_eq!(sizes(), parts);
    });
}

#[test]
fn a_batch_with_other_memory_is_refused_and_a_capture_leaves_batches_out() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let (managed, plain) =
            (rig.a.alloc_managed::<u8>(8).unwrap(), rig.a.alloc::<u8>(8).unwrap());
        let mixed =
            rig.a.prefetch_batch([managed.view(), plain.view()].map(|view| (view, Location::Host)));
        assert!(refusal(mixed).starts_with("range 1 of the batch is not managed memory"));
        rig.a.capture(|stream| stream.prefetch_batch([(&managed, Location::Host)])).unwrap();
        assert_eq!(fake.take_hints(), [[0; 6]; 0]);
    });
}
