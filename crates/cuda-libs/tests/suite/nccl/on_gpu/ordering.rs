//! Collectives among streams, threads, groups and graphs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_core::{Error, ErrorKind};
use cuda_libs::nccl::Reduction::Sum;
use cuda_libs::nccl::{self, Communicator, Config};

use super::{Mode, Rank};
use crate::support::{error_of, hold, on_threads, stream};

pub(super) fn graphs_replay_with_new_values(own: &Rank, world: &Communicator) {
    let (rank, ranks, main, other) = (own.rank, own.ranks, &own.stream, stream());
    let mut x = main.zeros::<u64>(1).unwrap();
    let (mut all, mut left) = (main.zeros::<u64>(ranks).unwrap(), main.zeros::<u64>(1).unwrap());
    let graph = main.capture(|captured| {
        let fork = captured.fork()?;
        world.all_gather(captured, &x, &mut all)?;
        nccl::group(|group| {
            group.send(world, captured, &x, (rank + 1) % ranks)?;
            group.recv(world, &fork, &mut left, (rank + ranks - 1) % ranks)
        })?;
        world.all_reduce_in_place(&fork, &mut x, Sum)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    for round in 1..4 {
        let values = Vec::from_iter((0..ranks as u64).map(|rank| round * 10 + rank));
        main.fill(&mut x, values[rank]).unwrap();
        other.replay(&mut graph).unwrap();
        world.all_reduce_in_place(main, &mut x, Sum).unwrap();
        assert_eq!(main.download(&all).unwrap(), values);
        assert_eq!(main.download(&left).unwrap(), [values[(rank + ranks - 1) % ranks]]);
        assert_eq!(main.download(&x).unwrap(), [values.iter().sum::<u64>() * ranks as u64]);
    }
}

pub(super) fn streams_and_threads(own: &Rank, world: &Communicator) {
    // The calls are all alike, so the ranks agree however their threads take turns.
    let ranks = own.ranks as u32;
    on_threads(4, |_, first| {
        let mut x = first.upload(&[3_u32; 100]).unwrap();
        let mut y = first.zeros::<u32>(100).unwrap();
        for _ in 0..3 {
            world.all_reduce(&stream(), &x, &mut y, Sum).unwrap();
        }
        first.fill(&mut x, 0).unwrap();
        assert_eq!(first.download(&y).unwrap(), [3 * ranks; 100]);
    });
}

pub(super) fn groups(own: &Rank, world: &Communicator, mode: Mode) {
    let (rank, ranks, main, other) = (own.rank, own.ranks, &own.stream, stream());
    let mut x = main.upload(&[1_i32]).unwrap();
    // Only one rank tries these, so anything that they queued would put the ranks out of step.
    if rank == 0 {
        let failed = nccl::group(|group| {
            group.all_reduce_in_place(world, main, &mut x, Sum)?;
            Err::<(), _>(Error::new(ErrorKind::Io, "the caller's own"))
        });
        error_of(failed, ErrorKind::Io);
        let panicked = catch_unwind(AssertUnwindSafe(|| {
            nccl::group::<()>(|group| {
                group.all_reduce_in_place(world, main, &mut x, Sum)?;
                std::panic::resume_unwind(Box::new(()))
            })
        }));
        assert!(panicked.is_err());
    }
    // Too large for NCCL's buffers, so every send must wait for its receive.
    let len = Config::PIECE_BYTES * if mode == Mode::Default { 1 } else { 2 };
    let sent = main.upload(&vec![rank as u8; len]).unwrap();
    let (mut left, mut copy) = (main.zeros::<u8>(len).unwrap(), main.zeros::<u8>(3).unwrap());
    let from = (rank + ranks - 1) % ranks;
    nccl::group(|group| {
        group.send(world, main, &sent, (rank + 1) % ranks)?;
        group.recv(world, &other, &mut left, from)?;
        group.send(world, main, sent.view().slice(..3)?, rank)?;
        group.recv(world, main, &mut copy, rank)?;
        group.all_reduce_in_place(world, &other, &mut x, Sum)
    })
    .unwrap();
    assert!(other.download(&left).unwrap() == vec![from as u8; len]);
    assert_eq!(other.download(&copy).unwrap(), [rank as u8; 3]);
    assert_eq!(main.download(&x).unwrap(), [ranks as i32]);
}

pub(super) fn warm_calls_do_not_wait(own: &Rank, world: &Communicator) {
    let mut x = own.stream.upload(&[1_i64]).unwrap();
    world.all_reduce_in_place(&own.stream, &mut x, Sum).unwrap();
    own.stream.synchronize().unwrap();
    let held = hold(&own.stream);
    world.all_reduce_in_place(&own.stream, &mut x, Sum).unwrap();
    assert!(!own.stream.is_complete().unwrap());
    held.release();
    assert_eq!(own.stream.download(&x).unwrap(), [own.ranks.pow(2) as i64]);
}

/// The last rank of four stays out, and the others are numbered backwards.
pub(super) fn split(own: &Rank, world: &Communicator, mode: Mode) {
    let (rank, stream) = (own.rank, &own.stream);
    let color = (rank < 3).then_some(u32::from(rank == 2));
    let part = world.split(color, -(rank as i32)).unwrap();
    let place = part.as_ref().map(|part| (part.rank(), part.rank_count()));
    assert_eq!(place, [Some((1, 2)), Some((0, 2)), Some((0, 1)), None][rank]);
    let mut count = stream.upload(&[1_u32]).unwrap();
    let mut members = stream.upload(&vec![rank; place.map_or(0, |it| it.1)]).unwrap();
    nccl::group(|group| {
        group.all_reduce_in_place(world, stream, &mut count, Sum)?;
        part.as_ref().map_or(Ok(()), |part| group.all_gather_in_place(part, stream, &mut members))
    })
    .unwrap();
    assert_eq!(stream.download(&count).unwrap(), [own.ranks as u32]);
    assert_eq!(stream.download(&members).unwrap(), [&[1, 0][..], &[1, 0], &[2], &[]][rank]);
    if let Some(part) = &part {
        // Only the default mode bounds a group, so this shows which the new communicator has.
        let (own, len) = (part.rank(), Config::PIECE_BYTES + 1);
        let (x, mut y) = (stream.zeros::<u8>(len).unwrap(), stream.zeros::<u8>(len).unwrap());
        let large = nccl::group(|group| {
            group.send(part, stream, &x, own)?;
            group.recv(part, stream, &mut y, own)
        });
        assert_eq!(
            large.err().map(|it| it.kind()),
            (mode == Mode::Default).then_some(ErrorKind::InvalidInput)
        );
    }
    part.map(Communicator::close).transpose().unwrap();
}

pub(super) fn graphs_outlive_the_communicator(own: &Rank, world: Communicator) {
    let stream = &own.stream;
    let mut x = stream.upload(&[1_u64]).unwrap();
    let graph = stream.capture(|stream| world.all_reduce_in_place(stream, &mut x, Sum));
    let mut graph = graph.unwrap().instantiate().unwrap();
    drop(world);
    // Long enough for a communicator that nothing held to be freed.
    std::thread::sleep(std::time::Duration::from_millis(500));
    let held = hold(stream);
    (0..3).for_each(|_| stream.replay(&mut graph).unwrap());
    drop(graph);
    held.release();
    assert_eq!(stream.download(&x).unwrap(), [own.ranks.pow(3) as u64]);
}
