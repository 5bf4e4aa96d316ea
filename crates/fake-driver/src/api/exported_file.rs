//! Real files that stand for exported objects, so that a descriptor can be passed on and closed.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::mem::ManuallyDrop;
#[cfg(unix)]
use std::os::fd::{FromRawFd, IntoRawFd};

use crate::status::*;

pub fn file_of(object: u64) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&object.to_ne_bytes()).unwrap();
    file
}

/// A new descriptor for an object, which the caller of the driver closes.
pub fn descriptor_of(_object: u64) -> Outcome<i32> {
    #[cfg(unix)]
    return Ok(file_of(_object).into_raw_fd());
    #[cfg(not(unix))]
    Err(NOT_SUPPORTED)
}

fn borrow(_descriptor: i32) -> Outcome<ManuallyDrop<File>> {
    #[cfg(unix)]
    // SAFETY: the caller of the driver passes an open descriptor.
    return Ok(ManuallyDrop::new(unsafe { File::from_raw_fd(_descriptor) }));
    #[cfg(not(unix))]
    Err(NOT_SUPPORTED)
}

/// The object that a descriptor stands for.
pub fn object_of(descriptor: i32) -> Outcome<u64> {
    let (mut file, mut bytes) = (borrow(descriptor)?, [0; 8]);
    file.rewind().and_then(|()| file.read_exact(&mut bytes)).or(Err(INVALID_VALUE))?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Closes a descriptor that an import has made the driver's.
pub fn take_over(descriptor: i32) -> Outcome {
    borrow(descriptor).map(ManuallyDrop::into_inner).map(drop)
}
