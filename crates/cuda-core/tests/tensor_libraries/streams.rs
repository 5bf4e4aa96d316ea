//! Priorities, and the default streams.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_core::{Ability, Buffer, CopyOptions, Device, Result, Stream};

use crate::support::*;

on_fake_and_gpu!(a_stream_and_its_forks_have_the_nearest_priority_that_exists);
fn a_stream_and_its_forks_have_the_nearest_priority_that_exists(Rig { a, device, .. }: &Rig) {
    let range = device.stream_priorities().unwrap();
    let most_urgent = *range.start();
    assert!(most_urgent < -1 && *range.end() == 0, "{range:?}");
    assert_eq!(a.priority().unwrap(), 0);
    for (asked, given) in [(-1, -1), (i32::MIN, most_urgent), (7, 0)] {
        let stream = device.stream_with_priority(asked).unwrap();
        let (graph, (zeros, captured)) = stream
            .capture_returning(|it| Result::<_>::Ok((it.zeros::<u8>(1)?, it.priority()?)))
            .unwrap();
        let fork = stream.fork().unwrap();
        assert_eq!([stream.priority().unwrap(), fork.priority().unwrap(), captured], [given; 3]);
        fork.replay(&mut graph.instantiate().unwrap()).unwrap();
        assert_eq!(stream.download(&zeros).unwrap(), [0]);
    }
    if device.supports(Ability::Partitions).is_ok() {
        let stream = device.split(&[8]).unwrap().0[0].stream_with_priority(-1).unwrap();
        assert_eq!(stream.fork().unwrap().priority().unwrap(), -1);
    }
}

/// Queues a copy of one word as another library would, which no buffer knows of.
fn their_copy(stream: raw::CUstream, from: &Buffer<u32>, to: &Buffer<u32>) {
    // SAFETY: each has a word, and the tests keep them until the copy is done.
    assert_eq!(unsafe { raw::cuMemcpyDtoDAsync(to.address(), from.address(), 4, stream) }.0, 0);
}

fn words<const N: usize>(rig: &Rig, values: [u32; N]) -> [Buffer<u32>; N] {
    let words = values.map(|value| rig.a.upload(&[value]).unwrap());
    rig.device.synchronize().unwrap();
    words
}

on_fake_and_gpu!(alone work_on_the_legacy_stream_is_in_line_with_other_codes);
fn work_on_the_legacy_stream_is_in_line_with_other_codes(rig @ Rig { a, device, .. }: &Rig) {
    let legacy = device.legacy_stream().unwrap();
    assert_eq!((&legacy, legacy.as_raw().addr()), (&device.legacy_stream().unwrap(), 1));
    let [mut first, second, mut third] = words(rig, [0; 3]);
    rig.stall(a);
    a.fill(&mut first, 5).unwrap();
    // Another thread, with no context, means the same stream.
    let lend = || legacy.lend((&first,), |stream| their_copy(stream.cast(), &first, &second));
    std::thread::scope(|scope| scope.spawn(lend).join().unwrap()).unwrap();
    legacy.copy_with(&second, &mut third, &CopyOptions::default()).unwrap();
    assert_eq!(a.download(&third).unwrap(), [5]);

    let mut graph = legacy.capture(|it| it.fill(&mut third, 6)).unwrap().instantiate().unwrap();
    legacy.replay(&mut graph).unwrap();
    assert_eq!(legacy.fork().unwrap().download(&third).unwrap(), [6]);
    let mut managed = legacy.alloc_managed::<u8>(1 << 18).unwrap();
    legacy.discard(&mut managed, .., device).unwrap();
    let large = Vec::from_iter(0..1_u32 << 16);
    assert_eq!(legacy.download(&legacy.upload(&large).unwrap()).unwrap(), large);
    legacy.synchronize().unwrap();
    assert_eq!(current_context(), 0);
}

