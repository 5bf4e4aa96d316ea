//! Copies with options, batches, and the locations in their hints.

use cuda_core::{CopyOptions, Location, Source, SourceOrder};

use crate::support::*;

const ORDERS: [SourceOrder; 3] = [SourceOrder::Stream, SourceOrder::DuringCall, SourceOrder::Any];

on_fake_and_gpu!(every_order_reads_a_slice_in_time_and_a_buffer_after_its_writes);
fn every_order_reads_a_slice_in_time_and_a_buffer_after_its_writes(rig: &Rig) {
    for order in ORDERS {
        let options = CopyOptions::new().source_order(order).overlap_with_compute(true);
        let options = options.source_hint(Location::Host).destination_hint(&rig.device);
        let [mut x, mut y] = [(); 2].map(|()| rig.a.zeros::<u32>(3).unwrap());
        let mut host = vec![1, 2, 3];
        rig.stall(&rig.a);
        rig.a.copy_with(&host, &mut x, &options).unwrap();
        std::hint::black_box(&mut host).fill(0);
        rig.stall(&rig.a);
        rig.a.fill(x.slice_mut(2..).unwrap(), 4).unwrap();
        rig.b.copy_with(&x, &mut y, &options).unwrap();
        rig.c.fill(&mut x, 0).unwrap();
        assert_eq!(rig.c.download(&y).unwrap(), [1, 2, 4], "{order:?}");
    }
}

on_fake_and_gpu!(a_large_slice_is_read_in_time_behind_a_busy_stream);
fn a_large_slice_is_read_in_time_behind_a_busy_stream(rig: &Rig) {
    const LEN: usize = 300_000;
    for (order, copies) in ORDERS.into_iter().flat_map(|order| [(order, 1), (order, 2)]) {
        let mut host = vec![7_u8; LEN];
        let mut buffers: Vec<_> = (0..copies).map(|_| rig.a.alloc::<u8>(LEN).unwrap()).collect();
        rig.stall(&rig.a);
        buffers.iter_mut().for_each(|buffer| rig.a.fill(buffer, 1).unwrap());
        let pairs = buffers.iter_mut().map(|buffer| (&host, buffer));
        rig.b.copy_batch(pairs, &CopyOptions::new().source_order(order)).unwrap();
        std::hint::black_box(&mut host).fill(0);
        for buffer in &buffers {
            let mut values = rig.c.download(buffer).unwrap();
            values.dedup();
            assert_eq!(values, [7], "{order:?}, {copies}");
        }
    }
}

on_fake_and_gpu!(a_slice_lands_in_pinned_memory_after_earlier_writes);
fn a_slice_lands_in_pinned_memory_after_earlier_writes(rig: &Rig) {
    let mut pinned = rig.a.alloc_pinned::<u32>(3).unwrap();
    for (order, copier) in ORDERS.into_iter().flat_map(|order| [(order, &rig.a), (order, &rig.b)]) {
        rig.stall(&rig.a);
        rig.a.fill(&mut pinned, 9).unwrap();
        copier.copy_with(&[1, 2, 3], &mut pinned, &CopyOptions::new().source_order(order)).unwrap();
        assert_eq!(*pinned.read().unwrap(), [1, 2, 3], "{order:?}");
    }
}

on_fake_and_gpu!(a_batch_mixes_slices_buffers_and_empty_copies);
fn a_batch_mixes_slices_buffers_and_empty_copies(rig: &Rig) {
    for order in ORDERS {
        let (mut source, mut whole) =
            (rig.b.alloc::<u16>(2).unwrap(), rig.c.zeros::<u16>(6).unwrap());
        rig.stall(&rig.b);
        rig.b.fill(&mut source, 9).unwrap();
        let mut host = [1, 2, 3, 4];
        let (first, rest) = whole.view_mut().split_at(1).unwrap();
        let (empty, rest) = rest.split_at(0).unwrap();
        let (second, third) = rest.split_at(2).unwrap();
        let sources =
            [Source::from(&host[..1]), (&host[..0]).into(), (&source).into(), (&host[1..]).into()];
        let copies = sources.into_iter().zip([first, empty, second, third]);
        rig.a.copy_batch(copies, &CopyOptions::new().source_order(order)).unwrap();
        std::hint::black_box(&mut host).fill(0);
        assert_eq!(rig.c.download(&whole).unwrap(), [1, 9, 9, 2, 3, 4], "{order:?}");
    }
}

