//! Futures of streams, events and downloads.

mod faults;
mod threads;

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use cuda_core::{Completion, ErrorKind, Event, Result, Stream};
use fake_driver::isolate;

use crate::support::*;

struct Call<F>(F);

impl<F: Fn()> Wake for Call<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn poll<T>(future: &mut Completion<T>, wake: impl Fn() + Send + Sync + 'static) -> Poll<Result<T>> {
    Pin::new(future).poll(&mut Context::from_waker(&Waker::from(Arc::new(Call(wake)))))
}

/// An executor that polls only when it is woken, and fails if that never happens.
fn finish<T>(mut future: Completion<T>) -> Result<T> {
    let (sender, woken) = mpsc::channel();
    if let Poll::Ready(outcome) = poll(&mut future, move || _ = sender.send(())) {
        return outcome;
    }
    woken.recv_timeout(Duration::from_secs(30)).unwrap();
    let Poll::Ready(outcome) = poll(&mut future, || ()) else { panic!("woken too early") };
    outcome
}

/// Keeps a GPU's stream busy for a second.
fn stall_long(rig: &Rig, stream: &Stream) {
    let spin = rig.module.kernel("spin").unwrap();
    // SAFETY: the kernel touches no memory.
    unsafe { stream.launch(&spin, one_thread(), (1_000_000_000_u64,)) }.unwrap();
}

on_fake_and_gpu!(streams_events_and_downloads_can_be_awaited_on_tokio);
fn streams_events_and_downloads_can_be_awaited_on_tokio(rig: &Rig) {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let tasks = [(&rig.a, 1_u32), (&rig.b, 2), (&rig.c, 3)].map(|(stream, value)| {
        rig.stall(stream);
        let stream = stream.clone();
        runtime.spawn(async move {
            let mut numbers = stream.alloc(3)?;
            stream.fill(&mut numbers, value)?;
            let event = stream.record()?;
            event.synchronize_async().await?;
            assert!(event.is_complete()?);
            stream.fill(numbers.slice_mut(1..)?, 9)?;
            stream.synchronize_async().await?;
            assert!(stream.is_complete()?);
            stream.download_async(&numbers).await
        })
    });
    let results = tasks.map(|task| runtime.block_on(task).unwrap().unwrap());
    assert_eq!(results, [[1, 9, 9], [2, 9, 9], [3, 9, 9]]);
}

on_fake_and_gpu!(a_download_has_the_elements_of_its_place_in_the_order);
fn a_download_has_the_elements_of_its_place_in_the_order(rig: &Rig) {
    let mut numbers = rig.a.alloc::<u64>(100_000).unwrap();
    rig.stall(&rig.a);
    let downloads = [1, 2, 3].map(|value| {
        rig.a.fill(&mut numbers, value).unwrap();
        rig.b.download_async(numbers.slice(7..).unwrap())
    });
    assert_eq!(finish(rig.c.download_async(numbers.slice(..0).unwrap())).unwrap(), [0; 0]);
    drop(numbers);
    for (download, value) in downloads.into_iter().zip(1..) {
        assert!(finish(download).unwrap() == [value; 99_993]);
    }
}

on_fake_and_gpu!(cancelling_or_forgetting_frees_nothing_early);
fn cancelling_or_forgetting_frees_nothing_early(rig: &Rig) {
    for abandon in [drop, std::mem::forget] {
        let (old, mut copy) = (rig.a.upload(&[1_u32; 64]).unwrap(), rig.b.alloc(64).unwrap());
        rig.stall(&rig.b);
        rig.b.copy(&old, &mut copy).unwrap();
        abandon(rig.b.download_async(&old));
        std::mem::forget(rig.b.synchronize_async());
        drop((rig.b.record().unwrap().synchronize_async(), old));
        // These would take the same device and pinned memory, and the late copy would spoil them.
        let new = rig.a.upload(&[2_u32; 64]).unwrap();
        let download = rig.a.download_async(&new);
        assert_eq!(rig.b.download(&copy).unwrap(), [1; 64]);
        assert_eq!(finish(download).unwrap(), [2; 64]);
    }
}

#[test]
fn pinned_memory_is_used_again_but_not_while_a_cancelled_download_may_write_it() {
    run_each(drivers(), |fake| {
        let Rig { a, b, .. } = &Rig::new();
        const LEN: usize = 64 << 10;
        let numbers = a.upload(&[5_u8; LEN]).unwrap();
        let staging = fake.live().host_bytes;
        let next_block = || a.alloc_pinned::<u8>(LEN).unwrap().address();
        let block = next_block();
        assert_eq!(next_block(), block);
        let pause = fake.pause_next("cuEventSynchronize");
        drop(a.download_async(&numbers));
        pause.during(|| {
            assert_ne!(next_block(), block);
            assert!(finish(b.download_async(&numbers)).unwrap() == [5; LEN]);
        });
        // With a new block for each, these would take four pages.
        for _ in 0..100 {
            assert!(finish(a.download_async(&numbers)).unwrap() == [5; LEN]);
        }
        assert_eq!(fake.live().host_bytes - staging, 2 << 20);
    });
}