#[test]
fn the_drivers_batches_are_not_used_on_the_legacy_stream_which_they_refuse() {
    run(Config::cuda(13, 0), |fake| {
        let Rig { a, device, .. } = &Rig::new();
        let (x, mut y) = (a.zeros::<u8>(1).unwrap(), a.zeros::<u8>(1).unwrap());
        let mut managed = a.alloc_managed::<u8>(1 << 18).unwrap();
        let batches = [a, &device.legacy_stream().unwrap()].map(|stream| {
            let calls = fake.calls_of(|| {
                stream.copy_with(&x, &mut y, &CopyOptions::default()).unwrap();
                stream.discard(&mut managed, .., device).unwrap();
            });
            calls.iter().filter(|call| call.contains("Batch")).count()
        });
        assert_eq!(batches, [if cfg!(feature = "cuda-13") { 2 } else { 1 }, 0]);
    });
}

#[test]
fn each_device_has_a_legacy_stream_of_its_own() {
    run_each(with_devices(2), |_| {
        let [first, second] = [0, 1].map(|it| Device::new(it).unwrap().legacy_stream().unwrap());
        make_current(1);
        let x = first.upload(&[1, 2]).unwrap();
        assert_eq!(second.download(&second.duplicate(&x).unwrap()).unwrap(), [1, 2]);
    });
}

on_fake_and_gpu!(work_is_bracketed_by_the_per_thread_stream_even_if_it_panics);
fn work_is_bracketed_by_the_per_thread_stream_even_if_it_panics(rig @ Rig { a, b, .. }: &Rig) {
    let theirs = raw::CU_STREAM_PER_THREAD;
    make_current(0);
    for panics in [false, true] {
        let [first, second, mut third, fourth] = words(rig, [5, 0, 0, 0]);
        rig.stall(b);
        // SAFETY: it is a default stream.
        unsafe { b.hold_back_raw(theirs.cast()) }.unwrap();
        their_copy(theirs, &first, &second);
        let work = |a: &Stream| {
            a.copy(&second, &mut third)?;
            if panics { std::panic::resume_unwind(Box::new(())) } else { Result::<_>::Ok(7) }
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| a.within_per_thread_stream(work).unwrap()));
        assert_eq!(outcome.ok(), (!panics).then_some(7));
        their_copy(theirs, &third, &fourth);
        // SAFETY: as above.
        assert_eq!(unsafe { raw::cuStreamSynchronize(theirs) }.0, 0);
        assert_eq!(b.download(&fourth).unwrap(), [5]);
    }
    assert_eq!(
        refusal(a.capture(|a| a.within_per_thread_stream(|_| Ok(())))),
        "a capture cannot be ordered with a default stream: do this around the graph's replay"
    );
}

#[test]
#[ignore = "needs a GPU"]
fn other_codes_captures_refuse_the_default_streams_and_go_on_on_gpu() {
    fake_driver::isolate(
        &[()],
        |(), _| (),
        |()| {
            let Rig { a, device, .. } = &Rig::new();
            let legacy = device.legacy_stream().unwrap();
            let mut x = legacy.zeros::<u32>(1).unwrap();
            legacy.synchronize().unwrap();
            make_current(0);
            let (theirs, mut graph) = (raw::CU_STREAM_PER_THREAD, std::ptr::null_mut());
            let mode = raw::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
            // SAFETY: it is this thread's stream, which is a blocking one.
            assert_eq!(unsafe { raw::cuStreamBeginCapture(theirs, mode) }.0, 0);
            assert_eq!(legacy.priority().unwrap(), 0);
            assert_eq!(legacy.fork().unwrap_err().status(), Some(906));
            assert_eq!(legacy.synchronize().unwrap_err().status(), Some(906));
            assert_eq!(a.download(&x).unwrap(), [0]);
            let error = legacy.fill(&mut x, 1).unwrap_err().to_string();
            assert!(error.contains("the legacy default stream takes no work while"), "{error}");
            let error = a.within_per_thread_stream(|a| a.fill(&mut x, 2)).unwrap_err().to_string();
            assert!(error.starts_with("this thread's default stream is being captured"), "{error}");
            // SAFETY: this thread began it.
            assert_eq!(unsafe { raw::cuStreamEndCapture(theirs, &mut graph) }.0, 0);
            assert_eq!(legacy.download(&x).unwrap(), [0]);
        },
    );
}
