//! A loop like a language model's decoding: many small kernels for each token, and a token back.
//!
//! One function queues a step. It runs once as plain launches and once as a captured graph.

use std::error::Error;
use std::time::{Duration, Instant};

use cuda_core::{Buffer, Device, Kernel, LaunchConfig, Program, Stream};

const SOURCE: &str = r#"
extern "C" __global__ void embed(const unsigned* token, unsigned* state) {
    state[threadIdx.x] = *token + threadIdx.x;
}
extern "C" __global__ void layer(const unsigned* weights, const unsigned* state, unsigned* next) {
    unsigned i = threadIdx.x;
    next[i] = state[i] * weights[i] + (state[(i + 1) % blockDim.x] >> 7);
}"#;
const WIDTH: usize = 256;
const LAYERS: usize = 100;
const TOKENS: usize = 200;

struct Model {
    embed: Kernel,
    layer: Kernel,
    weights: Buffer<u32>,
}

impl Model {
    /// Replaces the token with the next one.
    fn step(&self, stream: &Stream, token: &mut Buffer<u32>) -> cuda_core::Result<()> {
        let config = LaunchConfig::new(1, WIDTH as u32);
        let mut state = stream.alloc::<u32>(WIDTH)?;
        // SAFETY: the kernel reads one token and writes WIDTH elements.
        unsafe { stream.launch(&self.embed, config, (&*token, &mut state)) }?;
        for layer in 0..LAYERS {
            let weights = self.weights.slice(layer * WIDTH..(layer + 1) * WIDTH)?;
            let mut next = stream.alloc::<u32>(WIDTH)?;
            // SAFETY: the kernel reads WIDTH elements of each input, and writes as many.
            unsafe { stream.launch(&self.layer, config, (weights, &state, &mut next)) }?;
            state = next;
        }
        stream.copy(state.slice(..1)?, token)
    }
}

/// The tokens, and the time for each.
fn decode(
    stream: &Stream,
    token: &mut Buffer<u32>,
    mut step: impl FnMut(&mut Buffer<u32>) -> cuda_core::Result<()>,
) -> cuda_core::Result<(Vec<u32>, Duration)> {
    step(token)?; // to warm up
    stream.fill(&mut *token, 1)?;
    stream.synchronize()?;
    let (start, mut tokens) = (Instant::now(), Vec::new());
    for _ in 0..TOKENS {
        step(token)?;
        tokens.extend(stream.download(&*token)?);
    }
    Ok((tokens, start.elapsed() / TOKENS as u32))
}

fn next_on_the_host(weights: &[u32], token: u32) -> u32 {
    let embedded: Vec<u32> = (0..WIDTH as u32).map(|i| token.wrapping_add(i)).collect();
    weights.chunks(WIDTH).fold(embedded, |state, weights| {
        let next =
            |i: usize| state[i].wrapping_mul(weights[i]).wrapping_add(state[(i + 1) % WIDTH] >> 7);
        (0..WIDTH).map(next).collect()
    })[0]
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::new(0)?;
    let (stream, module) = (device.stream()?, Program::new(SOURCE).load(&device)?);
    let weights: Vec<u32> =
        (0..(LAYERS * WIDTH) as u32).map(|i| i.wrapping_mul(2_654_435_761) | 1).collect();
    let model = Model {
        embed: module.kernel("embed")?,
        layer: module.kernel("layer")?,
        weights: stream.upload(&weights)?,
    };
    let mut token = stream.zeros(1)?;

    let (launched, launches) = decode(&stream, &mut token, |token| model.step(&stream, token))?;
    let mut graph = stream.capture(|stream| model.step(stream, &mut token))?.instantiate()?;
    let (replayed, replays) = decode(&stream, &mut token, |_| stream.replay(&mut graph))?;

    let all = std::iter::successors(Some(1), |token| Some(next_on_the_host(&weights, *token)));
    let expected: Vec<u32> = all.skip(1).take(TOKENS).collect();
    if launched != expected || replayed != expected {
        return Err("the tokens are not the host's".into());
    }
    println!(
        "{TOKENS} exact tokens, each in {launches:.1?} as launches and {replays:.1?} as a graph."
    );
    Ok(())
}