#[test]
fn a_slow_wait_delays_neither_another_stream_nor_an_earlier_event() {
    run_each(drivers(), |fake| {
        let rig = Rig::new();
        let [early, late, other] = [&rig.a, &rig.a, &rig.b].map(|stream| {
            rig.stall(stream);
            stream.record().unwrap()
        });
        let (pause, mut slow) = (fake.pause_next("cuEventSynchronize"), late.synchronize_async());
        pause.during(|| {
            finish(other.synchronize_async()).unwrap();
            finish(early.synchronize_async()).unwrap();
            assert!(poll(&mut slow, || ()).is_pending());
        });
        finish(slow).unwrap();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_slow_wait_delays_neither_another_stream_nor_an_earlier_event_on_gpu() {
    // Alone, since other tests wait for the whole device.
    isolate(
        &[()],
        |(), _| (),
        |()| {
            let rig = Rig::new();
            let numbers = rig.b.upload(&[1, 2]).unwrap();
            rig.stall(&rig.a);
            let early = rig.a.record().unwrap();
            stall_long(&rig, &rig.a);
            let mut slow = rig.a.synchronize_async();
            finish(early.synchronize_async()).unwrap();
            assert_eq!(finish(rig.b.download_async(&numbers)).unwrap(), [1, 2]);
            assert!(poll(&mut slow, || ()).is_pending());
            finish(slow).unwrap();
        },
    );
}

#[test]
fn a_waker_may_call_the_driver_or_panic_and_a_cancelled_one_is_let_go() {
    run(Config::cuda(13, 0), |fake| {
        let rig = Rig::new();
        let (stream, (sender, received)) = (rig.b.clone(), mpsc::channel());
        rig.stall(&rig.a);
        let pause = fake.pause_next("cuEventSynchronize");
        let [mut panics, mut calls, mut cancelled] = [(); 3].map(|()| rig.a.synchronize_async());
        pause.during(|| {
            assert!(poll(&mut panics, || std::panic::resume_unwind(Box::new(()))).is_pending());
            let download = move || {
                let numbers = stream.upload(&[3, 4]).unwrap();
                sender.send(finish(stream.download_async(&numbers)).unwrap()).unwrap();
            };
            assert!(poll(&mut calls, download).is_pending());
            let task = Arc::new(());
            let held = Arc::clone(&task);
            assert!(poll(&mut cancelled, move || _ = Arc::clone(&held)).is_pending());
            drop(cancelled);
            assert_eq!(Arc::strong_count(&task), 1);
        });
        assert_eq!(received.recv_timeout(Duration::from_secs(30)).unwrap(), [3, 4]);
        assert!(matches!(poll(&mut panics, || ()), Poll::Ready(Ok(()))));
        assert_eq!(refusal(finish(panics)), "the future has given its result");
    });
}

on_fake_and_gpu!(an_adopted_event_can_be_awaited);
fn an_adopted_event_can_be_awaited(rig: &Rig) {
    rig.stall(&rig.a);
    let mut event = std::ptr::null_mut();
    make_current(0);
    // SAFETY: the result is writable, and the event is never destroyed.
    let event = unsafe {
        assert_eq!(raw::cuEventCreate(&mut event, 0).0, 0);
        assert_eq!(raw::cuEventRecord(event, rig.a.as_raw().cast()).0, 0);
        Event::from_raw(&rig.device, event.cast(), ()).unwrap()
    };
    finish(event.synchronize_async()).unwrap();
    assert!(rig.a.is_complete().unwrap());
}

on_fake_and_gpu!(a_graph_can_be_awaited_in_a_replay_but_not_in_its_capture);
fn a_graph_can_be_awaited_in_a_replay_but_not_in_its_capture(rig: &Rig) {
    let mut numbers = rig.a.zeros::<u32>(2).unwrap();
    let graph = rig.a.capture(|stream| {
        let errors = [
            refusal(finish(stream.synchronize_async())),
            refusal(finish(stream.download_async(&numbers))),
        ];
        assert!(
            errors
                .iter()
                .all(|error| error.starts_with("a stream that is being captured only records"))
        );
        rig.stall(stream);
        stream.fill(&mut numbers, 5)
    });
    let mut step = graph.unwrap().instantiate().unwrap();
    rig.b.replay(&mut step).unwrap();
    assert_eq!(finish(rig.c.download_async(&numbers)).unwrap(), [5, 5]);
}
