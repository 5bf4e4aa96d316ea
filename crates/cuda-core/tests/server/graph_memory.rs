//! The memory that the temporaries of graphs take.

use cuda_core::capture::GraphMemory;
use cuda_core::{Result, Stream};

use crate::harness::*;

/// Passes `value` to `output` through the last element of a temporary, which is then dropped.
fn through_temporary(
    stream: &Stream,
    bytes: usize,
    value: u32,
    output: &mut Word,
    between: impl FnOnce(),
) -> Result<()> {
    let mut temporary = stream.alloc::<u32>(bytes / 4)?;
    let mut last = temporary.slice_mut(bytes / 4 - 1..)?;
    stream.fill(&mut last, value)?;
    between();
    stream.copy(&last, output)
}

test!(rising_temporaries_take_what_the_largest_does: fake, gpu);
fn rising_temporaries_take_what_the_largest_does(server: &Server) {
    let a = &server.a;
    let mut outputs = words(a, [0; 32]);
    let before = server.statistics().reserved;
    let graph = a.capture(|stream| {
        outputs.iter_mut().zip(1..).try_for_each(|(output, step)| {
            through_temporary(stream, step as usize * 8 * MIB, step, output, || ())
        })
    });
    let mut instance = graph.unwrap().instantiate().unwrap();
    assert_eq!(server.statistics().peak_reserved - before, 256 * MIB);
    server.b.replay(&mut instance).unwrap();
    assert_eq!(Vec::from_iter(outputs.iter().map(|it| value(a, it))), Vec::from_iter(1..=32));
    drop((instance, outputs));
    server.trim();
    assert_eq!(server.statistics().reserved, 0);
}

test!(eight_graphs_share_one_temporary_and_take_turns_on_any_streams: fake, gpu);
fn eight_graphs_share_one_temporary_and_take_turns_on_any_streams(server: &Server) {
    let Rig { a, b, c, device, .. } = &**server;
    let (mut outputs, memory) = (words(a, [0; 8]), GraphMemory::new(device).unwrap());
    let before = server.statistics().reserved;
    let mut instances = Vec::new();
    for (output, batch) in outputs.iter_mut().zip(1..) {
        let step = |stream: &Stream| {
            through_temporary(stream, 512 * MIB, batch, output, || server.stall(stream))
        };
        let mut graph = a.capture(step).unwrap();
        graph.share_temporaries(&memory).unwrap();
        instances.push(graph.instantiate().unwrap());
    }
    assert_eq!((memory.bytes(), server.statistics().reserved - before), (512 * MIB, 512 * MIB));
    drop(memory);
    for (instance, stream) in instances.iter_mut().zip([a, b, c].into_iter().cycle()) {
        stream.replay(instance).unwrap();
    }
    assert_eq!(Vec::from_iter(outputs.iter().map(|it| value(a, it))), Vec::from_iter(1..=8));
    drop((instances, outputs));
    server.trim();
    assert_eq!(server.statistics().reserved, 0);
}
