//! What rank 0 sees when rank 1 dies, hangs or never arrives.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use cuda_core::{Buffer, ErrorKind, Image, Result};
use cuda_libs::nccl::Reduction::Sum;
use cuda_libs::nccl::{Communicator, Config, UniqueId};

use super::{Mode, Rank, on_ranks};
use crate::support::{error_of, hold};

const LIMIT: Duration = Duration::from_millis(500);

#[track_caller]
fn lost<T: Debug>(result: Result<T>) -> String {
    error_of(result, ErrorKind::Communication).to_string()
}

/// A communicator that is connected, and a buffer that it has summed.
fn warm(own: &Rank) -> (Communicator, Buffer<u32>) {
    let (world, mut x) = (own.communicator(Mode::Default), own.stream.upload(&[1_u32]).unwrap());
    world.all_reduce_in_place(&own.stream, &mut x, Sum).unwrap();
    assert_eq!(own.stream.download(&x).unwrap(), [2]);
    (world, x)
}

/// Runs `body` on rank 0 while rank 1 hangs, and then has both recover.
fn while_the_other_hangs(
    own: &Rank,
    what: &str,
    world: Communicator,
    body: impl FnOnce(&Communicator),
) {
    own.meet(&[]);
    own.note(what);
    if own.rank == 0 {
        world.set_timeout(LIMIT).unwrap();
        let start = Instant::now();
        body(&world);
        assert!(start.elapsed() >= LIMIT);
        own.note("failed");
    }
    own.meet(&[]);
    // Rank 1 had nothing queued, and its limit is minutes away. It has heard the alarm.
    let text = lost(world.check());
    assert!(
        text.starts_with(["a collective made no progress", "rank 0 gave up"][own.rank]),
        "{text}"
    );
    drop(world);
    assert_eq!(lost(own.stream.synchronize()), text);
    assert_eq!(own.stream.device().clear_failure().unwrap().to_string(), text);
    own.stream.synchronize().unwrap();
    own.note("recovered");
}

#[test]
#[ignore = "needs a GPU"]
fn a_rank_that_hangs_fails_every_kind_of_wait_and_graph() {
    on_ranks(2, |own| {
        let (stream, other) = (&own.stream, crate::support::stream());
        let mut x = stream.zeros::<u32>(1).unwrap();
        while_the_other_hangs(
            own,
            "the first connection",
            own.communicator(Mode::Default),
            |world| {
                lost(
                    world
                        .all_reduce_in_place(stream, &mut x, Sum)
                        .and_then(|()| stream.synchronize()),
                );
            },
        );

        let (world, mut x) = warm(own);
        let mut pinned = stream.alloc_pinned::<u32>(1).unwrap();
        while_the_other_hangs(own, "a download", world, |world| {
            world.all_reduce_in_place(stream, &mut x, Sum).unwrap();
            other.copy(&x, &mut pinned).unwrap();
            let (event, future) = (stream.record().unwrap(), other.download_async(&x));
            lost(other.download(&x));
            lost(pinned.read().map(drop));
            lost(event.synchronize());
            lost(event.is_complete());
            lost(stream.is_complete());
            lost(stream.device().synchronize());
            lost(pollster::block_on(future));
            lost(world.all_reduce_in_place(stream, &mut x, Sum));
        });

        let (world, mut x) = warm(own);
        let graph = stream.capture(|stream| world.all_reduce_in_place(stream, &mut x, Sum));
        let mut graph = graph.unwrap().instantiate().unwrap();
        while_the_other_hangs(own, "replays", world, |_| {
            lost((0..5000).try_for_each(|_| stream.replay(&mut graph)).and(stream.synchronize()));
        });
        lost(stream.replay(&mut graph));
        own.note("done");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_rank_that_hangs_or_dies_frees_threads_that_are_stuck_in_calls() {
    on_ranks(2, |own| {
        let stream = &own.stream;
        let (world, mut x) = warm(own);
        while_the_other_hangs(own, "a full queue", world, |world| {
            // The driver queues about 1,000 operations, and aborted collectives are slow to end.
            world.all_reduce_in_place(stream, &mut x, Sum).unwrap();
            (0..900).for_each(|_| stream.fill(&mut x, 1).unwrap());
            lost((0..1_000_000).try_for_each(|_| world.all_reduce_in_place(stream, &mut x, Sum)));
        });

        let ptx = ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry k() { ret; }\n";
        let (world, mut x) = warm(own);
        while_the_other_hangs(own, "a module's load", world, |world| {
            world.all_reduce_in_place(stream, &mut x, Sum).unwrap();
            Image::from_ptx(ptx).unwrap().load(stream.device()).unwrap();
            lost(stream.synchronize());
        });

        let (world, mut x) = warm(own);
        own.meet(&[]);
        own.note("a death, and a drop before the wait");
        if own.rank == 1 {
            unsafe extern "C" {
                safe fn _exit(status: i32) -> !;
            }
            _exit(0);
        }
        world.set_timeout(LIMIT).unwrap();
        world.all_reduce_in_place(stream, &mut x, Sum).unwrap();
        drop(world);
        lost(stream.download(&x));
        own.note("done");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_long_backlog_is_no_failure_but_an_absent_rank_is_and_a_held_exit_ends() {
    on_ranks(2, |own| {
        let stream = &own.stream;
        let (world, mut x) = warm(own);
        let mut y = stream.zeros::<u32>(1).unwrap();
        let graph = stream.capture(|stream| world.all_reduce(stream, &x, &mut y, Sum));
        let mut graph = graph.unwrap().instantiate().unwrap();
        stream.replay(&mut graph).and_then(|()| stream.synchronize()).unwrap();
        own.meet(&[]);
        own.note("a backlog of three limits");
        world.set_timeout(2 * LIMIT).unwrap();
        for _ in 0..30 {
            std::thread::sleep(LIMIT / 5 * own.rank as u32);
            stream.replay(&mut graph).unwrap();
        }
        // Only the stream that this one waits for shows progress.
        let other = crate::support::stream();
        world.all_reduce_in_place(&other, &mut x, Sum).unwrap();
        assert_eq!(other.download(&x).unwrap(), [4]);
        assert_eq!(stream.download(&y).unwrap(), [4]);

        world.set_timeout(Duration::MAX).unwrap();
        own.note("an absent rank");
        if own.rank == 0 {
            let (id, config) = (UniqueId::new().unwrap(), Config::default().timeout(LIMIT));
            let text = lost(Communicator::new(stream.device(), &id, 0, 2, &config));
            assert!(text.starts_with("not all 2 ranks joined"), "{text}");
        }
        own.meet(&[]);
        let held = hold(stream);
        world.all_reduce_in_place(stream, &mut x, Sum).unwrap();
        held.release();
        assert_eq!(stream.download(&x).unwrap(), [8]);
        own.note("an exit with a collective that cannot end");
        if own.rank == 0 {
            world.all_reduce_in_place(stream, &mut x, Sum).unwrap();
        }
    });
}
