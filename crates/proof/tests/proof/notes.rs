//! A test for each note and early event that the random programs do not reach. Without an event in
//! its place, a later wait takes in work that it has no need of.

use std::ffi::c_void;
use std::time::Duration;

use cuda_core::sys_13::driver::*;
use cuda_core::{Buffer, Device, Image, Stream};
use fake_driver::Config;
use proof::Card;

use crate::waits::{assert_waits, with_streams};

/// Queues work that the library knows nothing of.
fn queue_foreign_work(card: &Card, stream: *mut c_void) {
    let mut memory = 0;
    // SAFETY: the context is retained, the stream is alive, and the byte is in the allocation.
    unsafe {
        cuCtxPushCurrent(card.device.raw_context().unwrap().cast());
        cuMemAlloc(&mut memory, 1);
        assert_eq!(cuMemsetD8Async(memory, 0, 1, stream.cast()).0, 0);
    }
}

#[test]
fn work_that_is_being_queued_when_a_second_stream_starts_is_still_waited_for() {
    with_streams(&[(13, 2)], |fake, _, [a, b]| {
        let mut x = a.alloc::<u8>(1).unwrap();
        fake.interleave(&mut || drop(b.alloc::<u8>(1).unwrap()), || a.fill(&mut x, 7).unwrap());
        assert_eq!(b.download(&x).unwrap(), [7]);
    });
}

#[test]
fn the_upload_of_a_graph_is_no_part_of_the_work_before_it() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let graph = a.capture(|a| card.stall(a, Duration::ZERO)).unwrap();
        let (mut graph, mut x) = (graph.instantiate().unwrap(), b.alloc::<u8>(1).unwrap());
        a.fill(&mut x, 7).unwrap();
        a.upload_graph(&mut graph).unwrap();
        assert_eq!((b.download(&x).unwrap(), fake.pending()), (vec![7], 1));
    });
}

#[test]
fn dropping_foreign_memory_waits_for_no_work_after_its_adoption() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        let owner = a.zeros::<u8>(1).unwrap();
        // SAFETY: the owner keeps the memory alive, and its work is in the stream.
        let foreign = unsafe { Buffer::<u8>::from_raw(a, owner.address(), 1, owner) }.unwrap();
        card.stall(a, Duration::ZERO).unwrap();
        drop(foreign);
        assert_eq!(fake.pending(), 1);
    });
}

#[test]
fn other_codes_later_work_on_an_adopted_stream_is_not_waited_for() {
    with_streams(&[(13, 2)], |fake, card, [_, b]| {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the context is retained, and the stream is never destroyed.
        let adopted = unsafe {
            cuCtxPushCurrent(card.device.raw_context().unwrap().cast());
            cuStreamCreate(&mut raw, 1);
            Stream::from_raw(raw.cast(), ()).unwrap()
        };
        let x = adopted.zeros::<u8>(1).unwrap();
        queue_foreign_work(card, raw.cast());
        assert_eq!((b.download(&x).unwrap(), fake.pending()), (vec![0], 1));
    });
}

#[test]
fn other_codes_later_work_on_a_stream_that_was_lent_out_is_not_waited_for() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let mut x = b.alloc::<u8>(1).unwrap();
        for value in [1, 2] {
            a.fill(&mut x, value).unwrap();
            queue_foreign_work(card, a.as_raw());
            assert_eq!((b.download(&x).unwrap(), fake.pending()), (vec![value], 1));
        }
    });
}

#[test]
fn a_variable_starts_after_the_work_on_a_stream_that_only_other_code_has_used() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let module = Image::from_ptx(proof::PTX).unwrap().load(&card.device).unwrap();
        queue_foreign_work(card, a.as_raw());
        assert_waits(fake, || b.download(&b.variable::<u8>(&module, "table").unwrap()).unwrap());
    });
}

#[test]
fn a_devices_only_stream_is_waited_for_as_a_whole_just_once() {
    fake_driver::run(Config { devices: 2, ..Config::cuda(13, 2) }, |fake| {
        let (card, other) = (Card::new(0).unwrap(), Device::new(1).unwrap().stream().unwrap());
        let own = card.device.stream().unwrap();
        let (mut x, mut y) = (own.alloc::<u8>(1).unwrap(), other.alloc(1).unwrap());
        for pending in [0, 1] {
            own.fill(&mut x, 7).unwrap();
            card.stall(&own, Duration::ZERO).unwrap();
            other.copy(&x, &mut y).unwrap();
            assert_eq!((other.download(&y).unwrap(), fake.pending()), (vec![7], pending));
        }
    });
}

