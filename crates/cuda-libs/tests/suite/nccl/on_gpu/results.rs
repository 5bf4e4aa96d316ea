//! Each operation's result, against what every rank can work out from the seeds.

use std::fmt::Debug;

use cuda_core::{Result, View, ViewMut};
use cuda_libs::nccl::{self, Communicator, Config, Reducible, Reduction};

use super::Rank;
use crate::support::refusal;

const GUARD: i32 = -77;

fn numbers(rank: usize, len: usize) -> Vec<i32> {
    let mut random = fastrand::Rng::with_seed((len * 16 + rank) as u64);
    (0..len).map(|_| random.i32(-1000..1000)).collect()
}

/// Runs an operation on views at odd offsets between guards, and gives the output.
fn guarded(
    own: &Rank,
    input: &[i32],
    output: &[i32],
    operation: impl FnOnce(View<'_, i32>, ViewMut<'_, i32>) -> Result<()>,
) -> Vec<i32> {
    let pad = |values: &[i32]| [&[GUARD; 3], values, &[GUARD; 64]].concat();
    let from = own.stream.upload(&pad(input)).unwrap();
    let mut to = own.stream.upload(&pad(output)).unwrap();
    let inside = 3..3 + output.len();
    let from_view = from.view().slice(3..3 + input.len()).unwrap();
    operation(from_view, to.view_mut().slice(inside.clone()).unwrap()).unwrap();
    let all = own.stream.download(&to).unwrap();
    assert!(all == pad(&all[inside.clone()]), "a guard was overwritten");
    assert!(own.stream.download(&from).unwrap() == pad(input), "the input was changed");
    all[inside].to_vec()
}

pub(super) fn every_operation(own: &Rank, world: &Communicator) {
    let (rank, ranks, stream, sum) = (own.rank, own.ranks, &own.stream, Reduction::Sum);
    let fills_a_piece = Config::PIECE_BYTES / size_of::<i32>() / ranks;
    for (root, part) in [0, 1, 1009, fills_a_piece, fills_a_piece + 1009].into_iter().enumerate() {
        let (root, len) = (root % ranks, part * ranks);
        let all: Vec<_> = (0..ranks).map(|rank| numbers(rank, len)).collect();
        let sums: Vec<i32> = (0..len).map(|at| all.iter().map(|it| it[at]).sum()).collect();
        let (input, blank, mine) = (&all[rank], &vec![5; len], rank * part..(rank + 1) * part);
        macro_rules! check {
            ($input:expr, $output:expr, $operation:expr => $expected:expr) => {
                let found = guarded(own, $input, $output, $operation);
                assert!(found[..] == $expected[..], "parts of {part} on rank {rank}");
            };
        }
        check!(input, blank, |x, y| world.all_reduce(stream, x, y, sum) => sums);
        check!(&[], input, |_, y| world.all_reduce_in_place(stream, y, sum) => sums);

        let at_root = |otherwise| if rank == root { &sums } else { otherwise };
        check!(input, blank, |x, y| world.reduce(stream, x, y, sum, root) => at_root(blank));
        check!(&[], input, |_, y| world.reduce_in_place(stream, y, sum, root) => at_root(input));

        let sent = if rank == root { &input[..] } else { &[] };
        check!(sent, blank, |x, y| world.broadcast(stream, x, y, root) => all[root]);
        check!(&[], input, |_, y| world.broadcast_in_place(stream, y, root) => all[root]);

        let gathered: Vec<_> = (0..len).map(|at| all[at / part][at]).collect();
        check!(&input[mine.clone()], blank, |x, y| world.all_gather(stream, x, y) => gathered);
        check!(&[], input, |_, y| world.all_gather_in_place(stream, y) => gathered);

        let scattered = [&input[..mine.start], &sums[mine.clone()], &input[mine.end..]].concat();
        let own_sums = &sums[mine.clone()];
        check!(input, &blank[..part], |x, y| world.reduce_scatter(stream, x, y, sum) => own_sums);
        check!(&[], input, |_, y| world.reduce_scatter_in_place(stream, y, sum) => scattered);

        let exchanged: Vec<_> = all.iter().flat_map(|it| it[mine.clone()].to_vec()).collect();
        check!(input, blank, |x, y| world.all_to_all(stream, x, y) => exchanged);
        check!(&[], input, |_, y| world.all_to_all_in_place(stream, y) => exchanged);

        if ranks > 1 && rank % 2 == 0 {
            check!(input, blank, |x, _| world.send(stream, x, rank + 1) => blank);
        } else if ranks > 1 {
            check!(&[], blank, |_, y| world.recv(stream, y, rank - 1) => all[rank - 1]);
        }
    }
}

