//! What one thread may do with each buffer, and the views that an operation takes of them.

use cuda_core::{Result, View, ViewMut};

use super::grammar::{CELLS, Op, Spot, Terms};
use super::held::{Held, Memory, Reach};
use super::model::Cells;

pub enum Loan<'a> {
    /// It is `None` only between a drop and the next allocation.
    Whole(&'a mut Option<Held>),
    Part(Operand<ViewMut<'a, u32>>),
    Shared(&'a Held),
    Nothing,
}

pub struct Operand<V> {
    pub view: V,
    pub cells: Cells,
    pub reach: Reach,
}

pub type Source<'a> = Operand<View<'a, u32>>;
pub type Target<'a> = Operand<ViewMut<'a, u32>>;

/// The loan of a buffer to each of some threads.
pub fn lend(slot: &mut Option<Held>, terms: Terms, threads: usize) -> Result<Vec<Loan<'_>>> {
    let mut loans: Vec<_> = (0..threads).map(|_| Loan::Nothing).collect();
    match (terms, slot) {
        (Terms::OwnedBy(thread), slot) => loans[thread] = Loan::Whole(slot),
        (Terms::AllRead, Some(held)) => loans.fill_with(|| Loan::Shared(held)),
        (Terms::EachWritesAPart, Some(held)) => {
            let mut rest = target(held);
            for loan in &mut loans {
                let part;
                (part, rest) = rest.split_at(CELLS / threads)?;
                *loan = Loan::Part(part);
            }
        }
        (_, None) => {}
    }
    Ok(loans)
}

fn target(held: &mut Held) -> Target<'_> {
    Operand { view: held.memory.view_mut(), cells: held.cells.clone(), reach: held.reach }
}

pub fn source(held: &Held) -> Source<'_> {
    Operand { view: held.memory.view(), cells: held.cells.clone(), reach: held.reach }
}

impl Loan<'_> {
    pub fn memory(&self) -> Option<&Memory> {
        match self {
            Self::Whole(slot) => Some(&slot.as_ref()?.memory),
            Self::Shared(held) => Some(&held.memory),
            _ => None,
        }
    }

    pub fn source(&self) -> Option<Source<'_>> {
        match self {
            Self::Whole(slot) => slot.as_ref().map(source),
            Self::Shared(held) => Some(source(held)),
            Self::Part(Operand { view, cells, reach }) => {
                Some(Operand { view: view.view(), cells: cells.clone(), reach: *reach })
            }
            Self::Nothing => None,
        }
    }

    pub fn target(&mut self) -> Option<Target<'_>> {
        match self {
            Self::Whole(slot) => slot.as_mut().map(target),
            Self::Part(Operand { view, cells, reach }) => {
                Some(Operand { view: view.view_mut(), cells: cells.clone(), reach: *reach })
            }
            _ => None,
        }
    }
}

macro_rules! narrowing {
    ($($operand:ty),*) => {$(
        impl $operand {
            /// At most this many cells, from as near to the spot as they fit.
            pub fn narrow(self, spot: Spot, cells: usize) -> Result<Self> {
                let (width, len) = (self.view.len() / self.cells.len(), cells.min(self.cells.len()));
                let start = spot.start % (self.cells.len() - len + 1);
                let view = self.view.slice(start * width..(start + len) * width)?;
                Ok(Self { view, cells: self.cells.slice(start..start + len), ..self })
            }
        }
    )*};
}

narrowing!(Source<'_>, Target<'_>);

impl Target<'_> {
    fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        let Self { view, cells, reach } = self;
        let width = view.len() / cells.len();
        let (front, back) = view.split_at(middle * width)?;
        Ok((
            Self { view: front, cells: cells.slice(0..middle), reach },
            Self { view: back, cells: cells.slice(middle..cells.len()), reach },
        ))
    }
}

/// The first slot from this one on whose loan will do.
pub fn find(loans: &[Loan<'_>], spot: Spot, suits: impl Fn(&Loan<'_>) -> bool) -> Option<usize> {
    (0..loans.len()).map(|step| (spot.slot + step) % loans.len()).find(|slot| suits(&loans[*slot]))
}

pub fn is_readable(loan: &Loan<'_>) -> bool {
    !matches!(loan, Loan::Nothing)
}

pub fn is_writable(loan: &Loan<'_>) -> bool {
    matches!(loan, Loan::Whole(_) | Loan::Part(_))
}

/// Views of the same length to read and to write. Within one buffer, they are halves of a split.
pub fn pair<'a>(loans: &'a mut [Loan<'_>], op: &Op) -> Result<Option<(Source<'a>, Target<'a>)>> {
    let slots = find(loans, op.from, is_readable).zip(find(loans, op.to, is_writable));
    let Some((from, to)) = slots else { return Ok(None) };
    let (from, to) = if from == to {
        let whole = loans[to].target().unwrap();
        let middle = whole.cells.len() / 2;
        let (front, back) = whole.split_at(middle)?;
        let (from, to) = if op.value.is_multiple_of(2) { (front, back) } else { (back, front) };
        (Operand { view: from.view.into(), cells: from.cells, reach: from.reach }, to)
    } else {
        let [from, to] = loans.get_disjoint_mut([from, to]).unwrap();
        (from.source().unwrap(), to.target().unwrap())
    };
    let cells = op.cells.min(from.cells.len()).min(to.cells.len());
    Ok(Some((from.narrow(op.from, cells)?, to.narrow(op.to, cells)?)))
}
