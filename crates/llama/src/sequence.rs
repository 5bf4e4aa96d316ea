//! One text's state: its growing key-value cache, and the captured step that adds a token to it.

use anyhow::{Result, ensure};
use cuda_core::{Buffer, GraphExec, GrowableBuffer, Stream, View};

use crate::kernels::NOT_FINITE;
use crate::{Element, Model};

/// The most tokens in one forward pass, which bounds the memory for a prompt's activations.
const PIECE: usize = 512;

/// A text that a model continues.
#[derive(Debug)]
pub struct Sequence<'a, T> {
    model: &'a Model<'a, T>,
    stream: Stream,
    input: Input,
    /// For each layer, a row of keys and values for each position so far.
    caches: Vec<GrowableBuffer<T>>,
    logits: Buffer<f32>,
    likeliest: Buffer<u32>,
    /// The forward pass for one token. It holds the addresses of the buffers above, and those stay
    /// the same as the caches grow, so it is captured once.
    step: Option<GraphExec>,
}

impl<'a, T: Element> Sequence<'a, T> {
    /// An empty text. It takes addresses for the model's longest one, and memory only as it grows.
    pub fn new(stream: &Stream, model: &'a Model<'a, T>) -> Result<Self> {
        let longest = model.config.max_positions * model.weights.heads.cache_row();
        let caches = model.weights.layers.iter().map(|_| stream.alloc_growable(longest));
        Ok(Self {
            model,
            stream: stream.clone(),
            input: Input { on_device: stream.zeros(1 + PIECE)?, start: 0, len: 0 },
            caches: caches.collect::<Result<_, _>>()?,
            logits: stream.zeros(model.config.vocabulary)?,
            likeliest: stream.zeros(1)?,
            step: None,
        })
    }

    /// Appends tokens, and waits for the likeliest next one. Every rank must append the same.
    ///
    /// # Errors
    ///
    /// An unknown token or too long a text changes nothing. After any other error, start a new sequence.
    pub fn append(&mut self, tokens: &[u32]) -> Result<u32> {
        self.model.config.check_tokens(tokens)?;
        self.model.config.check_length(self.input.end() + tokens.len())?;
        tokens.chunks(PIECE).try_for_each(|piece| self.queue_piece(piece))?;
        let token = self.stream.download(&self.likeliest)?[0];
        ensure!(
            token != NOT_FINITE,
            "the logits are not finite: the weights are damaged, or the model overflows f16 and \
             needs another precision"
        );
        Ok(token)
    }

    /// The logits of the next token, for sampling it in some other way than [`append`](Self::append)'s.
    pub fn logits(&self) -> Result<Vec<f32>> {
        Ok(self.stream.download(&self.logits)?)
    }

    fn queue_piece(&mut self, tokens: &[u32]) -> Result<()> {
        let Self { model, stream, input, caches, logits, likeliest, step } = self;
        // The kernels rely on this: the caches cover a position before the device learns of it.
        let len = (input.end() + tokens.len()) * model.weights.heads.cache_row();
        caches.iter_mut().try_for_each(|cache| cache.grow(len))?;
        input.advance(stream, tokens)?;

        let mut forward = |stream: &Stream| model.forward(stream, input, caches, logits, likeliest);
        if tokens.len() > 1 {
            return forward(stream);
        }
        let step = match step {
            Some(step) => step,
            None => step.insert(stream.capture_returning(forward)?.0.instantiate()?),
        };
        Ok(stream.replay(step)?)
    }
}

/// The tokens of one forward pass, which are ids of the model, and the position of the first.
#[derive(Debug)]
pub(crate) struct Input {
    /// The position and then the tokens, so that one copy sets both.
    on_device: Buffer<u32>,
    start: usize,
    len: usize,
}

impl Input {
    fn advance(&mut self, stream: &Stream, tokens: &[u32]) -> Result<()> {
        let words = [&[u32::try_from(self.end())?], tokens].concat();
        stream.upload_into(&words, self.on_device.slice_mut(..words.len())?)?;
        (self.start, self.len) = (self.end(), tokens.len());
        Ok(())
    }

    pub fn start(&self) -> usize {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The position after the last token.
    pub fn end(&self) -> usize {
        self.start + self.len
    }

    pub fn position(&self) -> cuda_core::Result<View<'_, u32>> {
        self.on_device.slice(..1)
    }

    pub fn tokens(&self) -> cuda_core::Result<View<'_, u32>> {
        self.on_device.slice(1..=self.len)
    }
}
