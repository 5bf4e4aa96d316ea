//! The host's time for a small collective between two ranks, beside raw NCCL.
//!
//! Each rank is a process with a host id of its own, so that the two can share one GPU.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::{env, io, ptr};

use cuda_core::sys_13::nccl::*;
use cuda_core::{Device, Result, Stream};
use cuda_libs::nccl::{Communicator, Config, Reduction, UniqueId};
use peer_bench::{Contender, Contest, is_wanted, timed};

const NAME: &str = "nccl, host time of an all-reduce";
const RANK_VARIABLE: &str = "PEER_BENCH_NCCL_RANK";
const LEN: usize = 576;
/// Ranks on one GPU take turns at it, so each collective takes milliseconds there.
const CALLS_PER_ROUND: u32 = 24;
const ROUNDS: usize = 40;

pub fn run() {
    match env::var(RANK_VARIABLE) {
        Ok(rank) => play_as(rank.parse().unwrap()).unwrap(),
        Err(_) if is_wanted(NAME) => assert!(start(0).wait().unwrap().success()),
        Err(_) => {}
    }
}

fn start(rank: usize) -> Child {
    Command::new(env::current_exe().unwrap())
        .arg(NAME)
        .env(RANK_VARIABLE, rank.to_string())
        .env("NCCL_HOSTID", format!("rank-{rank}"))
        .envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1"), ("NCCL_RAS_ENABLE", "0")])
        .stdin(Stdio::piped())
        .stdout(if rank == 0 { Stdio::inherit() } else { Stdio::null() })
        .spawn()
        .unwrap()
}

fn play_as(rank: usize) -> Result<()> {
    let mut ids = [[0; UniqueId::BYTES]; 3];
    let mut other = (rank == 0).then(|| start(1));
    match &mut other {
        Some(other) => {
            for id in &mut ids {
                *id = UniqueId::new()?.to_bytes();
            }
            other.stdin.take().unwrap().write_all(ids.as_flattened()).unwrap();
        }
        None => io::stdin().read_exact(ids.as_flattened_mut()).unwrap(),
    }
    let stream = Device::new(rank % Device::count()?)?.stream()?;
    // SAFETY: both ranks play the same rounds.
    let agreeing = unsafe { Config::assume_ranks_agree() };
    let contenders = vec![
        raw(&stream, &ids[0], rank)?,
        ours("cuda-libs, ranks agree", &agreeing, &stream, &ids[1], rank)?,
        ours("cuda-libs, default", &Config::default(), &stream, &ids[2], rank)?,
    ];
    Contest::new(NAME, contenders).play(ROUNDS);
    assert!(other.is_none_or(|mut other| other.wait().unwrap().success()));
    Ok(())
}

/// Times calls after a first few, which wake NCCL's threads, and then waits for them.
fn round(stream: &Stream, mut call: impl FnMut()) -> f64 {
    timed(4, &mut call);
    let time = timed(CALLS_PER_ROUND, call);
    stream.synchronize().unwrap();
    time
}

fn raw<'a>(stream: &'a Stream, id: &[u8], rank: usize) -> Result<Contender<'a>> {
    let (mut raw_id, mut communicator) = (ncclUniqueId::default(), ptr::null_mut());
    raw_id.internal = std::array::from_fn(|at| id[at] as _);
    let (input, output) = (stream.zeros::<f32>(LEN)?, stream.zeros::<f32>(LEN)?);
    // SAFETY: it writes only the handle.
    let join = || Ok(unsafe { ncclCommInitRank(&mut communicator, 2, raw_id, rank as i32) });
    assert_eq!(cuda_core::ext::with_context(stream.device(), join)?, ncclResult_t::ncclSuccess);
    let calls = move || {
        let raw_stream = cuda_core::ext::submit(stream, (), |raw, ()| Ok(raw)).unwrap().cast();
        let (from, to) = (input.address() as _, output.address() as _);
        let (float, sum) = (ncclDataType_t::ncclFloat32, ncclRedOp_t::ncclSum);
        round(stream, || {
            // SAFETY: both buffers have that length, and nothing else uses them.
            let status =
                unsafe { ncclAllReduce(from, to, LEN, float, sum, communicator, raw_stream) };
            assert_eq!(status, ncclResult_t::ncclSuccess);
        })
    };
    Ok(("raw", Box::new(calls)))
}

fn ours<'a>(
    name: &'static str,
    config: &Config,
    stream: &'a Stream,
    id: &[u8],
    rank: usize,
) -> Result<Contender<'a>> {
    let world = Communicator::new(stream.device(), &UniqueId::from_bytes(id)?, rank, 2, config)?;
    let (input, mut output) = (stream.zeros::<f32>(LEN)?, stream.zeros::<f32>(LEN)?);
    let calls = move || {
        round(stream, || world.all_reduce(stream, &input, &mut output, Reduction::Sum).unwrap())
    };
    Ok((name, Box::new(calls)))
}
