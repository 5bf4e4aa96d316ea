//! Continues a prompt with a Llama checkpoint's likeliest tokens. It takes and prints token ids.

mod ranks;

use std::fs::File;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use half::{bf16, f16};
use llama::{Checkpoint, Element, Model, Precision, Sequence};

use ranks::Rank;

/// Continues a prompt with a Llama checkpoint's likeliest tokens, and prints their ids.
#[derive(Debug, Parser)]
struct Options {
    /// A folder with config.json and safetensors, as Hugging Face saves it
    checkpoint: PathBuf,
    /// The prompt's token ids
    #[arg(required = true)]
    prompt: Vec<u32>,
    /// The most tokens to add; an end-of-sequence token stops it sooner
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    new_tokens: u32,
    /// The type to run in [default: the checkpoint's]
    #[arg(long)]
    precision: Option<Precision>,
    /// Divide each layer between this many GPUs, with a process for each
    #[arg(long, value_name = "N", default_value_t = 1)]
    ranks: usize,
    /// How long a rank waits for the others before it fails
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    /// Write each new token's logits to this file, as little-endian f32
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
    /// Rank 0 passes this to the processes that it starts
    #[arg(long, hide = true, default_value_t = 0)]
    rank: usize,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let start = Instant::now();
    let checkpoint = Checkpoint::open(&options.checkpoint)?;
    let config = checkpoint.config();
    config.check_tokens(&options.prompt)?;
    // The last new token is never appended.
    config.check_length(options.prompt.len() + options.new_tokens as usize - 1)?;
    config.check_ranks(options.ranks)?;

    let rank = Rank::join(options.rank, options.ranks, Duration::from_secs(options.timeout))?;
    match options.precision.unwrap_or(checkpoint.precision()) {
        Precision::Bf16 => run::<bf16>(&options, checkpoint, &rank, start),
        Precision::F16 => run::<f16>(&options, checkpoint, &rank, start),
        Precision::F32 => run::<f32>(&options, checkpoint, &rank, start),
    }?;
    rank.finish()
}

/// Every rank runs this, and rank 0 alone writes the results.
fn run<T: Element>(
    options: &Options,
    checkpoint: Checkpoint,
    rank: &Rank,
    start: Instant,
) -> Result<()> {
    let is_first_rank = options.rank == 0;
    let create = |path: &PathBuf| {
        File::create(path).with_context(|| format!("cannot write {}", path.display()))
    };
    let mut logits_file =
        options.logits.as_ref().filter(|_| is_first_rank).map(create).transpose()?;

    let stream = rank.device.stream()?;
    let model = Model::<T>::load(&stream, &checkpoint, rank.world.as_ref())?;
    let end_tokens = checkpoint.config().end_tokens.clone();
    drop(checkpoint);
    let mut sequence = Sequence::new(&stream, &model)?;
    stream.synchronize()?;
    let loaded = start.elapsed();

    let mut token = sequence.append(&options.prompt)?;
    let prompted = start.elapsed();
    let mut count = 1;
    loop {
        let is_last = count == options.new_tokens || end_tokens.contains(&token);
        if let Some(file) = &mut logits_file {
            file.write_all(bytemuck::cast_slice(&sequence.logits()?))?;
        }
        if is_first_rank {
            write!(stdout(), "{token}{}", if is_last { '\n' } else { ' ' })?;
            stdout().flush()?;
        }
        if is_last {
            break;
        }
        token = sequence.append(&[token])?;
        count += 1;
    }

    if is_first_rank {
        let decoding = start.elapsed() - prompted;
        eprintln!(
            "Loaded in {:.3} s. Read the prompt in {:.3} s. Added {} more tokens at {:.1} a second.",
            loaded.as_secs_f64(),
            (prompted - loaded).as_secs_f64(),
            count - 1,
            f64::from(count - 1) / decoding.as_secs_f64()
        );
    }
    Ok(())
}