#[test]
fn work_from_before_a_second_stream_ends_when_that_starts() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let x = a.zeros::<u8>(1).unwrap();
        let mut start_second = || drop(b.alloc::<u8>(1).unwrap());
        fake.interleave(&mut start_second, || card.stall(a, Duration::ZERO).unwrap());
        assert_eq!((b.download(&x).unwrap(), fake.pending()), (vec![0], 1));
    });
}

#[test]
fn a_replay_that_fails_still_follows_the_one_before() {
    with_streams(&[(13, 2)], |fake, _, [a, b]| {
        let mut x = a.zeros::<u8>(1).unwrap();
        let mut graph = a.capture(|a| a.fill(&mut x, 7)).unwrap().instantiate().unwrap();
        a.replay(&mut graph).unwrap();
        fake.fail_next("cuGraphLaunch", 999);
        assert_eq!(b.replay(&mut graph).unwrap_err().status(), Some(999));
        assert_eq!(b.download(&x).unwrap(), [7]);
    });
}

#[test]
fn a_write_follows_the_reads_of_more_streams_than_have_slots() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        let mut x = a.zeros::<u8>(1).unwrap();
        for _ in 0..50 {
            let reader = card.device.stream().unwrap();
            let mut y = reader.alloc(1).unwrap();
            (0..2).for_each(|_| reader.copy(&x, &mut y).unwrap());
        }
        a.fill(&mut x, 1).unwrap();
        assert_waits(fake, || a.synchronize().unwrap());
    });
}

#[test]
fn each_piece_of_a_download_has_its_event_and_a_small_one_is_slept_for() {
    with_streams(&[(13, 2)], |fake, _, [a, _]| {
        cuda_core::set_copy_threads(1);
        let x = a.zeros::<u8>(1 << 20).unwrap();
        let copies_and_waits = |len: usize| {
            let mut calls = fake.calls_of(|| a.download(x.slice(..len).unwrap()).unwrap());
            let parts = ["Memcpy", "Record", "Query", "Synchronize"];
            calls.retain(|call| parts.iter().any(|part| call.contains(part)));
            calls.dedup();
            calls.split_off(calls.iter().position(|call| call.contains("Memcpy")).unwrap())
        };
        let piece = ["cuMemcpyDtoHAsync", "cuEventRecord"];
        assert_eq!(copies_and_waits(1), [piece[0], piece[1], "cuEventQuery"]);
        assert_eq!(copies_and_waits(1 << 20)[..4], piece.repeat(2));
    });
}

#[test]
fn work_within_the_per_thread_stream_comes_between_that_streams_own() {
    with_streams(&[(13, 2)], |fake, card, [a, _]| {
        let x = a.alloc::<u8>(1).unwrap();
        // SAFETY: the context is retained, and the byte is in the buffer.
        let fill_there = || unsafe {
            cuCtxPushCurrent(card.device.raw_context().unwrap().cast());
            assert_eq!(cuMemsetD8Async(x.address(), 1, 1, CU_STREAM_PER_THREAD).0, 0);
        };
        let mut y = a.alloc(1).unwrap();
        fill_there();
        a.within_per_thread_stream(|a| a.copy(&x, &mut y)).unwrap();
        fill_there();
        assert_waits(fake, || card.device.synchronize().unwrap());
    });
}

#[test]
fn a_buffer_that_an_update_took_out_of_a_graph_does_not_wait_for_later_replays() {
    with_streams(&[(13, 2)], |fake, card, [a, b]| {
        let (x, mut y) = (b.zeros::<u32>(1).unwrap(), a.zeros::<u32>(1).unwrap());
        let with_buffers = a.capture(|a| card.mix(a, (x.view(), y.view_mut()), 0, Duration::ZERO));
        let without = a.capture(|a| card.stall(a, Duration::ZERO)).unwrap();
        let mut graph = with_buffers.unwrap().instantiate().unwrap();
        a.replay(&mut graph).unwrap();
        graph.update(&without).unwrap();
        a.replay(&mut graph).unwrap();
        assert_eq!((b.download(&y).unwrap(), fake.pending()), (vec![0], 1));
    });
}
