//! Sums a buffer over all of this machine's GPUs, with a thread for each.

use std::thread;
use std::time::Duration;

use cuda_core::{Device, Result};
use cuda_libs::nccl::{Communicator, Config, Reduction};

const LEN: usize = 1 << 20;

fn main() -> Result<()> {
    let config = Config::default().timeout(Duration::from_secs(60));
    let ranks = Communicator::for_devices(&Device::all()?, &config)?;
    let threads: Vec<_> = ranks.into_iter().map(|rank| thread::spawn(|| sum(rank))).collect();
    threads.into_iter().try_for_each(|thread| thread.join().expect("a rank panicked"))
}

fn sum(world: Communicator) -> Result<()> {
    let (rank, ranks, stream) = (world.rank(), world.rank_count(), world.device().stream()?);
    let mut numbers = stream.upload(&vec![rank as u32 + 1; LEN])?;
    world.all_reduce_in_place(&stream, &mut numbers, Reduction::Sum)?;
    let expected = (1..=ranks as u32).sum::<u32>();
    assert!(stream.download(&numbers)?.iter().all(|sum| *sum == expected));
    println!("Rank {rank} of {ranks} has {LEN} sums of {expected}.");
    world.close()
}
