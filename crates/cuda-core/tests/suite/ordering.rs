//! Buffers across streams and threads. The fake reports any race, and a GPU shows wrong values.

use std::sync::Barrier;
use std::thread;

use cuda_core::{Buffer, Indirect, Stream};

use crate::support::*;

const LEN: usize = 1 << 12;

fn filled(stream: &Stream, value: u32) -> Buffer<u32> {
    let mut buffer = stream.alloc(LEN).unwrap();
    stream.fill(&mut buffer, value).unwrap();
    buffer
}

/// A copy that the stream gets to late.
fn slow_read(rig: &Rig, stream: &Stream, source: &Buffer<u32>) -> Buffer<u32> {
    let mut copy = stream.alloc(LEN).unwrap();
    rig.stall(stream);
    stream.copy(source, &mut copy).unwrap();
    copy
}

#[track_caller]
fn assert_all(stream: &Stream, buffer: &Buffer<u32>, value: u32) {
    let mut values = stream.download(buffer).unwrap();
    values.dedup();
    assert_eq!(values, [value]);
}

on_fake_and_gpu!(a_read_waits_for_a_slow_write_at_home);
fn a_read_waits_for_a_slow_write_at_home(rig: &Rig) {
    let mut x = filled(&rig.a, 1);
    rig.stall(&rig.a);
    rig.a.fill(&mut x, 2).unwrap();
    assert_all(&rig.b, &x, 2);
}

on_fake_and_gpu!(every_stream_waits_for_a_slow_write_elsewhere);
fn every_stream_waits_for_a_slow_write_elsewhere(rig: &Rig) {
    let mut x = filled(&rig.a, 1);
    for (value, reader) in [(2, &rig.a), (3, &rig.c), (4, &rig.c)] {
        rig.stall(&rig.b);
        rig.b.fill(&mut x, value).unwrap();
        assert_all(reader, &x, value);
    }
}

on_fake_and_gpu!(dropped_memory_is_not_reused_under_a_slow_read);
fn dropped_memory_is_not_reused_under_a_slow_read(rig: &Rig) {
    let x = filled(&rig.a, 1);
    let copy = slow_read(rig, &rig.b, &x);
    drop(x);
    let reuse = filled(&rig.a, 2);
    assert_all(&rig.b, &copy, 1);
    assert_all(&rig.a, &reuse, 2);
}

on_fake_and_gpu!(a_write_or_a_drop_waits_for_readers_on_two_streams);
fn a_write_or_a_drop_waits_for_readers_on_two_streams(rig: &Rig) {
    for (is_dropped, slower) in [(false, &rig.b), (false, &rig.c), (true, &rig.b), (true, &rig.c)] {
        let mut x = filled(&rig.a, 1);
        rig.stall(slower);
        let copies = [slow_read(rig, &rig.b, &x), slow_read(rig, &rig.c, &x)];
        if is_dropped {
            drop(x);
            x = rig.a.alloc(LEN).unwrap();
        }
        rig.a.fill(&mut x, 2).unwrap();
        assert_all(&rig.b, &copies[0], 1);
        assert_all(&rig.c, &copies[1], 1);
        assert_all(&rig.a, &x, 2);
    }
}

on_fake_and_gpu!(a_buffer_outlives_the_streams_that_used_it);
fn a_buffer_outlives_the_streams_that_used_it(rig: &Rig) {
    let mut x = filled(&rig.device.stream().unwrap(), 1);
    let writer = rig.device.stream().unwrap();
    rig.stall(&writer);
    writer.fill(&mut x, 2).unwrap();
    drop(writer);
    assert_all(&rig.a, &x, 2);
}

on_fake_and_gpu!(a_forgotten_view_or_buffer_loses_no_order);
fn a_forgotten_view_or_buffer_loses_no_order(rig: &Rig) {
    let mut x = filled(&rig.a, 1);
    let mut view = std::mem::ManuallyDrop::new(x.view_mut());
    rig.stall(&rig.b);
    rig.b.fill(&mut *view, 2).unwrap();
    let copy = slow_read(rig, &rig.c, &x);
    std::mem::forget(x);
    assert_all(&rig.a, &copy, 2);
}

on_fake_and_gpu!(halves_written_by_two_threads_are_both_waited_for);
fn halves_written_by_two_threads_are_both_waited_for(rig: &Rig) {
    for round in 0..200 {
        let mut x = filled(&rig.a, 0);
        let (front, back) = x.view_mut().split_at(LEN / 2).unwrap();
        let start = Barrier::new(2);
        thread::scope(|scope| {
            for (stream, half) in [(&rig.a, front), (&rig.b, back)] {
                let start = &start;
                scope.spawn(move || {
                    start.wait();
                    stream.fill(half, round).unwrap();
                });
            }
        });
        assert_all(&rig.c, &x, round);
    }
}

