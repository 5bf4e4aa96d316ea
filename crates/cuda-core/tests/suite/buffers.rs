//! Buffers, views, copies and fills.

use bytemuck::Pod;
use cuda_core::{ErrorKind, LaunchConfig};

use crate::support::*;

on_fake_and_gpu!(elements_survive_an_upload_a_copy_and_a_download);
fn elements_survive_an_upload_a_copy_and_a_download(Rig { a, .. }: &Rig) {
    let numbers: Vec<u64> = (0..1000).map(|i| i * i + (1 << 40)).collect();
    let source = a.upload(&numbers).unwrap();
    let mut copy = a.alloc(1000).unwrap();
    a.copy(&source, &mut copy).unwrap();
    assert_eq!(a.download(&copy).unwrap(), numbers);

    a.upload_into(&[7, 8], copy.slice_mut(998..).unwrap()).unwrap();
    let mut tail = [0; 3];
    a.download_into(copy.slice(997..).unwrap(), &mut tail).unwrap();
    assert_eq!(tail, [numbers[997], 7, 8]);
}

on_fake_and_gpu!(a_fill_sets_its_range_and_nothing_else_for_any_element);
fn a_fill_sets_its_range_and_nothing_else_for_any_element(rig: &Rig) {
    fn check<T: Pod + PartialEq + std::fmt::Debug>(rig: &Rig, offset: usize, value: T) {
        let mut bytes = rig.a.zeros::<u8>(offset + 1001 * size_of::<T>() + 5).unwrap();
        let range = offset..bytes.len() - 5;
        rig.a.fill(bytes.slice_mut(range).unwrap().cast::<T>().unwrap(), value).unwrap();
        let expected = [vec![0; offset], bytemuck::bytes_of(&value).repeat(1001), vec![0; 5]];
        assert!(rig.a.download(&bytes).unwrap() == expected.concat(), "{value:?} at {offset}");
    }
    check(rig, 1, 0x11_u8);
    check(rig, 2, 0x1122_u16);
    check(rig, 4, 1.5_f32);
    check(rig, 8, 1.5_f64);
    check(rig, 8, u64::MAX);
    check(rig, 0, [1_u8, 2, 3]);
    check(rig, 1, [1_u8, 2, 3, 4]);
    check(rig, 2, [1_u16, 2, 3]);
    check(rig, 4, [1_u32, 2, 3, 4, 5]);
}

on_fake_and_gpu!(views_narrow_split_and_cast);
fn views_narrow_split_and_cast(Rig { a, .. }: &Rig) {
    let mut numbers = a.upload(&[1_u16, 2, 3, 4, 5, 6]).unwrap();
    let (front, mut back) = numbers.slice_mut(1..=4).unwrap().split_at(2).unwrap();
    a.copy(&front, &mut back).unwrap();
    assert_eq!(a.download(&numbers).unwrap(), [1, 2, 3, 2, 3, 6]);
    let wide = numbers.slice(2..).unwrap().cast::<u32>().unwrap();
    assert_eq!(a.download(wide).unwrap(), [0x2_0003, 0x6_0003]);

    assert_eq!(refusal(numbers.slice(4..7)), "the range 4..7 is not within 0..6");
    assert_eq!(
        refusal(numbers.slice(..=usize::MAX)),
        "the range 0..18446744073709551616 is not within 0..6"
    );
    assert_eq!(refusal(numbers.view().split_at(7)), "the range 0..7 is not within 0..6");
    assert_eq!(refusal(numbers.view().cast::<u64>()), "12 bytes are not a whole number of u64");
    assert_eq!(
        refusal(numbers.slice(1..3).unwrap().cast::<u32>()),
        "the memory does not start on the 4-byte boundary that u32 needs"
    );
}

fn use_nothing(Rig { a, b, add, .. }: &Rig) {
    let (x, mut y) = (a.upload::<u32>(&[]).unwrap(), a.zeros::<u32>(0).unwrap());
    b.copy(&x, &mut y).unwrap();
    b.fill(&mut y, 7).unwrap();
    // SAFETY: no thread runs.
    unsafe { a.launch(add, LaunchConfig::for_len(0), (&x, &x, &mut y, 1)) }.unwrap();
    assert_eq!(b.download(&y).unwrap(), [0; 0]);
    let mut units = a.upload(&[(); 3]).unwrap();
    a.fill(&mut units, ()).unwrap();
    assert_eq!(a.download(&units).unwrap(), [(); 3]);
}

