//! Events and waiting.

use std::time::Duration;

use crate::support::*;

on_fake_and_gpu!(a_stream_that_waits_for_an_event_finishes_after_it);
fn a_stream_that_waits_for_an_event_finishes_after_it(rig: &Rig) {
    rig.stall(&rig.a);
    let event = rig.a.record().unwrap();
    rig.b.wait(&event).unwrap();
    rig.b.synchronize().unwrap();
    assert!(event.is_complete().unwrap() && rig.a.is_complete().unwrap());
}

#[test]
fn timing_waits_for_both_events_and_is_never_negative() {
    run_each(drivers(), |_| {
        let rig = Rig::new();
        let start = rig.a.record().unwrap();
        rig.stall(&rig.a);
        let end = rig.a.record().unwrap();
        assert!(!end.is_complete().unwrap());
        assert_eq!(end.duration_since(&start).unwrap(), Duration::from_micros(1500));
        assert_eq!(start.duration_since(&end).unwrap(), Duration::ZERO);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn timing_covers_the_work_between_two_events_on_gpu() {
    let rig = Rig::new();
    let start = rig.a.record().unwrap();
    rig.stall(&rig.a);
    let end = rig.a.record().unwrap();
    // The kernel goes by another clock, which ticks coarsely.
    assert!(end.duration_since(&start).unwrap() >= Rig::STALL.mul_f32(0.99));
    assert_eq!(start.duration_since(&end).unwrap(), Duration::ZERO);
}

on_fake_and_gpu!(waiting_for_a_device_waits_for_all_its_streams);
fn waiting_for_a_device_waits_for_all_its_streams(rig: &Rig) {
    let dropped = rig.device.stream().unwrap();
    let events = [&rig.a, &rig.b, &dropped, &dropped].map(|stream| {
        rig.stall(stream);
        stream.record().unwrap()
    });
    drop(dropped);
    rig.device.synchronize().unwrap();
    assert_eq!(events.map(|event| event.is_complete().unwrap()), [true; 4]);
}
