//! Reads and writes between a file and a buffer, through cuFile (GPUDirect Storage) where there is one.
//!
//! ```no_run
//! use cuda_libs::file::{self, File};
//!
//! # let stream = cuda_core::Device::new(0)?.stream()?;
//! let mut weights = stream.alloc::<f32>(1 << 20)?;
//! file::read(&stream, &File::open("weights.bin")?, 128, &mut weights)?;
//! file::write(&stream, &weights, &File::create("copy.bin")?, 0)?;
//! # Ok::<(), cuda_core::Error>(())
//! ```
//!
//! A call is ordered as a copy on its stream is. It returns once it is done with the file, so that
//! it can report a short read or a full disk, and for that it may wait for its own stream.

mod cufile;
mod handle;
mod staged;

use std::io;

use bytemuck::Pod;
use cuda_core::{Error, Result, Stream, View, ViewMut};
pub use handle::{File, Route};

use crate::common::invalid;

/// Fills a buffer with the bytes of a file from `offset` on. Neither needs any alignment.
///
/// It follows the stream's earlier work and the buffer's earlier uses, and may wait for them.
///
/// # Errors
///
/// - [`Io`](cuda_core::ErrorKind::Io) if the file ends too soon, and the buffer is then unchanged.
///   Also if the system fails or the file shrinks meanwhile, which can leave a part of it filled.
///   The error's source is an [`io::Error`].
/// - [`InvalidInput`](cuda_core::ErrorKind::InvalidInput) in a capture.
#[doc(alias = "cuFileRead", alias = "cuFileReadAsync")]
pub fn read<'a, T: Pod>(
    stream: &Stream,
    file: &File,
    offset: u64,
    into: impl Into<ViewMut<'a, T>>,
) -> Result<()> {
    read_bytes(stream, file, offset, into.into().cast()?)
}

/// Writes a buffer into a file at `offset`, and extends the file as needed.
///
/// It waits for the stream's earlier work and for the buffer's earlier writes. Once it returns,
/// readers of the file see the bytes; [`File::sync_all`] makes them outlast a crash.
///
/// # Errors
///
/// - [`Io`](cuda_core::ErrorKind::Io) if not every byte could be written. The error's source is an
///   [`io::Error`].
/// - [`InvalidInput`](cuda_core::ErrorKind::InvalidInput) in a capture, and for a file from [`File::open`].
#[doc(alias = "cuFileWrite", alias = "cuFileWriteAsync")]
pub fn write<'a, T: Pod>(
    stream: &Stream,
    from: impl Into<View<'a, T>>,
    file: &File,
    offset: u64,
) -> Result<()> {
    write_bytes(stream, from.into().cast()?, file, offset)
}

fn read_bytes(stream: &Stream, file: &File, offset: u64, mut into: ViewMut<'_, u8>) -> Result<()> {
    let bytes = into.len();
    let end = check(stream, offset, bytes)?;
    if bytes == 0 {
        return Ok(());
    }
    let len = file.len()?;
    if len < end {
        let cause =
            io::Error::new(io::ErrorKind::UnexpectedEof, format!("it has only {len} bytes"));
        return Err(failure("read", file, offset, bytes, cause));
    }
    if file.try_cufile(stream, |handle| handle.read(stream, file, offset, into.view_mut()))? {
        return Ok(());
    }
    staged::read(stream, file, offset, into)
}

fn write_bytes(stream: &Stream, from: View<'_, u8>, file: &File, offset: u64) -> Result<()> {
    check(stream, offset, from.len())?;
    if !file.is_writable() {
        return Err(invalid(format!("{} is open only for reading", file.path().display()))
            .with_advice("use `File::create` or `File::open_to_update`"));
    }
    if from.is_empty()
        || file.try_cufile(stream, |handle| handle.write(stream, from, file, offset))?
    {
        return Ok(());
    }
    staged::write(stream, from, file, offset)
}

/// Refuses what no route can do, and gives the offset of the transfer's end.
fn check(stream: &Stream, offset: u64, bytes: usize) -> Result<u64> {
    if stream.is_capturing() {
        return Err(invalid("a file cannot be read or written in a capture")
            .with_advice("do it before the capture, or between the graph's replays"));
    }
    let end = offset.checked_add(bytes as u64).filter(|end| i64::try_from(*end).is_ok());
    end.ok_or_else(|| {
        invalid(format!("{bytes} bytes at offset {offset} lie past the end of any file"))
    })
}

/// The error for a transfer that the file or the system did not allow. `verb` is "read" or "write".
#[cold]
fn failure(verb: &str, file: &File, offset: u64, bytes: usize, cause: io::Error) -> Error {
    handle::io_error(&format!("{verb} {bytes} bytes at offset {offset} of"), file.path(), cause)
}

/// Repeats a call that may move fewer bytes than asked, until `len` are moved. `step` is told how
/// many are done. A step that moves none is an error of the kind `at_end`.
fn repeat(
    len: usize,
    at_end: io::ErrorKind,
    mut step: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match step(done) {
            Ok(0) => return Err(io::Error::new(at_end, format!("it ended after {done} of them"))),
            Ok(moved) => done += moved,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
