//! A module's code for one target, and its form as a message from a worker.

use std::collections::BTreeSet;

use crate::archs::Target;
use crate::compiled::ReadFile;
use crate::workers::Message;

pub(crate) struct Built {
    pub(crate) target: Target,
    /// One image, unless it is PTX that is to be linked as it is loaded.
    pub(crate) parts: Vec<Vec<u8>>,
    pub(crate) kernel_symbols: Vec<String>,
    /// The compiler's warnings, with blank lines between them.
    pub(crate) log: String,
    pub(crate) read: BTreeSet<ReadFile>,
}

impl Built {
    /// The log, the symbols and the files read as lines of text, and then the parts.
    pub(crate) fn into_message(self) -> Message {
        let read: String =
            self.read.iter().map(|file| format!("{}\n{}\n", file.path, file.stamp)).collect();
        let texts = [self.log, self.kernel_symbols.join("\n"), read];
        texts.map(String::into_bytes).into_iter().chain(self.parts).collect()
    }

    pub(crate) fn from_message(target: Target, message: Message) -> Option<Self> {
        let mut fields = message.into_iter();
        let mut text = || String::from_utf8(fields.next()?).ok();
        let (log, symbols, read) = (text()?, text()?, text()?);
        let mut lines = read.lines().map(str::to_owned);
        let read =
            std::iter::from_fn(|| Some(ReadFile { path: lines.next()?, stamp: lines.next()? }))
                .collect();
        let kernel_symbols = symbols.lines().map(str::to_owned).collect();
        Some(Self { target, parts: fields.collect(), kernel_symbols, log, read })
    }
}
