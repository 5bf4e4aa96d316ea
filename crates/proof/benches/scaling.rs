//! Time and memory for each of 10,000 and of 100,000 things. It fails if either doubles.

mod meter;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use cuda_core::{Graph, Result, Stream};
use proof::Card;

/// Makes so many things, calls the last argument while they all exist, and lets them go.
type Case = fn(&Card, &[Stream; 2], usize, &mut dyn FnMut()) -> Result<()>;

const CASES: &[(&str, Case)] = &[
    ("live buffers", |_, [a, _], count, at_peak| {
        let _all = (0..count).map(|_| a.alloc::<u32>(1024)).collect::<Result<Vec<_>>>()?;
        at_peak();
        Ok(())
    }),
    ("live buffers, shared", |_, [a, b], count, at_peak| {
        let shared = |_| a.alloc(1024).and_then(|mut it| b.fill(&mut it, 1_u32).map(|()| it));
        let _all = (0..count).map(shared).collect::<Result<Vec<_>>>()?;
        at_peak();
        Ok(())
    }),
    ("queued launches", |card, streams, count, at_peak| {
        launch(card, &streams[..1], count).map(|()| at_peak())
    }),
    ("queued launches, shared", |card, streams, count, at_peak| {
        launch(card, streams, count).map(|()| at_peak())
    }),
    ("captured nodes", |card, [a, _], count, at_peak| {
        let graph = a.capture(|stream| launch(card, &[stream.fork()?, stream.fork()?], count))?;
        replay(a, &graph, at_peak)
    }),
    ("built nodes, a buffer each", |card, [a, _], count, at_peak| {
        let (mut graph, mut last) = (Graph::new(&card.device)?, a.alloc(1)?);
        for _ in 0..count {
            let mut next = a.alloc(1)?;
            card.add_mix(&mut graph, (last.view(), next.view_mut()), 1, Duration::ZERO)?;
            last = next;
        }
        replay(a, &graph, at_peak)
    }),
];

fn replay(stream: &Stream, graph: &Graph, at_peak: &mut dyn FnMut()) -> Result<()> {
    let mut graph = graph.instantiate()?;
    stream.replay(&mut graph).map(|()| at_peak())
}

fn launch(card: &Card, streams: &[Stream], count: usize) -> Result<()> {
    let (from, mut to) = (streams[0].zeros(1)?, streams[0].zeros(1)?);
    (streams.iter().cycle().take(count))
        .try_for_each(|stream| card.mix(stream, (from.view(), to.view_mut()), 1, Duration::ZERO))
}

/// For each thing: nanoseconds, and bytes of heap, resident and on the device.
fn measure(card: &Card, case: Case, count: usize) -> Result<[f64; 4]> {
    let streams = [card.device.stream()?, card.device.stream()?];
    card.device.pool()?.trim()?;
    let (before, mut peak, mut paused) = (meter::memory(&card.device), [0; 3], Duration::ZERO);
    let start = Instant::now();
    case(card, &streams, count, &mut || {
        let start = Instant::now();
        peak = meter::memory(&card.device);
        paused = start.elapsed();
    })?;
    card.device.synchronize()?;
    let time = (start.elapsed() - paused).as_nanos() as usize;
    let [heap, resident, device] = [0, 1, 2].map(|at| peak[at].saturating_sub(before[at]));
    Ok([time, heap, resident, device].map(|total| total as f64 / count as f64))
}

fn main() -> Result<ExitCode> {
    /// Memory comes in steps, which at 10,000 things are this much for each.
    const STEPS: [f64; 4] = [0.0, 8.0, 256.0, 4096.0];
    let (card, mut is_linear) = (Card::new(0)?, true);
    println!(
        "{:28}{:>8}{:>10}{:>10}{:>10}{:>10}",
        "for each of", "", "ns", "heap", "resident", "device"
    );
    for (name, case) in CASES {
        let mut rows = Vec::new();
        for count in [10_000, 100_000] {
            // Memory is taken from the first run, since the driver keeps some for the next.
            let mut row = measure(&card, *case, count)?;
            row[0] = row[0].min(measure(&card, *case, count)?[0]);
            println!("{name:28}{count:8}{}", row.map(|value| format!("{value:10.0}")).concat());
            rows.push(row);
        }
        is_linear &= (0..STEPS.len()).all(|at| rows[1][at] <= 2.0 * rows[0][at] + STEPS[at]);
    }
    println!("{}", if is_linear { "All grow linearly." } else { "Not all grow linearly." });
    Ok(ExitCode::from(u8::from(!is_linear)))
}
