//! What the default mode's scratch memory bounds, and what it keeps from ranks that disagree.

use std::time::Duration;

use cuda_core::ErrorKind;
use cuda_libs::nccl::Reduction::Sum;
use cuda_libs::nccl::{self, Communicator, Config};

use super::{MODES, Mode, Rank, on_ranks};
use crate::support::refusal;

/// So many `u32`s take two pieces.
const LARGE: usize = Config::PIECE_BYTES / size_of::<u32>() + 3;

pub(super) fn groups_are_bounded(own: &Rank, world: &Communicator) {
    let (stream, ranks) = (&own.stream, own.ranks as u32);
    let mut large = stream.upload(&Vec::from_iter(0..LARGE as u32)).unwrap();
    let mut small = Vec::from_iter((0..65).map(|_| stream.zeros::<u32>(1).unwrap()));
    let text = refusal(nccl::group(|group| {
        group.all_reduce_in_place(world, stream, &mut small[0], Sum)?;
        group.all_reduce_in_place(world, stream, &mut large, Sum)
    }));
    assert!(
        text.starts_with("an operation in the group has 4194316 bytes, and the most is 4194304")
    );
    let text = refusal(nccl::group(|group| {
        small.iter_mut().try_for_each(|it| group.all_reduce_in_place(world, stream, it, Sum))
    }));
    assert!(text.starts_with("the group has 65 operations of one communicator"), "{text}");

    nccl::group(|group| group.all_reduce_in_place(world, stream, &mut large, Sum)).unwrap();
    let sums = Vec::from_iter((0..LARGE as u32).map(|it| it * ranks));
    assert!(stream.download(&large).unwrap() == sums);
}

pub(super) fn a_graph_replays_every_piece(own: &Rank, world: &Communicator) {
    let stream = &own.stream;
    let mut x = stream.zeros::<u32>(LARGE).unwrap();
    let graph = stream.capture(|stream| {
        let mut temporary = stream.duplicate(&x)?;
        world.all_reduce_in_place(stream, &mut temporary, Sum)?;
        stream.copy(&temporary, &mut x)
    });
    let mut graph = graph.unwrap().instantiate().unwrap();
    for value in [3, 5] {
        stream.fill(&mut x, value).unwrap();
        stream.replay(&mut graph).unwrap();
        assert!(stream.download(&x).unwrap() == vec![value * own.ranks as u32; LARGE]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn ranks_that_disagree_are_refused_or_keep_within_their_views() {
    on_ranks(2, |own| {
        let text = refusal(own.join(MODES[own.rank]));
        assert!(text.starts_with("only 1 of the 2 ranks have this rank's kind"), "{text}");

        let (stream, world) = (&own.stream, own.communicator(Mode::Default));
        let mut all = stream.upload(&vec![7_u8; 1 << 20]).unwrap();
        world.all_gather_in_place(stream, &mut all).and_then(|()| stream.synchronize()).unwrap();
        own.meet(&[]);
        world.set_timeout(Duration::from_secs(1)).unwrap();
        let part = [16, 4096][own.rank];
        let input = stream.zeros::<u8>(part).unwrap();
        let output = all.view_mut().slice(..2 * part).unwrap();
        let outcome = world.all_gather(stream, &input, output).and_then(|()| stream.synchronize());
        if let Err(error) = outcome {
            assert_eq!(error.kind(), ErrorKind::Communication, "{error}");
        }
        own.meet(&[]);
        // A rank may hear of the other's failure at any time, so each makes sure of its own first.
        world.abort();
        assert_eq!(world.close().unwrap_err().kind(), ErrorKind::Communication);
        stream.device().clear_failure().unwrap();
        assert!(stream.download(&all).unwrap()[2 * part..].iter().all(|byte| *byte == 7));
    });
}
