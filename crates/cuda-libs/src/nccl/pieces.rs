//! Dividing an operation into pieces that each fit a slot of the scratch memory whole.

use super::Config;
use super::operation::{Call, Function};

/// Each rank's part of a full piece is a multiple of this, and so of every element's size.
const PART_ALIGNMENT: usize = 16;
/// With more ranks, a piece would have no room for a part of each.
pub(super) const MOST_RANKS: usize = Config::PIECE_BYTES / PART_ALIGNMENT;

/// An operation's pieces. Its input and its output each have no part, one, or one for each rank, and
/// a piece has the same stretch of every part.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pieces {
    pub(super) whole: Call,
    input_parts: usize,
    output_parts: usize,
    part_bytes: usize,
    /// How much of each part a full piece has. It does not depend on the rank.
    stretch_bytes: usize,
}

/// Bytes that are copied between a view and a slot's input or output, and where they start in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stretch {
    pub(super) in_view: usize,
    pub(super) in_slot: usize,
    pub(super) bytes: usize,
}

impl Pieces {
    /// `ranks` is at most [`MOST_RANKS`].
    pub(super) fn new(whole: Call, rank: usize, ranks: usize) -> Self {
        let only_on = |root: i32| usize::from(root as usize == rank);
        let (input_parts, output_parts) = match whole.function {
            Function::AllReduce(_) => (1, 1),
            Function::Reduce(_, root) => (1, only_on(root)),
            Function::ReduceScatter(_) => (ranks, 1),
            Function::Broadcast(root) => (only_on(root), 1),
            Function::AllGather => (1, ranks),
            Function::AllToAll => (ranks, ranks),
            Function::Send(_) => (1, 0),
            Function::Receive(_) => (0, 1),
        };
        let room = Config::PIECE_BYTES / input_parts.max(output_parts);
        let stretch_bytes = room - room % PART_ALIGNMENT;
        let part_bytes = whole.count * whole.element_bytes();
        Self { whole, input_parts, output_parts, part_bytes, stretch_bytes }
    }

    pub(super) fn count(&self) -> usize {
        self.part_bytes.div_ceil(self.stretch_bytes)
    }

    /// The size of the operation's longer view, and the most that it can be in a single piece.
    pub(super) fn bytes_and_room(&self) -> (usize, usize) {
        let parts = self.input_parts.max(self.output_parts);
        (parts * self.part_bytes, parts * self.stretch_bytes)
    }

    /// The call for one piece, from a slot's input to its output.
    pub(super) fn call(&self, piece: usize) -> Call {
        let count = self.bytes_of_each_part(piece) / self.whole.element_bytes();
        Call { function: self.whole.function, count, in_place: None }
    }

    /// The kinds of the first piece and the last, which are all that there are.
    pub(super) fn kinds(&self) -> [u64; 2] {
        [0, self.count().saturating_sub(1)].map(|piece| self.call(piece).kind())
    }

    pub(super) fn input_stretches(&self, piece: usize) -> impl Iterator<Item = Stretch> {
        self.stretches(piece, self.input_parts)
    }

    pub(super) fn output_stretches(&self, piece: usize) -> impl Iterator<Item = Stretch> {
        self.stretches(piece, self.output_parts)
    }

    fn bytes_of_each_part(&self, piece: usize) -> usize {
        self.part_bytes.saturating_sub(piece * self.stretch_bytes).min(self.stretch_bytes)
    }

