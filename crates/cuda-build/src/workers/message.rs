//! The bytes that pass between the build script and a worker.

use std::io::{self, Read, Write};

use crate::{Error, Result};

/// A request or an answer: a list of byte strings.
pub(crate) type Message = Vec<Vec<u8>>;

/// An answer ends in an error's text, which is empty if there is none.
pub(super) fn to_answer(outcome: Result<Message>) -> Message {
    match outcome {
        Ok(fields) => fields.into_iter().chain([Vec::new()]).collect(),
        Err(error) => vec![error.to_string().into_bytes()],
    }
}

pub(super) fn from_answer(mut answer: Message) -> Result<Message> {
    match answer.pop().filter(|error| !error.is_empty()) {
        Some(error) => Err(Error::new(String::from_utf8_lossy(&error))),
        None => Ok(answer),
    }
}

/// The error for a worker that ended with no answer.
pub(super) fn crashed() -> Error {
    Error::new(
        "the compiler crashed or ran out of memory: try fewer `--jobs`, or another release of it",
    )
}

pub(super) fn send(mut to: impl Write, message: &Message) -> io::Result<()> {
    let mut bytes = message.len().to_ne_bytes().to_vec();
    for field in message {
        bytes.extend_from_slice(&field.len().to_ne_bytes());
        bytes.extend_from_slice(field);
    }
    to.write_all(&bytes)
}

pub(super) fn receive(mut from: impl Read) -> io::Result<Message> {
    let count = receive_number(&mut from)?;
    let field = |_| {
        let mut bytes = vec![0; receive_number(&mut from)?];
        from.read_exact(&mut bytes).map(|()| bytes)
    };
    (0..count).map(field).collect()
}

fn receive_number(from: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; size_of::<usize>()];
    from.read_exact(&mut bytes).map(|()| usize::from_ne_bytes(bytes))
}
