//! The id by which the ranks of a new communicator find each other.

use std::fmt;

use cuda_core::Result;
use cuda_core::ext::{library_call, with_bindings};
use xxhash_rust::xxh3::xxh3_64;

use super::library::{MAJOR, check};
use crate::common::invalid;

/// The size of `ncclUniqueId`.
const RAW_BYTES: usize = 128;

/// Where the ranks of one new communicator meet. One rank makes it and sends it to the others.
///
/// It serves for one communicator, and the process that made it must live until that is made. Whoever
/// has it can join, so send it as you would a password.
#[derive(Clone, PartialEq, Eq)]
#[doc(alias = "ncclUniqueId")]
pub struct UniqueId {
    pub(super) raw: [u8; RAW_BYTES],
}

impl UniqueId {
    /// The length of [`to_bytes`](Self::to_bytes): NCCL's 128 bytes, and a checksum.
    pub const BYTES: usize = RAW_BYTES + size_of::<u64>();

    /// A new id. NCCL listens for the ranks on a thread of this process.
    #[doc(alias = "ncclGetUniqueId")]
    pub fn new() -> Result<Self> {
        let major = MAJOR.get()?;
        with_bindings!(major, nccl => {
            let mut id = nccl::ncclUniqueId::default();
            // SAFETY: the id is all that it writes.
            let status = unsafe { library_call!(major, nccl::ncclGetUniqueId((&raw mut id).cast())) };
            check(major, status).map(|()| Self { raw: bytemuck::cast(id.internal) })
        })
    }

    /// The id, to be sent by any means.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..RAW_BYTES].copy_from_slice(&self.raw);
        bytes[RAW_BYTES..].copy_from_slice(&self.checksum().to_le_bytes());
        bytes
    }

    /// The id that [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](cuda_core::ErrorKind::InvalidInput) if the bytes were cut short or changed.
    /// NCCL would take them for a network address, and connect to that.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let advice = "pass exactly what `UniqueId::to_bytes` gave, as binary data";
        let parts = bytes.split_first_chunk().filter(|_| bytes.len() == Self::BYTES);
        let Some((raw, checksum)) = parts else {
            let message = format!("an id has {} bytes, not {}", Self::BYTES, bytes.len());
            return Err(invalid(message).with_advice(advice));
        };
        let id = Self { raw: *raw };
        if checksum != id.checksum().to_le_bytes() {
            return Err(invalid("the id's bytes do not match their checksum").with_advice(advice));
        }
        Ok(id)
    }

    pub(super) fn checksum(&self) -> u64 {
        xxh3_64(&self.raw)
    }
}

/// It shows only the checksum, so that a log does not give the id away.
impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UniqueId({:016x})", self.checksum())
    }
}