    fn stretches(&self, piece: usize, parts: usize) -> impl Iterator<Item = Stretch> {
        let bytes = self.bytes_of_each_part(piece);
        // Whole parts lie side by side in the view as in the slot, so one copy serves.
        let (copies, bytes) =
            if bytes == self.part_bytes { (parts.min(1), parts * bytes) } else { (parts, bytes) };
        (0..copies).map(move |part| Stretch {
            in_view: part * self.part_bytes + piece * self.stretch_bytes,
            in_slot: part * bytes,
            bytes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::operation::Arithmetic;
    use super::*;

    const PIECE: usize = Config::PIECE_BYTES;
    const SUM_OF_F64: Arithmetic = Arithmetic(8, 0, 8);

    fn pieces(function: Function, count: usize, rank: usize, ranks: usize) -> Pieces {
        Pieces::new(Call { function, count, in_place: None }, rank, ranks)
    }

    #[test]
    fn an_operation_is_divided_only_above_the_size_of_a_piece() {
        let counts = |function, count| {
            let pieces = pieces(function, count, 0, 4);
            Vec::from_iter((0..pieces.count()).map(|piece| pieces.call(piece).count))
        };
        let (sum, full) = (Function::AllReduce(SUM_OF_F64), PIECE / 8);
        assert_eq!(counts(sum, full - 1), [full - 1]);
        assert_eq!(counts(sum, full), [full]);
        assert_eq!(counts(sum, 2 * full + 1), [full, full, 1]);
        assert_eq!(counts(Function::AllGather, PIECE / 4), [PIECE / 4]);
        assert_eq!(counts(Function::AllToAll, PIECE / 4 + 1), [PIECE / 4, 1]);
    }

    #[test]
    fn a_piece_has_the_same_stretch_of_every_part() {
        let part = PIECE / 2 + 5;
        let pieces = pieces(Function::AllGather, part, 1, 2);
        let tail = |in_view, in_slot| Stretch { in_view, in_slot, bytes: 5 };
        assert_eq!(Vec::from_iter(pieces.input_stretches(1)), [tail(PIECE / 2, 0)]);
        assert_eq!(
            Vec::from_iter(pieces.output_stretches(1)),
            [tail(PIECE / 2, 0), tail(part + PIECE / 2, 5)]
        );
    }

    /// Checks that the stretches of each piece fill the start of a slot, and all of them the view.
    fn assert_tiled(of_each_piece: Vec<Vec<Stretch>>, pieces: &Pieces, parts: usize) {
        let element = pieces.whole.element_bytes();
        for (piece, stretches) in of_each_piece.iter().enumerate() {
            let end = stretches.iter().fold(0, |end, it| {
                assert_eq!(it.in_slot, end);
                end + it.bytes
            });
            assert_eq!(end, parts * pieces.call(piece).count * element);
            assert!(end <= PIECE);
        }
        let mut all = of_each_piece.concat();
        all.sort_by_key(|it| it.in_view);
        let end = all.iter().fold(0, |end, it| {
            assert_eq!(it.in_view, end);
            end + it.bytes
        });
        assert_eq!(end, parts * pieces.whole.count * element);
    }

    #[test]
    fn pieces_fit_a_slot_and_cover_each_view_once() {
        let mut random = fastrand::Rng::with_seed(20);
        for _ in 0..200 {
            let ranks = random.usize(1..40);
            let rank = random.usize(..ranks.min(2));
            let on_root = usize::from(rank == 0);
            for (function, inputs, outputs) in [
                (Function::AllReduce(SUM_OF_F64), 1, 1),
                (Function::Reduce(SUM_OF_F64, 0), 1, on_root),
                (Function::ReduceScatter(SUM_OF_F64), ranks, 1),
                (Function::Broadcast(0), on_root, 1),
                (Function::AllGather, 1, ranks),
                (Function::AllToAll, ranks, ranks),
                (Function::Send(0), 1, 0),
                (Function::Receive(0), 0, 1),
            ] {
                let pieces = pieces(function, random.usize(1..3 * PIECE / ranks), rank, ranks);
                let all = 0..pieces.count();
                let input = all.clone().map(|it| pieces.input_stretches(it).collect());
                assert_tiled(input.collect(), &pieces, inputs);
                let output = all.map(|it| pieces.output_stretches(it).collect());
                assert_tiled(output.collect(), &pieces, outputs);
            }
        }
        assert_eq!(pieces(Function::AllToAll, 17, 0, MOST_RANKS).count(), 2);
    }
}