/// Small whole numbers whose sums divide by the ranks, so that every type holds each result exactly.
fn reductions<T: Reducible + PartialEq + Debug>(
    own: &Rank,
    world: &Communicator,
    is_signed: bool,
    convert: fn(f64) -> T,
) {
    let columns: &[[f64; 4]] = &[[1., 3., 2., 2.], [4., 0., 1., 3.], [-1., -3., 2., -2.]];
    let columns = &columns[..2 + usize::from(is_signed)];
    let mut input = Vec::from_iter(columns.iter().map(|column| convert(column[own.rank])));
    // NCCL reads whole aligned words, which the sanitizer would see pass the end of a buffer.
    input.resize(4, convert(0.0));
    let padded = own.stream.upload(&input).unwrap();
    let input = padded.view().slice(..columns.len()).unwrap();
    let mut output = own.stream.alloc::<T>(input.len()).unwrap();
    use Reduction::{Average, Max, Min, Product, Sum};
    for reduction in [Sum, Product, Max, Min, Average] {
        let reduce = |column: &[f64; 4]| {
            let values = column[..own.ranks].iter().copied();
            convert(match reduction {
                Sum => values.sum(),
                Product => values.product(),
                Max => values.fold(f64::MIN, f64::max),
                Min => values.fold(f64::MAX, f64::min),
                _ => values.sum::<f64>() / own.ranks as f64,
            })
        };
        world.all_reduce(&own.stream, input, &mut output, reduction).unwrap();
        let expected = Vec::from_iter(columns.iter().map(reduce));
        let name = std::any::type_name::<T>();
        assert_eq!(own.stream.download(&output).unwrap(), expected, "{reduction:?} of {name}");
    }
}

pub(super) fn every_type_and_reduction(own: &Rank, world: &Communicator) {
    reductions(own, world, true, |it| it as i8);
    reductions(own, world, false, |it| it as u8);
    reductions(own, world, true, |it| it as i32);
    reductions(own, world, false, |it| it as u32);
    reductions(own, world, true, |it| it as i64);
    reductions(own, world, false, |it| it as u64);
    reductions(own, world, true, |it| it as f32);
    reductions(own, world, true, |it| it);
    #[cfg(feature = "half")]
    {
        reductions(own, world, true, half::f16::from_f64);
        reductions(own, world, true, half::bf16::from_f64);
    }
}

pub(super) fn refusals_leave_it_usable(own: &Rank, world: &Communicator) {
    let (rank, ranks, stream, sum) = (own.rank, own.ranks, &own.stream, Reduction::Sum);
    let (five, mut three) = (stream.zeros::<f32>(5).unwrap(), stream.zeros::<f32>(3).unwrap());
    assert_eq!(
        refusal(world.all_reduce(stream, &five, &mut three, sum)),
        "the output has 3 elements and the input 5: make them equally long"
    );
    let longer = format!("{ranks} times as long");
    assert!(refusal(world.all_gather(stream, &five, &mut three)).contains(&longer));
    assert!(refusal(world.reduce_scatter(stream, &five, &mut three, sum)).contains(&longer));
    assert!(refusal(world.reduce(stream, &five, &mut three, sum, 0)).contains("equally long"));
    assert!(refusal(world.broadcast(stream, &five, &mut three, 0)).contains("equally long"));
    assert!(refusal(world.all_to_all(stream, &five, &mut three)).contains("equally long"));
    assert!(refusal(world.all_gather_in_place(stream, &mut three)).contains("cannot share"));
    assert!(refusal(world.all_to_all_in_place(stream, &mut three)).contains("cannot share"));
    assert!(
        refusal(world.broadcast_in_place(stream, &mut three, ranks)).starts_with("the root is")
    );
    assert!(refusal(world.send(stream, &five, ranks)).starts_with("the receiving rank is"));
    assert!(refusal(world.send(stream, &five, rank)).contains("only in a group"));
    let overrun = nccl::group(|group| {
        group.send(world, stream, &five, rank)?;
        group.recv(world, stream, &mut three, rank)
    });
    assert!(refusal(overrun).starts_with("a rank sends itself [20] bytes, and receives [12]"));
    let (parts, mut exchanged) =
        (stream.zeros::<u8>(ranks).unwrap(), stream.zeros::<u8>(ranks).unwrap());
    let crossed = nccl::group(|group| {
        group.send(world, stream, five.view().slice(..3)?, rank)?;
        group.all_to_all(world, stream, &parts, &mut exchanged)?;
        group.recv(world, stream, &mut three, rank)
    });
    assert!(
        refusal(crossed).starts_with("a rank sends itself [12, 1] bytes, and receives [1, 12]")
    );
    world.check().unwrap();
}
