//! Pinned, registered, managed and growable buffers, and copies of regions.

use cuda_core::{Advice, Buffer, CopyOptions, ErrorKind, Graph, HostAccessible, Location, Region};

use crate::support::*;

fn host_and_device_take_turns<M: HostAccessible>(rig: &Rig, host: &mut Buffer<u32, M>) {
    let (last, mut on_device) = (host.len() - 1, rig.a.alloc(host.len()).unwrap());
    host.write().unwrap().fill(1);
    rig.stall(&rig.b);
    rig.b.copy(&*host, &mut on_device).unwrap();
    host.write().unwrap()[last] = 2;
    assert_eq!(rig.a.download(on_device.slice(last..).unwrap()).unwrap(), [1]);

    rig.stall(&rig.c);
    rig.c.fill(&mut on_device, 3).unwrap();
    rig.a.copy(&on_device, &mut *host).unwrap();
    assert_eq!(host.read().unwrap()[last], 3);

    // A copy within host memory, and one to a slice, also keep their turn.
    let (front, back) = host.view_mut().split_at(last).unwrap();
    let mut first = front.slice(..1).unwrap();
    rig.stall(&rig.b);
    rig.b.fill(&mut first, 4).unwrap();
    rig.c.copy(&first, back).unwrap();
    assert_eq!(rig.a.download(host.slice(last..).unwrap()).unwrap(), [4]);

    let (front, back) = host.view_mut().split_at(1).unwrap();
    // SAFETY: it reads one element of each input and writes one.
    unsafe { rig.b.launch(&rig.add, one_thread(), (&back, &on_device, front, 10)) }.unwrap();
    assert_eq!(host.read().unwrap()[0], if fake_driver::is_installed() { 4 } else { 16 });
    rig.stall(&rig.b);
    rig.b.fill(host.slice_mut(1..).unwrap(), 5).unwrap();
}

on_fake_and_gpu!(the_host_waits_its_turn_at_pinned_and_managed_memory);
fn the_host_waits_its_turn_at_pinned_and_managed_memory(rig: &Rig) {
    host_and_device_take_turns(rig, &mut rig.a.alloc_pinned(1 << 16).unwrap());
    host_and_device_take_turns(rig, &mut rig.a.alloc_managed(1 << 16).unwrap());
    assert_eq!(*rig.a.alloc_pinned::<u64>(0).unwrap().read().unwrap(), [0_u64; 0]);
}

on_fake_and_gpu!(registered_memory_comes_back_with_what_the_device_wrote);
fn registered_memory_comes_back_with_what_the_device_wrote(rig: &Rig) {
    // Large enough that the allocator gives it pages of its own.
    let vector = vec![0_u32; 9 << 20];
    let (address, mut registered) = (vector.as_ptr(), rig.a.register(vector).unwrap());
    host_and_device_take_turns(rig, &mut registered);
    let vector = registered.unregister().unwrap();
    assert_eq!((vector.as_ptr(), vector[1], vector[vector.len() - 1]), (address, 5, 5));
    assert_eq!(rig.a.register(Vec::<u8>::new()).unwrap().unregister().unwrap(), [0_u8; 0]);
}

#[test]
fn a_failed_registration_loses_nothing() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        fake.fail_next("cuMemHostGetDevicePointer", 999);
        let (error, vector) = rig.a.register(vec![1, 2]).unwrap_err().into_parts();
        assert_eq!((error.status(), vector, fake.live().host_bytes), (Some(999), vec![1, 2], 0));
    });
}

#[test]
fn the_host_waits_for_a_pinned_buffers_work_and_not_for_its_whole_stream() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut x = rig.a.alloc_pinned::<u8>(1).unwrap();
        rig.a.fill(&mut x, 1).unwrap();
        rig.stall(&rig.a);
        assert_eq!((&*x.read().unwrap(), fake.pending()), (&[1][..], 1));
    });
}

fn give_hints(Rig { a, b, device, .. }: &Rig) {
    let mut x = a.alloc_managed::<u32>(4096).unwrap();
    x.write().unwrap().fill(1);
    x.advise(..1024, Advice::ReadMostly(true)).unwrap();
    x.advise(.., Advice::PreferredLocation(Some(device.into()))).unwrap();
    x.advise(.., Advice::AccessedBy(Location::CurrentHostNuma, true)).unwrap();
    a.prefetch(&x, .., device).unwrap();
    b.discard(&mut x, 2048.., Location::Host).unwrap();
    a.prefetch(&x, 0..0, device).unwrap();
    a.prefetch(&x, .., Location::HostNuma(0)).unwrap();
    b.fill(x.slice_mut(2048..).unwrap(), 2).unwrap();
    assert_eq!(*x.read().unwrap(), [[1; 2048], [2; 2048]].concat());
}

