//! Graphs.

mod building;
mod capturing;
mod conditions;
mod replaying;
mod updating;

use cuda_core::{Buffer, Graph, Result, Stream};

use crate::support::*;

type Word = Buffer<u32>;

fn words<const N: usize>(stream: &Stream, values: [u32; N]) -> [Word; N] {
    values.map(|value| stream.upload(&[value]).unwrap())
}

fn value(stream: &Stream, word: &Word) -> u32 {
    stream.download(word).unwrap()[0]
}

fn add(rig: &Rig, stream: &Stream, a: &Word, sum: &mut Word, extra: u32) -> Result<()> {
    // SAFETY: the kernel reads one element of each input, and writes one of the sum.
    unsafe { stream.launch(&rig.add, one_thread(), (a, a, sum, extra)) }
}

fn run_once(stream: &Stream, graph: &Graph) {
    stream.replay(&mut graph.instantiate().unwrap()).unwrap();
}

/// The driver's own account of the edges, with the nodes numbered as they were added.
fn edges(graph: &Graph) -> Vec<(u32, u32)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a graph é.dot");
    graph.write_dot(&path).unwrap();
    let number = |text: &str| text.split("node_").nth(1)?.split('"').next()?.parse().ok();
    let text = std::fs::read_to_string(path).unwrap();
    let arrows = text.lines().filter_map(|line| line.split_once("->"));
    let mut edges: Vec<_> =
        arrows.map(|(from, to)| number(from).zip(number(to)).unwrap()).collect();
    edges.sort_unstable();
    edges
}
