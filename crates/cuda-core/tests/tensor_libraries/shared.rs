//! Shared handles, and memory that can only be read.

use std::sync::Arc;

use cuda_core::{CopyOptions, ErrorKind};

use crate::assert_computed;
use crate::support::*;

on_fake_and_gpu!(handles_read_their_ranges_and_the_only_one_can_write);
fn handles_read_their_ranges_and_the_only_one_can_write(rig @ Rig { a, b, .. }: &Rig) {
    let mut whole = a.upload(&[1_u32, 2, 3, 4]).unwrap().into_shared();
    let mut tail = whole.slice(2..).unwrap();
    assert_eq!(refusal(tail.slice(1..3)), "the range 1..3 is not within 0..2");
    assert_eq!(b.download(&tail.cast::<[u32; 2]>().unwrap()).unwrap(), [[3, 4]]);
    let mut sum = b.zeros::<u32>(1).unwrap();
    let mut copy = b.zeros::<u32>(2).unwrap();
    rig.stall(b);
    // SAFETY: it reads one element of two buffers, and writes one of the third.
    unsafe { b.launch(&rig.add, one_thread(), (&whole, &tail.clone(), &mut sum, 10_u32)) }.unwrap();
    b.copy_with(&tail, &mut copy, &CopyOptions::default()).unwrap();

    assert!(whole.get_mut().is_none());
    let (error, whole) = whole.into_buffer().unwrap_err().into_parts();
    assert!(error.to_string().starts_with("another handle shares the buffer"));
    drop(whole);
    a.fill(tail.get_mut().unwrap(), 9).unwrap();
    assert_eq!(a.download(&tail.into_buffer().unwrap()).unwrap(), [9, 9]);
    assert_eq!(a.download(&copy).unwrap(), [3, 4]);
    assert_computed(a, &sum, &[14]);
}

/// A file's words, mapped so that a write would fault.
#[cfg(unix)]
fn map_of(words: &[u32]) -> &'static [u32] {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, bytemuck::cast_slice(words)).unwrap();
    let (bytes, file) = (size_of_val(words), std::os::fd::AsRawFd::as_raw_fd(&file));
    // SAFETY: nothing else has the file, and the map is never removed.
    unsafe {
        let start =
            libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_READ, libc::MAP_SHARED, file, 0);
        assert_ne!(start, libc::MAP_FAILED);
        std::slice::from_raw_parts(start.cast(), words.len())
    }
}

#[cfg(unix)]
on_fake_and_gpu!(a_read_only_map_is_read_in_place_and_never_written);
#[cfg(unix)]
fn a_read_only_map_is_read_in_place_and_never_written(Rig { a, add, .. }: &Rig) {
    let words = map_of(&Vec::from_iter(0..4096));
    let mut map = a.register_read_only(words).unwrap();
    assert_eq!(map.read().unwrap().as_ptr(), words.as_ptr());
    let mut sum = a.zeros::<u32>(1).unwrap();
    let (x, y) = (map.slice(1000..).unwrap(), map.slice(4095..).unwrap());
    // SAFETY: it reads one element of two buffers, and writes one of the third.
    unsafe { a.launch(add, one_thread(), (&x, &y, &mut sum, 0_u32)) }.unwrap();
    assert_computed(a, &sum, &[5095]);
    assert_eq!(a.download(&a.duplicate(&x).unwrap()).unwrap(), words[1000..]);
    drop((x, y));
    assert!(map.get_mut().is_none());
    let error = map.into_any().into_buffer().unwrap_err().to_string();
    assert!(error.starts_with("the buffer's memory is read-only"), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn the_rest_of_a_page_that_is_pinned_read_only_stays_writable_on_gpu() {
    #[repr(align(4096))]
    struct Page([u32; 1024]);

    fake_driver::isolate(
        &[()],
        |(), _| (),
        |()| {
            let Rig { a, .. } = &Rig::new();
            let (front, rest) = Box::leak(Box::new(Page([1; 1024]))).0.split_at_mut(4);
            let (middle, back) = rest.split_at_mut(4);
            let read_only = a.register_read_only(&*front).unwrap();
            a.download_into(&a.upload(&[2; 4]).unwrap(), middle).unwrap();
            assert_eq!((&*middle, a.download(&read_only).unwrap()), (&[2; 4][..], vec![1; 4]));
            let (error, back) = a.register(back).unwrap_err().into_parts();
            assert!(error.to_string().contains("both read-only and for writing"), "{error}");
            drop(read_only);
            let mut back = a.register(back).unwrap();
            a.fill(&mut back, 3).unwrap();
            assert_eq!(*back.read().unwrap(), [3; 1016]);
        },
    );
}

#[test]
fn dropping_read_only_memory_waits_for_nothing_and_its_owner_outlives_the_work() {
    run_each(drivers(), |fake| {
        let Rig { a, device, .. } = &Rig::new();
        let owner = Arc::<[u32]>::from([1, 2]);
        let duplicate = a.duplicate(&a.register_read_only(Arc::clone(&owner)).unwrap()).unwrap();
        assert_eq!((fake.pending(), Arc::strong_count(&owner)), (1, 2));
        device.pool().unwrap().trim().unwrap();
        assert_eq!((a.download(&duplicate).unwrap(), Arc::strong_count(&owner)), (vec![1, 2], 1));
    });
}

#[test]
fn a_device_that_cannot_pin_read_only_memory_gives_the_owner_back() {
    run_each(drivers(), |fake| {
        fake.set_attribute(113, 0);
        let (error, owner) = Rig::new().a.register_read_only(vec![1_u8]).unwrap_err().into_parts();
        assert_eq!((error.kind(), owner), (ErrorKind::Unsupported, vec![1]));
    });
}