/// The race that the test above can only hope to hit, made to happen.
#[test]
fn work_that_passed_the_check_at_home_is_not_missed_by_a_promotion() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut x = filled(&rig.a, 0);
        let (front, back) = x.view_mut().split_at(LEN / 2).unwrap();
        let pause = fake.pause_next("cuMemsetD32Async");
        thread::scope(|scope| {
            scope.spawn(|| rig.a.fill(front, 1).unwrap());
            pause.during(|| rig.b.fill(back, 1).unwrap());
        });
        assert_all(&rig.c, &x, 1);

        let (mut y, mut copy) = (filled(&rig.a, 1), rig.a.alloc(LEN).unwrap());
        let pause = fake.pause_next("cuMemcpyDtoDAsync");
        thread::scope(|scope| {
            scope.spawn(|| rig.a.copy(&y, &mut copy).unwrap());
            pause.during(|| assert_all(&rig.b, &y, 1));
        });
        rig.c.fill(&mut y, 2).unwrap();
        assert_all(&rig.c, &y, 2);
        assert_all(&rig.a, &copy, 1);
    });
}

#[test]
fn a_write_does_not_hide_one_that_came_after_its_waits() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut x = filled(&rig.a, 0);
        let (front, back) = x.view_mut().split_at(LEN / 2).unwrap();
        let pause = fake.pause_next("cuMemsetD32Async");
        thread::scope(|scope| {
            scope.spawn(|| rig.b.fill(front, 1).unwrap());
            pause.during(|| rig.c.fill(back, 1).unwrap());
        });
        assert_all(&rig.b, &x, 1);
    });
}

on_fake_and_gpu!(threads_that_cross_their_arguments_do_not_deadlock);
fn threads_that_cross_their_arguments_do_not_deadlock(rig: &Rig) {
    let (x, y) = (filled(&rig.a, 1), filled(&rig.b, 2));
    thread::scope(|scope| {
        for (stream, first, second) in [(&rig.a, &x, &y), (&rig.b, &y, &x), (&rig.c, &x, &x)] {
            scope.spawn(move || {
                let mut sum = stream.alloc::<u32>(1).unwrap();
                for _ in 0..500 {
                    // SAFETY: it reads one element of each input and writes one.
                    unsafe { stream.launch(&rig.add, one_thread(), (first, second, &mut sum, 0)) }
                        .unwrap();
                }
            });
        }
    });
    assert_all(&rig.c, &y, 2);
}

on_fake_and_gpu!(a_buffer_behind_an_address_is_ordered_when_it_is_named);
fn a_buffer_behind_an_address_is_ordered_when_it_is_named(rig: &Rig) {
    let scatter = rig.module.kernel("scatter").unwrap();
    let (mut x, mut y) = (rig.a.zeros::<u32>(1).unwrap(), rig.c.zeros::<u32>(1).unwrap());
    let table = [x.address(), y.address()];
    rig.stall(&rig.b);
    // SAFETY: it writes one element at each address, and both buffers are named.
    unsafe { rig.b.launch(&scatter, one_thread(), (Indirect(&mut x), table, 7, Indirect(&mut y))) }
        .unwrap();
    let value = if fake_driver::is_installed() { 0 } else { 7 };
    assert_eq!([rig.a.download(&x).unwrap(), rig.c.download(&y).unwrap()], [[value]; 2]);
}

#[test]
fn the_fake_reports_a_buffer_that_was_not_named() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let (scatter, x) = (rig.module.kernel("scatter").unwrap(), filled(&rig.a, 0));
        // SAFETY: the fake runs no kernel.
        unsafe { rig.b.launch(&scatter, one_thread(), ([x.address(), 0], 7)) }.unwrap_err();
        assert_eq!(fake.take_violations(), ["cuLaunchKernel races with cuMemsetD32Async"]);
    });
}

#[test]
fn order_survives_a_failure_to_record_an_event() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let mut x = filled(&rig.a, 1);
        fake.fail_next("cuEventRecord", 999);
        assert_eq!(rig.b.fill(&mut x, 2).unwrap_err().status(), Some(999));
        assert_all(&rig.b, &x, 1);

        // The event of a fill fails when another stream asks for it.
        rig.b.fill(&mut x, 3).unwrap();
        fake.fail_next("cuEventRecord", 999);
        assert_eq!(rig.c.fill(&mut x, 4).unwrap_err().status(), Some(999));
        assert_all(&rig.c, &x, 3);

        // It fails ahead of its own stream's next work.
        rig.b.fill(&mut x, 5).unwrap();
        fake.fail_next("cuEventRecord", 999);
        assert_eq!(rig.b.fill(&mut x, 6).unwrap_err().status(), Some(999));
        assert_all(&rig.c, &x, 5);
    });
}

#[test]
fn a_drop_under_a_slow_read_makes_no_driver_call() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let x = filled(&rig.a, 1);
        let copy = slow_read(&rig, &rig.b, &x);
        assert_eq!(fake.calls_of(|| drop(x)), [""; 0]);
        assert_all(&rig.a, &filled(&rig.a, 2), 2);
        assert_all(&rig.b, &copy, 1);
    });
}
