//! A process for each rank. Rank 0 starts the others as copies of itself, and writes the
//! communicator's id to their standard input.

use std::env;
use std::io::{Read, Write, stdin};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cuda_core::Device;
use cuda_libs::nccl::{Communicator, Config, UniqueId};

/// This process's place among the ranks.
pub struct Rank {
    pub device: Device,
    /// `None` if there is only one rank.
    pub world: Option<Communicator>,
    /// The ranks from 1 on, if this is rank 0.
    others: Vec<Process>,
}

/// A child that does not outlive an error in this process.
struct Process(Child);

impl Rank {
    /// Takes a device, starts the other ranks if this is rank 0, and waits until all have joined.
    pub fn join(rank: usize, ranks: usize, timeout: Duration) -> Result<Self> {
        let devices = Device::count()?;
        let device = Device::new(rank % devices.max(1))?;
        if ranks == 1 {
            return Ok(Self { device, world: None, others: Vec::new() });
        }

        let (id, others) = if rank == 0 {
            if ranks > devices {
                eprintln!(
                    "{ranks} ranks share {devices} GPU(s), which gives right results, but slowly."
                );
            }
            let id = UniqueId::new()?;
            let others = (1..ranks).map(|other| Process::start(other, &id, devices));
            let others = others.collect::<Result<_>>().context("cannot start the other ranks")?;
            (id, others)
        } else {
            let mut bytes = [0; UniqueId::BYTES];
            stdin().read_exact(&mut bytes).context("rank 0 sent no id")?;
            (UniqueId::from_bytes(&bytes)?, Vec::new())
        };
        let config = Config::default().timeout(timeout);
        let world = Communicator::new(&device, &id, rank, ranks, &config)?;
        Ok(Self { device, world: Some(world), others })
    }

    /// Leaves the communicator, and checks that the other ranks succeeded.
    pub fn finish(self) -> Result<()> {
        self.world.map(Communicator::close).transpose()?;
        for (rank, mut process) in (1..).zip(self.others) {
            let status = process.0.wait()?;
            ensure!(status.success(), "rank {rank} failed with {status}");
        }
        Ok(())
    }
}

impl Process {
    fn start(rank: usize, id: &UniqueId, devices: usize) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg(format!("--rank={rank}")).args(env::args_os().skip(1)).stdin(Stdio::piped());
        if rank >= devices {
            // NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
            command.env("NCCL_HOSTID", format!("llama-{}", rank / devices));
        }
        let mut process = Self(command.spawn()?);
        process.0.stdin.take().context("the child has no input")?.write_all(&id.to_bytes())?;
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither does anything to a child that `finish` has waited for.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
