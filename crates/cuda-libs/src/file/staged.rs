//! Transfers that go in pieces through pinned host memory.
//!
//! A worker has two pinned buffers, so that the file fills or drains one while the stream copies the other.

use std::{io, thread};

use cuda_core::{Error, ErrorKind, PinnedBuffer, Result, Stream, View, ViewMut};

use super::{File, failure};

const PIECE_BYTES: usize = 2 << 20;

/// One thread reads the page cache at a fraction of what the bus carries.
const MOST_READERS: usize = 8;

/// A further reader is started only for this much.
const BYTES_FOR_A_READER: usize = 4 * PIECE_BYTES;

pub(super) fn read(stream: &Stream, file: &File, offset: u64, into: ViewMut<'_, u8>) -> Result<()> {
    let bytes = into.len();
    let fail = |cause| failure("read", file, offset, bytes, cause);
    let readers = match bytes / BYTES_FOR_A_READER {
        0 | 1 => 1,
        wanted => {
            wanted.min(MOST_READERS).min(thread::available_parallelism().map_or(1, usize::from))
        }
    };
    let share = bytes.div_ceil(readers).next_multiple_of(PIECE_BYTES);
    thread::scope(|scope| {
        let (mut rest, mut at, mut others) = (into, offset, Vec::new());
        while rest.len() > share {
            let part;
            (part, rest) = rest.split_at(share)?;
            let reader = move || read_part(stream, file, at, part, &fail);
            let builder = thread::Builder::new().name("cuda-libs file".to_owned());
            others.push(builder.spawn_scoped(scope, reader).map_err(fail)?);
            at += share as u64;
        }
        let own = read_part(stream, file, at, rest, &fail);
        let panicked =
            |_| Err(Error::new(ErrorKind::Other, "a thread that read the file panicked"));
        others
            .into_iter()
            .map(|reader| reader.join().unwrap_or_else(panicked))
            .fold(own, Result::and)
    })
}

fn read_part(
    stream: &Stream,
    file: &File,
    offset: u64,
    mut into: ViewMut<'_, u8>,
    fail: &dyn Fn(io::Error) -> Error,
) -> Result<()> {
    let mut buffers = pinned_buffers(stream, into.len())?;
    for (index, start) in (0..into.len()).step_by(PIECE_BYTES).enumerate() {
        let len = PIECE_BYTES.min(into.len() - start);
        let buffer = &mut buffers[index % 2];
        read_at(file.as_std(), &mut buffer.write()?[..len], offset + start as u64).map_err(fail)?;
        stream.copy(buffer.slice(..len)?, into.view_mut().slice(start..start + len)?)?;
    }
    Ok(())
}

/// It has one worker, since a file system takes buffered writes to one file one at a time.
pub(super) fn write(stream: &Stream, from: View<'_, u8>, file: &File, offset: u64) -> Result<()> {
    let mut buffers = pinned_buffers(stream, from.len())?;
    let pieces = from.len().div_ceil(PIECE_BYTES);
    let range = |piece: usize| piece * PIECE_BYTES..from.len().min((piece + 1) * PIECE_BYTES);
    let fetch = |piece: usize, buffers: &mut [PinnedBuffer<u8>]| {
        stream.copy(from.slice(range(piece))?, buffers[piece % 2].slice_mut(..range(piece).len())?)
    };
    fetch(0, &mut buffers)?;
    for piece in 0..pieces {
        if piece + 1 < pieces {
            fetch(piece + 1, &mut buffers)?;
        }
        let at = offset + range(piece).start as u64;
        write_at(file.as_std(), &buffers[piece % 2].read()?[..range(piece).len()], at)
            .map_err(|cause| failure("write", file, offset, from.len(), cause))?;
    }
    Ok(())
}

/// One buffer for a transfer of one piece, and otherwise two.
fn pinned_buffers(stream: &Stream, bytes: usize) -> Result<Vec<PinnedBuffer<u8>>> {
    let count = bytes.div_ceil(PIECE_BYTES).min(2);
    (0..count).map(|_| stream.alloc_pinned(bytes.min(PIECE_BYTES))).collect()
}

#[cfg(unix)]
fn read_at(file: &std::fs::File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(unix)]
fn write_at(file: &std::fs::File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_at(file: &std::fs::File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    let len = bytes.len();
    let step = |done: usize| file.seek_read(&mut bytes[done..], offset + done as u64);
    super::repeat(len, io::ErrorKind::UnexpectedEof, step)
}

#[cfg(windows)]
fn write_at(file: &std::fs::File, bytes: &[u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    let step = |done: usize| file.seek_write(&bytes[done..], offset + done as u64);
    super::repeat(bytes.len(), io::ErrorKind::WriteZero, step)
}
