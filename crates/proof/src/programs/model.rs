//! What each buffer should hold, worked out on the CPU in program order.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fake_driver::{BufferKind, Use};

use super::grammar::CELLS;
use super::requests::Layout;

/// A range of a buffer's cells. Each is `None` while its value is arbitrary.
#[derive(Clone, Debug)]
pub struct Cells {
    all: Arc<Mutex<[Option<u32>; CELLS]>>,
    range: Range<usize>,
    layout: Layout,
}

impl Cells {
    pub fn arbitrary(layout: Layout) -> Self {
        Self { all: Arc::default(), range: 0..CELLS, layout }
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let start = self.range.start;
        Self {
            all: Arc::clone(&self.all),
            range: start + range.start..start + range.end,
            layout: self.layout.clone(),
        }
    }

    /// A copy that later operations leave alone.
    pub fn as_of_now(&self) -> Self {
        Self { all: Arc::new(Mutex::new(*self.all.lock().unwrap())), ..self.without_buffer() }
    }

    /// The same cells, which do not keep their buffer live.
    pub fn without_buffer(&self) -> Self {
        Self { layout: Layout { declaration: None, ..self.layout }, ..self.clone() }
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.layout.kind, BufferKind::Host | BufferKind::Registered)
    }

    pub fn is_temporary(&self) -> bool {
        self.layout.kind == BufferKind::Temporary
    }

    pub fn read(&self) -> Use {
        let address =
            |cell: usize| self.layout.first_cell + cell as u64 * self.layout.bytes_per_cell;
        Use { range: address(self.range.start)..address(self.range.end), writes: false }
    }

    pub fn written(&self) -> Use {
        Use { writes: true, ..self.read() }
    }

    pub fn shares_a_buffer(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.all, &other.all)
    }

    fn get(&self) -> Vec<Option<u32>> {
        self.all.lock().unwrap()[self.range.clone()].to_vec()
    }

    fn update(&self, new: impl Fn(usize, Option<u32>) -> Option<u32>) {
        let cells = &mut self.all.lock().unwrap()[self.range.clone()];
        cells.iter_mut().enumerate().for_each(|(index, cell)| *cell = new(index, *cell));
    }

    /// Compares what a buffer really holds.
    pub fn check(&self, words: &[u32]) -> Result<(), String> {
        let expected = self.get();
        let mut cells = words.chunks(words.len() / self.len()).zip(&expected).enumerate();
        cells.try_for_each(|(index, (words, cell))| {
            match words.iter().find(|word| cell.is_some_and(|cell| cell != **word)) {
                Some(word) => {
                    Err(format!("cell {index} holds {word}, but they should be {expected:?}"))
                }
                None => Ok(()),
            }
        })
    }
}

/// What an operation does to the cells that it writes.
#[derive(Debug)]
pub enum Effect {
    Fill(u32),
    /// Each cell gets one more than the one before.
    Count(u32),
    Copy(Cells),
    Mix(Cells, u32),
    Spoil,
}

impl Effect {
    pub fn source(&self) -> Option<&Cells> {
        match self {
            Self::Copy(from) | Self::Mix(from, _) => Some(from),
            _ => None,
        }
    }

    pub fn apply(&self, to: &Cells) {
        match self {
            Self::Fill(value) => to.update(|_, _| Some(*value)),
            Self::Count(first) => to.update(|index, _| Some(first + index as u32)),
            Self::Copy(from) => {
                let from = from.get();
                to.update(|index, _| from[index]);
            }
            Self::Mix(from, salt) => {
                let from = from.get();
                to.update(|index, old| {
                    Some(old?.wrapping_mul(31).wrapping_add(from[index]?).wrapping_add(*salt))
                });
            }
            Self::Spoil => to.update(|_, _| None),
        }
    }
}