#[test]
fn hints_reach_every_driver_in_its_own_form_or_are_dropped() {
    run_each(every_driver(), |fake| {
        give_hints(&Rig::new());
        let mut expected = vec![
            [1, 2, 0, 4096],
            [3, 1, 0, 16384],
            [5, 2, 0, 16384],
            [0, 1, 0, 16384],
            [0, 2, 0, 8192],
        ];
        expected.extend((fake.config().version >= (12, 2)).then_some([0, 3, 0, 16384]));
        // The drop undoes each advice, so that the next buffer there starts with none.
        expected.extend([[2, 2, 0, 16384], [4, 1, 0, 16384], [6, 2, 0, 16384]]);
        assert_eq!(fake.take_hints().iter().map(|hint| &hint[..4]).collect::<Vec<_>>(), expected);
    });
}

#[test]
fn a_dropped_buffers_memory_prefers_its_pools_location_again() {
    run_each(drivers(), |fake| {
        let Rig { a, device, .. } = &Rig::new();
        let options = cuda_core::PoolOptions::new().location(Location::Host);
        let pool = cuda_core::Pool::managed(device, &options).unwrap();
        for location in [Some(device.into()), None] {
            let x = pool.alloc::<u8>(a, 4096).unwrap();
            x.advise(.., Advice::PreferredLocation(location)).unwrap();
            fake.take_hints();
            drop(x);
            assert_eq!(fake.take_hints(), [[3, 2, 0, 4096, 0, 0]]);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn hints_keep_the_values_that_matter_on_gpu() {
    give_hints(&Rig::new());
}

on_fake_and_gpu!(a_discard_spares_the_elements_around_its_range);
fn a_discard_spares_the_elements_around_its_range(Rig { a, b, device, .. }: &Rig) {
    const LEN: usize = 6 << 20;
    let mut x = a.alloc_managed::<u8>(LEN).unwrap();
    a.fill(&mut x, 1).unwrap();
    b.discard(&mut x, 3..LEN - 5, Location::Host).unwrap();
    a.discard(&mut x, 3..LEN - 5, device).unwrap();
    b.fill(x.slice_mut(3..LEN - 5).unwrap(), 2).unwrap();
    assert!(*x.read().unwrap() == [vec![1; 3], vec![2; LEN - 8], vec![1; 5]].concat());
}

#[test]
fn managed_memory_that_the_host_could_crash_on_is_refused() {
    run_each(drivers(), |fake| {
        fake.set_attribute(89, 0);
        assert_eq!(
            error_of(Rig::new().a.alloc_managed::<u8>(1), ErrorKind::Unsupported).to_string(),
            "Ability::ManagedMemory is missing: this device or platform cannot do it"
        );
    });
}

on_fake_and_gpu!(a_buffer_grows_in_place_under_work_in_flight);
fn a_buffer_grows_in_place_under_work_in_flight(rig: &Rig) {
    let mut x = rig.a.alloc_growable::<u32>(1 << 36).unwrap();
    let (address, mut expected) = (x.address(), Vec::new());
    for (value, len) in [(1, 3), (2, 4), (3, 600_000), (4, 2_000_000)] {
        x.grow(len).unwrap();
        rig.stall(&rig.b);
        rig.b.fill(x.slice_mut(expected.len()..).unwrap(), value).unwrap();
        expected.resize(len, value);
    }
    x.grow(5).unwrap();
    assert!(refusal(x.grow(usize::MAX)).starts_with(
        "cannot grow to 18446744073709551615 elements a buffer made for at most 68719476736"
    ));
    assert!(x.address() == address && rig.c.download(&x).unwrap() == expected);
    rig.stall(&rig.b);
    rig.b.fill(&mut x, 0).unwrap();
}

on_fake_and_gpu!(alone a_copy_that_is_left_to_the_driver_spans_a_grown_buffers_mappings);
fn a_copy_that_is_left_to_the_driver_spans_a_grown_buffers_mappings(Rig { a, .. }: &Rig) {
    cuda_core::set_staging_limit(0);
    let mut x = a.alloc_growable::<u32>(1 << 36).unwrap();
    for len in [3, 600_000, 2_000_000] {
        let values: Vec<_> = (0..len).collect();
        x.grow(values.len()).unwrap();
        a.upload_into(&values, &mut x).unwrap();
        assert!(a.download(&x).unwrap() == values, "{len}");
    }
}

on_fake_and_gpu!(every_copy_spans_a_grown_buffers_mappings_in_a_graph_too);
fn every_copy_spans_a_grown_buffers_mappings_in_a_graph_too(Rig { a, .. }: &Rig) {
    let mut x = a.alloc_growable::<u64>(1 << 30).unwrap();
    // The first mapping ends at 2 MiB, in the middle of the part.
    x.grow(1 << 18).and(x.grow(1 << 19)).unwrap();
    let mut part = x.slice_mut((1 << 18) - 2..(1 << 18) + 2).unwrap();
    let (mut plain, mut pinned) = (a.upload(&[1, 2, 3, 4]).unwrap(), a.alloc_pinned(4).unwrap());

    a.copy(&plain, &mut part).and(a.copy(&part, &mut pinned)).unwrap();
    assert_eq!(*pinned.read().unwrap(), [1, 2, 3, 4]);
    a.upload_into(&[5, 6, 7, 8], &mut part).unwrap();
    assert_eq!(a.download(&part).unwrap(), [5, 6, 7, 8]);
    // Only a value that is one word repeated is set without a copy.
    for value in [0, 9] {
        a.fill(&mut part, value).unwrap();
        assert_eq!(pollster::block_on(a.download_async(&part)).unwrap(), [value; 4]);
    }
    a.copy_region(&pinned, &mut part, &Region::new(4, 1, 1)).unwrap();
    a.fill(&mut plain, 0).and(a.copy_with(&part, &mut plain, &CopyOptions::new())).unwrap();
    assert_eq!(a.download(&plain).unwrap(), [1, 2, 3, 4]);

    let graph = a.capture(|stream| stream.fill(&mut part, 10).and(stream.copy(&part, &mut plain)));
    a.replay(&mut graph.unwrap().instantiate().unwrap()).unwrap();
    assert_eq!(a.download(&plain).unwrap(), [10; 4]);

    let mut graph = Graph::new(a.device()).unwrap();
    graph.add_fill(&[], &mut part, u64::MAX).unwrap();
    graph.add_copy(&[], &part, &mut plain).unwrap();
    a.replay(&mut graph.instantiate().unwrap()).unwrap();
    assert_eq!(a.download(&plain).unwrap(), [u64::MAX; 4]);

    let mut bytes = part.cast::<u8>().unwrap();
    a.fill(&mut bytes, 1).unwrap();
    assert_eq!(a.download(&bytes).unwrap(), [1; 32]);
    let mut halves = bytes.cast::<u16>().unwrap();
    a.fill(&mut halves, 2).unwrap();
    assert_eq!(a.download(&halves).unwrap(), [2; 16]);
}

on_fake_and_gpu!(alone a_slice_may_share_its_end_pages_with_registered_memory);
fn a_slice_may_share_its_end_pages_with_registered_memory(Rig { a, .. }: &Rig) {
    let all = vec![1_u8; 1 << 20].leak();
    let (before, rest) = all.split_at_mut(all.as_ptr().align_offset(4096) + 100);
    let (slice, after) = rest.split_at_mut(1 << 19);
    let _registered = [before, after].map(|neighbour| a.register(neighbour).unwrap());
    let mut x = a.alloc::<u8>(slice.len()).unwrap();
    // Memory that is pinned for staging stays so, which is why having none comes first.
    for (value, limit) in [(2, 0), (3, 64 << 20)] {
        cuda_core::set_staging_limit(limit);
        slice.fill(value);
        a.upload_into(slice, &mut x).unwrap();
        slice.fill(0);
        a.download_into(&x, slice).unwrap();
        assert!(slice.iter().all(|byte| *byte == value), "{limit}");
    }
}

on_fake_and_gpu!(a_region_moves_between_pitches_and_leaves_the_gaps);
fn a_region_moves_between_pitches_and_leaves_the_gaps(Rig { a, b, .. }: &Rig) {
    let cube: Vec<u16> = (0..27).collect();
    let (mut corner, mut spread) = (a.zeros::<u16>(8).unwrap(), a.zeros::<u16>(18).unwrap());
    let region = Region::new(2, 2, 2);
    a.copy_region(&cube[13..], &mut corner, &region.source_pitch(3, 3)).unwrap();
    b.copy_region(&corner, &mut spread, &region.destination_pitch(4, 2)).unwrap();
    assert_eq!(
        a.download(&spread).unwrap(),
        [13, 14, 0, 0, 16, 17, 0, 0, 22, 23, 0, 0, 25, 26, 0, 0, 0, 0]
    );
    let mut column = [0; 4];
    b.download_region(
        spread.slice(1..).unwrap(),
        &mut column,
        &Region::new(1, 4, 1).source_pitch(4, 4),
    )
    .unwrap();
    assert_eq!(column, [14, 17, 23, 26]);

    let mut refused = |region: Region| refusal(a.copy_region(&cube[14..], &mut corner, &region));
    assert_eq!(
        refused(region.source_pitch(3, 3)),
        "the region does not fit in the source's 13 elements"
    );
    assert_eq!(
        refused(region.destination_pitch(usize::MAX, 2)),
        "the region does not fit in the destination's 8 elements"
    );
    assert_eq!(
        refused(region.source_pitch(1, 2)),
        "the region is 2 by 2, but the source's planes are 1 by 2"
    );
}

#[cfg(feature = "half")]
on_fake_and_gpu!(half_precision_numbers_are_elements);
#[cfg(feature = "half")]
fn half_precision_numbers_are_elements(Rig { a, .. }: &Rig) {
    let mut x = a.upload(&[half::f16::ONE; 2]).unwrap();
    a.fill(x.slice_mut(1..).unwrap().cast().unwrap(), half::bf16::ONE).unwrap();
    assert_eq!(a.download(x.view().cast::<u16>().unwrap()).unwrap(), [0x3c00, 0x3f80]);
}
