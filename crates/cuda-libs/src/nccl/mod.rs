//! Collectives across GPUs and machines, by NCCL.
//!
//! Each *rank* has a [`Communicator`] and a GPU of its own. A rank that dies, hangs or never arrives
//! gives the others an error within the [timeout](Config::timeout).
//!
//! ```no_run
//! use cuda_libs::nccl::{Communicator, Config, Reduction, UniqueId};
//!
//! # let (rank, ranks, bytes_from_rank_0) = (0, 1, UniqueId::new()?.to_bytes());
//! let stream = cuda_core::Device::new(rank)?.stream()?;
//! let id = UniqueId::from_bytes(&bytes_from_rank_0)?;
//! let world = Communicator::new(stream.device(), &id, rank, ranks, &Config::default())?;
//!
//! let mut sums = stream.upload(&[1.0_f32, 2.0])?;
//! world.all_reduce_in_place(&stream, &mut sums, Reduction::Sum)?;
//! assert_eq!(stream.download(&sums)?, [ranks as f32, 2.0 * ranks as f32]);
//! # Ok::<(), cuda_core::Error>(())
//! ```

mod alarm;
mod closing;
mod collectives;
mod communicator;
mod config;
mod element;
mod group;
mod handles;
mod id;
mod library;
mod operation;
mod pieces;
mod scratch;
mod split;
mod watchdog;

pub use communicator::Communicator;
pub use config::Config;
pub use element::{Reducible, Reduction};
pub use group::{Group, group};
pub use id::UniqueId;
pub use library::version;