#[test]
fn each_driver_gets_the_best_call_that_it_has() {
    run_each(every_driver(), |fake| {
        let (Rig { a, .. }, version) = (&Rig::new(), fake.config().version);
        let [x, mut y, mut z] = [(); 3].map(|()| a.zeros::<u8>(1).unwrap());
        let copies = |calls: Vec<&'static str>| {
            calls.into_iter().filter(|call| call.starts_with("cuMemcpy")).collect::<Vec<_>>()
        };
        let one = copies(fake.calls_of(|| a.copy_with(&x, &mut y, &CopyOptions::new()).unwrap()));
        let two =
            copies(fake.calls_of(|| {
                a.copy_batch([(&x, &mut y), (&x, &mut z)], &CopyOptions::new()).unwrap()
            }));
        let (plain, batch) = ("cuMemcpyDtoDAsync", "cuMemcpyBatchAsync");
        let expected = match version {
            _ if version < (12, 8) => (vec![plain], vec![plain; 2]),
            _ if version < (13, 2) || !cfg!(feature = "cuda-13") => (vec![batch], vec![batch]),
            _ => (vec!["cuMemcpyWithAttributesAsync"], vec![batch]),
        };
        assert_eq!((one, two), expected);
    });
}

#[test]
fn a_batch_with_one_wrong_length_copies_nothing() {
    run_each(drivers(), |_| {
        let Rig { a, .. } = &Rig::new();
        let [mut x, mut y] = [(); 2].map(|()| a.zeros::<u8>(1).unwrap());
        let refused =
            a.copy_batch([(&[1][..], &mut x), (&[1, 2][..], &mut y)], &CopyOptions::new());
        assert!(refusal(refused).starts_with("cannot copy 2 elements into 1"));
        assert_eq!(a.download(&x).unwrap(), [0]);
    });
}

#[test]
fn a_location_sets_only_its_own_arm_and_an_unknown_one_is_dropped() {
    run_each(
        usable([(12, 9), (13, 3), (13, 4)])
            .into_iter()
            .map(|config| Config { devices: 4, ..config }),
        |fake| {
            let Rig { a, device, .. } = &Rig::on(3);
            // A small slice is staged, and so gets no hints.
            let slice = vec![1_u8; 65 << 10];
            let mut x = a.zeros(slice.len()).unwrap();
            let has_domains = cfg!(feature = "cuda-13") && fake.config().version >= (13, 4);
            for (location, [kind, id]) in [
                (Location::from(device), [1, 3]),
                (Location::Host, [2, 0]),
                (Location::HostNuma(5), [3, 5]),
                (Location::CurrentHostNuma, [4, 0]),
                (
                    Location::LocalityDomain(device.clone(), 1),
                    if has_domains { [6, 0x0103] } else { [0, 0] },
                ),
            ] {
                let options =
                    CopyOptions::new().source_order(SourceOrder::Any).destination_hint(location);
                a.copy_with(&slice, &mut x, &options.overlap_with_compute(true)).unwrap();
                assert_eq!(fake.take_hints(), [[3, 0, 0, kind, id, 1]]);
            }
            let wrong = a.copy_with(
                &slice,
                &mut x,
                &CopyOptions::new().source_hint(Location::LocalityDomain(device.clone(), 2)),
            );
            let expected =
                has_domains.then_some("Device(3) has 2 locality domains, so there is no domain 2");
            assert_eq!(wrong.err().map(|error| error.to_string()).as_deref(), expected);
        },
    );
}