#[test]
fn a_length_of_zero_succeeds_with_no_driver_call() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        assert_eq!(fake.calls_of(|| use_nothing(&rig)), [""; 0]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_length_of_zero_succeeds_on_gpu() {
    use_nothing(&Rig::new());
}

#[test]
fn a_size_that_overflows_is_refused_before_any_driver_call() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let calls = fake.calls_of(|| {
            assert_eq!(
                refusal(rig.a.zeros::<u64>((1 << 61) + 1)),
                "2305843009213693953 elements of u64 are more bytes than can be addressed: check the length"
            );
        });
        assert_eq!(calls, [""; 0]);
    });
}

#[test]
fn a_copy_between_different_lengths_names_both_and_copies_nothing() {
    run_each(drivers(), |fake| {
        let Rig { a, .. } = &Rig::new();
        let (three, mut two, mut host) =
            (a.upload(&[1, 2, 3]).unwrap(), a.upload(&[8, 9]).unwrap(), [5, 6]);
        let calls = fake.calls_of(|| {
            for refused in [a.copy(&three, &mut two), a.upload_into(&[1, 2, 3], &mut two), a.download_into(&three, &mut host)] {
                assert_eq!(
                    refusal(refused),
                    "cannot copy 3 elements into 2: slice the longer side to the length of the other"
                );
            }
        });
        assert_eq!((calls, a.download(&two).unwrap(), host), (vec![], vec![8, 9], [5, 6]));
    });
}

on_fake_and_gpu!(alone running_out_of_memory_is_an_error_that_can_be_matched_and_survived);
fn running_out_of_memory_is_an_error_that_can_be_matched_and_survived(Rig { a, .. }: &Rig) {
    let error = error_of(a.alloc::<u8>(1 << 42), ErrorKind::OutOfMemory);
    assert_eq!(error.status(), Some(2));
    assert!(error.to_string().contains(": 4398046511104 bytes were asked for, and "), "{error}");
    assert_eq!(a.download(&a.zeros::<u8>(2).unwrap()).unwrap(), [0, 0]);
}

#[test]
fn a_device_without_pools_still_allocates_and_frees_in_order() {
    run_each(drivers().into_iter().map(|config| Config { pools: false, ..config }), |fake| {
        let Rig { a, b, device, .. } = &Rig::new();
        // Each buffer is then the driver's own, and only cuMemFree, which stalls, can free it.
        device.pool().unwrap().set_threshold(0).unwrap();
        let (x, mut y) = (a.upload(&[1, 2]).unwrap(), b.alloc(2).unwrap());
        b.copy(&x, &mut y).unwrap();
        drop(x);
        drop(a.upload(&[3, 4]).unwrap());
        assert_eq!(b.download(&y).unwrap(), [1, 2]);
        drop(y);
        assert_eq!((fake.live().allocations, fake.take_stalls()), (3, vec![]));
        device.pool().unwrap().trim().unwrap();
        assert_eq!(fake.live().allocations, 0);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn copies_and_fills_of_5_gib_reach_the_last_byte_on_gpu() {
    const LEN: usize = 5 << 30;
    let Rig { a, .. } = &Rig::new();
    let mut host = vec![0_u8; LEN];
    (host[1 << 32], host[LEN - 1]) = (1, 2);
    let (source, mut copy) = (a.upload(&host).unwrap(), a.alloc(LEN).unwrap());
    a.fill(&mut copy, 9).unwrap();
    assert_eq!(a.download(copy.slice(LEN - 1..).unwrap()).unwrap(), [9]);
    a.copy(&source, &mut copy).unwrap();
    let back = a.download(&copy).unwrap();
    assert_eq!([back[1 << 32], back[LEN - 2], back[LEN - 1]], [1, 0, 2]);
    assert!(back == host);
}

/// The bundle is a release build, where an unchecked product would wrap to 8 bytes.
#[test]
#[ignore = "needs a GPU"]
fn a_size_that_overflows_is_refused_on_gpu() {
    assert_eq!(
        refusal(Rig::new().a.zeros::<u64>((1 << 61) + 1)),
        "2305843009213693953 elements of u64 are more bytes than can be addressed: check the length"
    );
}
