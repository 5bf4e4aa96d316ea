//! Warns the other ranks on this machine before this one aborts.
//!
//! An aborted kernel of NCCL's stops waiting for its input, but still tells the next rank that its
//! output is ready. Between machines that goes nowhere, since the abort also stops the thread that
//! sends. Within one, GPUs write to each other's memory, and the next rank could finish with a wrong
//! result and no error. So each rank listens on an abstract Unix socket, and a rank that fails sends
//! a datagram to all those names first. The names of ranks on other machines simply do not exist.

use std::io;
use std::time::Duration;

use super::UniqueId;

#[cfg(target_os = "linux")]
pub(super) use linux::Alarm;

#[cfg(target_os = "linux")]
mod linux {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    use super::{Duration, UniqueId, io};

    #[derive(Debug)]
    pub(in crate::nccl) struct Alarm {
        socket: UnixDatagram,
        id: UniqueId,
        rank: usize,
        ranks: usize,
    }

    fn address(id: &UniqueId, rank: usize) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("cuda-libs-nccl-{:016x}-{rank}", id.checksum()))
    }

    impl Alarm {
        pub(in crate::nccl) fn new(id: &UniqueId, rank: usize, ranks: usize) -> io::Result<Self> {
            let socket = UnixDatagram::bind_addr(&address(id, rank)?)?;
            // Ranks that have failed read no more, so their queues can fill.
            socket.set_write_timeout(Some(Duration::from_millis(1)))?;
            Ok(Self { socket, id: id.clone(), rank, ranks })
        }

        /// Sleeps for up to `pause`, and gives the number of a rank that has raised the alarm.
        pub(in crate::nccl) fn listen(&self, pause: Duration) -> Option<u64> {
            let mut message = [0; UniqueId::BYTES + size_of::<u64>()];
            self.socket.set_read_timeout(Some(pause)).ok()?;
            self.socket.recv(&mut message).ok()?;
            // Anyone can see the socket's name, but only the ranks have the id.
            let (id, rank) = message.split_last_chunk()?;
            (*id == self.id.to_bytes()).then_some(u64::from_le_bytes(*rank))
        }

        pub(in crate::nccl) fn raise(&self) {
            let message = [&self.id.to_bytes()[..], &(self.rank as u64).to_le_bytes()].concat();
            for other in (0..self.ranks).filter(|other| *other != self.rank) {
                _ = address(&self.id, other).and_then(|to| self.socket.send_to_addr(&message, &to));
            }
        }
    }
}

/// NCCL is found only on Linux.
#[cfg(not(target_os = "linux"))]
#[derive(Debug)]
pub(super) enum Alarm {}

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub(super) fn new(_: &UniqueId, _: usize, _: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn listen(&self, _: Duration) -> Option<u64> {
        match *self {}
    }

    pub(super) fn raise(&self) {
        match *self {}
    }
}
